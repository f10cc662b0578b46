// CUDA runtime API: devices, versions and errors.
#include <cstdio>
#include <cstring>

#include "context.h"
#include "machine.h"

using namespace sim;

namespace {

// Of one multiprocessor, from the table of compute capabilities in CUDA's programming guide.
struct Limits {
  int threads, blocks, shared_kib, block_shared_kib;
};

Limits limits_of(int capability) {
  switch (capability) {
    case 75: return {1024, 16, 64, 64};
    case 80: return {2048, 32, 164, 163};
    case 86: return {1536, 16, 100, 99};
    case 90: case 100: case 103: return {2048, 32, 228, 227};
    default: return {1536, 24, 100, 99};
  }
}

}  // namespace

#define NEEDS_VALID(device) \
  if (!valid_device(device)) return fail(cudaErrorInvalidDevice)

extern "C" {

cudaError_t cudaDriverGetVersion(int* version) { return *version = CUDART_VERSION, cudaSuccess; }
cudaError_t cudaRuntimeGetVersion(int* version) { return *version = CUDART_VERSION, cudaSuccess; }

cudaError_t cudaPeekAtLastError() { return last_error(); }
cudaError_t cudaGetLastError() {
  cudaError_t error = last_error();
  last_error() = cudaSuccess;
  return error;
}

cudaError_t cudaGetDeviceCount(int* count) {
  *count = visible_gpus().size();
  return *count ? cudaSuccess : fail(cudaErrorNoDevice);
}

cudaError_t cudaGetDevice(int* device) {
  if (visible_gpus().empty()) return fail(cudaErrorNoDevice);
  *device = current_device();
  return cudaSuccess;
}

// Since CUDA 12 this creates the primary context at once.
cudaError_t cudaSetDevice(int device) { return bind_context(device, __func__); }

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* p, int device) {
  NEEDS_VALID(device);
  *p = {};
  const Limits limits = limits_of(config().capability);
  snprintf(p->name, sizeof p->name, "%s", config().name.c_str());
  memcpy(p->uuid.bytes, uuid_bytes(gpu_of(device)).data(), sizeof p->uuid.bytes);
  p->pciBusID = pci_bus(gpu_of(device));
  p->totalGlobalMem = config().capacity;
  p->major = config().capability / 10;
  p->minor = config().capability % 10;
  p->multiProcessorCount = config().multiprocessors;
  p->warpSize = 32;
  p->maxThreadsPerBlock = p->maxThreadsDim[0] = p->maxThreadsDim[1] = 1024;
  p->maxThreadsDim[2] = 64;
  p->maxGridSize[0] = 0x7fffffff;
  p->maxGridSize[1] = p->maxGridSize[2] = 65535;
  p->maxThreadsPerMultiProcessor = limits.threads;
  p->maxBlocksPerMultiProcessor = limits.blocks;
  p->regsPerBlock = p->regsPerMultiprocessor = 65536;
  p->sharedMemPerBlock = 48 << 10;
  p->sharedMemPerBlockOptin = limits.block_shared_kib << 10;
  p->sharedMemPerMultiprocessor = limits.shared_kib << 10;
  p->totalConstMem = 64 << 10;
  p->l2CacheSize = 40 << 20;  // nominal, like the clocks: these only tune kernels
  p->memoryBusWidth = 5120;
  p->textureAlignment = 512;
  p->unifiedAddressing = p->canMapHostMemory = p->concurrentKernels = p->cooperativeLaunch = 1;
  p->streamPrioritiesSupported = p->hostRegisterSupported = p->ipcEventSupported = 1;
  return cudaSuccess;
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int device) {
  cudaDeviceProp p;
  if (cudaError_t error = cudaGetDeviceProperties(&p, device)) return error;
  switch (attribute) {
    case cudaDevAttrComputeCapabilityMajor: *value = p.major; break;
    case cudaDevAttrComputeCapabilityMinor: *value = p.minor; break;
    case cudaDevAttrMultiProcessorCount: *value = p.multiProcessorCount; break;
    case cudaDevAttrWarpSize: *value = p.warpSize; break;
    case cudaDevAttrMaxThreadsPerBlock: *value = p.maxThreadsPerBlock; break;
    case cudaDevAttrMaxThreadsPerMultiProcessor: *value = p.maxThreadsPerMultiProcessor; break;
    case cudaDevAttrMaxGridDimX: *value = p.maxGridSize[0]; break;
    case cudaDevAttrMaxGridDimY: *value = p.maxGridSize[1]; break;
    case cudaDevAttrMaxGridDimZ: *value = p.maxGridSize[2]; break;
    case cudaDevAttrMaxSharedMemoryPerBlock: *value = p.sharedMemPerBlock; break;
    case cudaDevAttrMaxSharedMemoryPerBlockOptin: *value = p.sharedMemPerBlockOptin; break;
    case cudaDevAttrMaxSharedMemoryPerMultiprocessor: *value = p.sharedMemPerMultiprocessor; break;
    case cudaDevAttrMaxRegistersPerBlock: case cudaDevAttrMaxRegistersPerMultiprocessor: *value = p.regsPerBlock; break;
    case cudaDevAttrMaxBlocksPerMultiprocessor: *value = p.maxBlocksPerMultiProcessor; break;
    case cudaDevAttrL2CacheSize: *value = p.l2CacheSize; break;
    case cudaDevAttrGlobalMemoryBusWidth: *value = p.memoryBusWidth; break;
    case cudaDevAttrClockRate: case cudaDevAttrMemoryClockRate: *value = 1000 * kClockMhz; break;
    case cudaDevAttrPciBusId: *value = p.pciBusID; break;
    case cudaDevAttrUnifiedAddressing: *value = p.unifiedAddressing; break;
    default: *value = 0;  // "not supported", for nearly every attribute
  }
  return cudaSuccess;
}

cudaError_t cudaDeviceGetPCIBusId(char* text, int length, int device) {
  NEEDS_VALID(device);
  snprintf(text, length, "%s", pci_bus_id(gpu_of(device)).c_str());
  return cudaSuccess;
}

cudaError_t cudaDeviceCanAccessPeer(int* can, int device, int peer) {
  NEEDS_VALID(device);
  NEEDS_VALID(peer);
  *can = device != peer;
  return cudaSuccess;
}

cudaError_t cudaDeviceEnablePeerAccess(int peer, unsigned) {
  NEEDS_CONTEXT();
  return create_context(peer, __func__);  // peer access links two contexts
}

cudaError_t cudaProfilerStart() { return cudaSuccess; }
cudaError_t cudaProfilerStop() { return cudaSuccess; }

}  // extern "C"
