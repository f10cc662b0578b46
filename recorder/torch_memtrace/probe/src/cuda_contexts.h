// Records each CUDA context, and what it and the libraries take outside the allocator.
#pragma once
#include <atomic>
#include <cstdint>

#include "cuda_nvml.h"

namespace memtrace {

int current_device();
bool context_is_known(int device);
// The call that measure_outside() is measuring goes on in the background, so what it takes is unknown.
void notice_call_unfinished();

// While it lives, it stands for the thread's current device as the job sees it.
struct DeviceBeforeSwitch {
  DeviceBeforeSwitch() noexcept;
  ~DeviceBeforeSwitch();
};

// Put around a call that may create a context on `device`.
class ContextWatch {
 public:
  // `misses` counts this function's calls that created none, after which NVML is no longer read beforehand.
  ContextWatch(const char* function, int device, std::atomic<int>& misses) noexcept;
  void finish(int64_t bytes_allocated = 0) noexcept;

 private:
  const char* function_;
  int device_, current_device_;
  bool existed_;
  std::atomic<int>& misses_;
  int64_t started_ns_;
  GpuUsage before_;
};

}  // namespace memtrace
