// CPU tensors. An allocator installed with SetCPUAllocator would miss the storages made by deepcopy and
// unpickling, so the two functions beneath every CPU allocator are redirected instead.
#include "hooks.h"
#include "ledger.h"
#include "slots.h"

namespace memtrace {
namespace {

void* (*real_alloc)(size_t);
void (*real_free)(void*);

void* alloc_cpu(size_t size) {
  void* data = real_alloc(size);
  if (data) locked_if(g_allocations, [&] { on_alloc({kCpu, uintptr_t(data), int64_t(size), int64_t(size)}); });
  return data;
}

// Recorded first, or another thread could be given the address before its free is known.
void free_cpu(void* data) {
  if (data) locked_if(g_started, [&] { on_free(uintptr_t(data)); });
  real_free(data);
}

}  // namespace

// libtorch_cpu.so stores free_cpu's address as a deleter, out of a slot's reach, so its own few calls are left alone.
bool watch_cpu_allocator() {
  return redirect({"libc10.so"}, "_ZN3c108free_cpuEPv", free_cpu, real_free) &&
         redirect({"libc10.so"}, "_ZN3c109alloc_cpuEm", alloc_cpu, real_alloc);
}

}  // namespace memtrace
