// Reads one GPU's NVML figures from inside a CUDA call, where Python cannot run. Polling is in writing/gpu_poller.py.
#pragma once
#include <cstdint>
#include <map>
#include <optional>

namespace memtrace {

struct GpuUsage {
  std::optional<int64_t> used, free;
  std::map<int64_t, std::optional<int64_t>> by_pid;
};
GpuUsage read_gpu_usage(int device);  // empty without NVML

int visible_devices();
int64_t capacity(int device);  // 0 if unknown
bool has_context(int device);  // creates none

}  // namespace memtrace
