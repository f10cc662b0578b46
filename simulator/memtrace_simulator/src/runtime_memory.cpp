// CUDA runtime API: device memory, pinned memory, copies and sharing between processes.
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <string>

#include "context.h"
#include "accounting.h"
#include "machine.h"
#include "memory.h"
#include "queues.h"
#include "work.h"

using namespace sim;
using memory::Kind;

namespace {

constexpr int kReadWrite = PROT_READ | PROT_WRITE;

struct IpcHandle {
  int pid;
  void* base;
  size_t size;

  std::string path() const {
    return config().state_dir + "/ipc-" + std::to_string(pid) + "-" + std::to_string(uintptr_t(base));
  }
};
static_assert(sizeof(IpcHandle) <= sizeof(cudaIpcMemHandle_t));

// Maps the file that backs a shared allocation; nullptr on failure.
char* map_shared(const IpcHandle& handle, int open_flags, void* at) {
  int fd = open(handle.path().c_str(), O_RDWR | open_flags, 0600);
  if (fd < 0) return nullptr;
  void* pages = MAP_FAILED;
  if (ftruncate(fd, handle.size) == 0)
    pages = mmap(at, handle.size, kReadWrite, MAP_SHARED | (at ? MAP_FIXED : 0), fd, 0);
  close(fd);
  return pages == MAP_FAILED ? nullptr : static_cast<char*>(pages);
}

bool is_on_device(const void* address) {
  auto range = memory::find(address);
  return range && range->kind != Kind::Pinned;
}

// Whether the observer has dealt with a copy, or with a memset if there is no source.
bool leave_to_observer(void* to, const void* from, size_t size, cudaStream_t stream) {
  if (!observer || size == 0) return false;
  bool writes = is_on_device(to);
  if (!writes && !is_on_device(from)) return false;
  count_work(stream);
  writes ? observer->write(to) : observer->read({static_cast<char*>(to), size}, from);
  return true;
}

}  // namespace

extern "C" {

cudaError_t cudaMalloc(void** pointer, size_t size) {
  NEEDS_CONTEXT();
  *pointer = nullptr;
  if (size == 0) return cudaSuccess;
  size = std::max(size, (size + kPageBytes - 1) / kPageBytes * kPageBytes);  // which could overflow
  int device = current_device();
  if (!accounting::charge(gpu_of(device), size, "memory", __func__)) return fail(cudaErrorMemoryAllocation);
  char* base = memory::map_pages(size, kReadWrite);
  if (!base) die("the host refused to map device memory; check ulimit -v and vm.overcommit_memory");
  memory::add({base, size, device, Kind::Device});
  *pointer = base;
  return cudaSuccess;
}

cudaError_t cudaFree(void* pointer) {
  NEEDS_CONTEXT();
  if (!pointer) return cudaSuccess;
  auto range = memory::remove(pointer, Kind::Device);
  if (!range) return fail(cudaErrorInvalidValue);
  queues::wait_for_device(range->device);
  unlink(IpcHandle{getpid(), pointer, range->size}.path().c_str());  // in case it was shared
  munmap(pointer, range->size);
  accounting::refund(gpu_of(range->device), range->size, "memory", __func__);
  return cudaSuccess;
}

cudaError_t cudaMemGetInfo(size_t* free, size_t* total) {
  NEEDS_CONTEXT();
  *total = config().capacity;
  *free = *total - accounting::used(gpu_of(current_device()));
  return cudaSuccess;
}

cudaError_t cudaHostAlloc(void** pointer, size_t size, unsigned) {
  NEEDS_CONTEXT();
  *pointer = nullptr;
  if (size == 0) return cudaSuccess;
  char* base = memory::map_pages(size, kReadWrite);
  if (!base) return fail(cudaErrorMemoryAllocation);
  memory::add({base, size, current_device(), Kind::Pinned});
  *pointer = base;
  return cudaSuccess;
}

cudaError_t cudaMallocHost(void** pointer, size_t size) { return cudaHostAlloc(pointer, size, 0); }

cudaError_t cudaFreeHost(void* pointer) {
  if (!pointer) return cudaSuccess;
  auto range = memory::remove(pointer, Kind::Pinned);
  if (!range) return fail(cudaErrorInvalidValue);
  queues::wait_for_device(range->device);
  munmap(pointer, range->size);
  return cudaSuccess;
}

cudaError_t cudaHostRegister(void* pointer, size_t size, unsigned) {
  NEEDS_CONTEXT();
  memory::add({static_cast<char*>(pointer), size, current_device(), Kind::Pinned});
  return cudaSuccess;
}

cudaError_t cudaHostUnregister(void* pointer) {
  return memory::remove(pointer, Kind::Pinned) ? cudaSuccess : fail(cudaErrorHostMemoryNotRegistered);
}

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes, const void* pointer) {
  NEEDS_CONTEXT();
  *attributes = {};
  attributes->device = cudaInvalidDeviceId;
  auto range = memory::find(pointer);
  if (!range) return cudaSuccess;
  bool pinned = range->kind == Kind::Pinned;
  attributes->type = pinned ? cudaMemoryTypeHost : cudaMemoryTypeDevice;
  attributes->device = range->device;
  attributes->devicePointer = const_cast<void*>(pointer);
  attributes->hostPointer = pinned ? const_cast<void*>(pointer) : nullptr;
  return cudaSuccess;
}

cudaError_t cudaMemcpy(void* to, const void* from, size_t size, cudaMemcpyKind) {
  NEEDS_CONTEXT();
  queues::wait_for(queues::last_of(nullptr));
  if (!leave_to_observer(to, from, size, nullptr)) memory::copy(to, from, size);
  return cudaSuccess;
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t size, cudaMemcpyKind, cudaStream_t stream) {
  NEEDS_CONTEXT_OF(stream);
  if (queues::Ticket last = queues::last_of(stream); last && !(memory::find(to) && memory::find(from)))
    queues::wait_for(last);  // a copy from or to pageable memory holds up the host
  if (!leave_to_observer(to, from, size, stream)) queues::run_in_turn(stream, [=] { memory::copy(to, from, size); });
  return cudaSuccess;
}

cudaError_t cudaMemcpyPeerAsync(void* to, int, const void* from, int, size_t size, cudaStream_t stream) {
  return cudaMemcpyAsync(to, from, size, cudaMemcpyDeviceToDevice, stream);
}

cudaError_t cudaMemset(void* to, int byte, size_t size) {
  NEEDS_CONTEXT();
  if (!leave_to_observer(to, nullptr, size, nullptr)) queues::run_in_turn(nullptr, [=] { memory::fill(to, byte, size); });
  return cudaSuccess;
}

cudaError_t cudaMemsetAsync(void* to, int byte, size_t size, cudaStream_t stream) {
  NEEDS_CONTEXT_OF(stream);
  if (!leave_to_observer(to, nullptr, size, stream)) queues::run_in_turn(stream, [=] { memory::fill(to, byte, size); });
  return cudaSuccess;
}

// Sharing moves the allocation, at the same address, into a file others can map.
cudaError_t cudaIpcGetMemHandle(cudaIpcMemHandle_t* out, void* pointer) {
  auto range = memory::find(pointer);
  if (!range || range->kind != Kind::Device) return fail(cudaErrorInvalidValue);
  IpcHandle handle{getpid(), range->base, range->size};
  if (access(handle.path().c_str(), F_OK) != 0) {
    char* staging = map_shared(handle, O_CREAT, nullptr);
    if (!staging) return fail(cudaErrorMapBufferObjectFailed);
    memory::copy(staging, range->base, range->size);
    munmap(staging, range->size);
    if (!map_shared(handle, 0, range->base)) die("cannot remap shared device memory");
  }
  *out = {};
  memcpy(out, &handle, sizeof handle);
  return cudaSuccess;
}

// The memory stays charged to the process that allocated it.
cudaError_t cudaIpcOpenMemHandle(void** pointer, cudaIpcMemHandle_t in, unsigned) {
  NEEDS_CONTEXT();
  IpcHandle handle;
  memcpy(&handle, &in, sizeof handle);
  char* base = map_shared(handle, 0, nullptr);
  if (!base) return fail(cudaErrorInvalidResourceHandle);
  memory::add({base, handle.size, current_device(), Kind::Imported});
  *pointer = base;
  return cudaSuccess;
}

cudaError_t cudaIpcCloseMemHandle(void* pointer) {
  auto range = memory::remove(pointer, Kind::Imported);
  if (!range) return fail(cudaErrorInvalidValue);
  munmap(pointer, range->size);
  return cudaSuccess;
}

}  // extern "C"
