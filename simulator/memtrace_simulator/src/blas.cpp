// cuBLAS and cuBLASLt: handles exist, arithmetic does nothing. PyTorch allocates the
// workspaces itself, so those appear in its allocator at their true size.
#include <cstdint>

#include "handle.h"
#include "stub.h"

using namespace sim;

namespace {

constexpr int kSuccess = 0, kAllocFailed = 3;  // cublasStatus_t

struct HeuristicResult {  // cublasLtMatmulHeuristicResult_t
  uint64_t algorithm[8];
  size_t workspace_size;
  int state;
  float waves;
  int reserved[4];
};

int create_descriptor(void** descriptor) {
  static char opaque;
  *descriptor = &opaque;
  return kSuccess;
}

}  // namespace

extern "C" {

int cublasCreate_v2(LibraryHandle** handle) { return (*handle = create_handle(__func__)) ? kSuccess : kAllocFailed; }
int cublasDestroy_v2(LibraryHandle* handle) { return destroy_handle(handle, __func__), kSuccess; }
int cublasGetMathMode(LibraryHandle* handle, int* mode) { return *mode = handle->math_mode, kSuccess; }
int cublasSetMathMode(LibraryHandle* handle, int mode) { return handle->math_mode = mode, kSuccess; }
int cublasGetPointerMode_v2(LibraryHandle* handle, int* mode) { return *mode = handle->pointer_mode, kSuccess; }
int cublasSetPointerMode_v2(LibraryHandle* handle, int mode) { return handle->pointer_mode = mode, kSuccess; }

int cublasLtMatmulDescCreate(void** descriptor, ...) { return create_descriptor(descriptor); }
int cublasLtMatmulPreferenceCreate(void** descriptor) { return create_descriptor(descriptor); }
int cublasLtMatrixLayoutCreate(void** descriptor, ...) { return create_descriptor(descriptor); }

int cublasLtMatmulAlgoGetHeuristic(void*, void*, void*, void*, void*, void*, void*, int, HeuristicResult* results,
                                   int* count) {
  results[0] = {};
  *count = 1;
  return kSuccess;
}

}  // extern "C"

NO_OP(cublasSetStream_v2) NO_OP(cublasSetWorkspace_v2) NO_OP(cublasSetSmCountTarget)
COMPUTES(cublasLtMatmul) NO_OP(cublasLtMatmulDescSetAttribute) NO_OP(cublasLtMatmulDescDestroy)
NO_OP(cublasLtMatmulPreferenceSetAttribute) NO_OP(cublasLtMatmulPreferenceDestroy)
NO_OP(cublasLtMatrixLayoutSetAttribute) NO_OP(cublasLtMatrixLayoutDestroy)
NO_OP(cublasLtMatmulAlgoInit) NO_OP(cublasLtMatmulAlgoCheck)
NO_OP(cublasLtMatmulAlgoConfigGetAttribute) NO_OP(cublasLtMatmulAlgoConfigSetAttribute)

#define EVERY_PRECISION(routine) \
  COMPUTES(cublasS##routine) COMPUTES(cublasD##routine) COMPUTES(cublasC##routine) COMPUTES(cublasZ##routine)

EVERY_PRECISION(gemm_v2) EVERY_PRECISION(gemmStridedBatched) EVERY_PRECISION(gemv_v2)
EVERY_PRECISION(trsm_v2) EVERY_PRECISION(trsmBatched) EVERY_PRECISION(gelsBatched)
EVERY_PRECISION(geqrfBatched) EVERY_PRECISION(getrfBatched) EVERY_PRECISION(getrsBatched)
COMPUTES(cublasGemmEx) COMPUTES(cublasSgemmEx) COMPUTES(cublasGemmStridedBatchedEx)
COMPUTES(cublasSdot_v2) COMPUTES(cublasDdot_v2) COMPUTES(cublasDotEx)
COMPUTES(cublasCdotc_v2) COMPUTES(cublasCdotu_v2) COMPUTES(cublasZdotc_v2) COMPUTES(cublasZdotu_v2)
