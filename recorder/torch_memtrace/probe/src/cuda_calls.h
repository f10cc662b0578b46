// Redirects torch's calls to CUDA and its libraries. Each hook has the type that the function's header declares.
#pragma once
#include "cuda_contexts.h"
#include "hooks.h"
#include "slots.h"

// CUDA's headers rename functions with macros, so a name becomes text only after it has been expanded.
#define MEMTRACE_TEXT(name) #name

// `hook(real, arguments...)` runs in place of `function`.
#define REDIRECT_IN_TORCH(function, hook) redirect<decltype(function)>(kCudaCallers, MEMTRACE_TEXT(function), hook)

// Records the GPU memory that `function` takes or gives back outside the allocator.
#define MEASURE(kind, function)                                                 \
  REDIRECT_IN_TORCH(function, [](auto real, auto... arguments) {                \
    return measured(kind, MEMTRACE_TEXT(function), real, arguments...);         \
  })

namespace memtrace {

inline const Libraries kCudaCallers = {"libc10_cuda.so", "libtorch_cuda.so", "libtorch_python.so"};

template <class Result, class... Arguments>
Result measured(const char* kind, const char* function, Result (*real)(Arguments...), Arguments... arguments) {
  if (!g_recording) return real(arguments...);  // handles are also destroyed at exit, when CUDA may be gone
  Result status;
  measure_outside(kind, function, current_device(), [&] { status = real(arguments...); });
  return status;
}

Coverage watch_device_switches();

void watch_external_ooms();
// CUDA has one error for all memory. These say what the thread's latest was about.
void notice_context_oom(int device);
void notice_host_oom();

// The build leaves out the file that defines one of these where its library's headers are missing.
#define OPTIONAL_PART __attribute__((weak, visibility("hidden")))
OPTIONAL_PART Coverage watch_nccl();
OPTIONAL_PART Coverage watch_cublas_handles();
OPTIONAL_PART Coverage watch_cublas_workspaces();
OPTIONAL_PART Coverage watch_cudnn_handles();

}  // namespace memtrace
