// Failures to find GPU memory outside the allocator. Whichever call fails, torch then asks for the error's text, so
// that is all that is watched, and calls that succeed cost nothing.
#include <cuda_runtime_api.h>

#include <cstring>

#include "cuda_calls.h"
#include "live_blocks.h"

namespace memtrace {
namespace {

constexpr int64_t kLowFreeBytes = 512 << 20;
constexpr int64_t kRepeatNs = 1'000'000'000;  // torch can format one failure several times

thread_local int t_device_without_context = kUnknown;
thread_local bool t_host_oom;

bool mentions(const char* text, std::initializer_list<const char*> phrases) {
  return text && std::any_of(phrases.begin(), phrases.end(), [&](const char* phrase) { return strstr(text, phrase); });
}

void record(const char* requester, int device, std::optional<int64_t> free_bytes) {
  if (device < 0 || device >= kMaxGpus) return;
  locked_if(g_recording, [&] {
    static int64_t last_ns, last_event;
    bool is_repeat = now_ns() - last_ns < kRepeatNs && last_event == last_seq();
    last_ns = now_ns(), last_event = last_seq();
    if (!is_repeat) on_oom({device, 0, kUnknown, kUnknown, kUnknown}, free_bytes.value_or(kUnknown), {}, requester);
  });
}

// The libraries give these statuses for other faults too, such as an earlier kernel's failed assertion.
void record_if_full(const char* requester) {
  int device = current_device();
  cudaError_t earlier = cudaPeekAtLastError();
  if (device < 0 || device >= kMaxGpus || (earlier != cudaSuccess && earlier != cudaErrorMemoryAllocation)) return;
  std::optional<int64_t> free_bytes = read_gpu_usage(device).free;
  int64_t reserved = 0;
  locked_if(g_recording, [&] { reserved = reserved_bytes(device); });
  if (free_bytes ? *free_bytes < kLowFreeBytes : reserved > capacity(device) / 4 * 3) record(requester, device, free_bytes);
}

const char* from_library(const char* requester, const char* status) {
  if (g_recording && mentions(status, {"ALLOC", "NOT_INITIALIZED", "INTERNAL_ERROR"})) record_if_full(requester);
  return status;
}

// NCCL says "Failed to CUDA calloc" after a kernel's fault too. Then every call to CUDA fails.
void from_nccl(const char* text) {
  bool is_certain = mentions(text, {"out of memory"});
  if (!is_certain && !mentions(text, {"Failed to CUDA calloc", "Failed to CUDA malloc"})) return;
  int device = current_device();
  size_t free_bytes, total_bytes;
  if (!has_context(device)) return;  // a thread of torch's that has chosen no device
  if (is_certain || cudaMemGetInfo(&free_bytes, &total_bytes) == cudaSuccess) record("NCCL", device, read_gpu_usage(device).free);
}

}  // namespace

void notice_context_oom(int device) { t_device_without_context = device; }
void notice_host_oom() { t_host_oom = true; }

void watch_external_ooms() {
  auto cuda = [](auto real, cudaError_t error) {
    int device = std::exchange(t_device_without_context, kUnknown);
    if (std::exchange(t_host_oom, false) || error != cudaErrorMemoryAllocation || !g_recording) return real(error);
    if (device == kUnknown) device = current_device();
    record(has_context(device) ? "CUDA" : "context", device, read_gpu_usage(device).free);
    return real(error);
  };
  auto nccl = [](auto real, void* communicator) {
    const char* text = real(communicator);
    if (g_recording) from_nccl(text);
    return text;
  };
  auto cublas = [](auto real, int status) { return from_library("cuBLAS", real(status)); };
  auto cudnn = [](auto real, int status) { return from_library("cuDNN", real(status)); };
  using Describe = const char*(int);
  redirect<decltype(cudaGetErrorString)>({"libc10_cuda.so"}, "cudaGetErrorString", cuda);
  redirect<const char*(void*)>(kCudaCallers, "ncclGetLastError", nccl);
  redirect<Describe>(kCudaCallers, "_ZN2at4cuda4blas19_cublasGetErrorEnumE14cublasStatus_t", cublas);
  redirect<Describe>(kCudaCallers, "cudnnGetErrorString", cudnn);
}

}  // namespace memtrace
