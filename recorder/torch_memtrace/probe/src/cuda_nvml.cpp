#include "cuda_nvml.h"

#include <dlfcn.h>

#include <cstdio>
#include <string>
#include <vector>

namespace memtrace {
namespace {

constexpr int kNotFound = -1;

template <class... Arguments>
int call(void* library, const char* function, Arguments... arguments) {
  void* address = library ? dlsym(library, function) : nullptr;
  return address ? reinterpret_cast<int (*)(Arguments...)>(address)(arguments...) : kNotFound;
}

// Only asked for once torch is using CUDA, so that it is never we who start the driver.
void* driver() {
  static void* library = dlopen("libcuda.so.1", RTLD_LAZY);
  return library;
}

void* nvml() {
  static void* library = [] {
    void* opened = dlopen("libnvidia-ml.so.1", RTLD_LAZY);
    return call(opened, "nvmlInit_v2") == 0 ? opened : nullptr;
  }();
  return library;
}

void* nvml_handle(int device) {
  unsigned char bytes[16];
  if (call(driver(), "cuDeviceGetUuid_v2", &bytes[0], device) != 0) return nullptr;
  std::string uuid;
  for (int i = 0; i < 16; ++i) {
    char digits[4];
    snprintf(digits, sizeof digits, i == 0 || i == 4 || i == 6 || i == 8 || i == 10 ? "-%02x" : "%02x", bytes[i]);
    uuid += digits;
  }
  void* handle = nullptr;
  for (const char* prefix : {"GPU", "MIG"})
    if (call(nvml(), "nvmlDeviceGetHandleByUUID", (prefix + uuid).c_str(), &handle) == 0) return handle;
  return nullptr;
}

}  // namespace

GpuUsage read_gpu_usage(int device) {
  GpuUsage usage;
  void* handle = nvml_handle(device);
  if (!handle) return usage;
  struct { uint64_t total, free, used; } memory;
  if (call(nvml(), "nvmlDeviceGetMemoryInfo", handle, &memory) == 0 && memory.total) usage.used = memory.used, usage.free = memory.free;

  struct Process { unsigned pid; uint64_t bytes; unsigned gpu_instance, compute_instance; };
  unsigned count = 512;
  std::vector<Process> processes(2 * count);  // some drivers write longer entries than their header declares
  if (call(nvml(), "nvmlDeviceGetComputeRunningProcesses_v3", handle, &count, processes.data()) != 0) return usage;
  for (unsigned i = 0; i < count && i < processes.size(); ++i) {
    auto& bytes = usage.by_pid[processes[i].pid];
    if (processes[i].bytes && processes[i].bytes != UINT64_MAX) bytes = processes[i].bytes;  // both mean unknown
  }
  return usage;
}

int visible_devices() {
  int count = 0;
  return call(driver(), "cuDeviceGetCount", &count) == 0 ? count : 0;
}

int64_t capacity(int device) {
  size_t bytes = 0;
  return call(driver(), "cuDeviceTotalMem_v2", &bytes, device) == 0 ? bytes : 0;
}

bool has_context(int device) {
  static auto state = reinterpret_cast<int (*)(int, unsigned*, int*)>(
      driver() ? dlsym(driver(), "cuDevicePrimaryCtxGetState") : nullptr);
  unsigned flags;
  int active = 0;
  return state && state(device, &flags, &active) == 0 && active;
}

}  // namespace memtrace
