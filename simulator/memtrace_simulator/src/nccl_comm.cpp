// NCCL: creating and destroying communicators.
#include "nccl_comm.h"

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <mutex>
#include <random>
#include <tuple>
#include <utility>
#include <vector>

#include "context.h"
#include "accounting.h"
#include "machine.h"

using namespace sim;

namespace {

std::mutex explanation_mutex;
char last_explanation[256];

ncclResult_t create(ncclComm_t* comm, const std::string& name, int rank, int size, int device, const char* call) {
  if (rank < 0 || rank >= size) return nccl_fail(ncclInvalidArgument, "invalid rank");
  if (create_context(device, call) || !accounting::charge(gpu_of(device), config().nccl_bytes, "nccl", call))
    return nccl_fail(ncclUnhandledCudaError, "Cuda failure 2 'out of memory'");
  *comm = new ncclComm{name, rank, size, device, config().nccl_bytes};
  std::call_once((*comm)->set_up, [] {});
  return ncclSuccess;
}

// Gives every rank every rank's value.
ncclResult_t exchange(ncclComm_t comm, int value, std::vector<int>& values) {
  if (config().no_peers) return values.assign(comm->size, value), ncclSuccess;
  for (int peer = 0; peer < comm->size; ++peer) comm->setup.send(peer, std::to_string(value));
  for (int peer = 0; peer < comm->size; ++peer) {
    auto message = comm->setup.receive(peer);
    if (!message) return nccl_timeout(comm, peer);
    values.push_back(atoi(message->c_str()));
  }
  return ncclSuccess;
}

// Like the real NCCL, refuses two ranks on one GPU.
ncclResult_t check_distinct_gpus(ncclComm_t comm) {
  if (config().no_peers) return ncclSuccess;
  std::vector<int> gpus;
  if (ncclResult_t result = exchange(comm, gpu_of(comm->device), gpus)) return result;
  for (int a = 0; a < comm->size; ++a)
    for (int b = a + 1; b < comm->size; ++b)
      if (gpus[a] == gpus[b])
        return nccl_fail(ncclInvalidUsage, "Duplicate GPU detected : rank " + std::to_string(a) + " and rank " +
                                               std::to_string(b) + " both on CUDA device " + pci_bus_id(gpus[a]));
  return ncclSuccess;
}

}  // namespace

ncclResult_t sim::nccl_fail(ncclResult_t result, const std::string& explanation) {
  std::lock_guard guard(explanation_mutex);
  snprintf(last_explanation, sizeof last_explanation, "%s", explanation.c_str());
  return result;
}

ncclResult_t sim::nccl_out_of_memory(size_t bytes) {
  return nccl_fail(ncclUnhandledCudaError, "Failed to CUDA calloc " + std::to_string(bytes) + " bytes");
}

ncclResult_t sim::nccl_timeout(ncclComm_t comm, int peer) {
  return nccl_fail(ncclRemoteError, "simgpu: rank " + std::to_string(comm->rank) + " gave up waiting for rank " +
                                        std::to_string(peer));
}

extern "C" {

const char* ncclGetLastError(ncclComm_t) { return last_explanation; }

ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  std::random_device random;
  *id = {};
  snprintf(id->internal, sizeof id->internal, "nccl%08x%08x", random(), random());
  return ncclSuccess;
}

ncclResult_t ncclCommInitRank(ncclComm_t* comm, int size, ncclUniqueId id, int rank) {
  if (ncclResult_t result = create(comm, id.internal, rank, size, current_device(), __func__)) return result;
  ncclResult_t result = check_distinct_gpus(*comm);
  if (result) ncclCommDestroy(*comm), *comm = nullptr;
  return result;
}

// A non-blocking communicator takes its memory, or fails to, when it is first asked for its state.
ncclResult_t ncclCommInitRankConfig(ncclComm_t* comm, int size, ncclUniqueId id, int rank, ncclConfig_t* options) {
  if (!options || options->blocking != 0) return ncclCommInitRank(comm, size, id, rank);
  *comm = new ncclComm{id.internal, rank, size, current_device(), 0};
  return ncclInProgress;
}

ncclResult_t ncclCommInitRankScalable(ncclComm_t* comm, int size, int rank, int, ncclUniqueId* ids, ncclConfig_t* options) {
  return ncclCommInitRankConfig(comm, size, ids[0], rank, options);
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t* error) {
  std::call_once(comm->set_up, [&] {
    size_t bytes = config().nccl_bytes;
    if (!create_context(comm->device, __func__) && accounting::charge(gpu_of(comm->device), bytes, "nccl", "ncclCommInitRank"))
      comm->bytes = bytes;
    else
      comm->setup_result = nccl_out_of_memory(bytes);
  });
  *error = comm->setup_result;
  return ncclSuccess;
}

ncclResult_t ncclCommInitAll(ncclComm_t* comms, int size, const int* devices) {
  ncclUniqueId id;
  ncclGetUniqueId(&id);
  for (int rank = 0; rank < size; ++rank)
    if (ncclResult_t result = create(&comms[rank], id.internal, rank, size, devices ? devices[rank] : rank, __func__))
      return result;
  return ncclSuccess;
}

ncclResult_t ncclCommSplit(ncclComm_t parent, int color, int key, ncclComm_t* child, ncclConfig_t*) {
  std::vector<int> colors, keys;
  if (ncclResult_t result = exchange(parent, color, colors)) return result;
  if (ncclResult_t result = exchange(parent, key, keys)) return result;
  std::string name = parent->name + "." + std::to_string(parent->splits++) + "." + std::to_string(color);
  *child = nullptr;
  if (color == NCCL_SPLIT_NOCOLOR) return ncclSuccess;
  int rank = 0;
  for (int peer = 0; peer < parent->size; ++peer)
    rank += colors[peer] == color && std::tie(keys[peer], peer) < std::tie(key, parent->rank);
  return create(child, name, rank, std::ranges::count(colors, color), parent->device, __func__);
}

// The object is kept, because queued work refers to it.
ncclResult_t ncclCommDestroy(ncclComm_t comm) {
  if (!comm) return ncclSuccess;
  queues::wait_for(comm->is_aborted ? nullptr : comm->last_launch);
  accounting::refund(gpu_of(comm->device), std::exchange(comm->bytes, 0), "nccl", __func__);
  return ncclSuccess;
}

ncclResult_t ncclCommAbort(ncclComm_t comm) {
  if (comm) comm->is_aborted = true;
  return ncclCommDestroy(comm);
}

ncclResult_t ncclCommFinalize(ncclComm_t) { return ncclSuccess; }
ncclResult_t ncclCommCount(ncclComm_t comm, int* size) { return *size = comm->size, ncclSuccess; }
ncclResult_t ncclCommUserRank(ncclComm_t comm, int* rank) { return *rank = comm->rank, ncclSuccess; }
ncclResult_t ncclCommCuDevice(ncclComm_t comm, int* device) { return *device = comm->device, ncclSuccess; }
ncclResult_t ncclCommRegister(ncclComm_t, void* buffer, size_t, void** handle) { return *handle = buffer, ncclSuccess; }
ncclResult_t ncclCommDeregister(ncclComm_t, void*) { return ncclSuccess; }
ncclResult_t ncclMemAlloc(void** p, size_t size) { return cudaMalloc(p, size) ? ncclUnhandledCudaError : ncclSuccess; }
ncclResult_t ncclMemFree(void* p) { return cudaFree(p) ? ncclUnhandledCudaError : ncclSuccess; }

}  // extern "C"
