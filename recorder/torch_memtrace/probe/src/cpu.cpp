// CPU tensors. An allocator installed with SetCPUAllocator would miss the storages made by deepcopy and
// unpickling, so the two functions beneath every CPU allocator are redirected instead.
#include <c10/core/impl/alloc_cpu.h>

#include "hooks.h"
#include "live_blocks.h"
#include "slots.h"

namespace memtrace {

// libtorch_cpu.so stores free_cpu's address as a deleter, out of a slot's reach, so its own few calls are left alone.
bool watch_cpu_allocator() {
  auto allocate = [](auto real, size_t size) {
    void* data = real(size);
    if (data) locked_if(g_allocations, [&] { on_alloc({kCpu, uintptr_t(data), int64_t(size), int64_t(size)}); });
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

}  // namespace memtrace
