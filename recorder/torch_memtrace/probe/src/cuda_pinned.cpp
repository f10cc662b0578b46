// Pinned host memory. Its allocator has no tracker, so its calls to CUDA are redirected. Those carry the
// rounded size, and the size that was asked for comes from the allocator's virtual `allocate`.
#include <c10/core/Allocator.h>
#include <cuda_runtime_api.h>

#include <cstring>

#include "cuda_contexts.h"
#include "hooks.h"
#include "ledger.h"
#include "slots.h"

// Declared here because their headers are slow to compile.
#pragma GCC visibility push(default)
namespace at {
struct HostAllocator;  // derives from c10::Allocator first
HostAllocator* getHostAllocator(c10::DeviceType);
namespace cuda {
c10::Allocator* getCachingHostAllocator();
}
}  // namespace at
#pragma GCC visibility pop

namespace memtrace {
namespace {

thread_local int64_t t_requested;
c10::DataPtr (*real_allocate)(c10::Allocator*, size_t);

c10::DataPtr allocate(c10::Allocator* self, size_t size) {
  t_requested = size;
  return real_allocate(self, size);
}

cudaError_t host_alloc(decltype(cudaHostAlloc)* real, void** pointer, size_t size, unsigned flags) {
  if (!g_recording) return real(pointer, size, flags);
  static std::atomic<int> misses;
  std::optional<ContextWatch> watch;
  if (int device = current_device(); !context_is_known(device)) watch.emplace("cudaHostAlloc", device, misses);
  cudaError_t status = real(pointer, size, flags);
  if (watch) watch->finish();
  int64_t bytes = size, requested = std::exchange(t_requested, 0);
  if (requested <= 0 || requested > bytes) requested = kUnknown;
  if (status == cudaSuccess && size) locked_if(g_allocations, [&] { on_alloc({kPinned, uintptr_t(*pointer), bytes, requested}); });
  return status;
}

cudaError_t free_host(decltype(cudaFreeHost)* real, void* pointer) {
  locked_if(g_started, [&] { on_free(uintptr_t(pointer)); });
  return real(pointer);
}

void watch_requests() {
#if MEMTRACE_TORCH >= 208
  auto* allocator = reinterpret_cast<c10::Allocator*>(at::getHostAllocator(c10::DeviceType::CUDA));
#else
  c10::Allocator* allocator = at::cuda::getCachingHostAllocator();
#endif
  if (!allocator) return;
  // A pointer to a virtual member starts with its offset in the table: plus one on x86-64, as it is on Arm.
  auto member = &c10::Allocator::allocate;
  uintptr_t offset;
  memcpy(&offset, &member, sizeof offset);
  void** entry = *reinterpret_cast<void***>(allocator) + offset / sizeof(void*);
  real_allocate = reinterpret_cast<decltype(real_allocate)>(*entry);
  overwrite_pointer(entry, reinterpret_cast<void*>(allocate));
}

}  // namespace

bool watch_pinned_memory() {
  Libraries owner = {"libtorch_cuda.so"};
  auto release = [](auto... arguments) { return free_host(arguments...); };
  if (redirect<decltype(cudaFreeHost)>(owner, "cudaFreeHost", release) != Coverage::Complete) return false;
  watch_requests();
  auto acquire = [](auto... arguments) { return host_alloc(arguments...); };
  return redirect<decltype(cudaHostAlloc)>(owner, "cudaHostAlloc", acquire) == Coverage::Complete;
}

}  // namespace memtrace
