// A cuBLAS or cuDNN handle, which holds some device memory outside PyTorch's allocator.
#pragma once
#include "context.h"
#include "accounting.h"
#include "machine.h"

namespace sim {

struct LibraryHandle {
  int gpu;
  int math_mode = 0;
  int pointer_mode = 0;
  cudaStream_t stream = nullptr;
};

// nullptr if the GPU is full.
inline LibraryHandle* create_handle(const char* call) {
  if (bind_context(current_device(), call)) return nullptr;
  int gpu = gpu_of(current_device());
  return accounting::charge(gpu, config().handle_bytes, "handle", call) ? new LibraryHandle{gpu} : nullptr;
}

inline void destroy_handle(LibraryHandle* handle, const char* call) {
  accounting::refund(handle->gpu, config().handle_bytes, "handle", call);
  delete handle;
}

}  // namespace sim
