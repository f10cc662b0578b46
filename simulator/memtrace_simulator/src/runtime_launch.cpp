// CUDA runtime API: kernel registration and launch, including the calls nvcc generates.
#include <cstdio>
#include <mutex>
#include <set>
#include <unordered_map>
#include <vector>

#include "context.h"
#include "kernels.h"
#include "accounting.h"
#include "machine.h"
#include "queues.h"
#include "work.h"

using namespace sim;

namespace {

struct LaunchConfig {
  dim3 grid, block;
  size_t shared_bytes;
  cudaStream_t stream;
};
thread_local std::vector<LaunchConfig> pending_launches;

std::mutex names_mutex;
auto& kernel_names() { return immortal<std::unordered_map<const void*, const char*>>(); }

const char* name_of(const void* kernel) {
  std::lock_guard guard(names_mutex);
  auto found = kernel_names().find(kernel);
  return found == kernel_names().end() ? "" : found->second;
}

// CUDA loads a kernel's code into the context at its first launch.
bool load(const void* kernel) {
  if (!config().kernel_bytes) return true;
  std::lock_guard guard(names_mutex);
  auto& loaded = immortal<std::set<std::pair<int, const void*>>>();
  if (loaded.count({current_device(), kernel})) return true;
  if (!accounting::charge(gpu_of(current_device()), config().kernel_bytes, "kernel", "cudaLaunchKernel")) return false;
  return loaded.emplace(current_device(), kernel).second;
}

}  // namespace

extern "C" {

void** __cudaRegisterFatBinary(void* binary) { return static_cast<void**>(binary); }
void __cudaRegisterFatBinaryEnd(void**) {}
void __cudaUnregisterFatBinary(void**) {}
void __cudaRegisterVar(void**, ...) {}

void __cudaRegisterFunction(void**, const char* host_stub, char*, const char* name, ...) {
  std::lock_guard guard(names_mutex);
  kernel_names()[host_stub] = name;
}

unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared_bytes, cudaStream_t stream) {
  pending_launches.push_back({grid, block, shared_bytes, stream});
  return 0;
}

cudaError_t __cudaPopCallConfiguration(dim3* grid, dim3* block, size_t* shared_bytes, cudaStream_t* stream) {
  if (pending_launches.empty()) return fail(cudaErrorMissingConfiguration);
  const LaunchConfig& launch = pending_launches.back();
  *grid = launch.grid, *block = launch.block, *shared_bytes = launch.shared_bytes, *stream = launch.stream;
  pending_launches.pop_back();
  return cudaSuccess;
}

cudaError_t cudaLaunchKernel(const void* kernel, dim3, dim3, void** arguments, size_t, cudaStream_t stream) {
  NEEDS_CONTEXT_OF(stream);
  count_work(stream);
  const char* name = name_of(kernel);
  if (config().trace_kernels) fprintf(stderr, "simgpu: cuda:%d launches %s\n", current_device(), name);
  if (!load(kernel)) return fail(cudaErrorMemoryAllocation);
  if (observer)
    observer->launch_kernel();
  else if (auto emulation = kernels::prepare(name, arguments))
    queues::run_in_turn(stream, std::move(emulation));
  return cudaSuccess;
}

// A kernel's handle is the address of its host stub.
cudaError_t __cudaGetKernel(const void** kernel, const void* host_stub) { return *kernel = host_stub, cudaSuccess; }

cudaError_t __cudaLaunchKernel(const void* kernel, dim3 grid, dim3 block, void** arguments, size_t shared_bytes,
                               cudaStream_t stream) {
  return cudaLaunchKernel(kernel, grid, block, arguments, shared_bytes, stream);
}

cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t* c, const void* kernel, void** arguments) {
  return cudaLaunchKernel(kernel, c->gridDim, c->blockDim, arguments, c->dynamicSmemBytes, c->stream);
}

cudaError_t cudaLaunchCooperativeKernel(const void* kernel, dim3 grid, dim3 block, void** arguments, size_t shared_bytes,
                                        cudaStream_t stream) {
  return cudaLaunchKernel(kernel, grid, block, arguments, shared_bytes, stream);
}

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, const void*) {
  NEEDS_CONTEXT();
  *attributes = {};
  attributes->maxThreadsPerBlock = 1024;
  attributes->numRegs = 32;
  // PyTorch has no code for 8.9, which runs that for 8.6. CUB fails on a version that it was not compiled for.
  attributes->ptxVersion = attributes->binaryVersion = config().capability == 89 ? 86 : config().capability;
  return cudaSuccess;
}

cudaError_t cudaFuncSetAttribute(const void*, cudaFuncAttribute, int) {
  NEEDS_CONTEXT();
  return cudaSuccess;
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int* blocks, const void*, int, size_t, unsigned) {
  NEEDS_CONTEXT();
  *blocks = 2;
  return cudaSuccess;
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, const void* kernel, int threads, size_t bytes) {
  return cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(blocks, kernel, threads, bytes, 0);
}

}  // extern "C"
