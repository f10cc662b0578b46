// cuBLAS's handles take GPU memory outside the allocator. Its workspaces come from the allocator.
#include <cublasLt.h>
#include <cublas_v2.h>

#include <tuple>

#include "cuda_calls.h"
#include "live_blocks.h"

namespace memtrace {
namespace {

void label_workspace(void* workspace) {
  locked_if(g_allocations, [&] { label(uintptr_t(workspace), Category::Workspace, 0); });
}

}  // namespace

Coverage watch_cublas_handles() { return MEASURE("library", cublasCreate); }

Coverage watch_cublas_workspaces() {
  auto set_workspace = [](auto real, cublasHandle_t handle, void* workspace, size_t size) {
    label_workspace(workspace);
    return real(handle, workspace, size);
  };
  auto multiply = [](auto real, auto... arguments) {  // the last three are the workspace, its size and the stream
    label_workspace(std::get<sizeof...(arguments) - 3>(std::tie(arguments...)));
    return real(arguments...);
  };
  return REDIRECT_IN_TORCH(cublasSetWorkspace, set_workspace) | REDIRECT_IN_TORCH(cublasLtMatmul, multiply);
}

}  // namespace memtrace
