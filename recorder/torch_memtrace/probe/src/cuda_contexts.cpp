#include "cuda_contexts.h"

#include <c10/cuda/CUDAFunctions.h>
#include <unistd.h>

#include "hooks.h"
#include "live_blocks.h"
#include "sites.h"

namespace memtrace {
namespace {

std::atomic<uint64_t> known_contexts;
std::atomic<int> open_watches;
std::atomic<bool> in_use;
std::atomic<int64_t> nvml_pid;  // in a container, NVML may know this process by the host's pid
thread_local int64_t t_measured_inside[kMaxGpus];
thread_local bool t_call_unfinished;
thread_local int t_device_before_switch = kUnknown;

struct Cost {
  std::optional<int64_t> bytes;
  bool estimated = false;
  std::optional<int64_t> pid;
};

Value nullable(std::optional<int64_t> number) { return number ? Value(*number) : Value(); }

std::optional<int64_t> bytes_of(const GpuUsage& usage, int64_t pid) {
  auto found = usage.by_pid.find(pid);
  return found == usage.by_pid.end() ? std::nullopt : found->second;
}

// The process had nothing on this GPU before, so all that it has now is the context.
Cost context_cost(const GpuUsage& before, const GpuUsage& after) {
  std::vector<int64_t> new_blocks;
  for (const auto& [pid, bytes] : after.by_pid)
    if (!before.by_pid.count(pid)) new_blocks.push_back(pid);
  Cost cost;
  for (int64_t candidate : {nvml_pid.load(), int64_t(getpid())})
    if (!cost.pid && std::count(new_blocks.begin(), new_blocks.end(), candidate)) cost.pid = candidate;
  if (!cost.pid && before.used && new_blocks.size() == 1) cost.pid = new_blocks[0];
  if (cost.pid) {
    nvml_pid = *cost.pid;
    cost.bytes = bytes_of(after, *cost.pid);
  }
  if (!cost.bytes && before.used && after.used && *after.used > *before.used) {
    cost.bytes = (*after.used - *before.used) / std::max<int64_t>(1, new_blocks.size());
    cost.estimated = true;
  }
  return cost;
}

void record(const char* kind, const char* function, int64_t started_ns, int device, int current, const Cost& cost) {
  t_measured_inside[device] += cost.bytes.value_or(0);
  locked_if(g_recording, [&] {
    Thread& thread = this_thread();
    Value name, current_device, site, thread_id;
    if (function) name = function, current_device = current, site = current_site(thread).id, thread_id = thread.os_id;
    note("driver_calls", {started_ns, now_ns(), kind, name, device, current_device, site, thread_id, g_step,
                          text_or_null(thread.group), nullable(cost.bytes), cost.estimated, nullable(cost.pid)});
    request_flush();
  });
}

bool claim(int device) {
  uint64_t bit = uint64_t(1) << device;
  return !context_is_known(device) && has_context(device) && !(known_contexts.fetch_or(bit) & bit);
}

int device_as_torch_sees_it() {
  c10::DeviceIndex device = t_device_before_switch;
  return device != kUnknown || c10::cuda::GetDevice(&device) == cudaSuccess ? device : kUnknown;
}

int64_t reserved_now(int device) {
  std::lock_guard guard(g_lock);
  return reserved_bytes(device);
}

}  // namespace

int current_device() {
  int device = kUnknown;
  return cudaGetDevice(&device) == cudaSuccess ? device : kUnknown;
}

DeviceBeforeSwitch::DeviceBeforeSwitch() noexcept { t_device_before_switch = device_as_torch_sees_it(); }
DeviceBeforeSwitch::~DeviceBeforeSwitch() { t_device_before_switch = kUnknown; }

bool context_is_known(int device) {
  return device < 0 || device >= kMaxGpus || known_contexts.load(std::memory_order_relaxed) >> device & 1;
}

ContextWatch::ContextWatch(const char* function, int device, std::atomic<int>& misses) noexcept
    : function_(function), device_(device), current_device_(device_as_torch_sees_it()), misses_(misses) {
  in_use = true;
  ++open_watches;
  existed_ = has_context(device);
  if (!existed_ && misses < 3) before_ = read_gpu_usage(device);
  started_ns_ = now_ns();
}

void ContextWatch::finish(int64_t bytes_allocated) noexcept {
  if (existed_) {  // made by a call that is not watched, or by another thread's just now
    if (open_watches == 1 && claim(device_)) record("context", nullptr, started_ns_, device_, kUnknown, {});
  } else if (claim(device_)) {
    Cost cost = context_cost(before_, read_gpu_usage(device_));
    if (cost.bytes) *cost.bytes -= bytes_allocated;
    record("context", function_, started_ns_, device_, current_device_, cost);
  } else {
    ++misses_;
  }
  --open_watches;
}

void find_unseen_contexts() {
  in_use = true;
  for (int device = 0; device < visible_devices(); ++device) {
    if (context_is_known(device) || !has_context(device) || open_watches > 0 || !claim(device)) continue;
    Cost cost = context_cost({}, read_gpu_usage(device));
    if (cost.bytes) *cost.bytes -= reserved_now(device);
    cost.estimated = true;  // libraries may have been loaded since
    record("context", nullptr, now_ns(), device, kUnknown, cost);
  }
}

void notice_call_unfinished() { t_call_unfinished = true; }

void measure_outside(const char* kind, const char* function, int device, const std::function<void()>& call, Keep keep) {
  if (!g_recording || device < 0 || device >= kMaxGpus) return call();
  GpuUsage before = read_gpu_usage(device);
  int64_t started_ns = now_ns(), accounted = reserved_now(device) + t_measured_inside[device];
  t_call_unfinished = false;
  call();
  if (std::exchange(t_call_unfinished, false)) return record(kind, function, started_ns, device, current_device(), {});
  GpuUsage after = read_gpu_usage(device);
  accounted = reserved_now(device) + t_measured_inside[device] - accounted;
  Cost cost;
  auto had = bytes_of(before, nvml_pid), has = bytes_of(after, nvml_pid);
  if (has)
    cost.bytes = *has - had.value_or(0) - accounted;
  else if (before.used && after.used)
    cost = {*after.used - *before.used - accounted, true};
  if (keep == Keep::Always || cost.bytes.value_or(0) > 0) record(kind, function, started_ns, device, current_device(), cost);
}

void reset_contexts() { known_contexts = in_use = false; }
bool cuda_in_use() { return in_use; }

bool is_capturing(void* stream) {
  cudaStreamCaptureStatus capture = cudaStreamCaptureStatusNone;
  if (stream) cudaStreamIsCapturing(static_cast<cudaStream_t>(stream), &capture);
  return capture != cudaStreamCaptureStatusNone;
}

}  // namespace memtrace
