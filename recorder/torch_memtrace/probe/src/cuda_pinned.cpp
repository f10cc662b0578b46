// Pinned host memory. Its allocator has no tracker, so its calls to CUDA are redirected. Those carry the
// rounded size, and the size that was asked for comes from the allocator's virtual `allocate`.
#include <c10/core/Allocator.h>
#include <cuda_runtime_api.h>

#include <cstring>
#include <map>

#include "cuda_calls.h"
#include "live_blocks.h"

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

Placement pinned_block(cudaError_t status, void* pointer, int64_t bytes) {
  if (status == cudaErrorMemoryAllocation && has_context(current_device())) notice_host_oom();
  int64_t requested = std::exchange(t_requested, 0);
  return {kPinned, uintptr_t(pointer), bytes, requested <= 0 || requested > bytes ? kUnknown : requested};
}

cudaError_t host_alloc(decltype(cudaHostAlloc)* real, void** pointer, size_t size, unsigned flags) {
  if (!g_recording) return real(pointer, size, flags);
  static std::atomic<int> misses;
  std::optional<ContextWatch> watch;
  if (int device = current_device(); !context_is_known(device)) watch.emplace("cudaHostAlloc", device, misses);
  cudaError_t status = real(pointer, size, flags);
  if (watch) watch->finish();
  Placement block = pinned_block(status, status == cudaSuccess ? *pointer : nullptr, size);
  if (block.address) locked_if(g_allocations, [&] { on_alloc(block); });
  return status;
}

// A CPU tensor that is registered moves to the pinned device, and back. A part of one is listed under both.
auto& registered_tensors = *new std::map<uintptr_t, Placement>;

cudaError_t host_register(decltype(cudaHostRegister)* real, void* pointer, size_t size, unsigned flags) {
  cudaError_t status = real(pointer, size, flags);
  if (!g_recording) return status;
  Placement block = pinned_block(status, pointer, size);
  if (status == cudaSuccess)
    locked_if(g_allocations, [&] {
      registered_tensors.erase(block.address);
      if (auto whole = placement_of(block.address); whole && whole->bytes > block.bytes)
        ++block.address;  // the table holds one block for each address
      else if (whole)
        registered_tensors[block.address] = *whole;
      on_alloc(block);
    });
  return status;
}

cudaError_t host_unregister(decltype(cudaHostUnregister)* real, void* pointer) {
  locked_if(g_started, [&] {
    auto former = registered_tensors.extract(uintptr_t(pointer));
    for (uintptr_t address : {uintptr_t(pointer), uintptr_t(pointer) + 1})
      if (auto block = placement_of(address); block && block->device == kPinned) former ? on_alloc(former.mapped()) : on_free(address);
  });
  return real(pointer);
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
  if (REDIRECT_IN_TORCH(cudaHostUnregister, [](auto... arguments) { return host_unregister(arguments...); }) == Coverage::Complete)
    REDIRECT_IN_TORCH(cudaHostRegister, [](auto... arguments) { return host_register(arguments...); });
  auto acquire = [](auto... arguments) { return host_alloc(arguments...); };
  return redirect<decltype(cudaHostAlloc)>(owner, "cudaHostAlloc", acquire) == Coverage::Complete;
}

}  // namespace memtrace
