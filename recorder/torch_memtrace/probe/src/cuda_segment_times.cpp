#include "cuda_segment_times.h"

#include "channel.h"
#include "hooks.h"
#include "slots.h"

namespace memtrace {
namespace {

constexpr int64_t kSlowNs = 1'000'000;  // gpu_samples.sql allows this much around every segment's event

struct Change {
  int64_t started_ns;  // 0 if there is none
  uint32_t op_count;   // a start that led to no event does not count for a later op
  int freeing_device = kUnknown;
};
thread_local Change t_change;

bool has_started() { return t_change.started_ns && t_change.op_count == this_thread().op_count; }
void start(int freeing_device = kUnknown) { t_change = {now_ns(), this_thread().op_count, freeing_device}; }

void finish(int device) {
  if (int64_t now = now_ns(); has_started() && now - t_change.started_ns > kSlowNs)
    locked_if(g_allocations, [&] { note("slow_segments", {t_change.started_ns, now, device}); });
  t_change = {};
}

}  // namespace

// They are mapped and unmapped through a table of the driver's functions, which is asked for before each call.
void watch_expandable_segments() {
  redirect<void*()>({"libc10_cuda.so"}, "_ZN3c104cuda9DriverAPI3getEv", [](auto real) {
    if (!has_started()) start();
    return real();
  });
}

void before_cuda_malloc() { start(); }
void after_segment_added_or_unmapped(int device) { finish(device); }
void before_segment_freed(int device) { start(device); }

void after_cuda_free() {
  if (t_change.freeing_device != kUnknown) finish(t_change.freeing_device);
}

}  // namespace memtrace
