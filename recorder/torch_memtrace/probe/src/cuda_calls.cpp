// The calls to CUDA that can create a context, which takes memory and leaves no allocator event.
//
// No supported hook tells when a context is created. CUPTI could, but it has one subscriber, and holding
// that place leaves torch.profiler without GPU events.
#include "cuda_calls.h"
#include "usage.h"

#include <cuda_runtime_api.h>

#include "cuda_segment_times.h"

namespace memtrace {
namespace {

constexpr int64_t kPageBytes = 2 << 20;

template <class Call>
cudaError_t on_current_device(const char* function, std::atomic<int>& misses, size_t allocated, Call call) {
  Thread& thread = this_thread();
  if (thread.device_is_known || !g_recording.load(std::memory_order_relaxed)) return call();
  int device = current_device();
  if ((thread.device_is_known = context_is_known(device))) return call();
  ContextWatch watch(function, device, misses);
  cudaError_t status = call();
  watch.finish(status == cudaSuccess ? (allocated + kPageBytes - 1) / kPageBytes * kPageBytes : 0);
  return status;
}

template <class Call>
cudaError_t on_device(const char* function, std::atomic<int>& misses, int device, Call call) {
  this_thread().device_is_known = false;
  if (context_is_known(device) || !g_recording.load(std::memory_order_relaxed)) return call();
  ContextWatch watch(function, device, misses);
  cudaError_t status = call();
  watch.finish();
  if (status == cudaErrorMemoryAllocation) notice_context_oom(device);
  return status;
}

// For a function that needs a context on the current device.
#define IMPLICIT(function)                                                                                \
  REDIRECT_IN_TORCH(function, [](auto real, auto... arguments) {                                          \
    static std::atomic<int> misses;                                                                       \
    return on_current_device(MEMTRACE_TEXT(function), misses, 0, [&] { return real(arguments...); });     \
  })

// For a function whose first argument is a device that it needs a context on.
#define EXPLICIT(function)                                                                                \
  REDIRECT_IN_TORCH(function, [](auto real, int device, auto... others) {                                 \
    static std::atomic<int> misses;                                                                       \
    return on_device(#function, misses, device, [&] { return real(device, others...); });                 \
  })

// Any runtime call can create the current device's context. These are the ones that torch may make first.
Coverage watch_implicit_contexts() {
  auto allocate = [](auto real, void** pointer, size_t size) {
    static std::atomic<int> misses;
    before_cuda_malloc();
    return on_current_device("cudaMalloc", misses, size, [&] { return real(pointer, size); });
  };
  auto release = [](auto real, void* pointer) {
    static std::atomic<int> misses;
    cudaError_t status = on_current_device("cudaFree", misses, 0, [&] { return real(pointer); });
    after_cuda_free();
    return status;
  };
  return REDIRECT_IN_TORCH(cudaMalloc, allocate) | REDIRECT_IN_TORCH(cudaFree, release) | IMPLICIT(cudaMemGetInfo) |
         IMPLICIT(cudaDeviceSynchronize) | IMPLICIT(cudaHostRegister) | IMPLICIT(cudaPointerGetAttributes) |
         IMPLICIT(cudaMemcpy) | IMPLICIT(cudaMemcpyAsync) | IMPLICIT(cudaMemcpyPeerAsync) | IMPLICIT(cudaMemsetAsync) |
         IMPLICIT(cudaStreamCreateWithPriority) | IMPLICIT(cudaStreamCreateWithFlags) | IMPLICIT(cudaStreamQuery) |
         IMPLICIT(cudaStreamSynchronize) | IMPLICIT(cudaStreamWaitEvent) | IMPLICIT(cudaDeviceGetStreamPriorityRange) |
         IMPLICIT(cudaEventCreateWithFlags) | IMPLICIT(cudaEventRecord) | IMPLICIT(cudaEventRecordWithFlags) |
         IMPLICIT(cudaStreamIsCapturing) | IMPLICIT(cudaStreamBeginCapture) | IMPLICIT(cudaStreamGetCaptureInfo) |
#if CUDART_VERSION >= 12030 && CUDART_VERSION < 13000
         IMPLICIT(cudaStreamGetCaptureInfo_v3) |
#endif
         IMPLICIT(cudaThreadExchangeStreamCaptureMode);
}

bool is_watched(Coverage (*watch)()) { return watch && watch() == Coverage::Complete; }

}  // namespace

void watch_cuda_calls(std::vector<std::string>& absent) {
  Coverage choosing = EXPLICIT(cudaSetDevice), switching = watch_device_switches();
  Coverage others = watch_implicit_contexts() | EXPLICIT(cudaDeviceEnablePeerAccess);
  if (choosing != Coverage::Complete || switching != Coverage::Complete || others != Coverage::Complete)
    absent.push_back("context_lines");
  // A graph's replays read whatever its ops did, with no op.
  REDIRECT_IN_TORCH(cudaStreamEndCapture, [](auto real, auto... arguments) {
    locked_if(g_allocations, [] { mark_all_needed(true, true); });
    return real(arguments...);
  });
  watch_external_ooms();
  watch_expandable_segments();
  if (!is_watched(watch_nccl)) absent.push_back("communicators");
  bool cublas = is_watched(watch_cublas_handles), cudnn = is_watched(watch_cudnn_handles);
  if (!cublas || !cudnn) absent.push_back("library_memory");
  if (!is_watched(watch_cublas_workspaces)) absent.push_back("workspaces");
}

}  // namespace memtrace
