// The libraries that are not simulated fail at their first call. The build adds such a stub for each function of CUDA
// and NCCL that no file here names.
#include <cstdio>

#include "accounting.h"
#include "stub.h"

void sim::report_unsupported(const char* call) {
  fprintf(stderr, "simgpu: %s is not simulated\n", call);
  accounting::log_event("unsupported", -1, 0, "", call);
}

// Each with its own status for "not supported".
UNSUPPORTED(cufftCreate, 16) UNSUPPORTED(cusolverDnCreate, 9) UNSUPPORTED(cusparseCreate, 10) UNSUPPORTED(cusparseLtInit, 10)

// cuDNN's descriptors are left to the real library. It must never see one of our handles.
#define CUDNN(name) UNSUPPORTED(name, kCudnnNotSupported)
CUDNN(cudnnPoolingForward)
CUDNN(cudnnDropoutGetStatesSize) CUDNN(cudnnSetDropoutDescriptor) CUDNN(cudnnRestoreDropoutDescriptor)
CUDNN(cudnnGetRNNTempSpaceSizes) CUDNN(cudnnGetRNNWeightParams) CUDNN(cudnnGetRNNWeightSpaceSize)
CUDNN(cudnnRNNForward) CUDNN(cudnnRNNBackwardData_v8) CUDNN(cudnnRNNBackwardWeights_v8)
CUDNN(cudnnGetCTCLossWorkspaceSize) CUDNN(cudnnGetCTCLossWorkspaceSize_v8)
CUDNN(cudnnGetConvolutionForwardAlgorithm_v7) CUDNN(cudnnGetConvolutionForwardWorkspaceSize)

// The driver never has anything to log.
NO_OP(cuLogsRegisterCallback) NO_OP(cuLogsUnregisterCallback) NO_OP(cuLogsCurrent) NO_OP(cuLogsDumpToMemory)
