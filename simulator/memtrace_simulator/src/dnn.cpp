// cuDNN: convolution, attention and batch norm do nothing. Every graph has one engine that needs no workspace.
#include <algorithm>
#include <atomic>
#include <cstdint>
#include <numeric>

#include "handle.h"
#include "machine.h"
#include "stub.h"

using namespace sim;

namespace {

constexpr int kSuccess = 0, kDeviceAllocFailed = 4004;  // cudnnStatus_t
enum Attribute {                                        // cudnnBackendAttributeName_t
  kHeuristicResults = 202, kConfigEngine = 300, kConfigWorkspace = 303, kConfigSharedMemory = 304, kPlanConfig = 401,
  kPlanWorkspace = 402, kEngineCount = 802, kTensorDimensions = 902, kTensorIsVirtual = 907, kEngineIndex = 1301
};

// Of an engine, a configuration or a plan, only the engine matters. The second one is slower and takes a
// workspace, so only autotuning, which tries them all, allocates one.
struct Descriptor {
  int64_t engine = 0;
  int64_t elements = 0;  // of a tensor
  bool is_virtual = false;
};

int64_t engine_count() { return config().cudnn_workspace_bytes ? 2 : 1; }

}  // namespace

using Any = void*;  // an ignored pointer or integer argument

extern "C" {

int cudnnCreate(LibraryHandle** handle) { return (*handle = create_handle(__func__)) ? kSuccess : kDeviceAllocFailed; }
int cudnnDestroy(LibraryHandle* handle) { return destroy_handle(handle, __func__), kSuccess; }
int cudnnSetStream(LibraryHandle* handle, cudaStream_t stream) { return handle->stream = stream, kSuccess; }
int cudnnGetStream(LibraryHandle* handle, cudaStream_t* stream) { return *stream = handle->stream, kSuccess; }

int cudnnBackendCreateDescriptor(int, Descriptor** descriptor) { return *descriptor = new Descriptor, kSuccess; }
int cudnnBackendDestroyDescriptor(Descriptor* descriptor) { return delete descriptor, kSuccess; }

int cudnnBackendSetAttribute(Descriptor* descriptor, int name, int, int64_t count, const void* values) {
  auto* numbers = static_cast<const int64_t*>(values);
  if (name == kTensorDimensions) descriptor->elements = std::accumulate(numbers, numbers + count, int64_t{1}, std::multiplies());
  if (name == kTensorIsVirtual) descriptor->is_virtual = *static_cast<const bool*>(values);
  if (name == kEngineIndex) descriptor->engine = *numbers;
  if (name == kConfigEngine || name == kPlanConfig) *descriptor = **static_cast<Descriptor* const*>(values);
  return kSuccess;
}

// Real engines do take a workspace. A dry run estimates it as a float32 copy of the largest tensor.
int cudnnBackendFinalize(Descriptor* descriptor) {
  static std::atomic<int64_t> largest[kMaxGpus];
  int device = current_device();
  if (!descriptor->is_virtual && descriptor->elements > largest[device])
    accounting::log_event("estimate", gpu_of(device), 4 * (largest[device] = descriptor->elements), "workspace", __func__);
  return kSuccess;
}

int cudnnBackendGetAttribute(Descriptor* descriptor, int name, int, int64_t wanted, int64_t* count, void* values) {
  auto* number = static_cast<int64_t*>(values);
  auto** descriptors = static_cast<Descriptor**>(values);
  int64_t found = 1;
  switch (name) {
    case kHeuristicResults:
      found = wanted ? std::min(wanted, engine_count()) : engine_count();
      for (int64_t engine = 0; wanted && engine < found; ++engine) descriptors[engine]->engine = engine;
      break;
    case kConfigEngine: case kPlanConfig: if (wanted) **descriptors = *descriptor; break;
    case kConfigWorkspace: case kPlanWorkspace: *number = descriptor->engine ? config().cudnn_workspace_bytes : 0; break;
    case kConfigSharedMemory: *static_cast<int32_t*>(values) = 0; break;
    case kEngineCount: *number = engine_count(); break;
    case kEngineIndex: *number = descriptor->engine; break;
    default: found = 0;  // no knobs, notes or restrictions
  }
  if (count) *count = found;
  return kSuccess;
}

int cudnnGetBatchNormalizationForwardTrainingExWorkspaceSize(Any, int, int, Any, Any, Any, Any, Any, size_t* n) {
  return *n = 0, kSuccess;
}
int cudnnGetBatchNormalizationBackwardExWorkspaceSize(Any, int, int, Any, Any, Any, Any, Any, Any, Any, size_t* n) {
  return *n = 0, kSuccess;
}
int cudnnGetBatchNormalizationTrainingExReserveSpaceSize(Any, int, int, Any, Any, size_t* n) {
  return *n = 0, kSuccess;
}

}  // extern "C"

COMPUTES(cudnnBackendExecute) COMPUTES(cudnnBatchNormalizationBackwardEx)
COMPUTES(cudnnBatchNormalizationForwardTrainingEx) COMPUTES(cudnnBatchNormalizationForwardInference)
NO_OP(cudnnSetSpatialTransformerNdDescriptor) COMPUTES(cudnnSpatialTfGridGeneratorForward)
COMPUTES(cudnnSpatialTfGridGeneratorBackward) COMPUTES(cudnnSpatialTfSamplerForward) COMPUTES(cudnnSpatialTfSamplerBackward)
