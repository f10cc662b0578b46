// CPU tensors. An allocator installed with SetCPUAllocator would miss the storages made by deepcopy and
// unpickling, so the two functions beneath every CPU allocator are redirected instead.
#include <c10/core/Allocator.h>
#include <c10/core/impl/alloc_cpu.h>
#include <sys/mman.h>
#include <unistd.h>

#include "hooks.h"
#include "live_blocks.h"
#include "simulator.h"
#include "slots.h"

namespace memtrace {

// libtorch_cpu.so stores free_cpu's address as a deleter, out of a slot's reach, so its own few calls are left alone.
bool watch_cpu_allocator() {
  auto allocate = [](auto real, size_t size) {
    void* data = real(size);
    if (data && !simulator_is_computing())
      locked_if(g_allocations, [&] { on_alloc({kCpu, uintptr_t(data), int64_t(size), int64_t(size)}); });
    return data;
  };
  // Recorded first, or another thread could be given the address before its free is known.
  auto release = [](auto real, void* data) {
    if (data) locked_if(g_started, [&] { on_free(uintptr_t(data)); });
    real(data);
  };
  return redirect<decltype(c10::free_cpu)>({"libc10.so"}, "_ZN3c108free_cpuEPv", release) == Coverage::Complete &&
         redirect<decltype(c10::alloc_cpu)>({"libc10.so"}, "_ZN3c109alloc_cpuEm", allocate) == Coverage::Complete;
}

// A tensor from another process, such as a loader's worker, is a mapping that the receiver makes.
void watch_shared_memory() {
  static constexpr int kFromDescriptor = 32, kNoCreate = 8;  // as in ATen/MapAllocator.h
  static constexpr uintptr_t kCounterBytes = 64;            // before the data, with the file_system strategy
  static auto record = [](const c10::DataPtr& data, size_t size) {
    int64_t page = getpagesize(), bytes = (uintptr_t(data.get()) % page + size + page - 1) / page * page;
    if (data) locked_if(g_allocations, [&] { on_alloc({kCpu, uintptr_t(data.get()), bytes, int64_t(size), 0, 0, true}); });
  };
  auto unmap = [](auto real, void* start, size_t size) {
    locked_if(g_started, [&] { on_free(uintptr_t(start)), on_free(uintptr_t(start) + kCounterBytes); });
    return real(start, size);
  };
  auto by_descriptor = [](auto real, int tag, const char* name, int descriptor, int flags, size_t size, size_t* actual) {
    c10::DataPtr data = real(tag, name, descriptor, flags, size, actual);
    if (flags & kFromDescriptor) record(data, size);
    return data;
  };
  auto by_name = [](auto real, const char* manager, const char* name, int flags, size_t size) {
    c10::DataPtr data = real(manager, name, flags, size);
    if (flags & kNoCreate) record(data, size);
    return data;
  };
  if (redirect<decltype(munmap)>({"libtorch_cpu.so"}, "munmap", unmap) != Coverage::Complete) return;
  redirect<c10::DataPtr(int, const char*, int, int, size_t, size_t*)>(
      {"libtorch_python.so"}, "_ZN2at12MapAllocator11makeDataPtrENS_6WithFdEPKciimPm", by_descriptor);
  redirect<c10::DataPtr(const char*, const char*, int, size_t)>({"libtorch_python.so"}, "_ZN21THManagedMapAllocator11makeDataPtrEPKcS1_im", by_name);
}

}  // namespace memtrace
