// NVML (libnvidia-ml.so.1), answered from accounting.h. Like the real one it ignores
// CUDA_VISIBLE_DEVICES and never creates a context. No wheel ships nvml.h, so the few
// structures needed are declared here.
#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "context.h"
#include "accounting.h"
#include "machine.h"

using namespace sim;

namespace {

enum Status {
  kSuccess = 0, kInvalidArgument = 2, kNotSupported = 3, kNoPermission = 4, kNotFound = 6, kInsufficientSize = 7,
  kDriverNotLoaded = 9
};

// absent: it does not start. denied: it refuses to list processes. no-sizes: it lists them without their
// memory, as under WSL, and zero-sizes gives 0 for it. host-pids: it gives pids of another namespace.
// mig: each GPU is one MIG instance. unified: a GPU has no memory of its own to report, as a GB10.
bool mode_is(const char* name) {
  const char* mode = getenv("SIMGPU_NVML");
  return mode && strcmp(mode, name) == 0;
}
constexpr unsigned kHostPidOffset = 5'000'000;

struct Gpu {};
Gpu gpus[2 * kMaxGpus];  // handles; only the addresses matter
Gpu* const instances = gpus + kMaxGpus;
int index_of(const Gpu* gpu) { return (gpu - gpus) % kMaxGpus; }
bool is_mig_parent(const Gpu* gpu) { return mode_is("mig") && gpu < instances; }

// The instance has the UUID that CUDA reports.
std::string uuid_of(const Gpu* gpu) {
  std::string uuid = uuid_string(index_of(gpu));
  if (is_mig_parent(gpu)) return uuid.replace(4, 2, "ff");
  return mode_is("mig") ? uuid.replace(0, 3, "MIG") : uuid;
}

struct Memory { uint64_t total, free, used; };
struct MemoryV2 { unsigned version; uint64_t total, reserved, free, used; };
struct Process { unsigned pid; uint64_t bytes; };
struct ProcessV2 { unsigned pid; uint64_t bytes; unsigned gpu_instance = ~0u, compute_instance = ~0u; };

Status write_text(char* out, unsigned capacity, const std::string& text) {
  if (text.size() >= capacity) return kInsufficientSize;
  strcpy(out, text.c_str());
  return kSuccess;
}

template <class Predicate>
Status find_gpu(Gpu** gpu, Predicate matches) {
  for (int i : allowed_gpus())
    if (matches(i)) return *gpu = &gpus[i], kSuccess;
  return kNotFound;
}

template <class Entry>
Status list_processes(Gpu* gpu, unsigned* count, Entry* out) {
  if (mode_is("denied") || is_mig_parent(gpu)) return kNoPermission;
  auto processes = accounting::processes(index_of(gpu));
  unsigned capacity = *count;
  *count = processes.size();
  if (capacity < *count) return kInsufficientSize;
  if (*count && !out) return kInvalidArgument;
  for (const auto& process : processes) {
    uint64_t bytes = mode_is("no-sizes") ? UINT64_MAX : mode_is("zero-sizes") ? 0 : process.bytes;
    *out++ = Entry{process.pid + (mode_is("host-pids") ? kHostPidOffset : 0), bytes};
  }
  return kSuccess;
}

}  // namespace

#define EXPORT extern "C" int

EXPORT nvmlInit() { return mode_is("absent") ? kDriverNotLoaded : kSuccess; }
EXPORT nvmlInit_v2() { return nvmlInit(); }
EXPORT nvmlInitWithFlags(unsigned) { return nvmlInit(); }
EXPORT nvmlShutdown() { return kSuccess; }

extern "C" const char* nvmlErrorString(int status) {
  switch (status) {
    case kSuccess: return "Success";
    case kInvalidArgument: return "Invalid Argument";
    case kNotSupported: return "Not Supported";
    case kNotFound: return "Not Found";
    case kInsufficientSize: return "Insufficient Size";
    default: return "Unknown Error";
  }
}

EXPORT nvmlSystemGetDriverVersion(char* out, unsigned capacity) { return write_text(out, capacity, "580.0.0"); }
EXPORT nvmlSystemGetCudaDriverVersion(int* version) { return *version = CUDART_VERSION, kSuccess; }
EXPORT nvmlSystemGetCudaDriverVersion_v2(int* version) { return *version = CUDART_VERSION, kSuccess; }
EXPORT nvmlDeviceGetCount_v2(unsigned* count) { return *count = allowed_gpus().size(), kSuccess; }

EXPORT nvmlDeviceGetHandleByIndex_v2(unsigned index, Gpu** gpu) {
  if (index >= allowed_gpus().size()) return kInvalidArgument;
  return *gpu = &gpus[allowed_gpus()[index]], kSuccess;
}

EXPORT nvmlDeviceGetHandleByUUID(const char* uuid, Gpu** gpu) {
  for (int i : allowed_gpus())
    for (Gpu* candidate : {&gpus[i], &instances[i]})
      if (uuid_of(candidate) == uuid) return *gpu = candidate, kSuccess;
  return kNotFound;
}

EXPORT nvmlDeviceGetHandleByPciBusId_v2(const char* id, Gpu** gpu) {
  unsigned bus;
  if (sscanf(id, "%*x:%x", &bus) != 1) return kInvalidArgument;
  return find_gpu(gpu, [&](int i) { return pci_bus(i) == int(bus); });
}

EXPORT nvmlDeviceGetIndex(Gpu* gpu, unsigned* index) {
  return *index = std::ranges::find(allowed_gpus(), index_of(gpu)) - allowed_gpus().begin(), kSuccess;
}

EXPORT nvmlDeviceGetMinorNumber(Gpu* gpu, unsigned* minor) { return *minor = index_of(gpu), kSuccess; }
EXPORT nvmlDeviceGetName(Gpu*, char* out, unsigned capacity) { return write_text(out, capacity, config().name); }
EXPORT nvmlDeviceGetUUID(Gpu* gpu, char* out, unsigned n) { return write_text(out, n, uuid_of(gpu)); }
EXPORT nvmlDeviceGetClockInfo(Gpu*, int, unsigned* mhz) { return *mhz = kClockMhz, kSuccess; }
EXPORT nvmlDeviceGetMaxClockInfo(Gpu*, int, unsigned* mhz) { return *mhz = kClockMhz, kSuccess; }
EXPORT nvmlDeviceGetP2PStatus(Gpu*, Gpu*, int, int* status) { return *status = 0, kSuccess; }  // 0 is "OK"

EXPORT nvmlDeviceGetCudaComputeCapability(Gpu*, int* major, int* minor) {
  *major = config().capability / 10, *minor = config().capability % 10;
  return kSuccess;
}

EXPORT nvmlDeviceGetMemoryInfo(Gpu* gpu, Memory* memory) {
  if (mode_is("unified")) return kNotSupported;
  size_t used = accounting::used(index_of(gpu));
  *memory = {config().capacity + config().reserve, config().capacity - used, used + config().reserve};
  return kSuccess;
}

EXPORT nvmlDeviceGetMemoryInfo_v2(Gpu* gpu, MemoryV2* memory) {
  if (mode_is("unified")) return kNotSupported;
  size_t used = accounting::used(index_of(gpu));
  *memory = {memory->version, config().capacity + config().reserve, config().reserve, config().capacity - used, used};
  return kSuccess;
}

EXPORT nvmlDeviceGetComputeRunningProcesses(Gpu* g, unsigned* n, Process* out) { return list_processes(g, n, out); }
EXPORT nvmlDeviceGetComputeRunningProcesses_v2(Gpu* g, unsigned* n, ProcessV2* out) { return list_processes(g, n, out); }
EXPORT nvmlDeviceGetComputeRunningProcesses_v3(Gpu* g, unsigned* n, ProcessV2* out) { return list_processes(g, n, out); }
EXPORT nvmlDeviceGetGraphicsRunningProcesses_v3(Gpu*, unsigned* n, void*) { return *n = 0, kSuccess; }

EXPORT nvmlDeviceGetMigMode(Gpu*, unsigned* current, unsigned* pending) {
  return mode_is("mig") ? (*current = *pending = 1, kSuccess) : kNotSupported;
}
EXPORT nvmlDeviceGetMaxMigDeviceCount(Gpu*, unsigned* count) { return *count = 7, kSuccess; }
EXPORT nvmlDeviceGetMigDeviceHandleByIndex(Gpu* gpu, unsigned slot, Gpu** instance) {
  return slot == 0 ? (*instance = &instances[index_of(gpu)], kSuccess) : kNotFound;
}

// Real GPUs lack some of these too, so callers expect this answer.
#define NOT_SUPPORTED(name) EXPORT name() { return kNotSupported; }
NOT_SUPPORTED(nvmlDeviceGetNvLinkRemoteDeviceType) NOT_SUPPORTED(nvmlDeviceGetNvLinkRemotePciInfo_v2)
NOT_SUPPORTED(nvmlDeviceGetUtilizationRates) NOT_SUPPORTED(nvmlDeviceGetTemperature)
NOT_SUPPORTED(nvmlDeviceGetPowerUsage)
