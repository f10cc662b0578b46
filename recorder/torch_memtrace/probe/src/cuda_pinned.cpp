// Pinned host memory. Its allocator has no tracker, so its calls to CUDA are redirected. Those carry the
// rounded size, and the size that was asked for comes from the allocator's virtual `allocate`.
#include <c10/core/Allocator.h>

#include <cstring>

#include "cuda_contexts.h"
#include "hooks.h"
#include "ledger.h"
#include "slots.h"

namespace at {
struct HostAllocator;  // derives from c10::Allocator first; its header is slow to compile
HostAllocator* getHostAllocator(c10::DeviceType) __attribute__((visibility("default")));
}  // namespace at

namespace memtrace {
namespace {

thread_local int64_t t_requested;
c10::DataPtr (*real_allocate)(c10::Allocator*, size_t);
int (*real_host_alloc)(void**, size_t, unsigned);
int (*real_free_host)(void*);

c10::DataPtr allocate(c10::Allocator* self, size_t size) {
  t_requested = size;
  return real_allocate(self, size);
}

int host_alloc(void** pointer, size_t size, unsigned flags) {
  if (!g_recording) return real_host_alloc(pointer, size, flags);
  static std::atomic<int> misses;
  std::optional<ContextWatch> watch;
  if (int device = current_device(); !context_is_known(device)) watch.emplace("cudaHostAlloc", device, misses);
  int status = real_host_alloc(pointer, size, flags);
  if (watch) watch->finish();
  int64_t bytes = size, requested = std::exchange(t_requested, 0);
  if (requested <= 0 || requested > bytes) requested = kUnknown;
  if (status == 0 && size) locked_if(g_allocations, [&] { on_alloc({kPinned, uintptr_t(*pointer), bytes, requested}); });
  return status;
}

int free_host(void* pointer) {
  locked_if(g_started, [&] { on_free(uintptr_t(pointer)); });
  return real_free_host(pointer);
}

void watch_requests() {
  auto* allocator = reinterpret_cast<c10::Allocator*>(at::getHostAllocator(c10::DeviceType::CUDA));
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
  if (!redirect({"libtorch_cuda.so"}, "cudaFreeHost", free_host, real_free_host)) return false;
  watch_requests();
  return redirect({"libtorch_cuda.so"}, "cudaHostAlloc", host_alloc, real_host_alloc);
}

}  // namespace memtrace
