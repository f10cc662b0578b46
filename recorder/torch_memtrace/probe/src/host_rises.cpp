// Finds the ops under which the process's memory grows outside tensors. schema.py describes the table.
#include <fcntl.h>
#include <unistd.h>

#include <charconv>

#include "host_rises.h"
#include "sites.h"
#include "tables.h"

namespace memtrace {

std::atomic<bool> g_times_host_memory;

namespace {

// The kernel takes longer than this to give a process a megabyte, and a reading takes a fiftieth of it.
constexpr int64_t kIntervalNs = 250'000;
constexpr int64_t kLeastRowBytes = 1 << 20, kLeastWindowBytes = 256 << 10;

std::atomic<int64_t> due_ns;
struct State {
  int64_t highest = 0, at_window = 0;
  ska::flat_hash_map<int64_t, int64_t> unwritten;  // by site and side
};
State& state = *new State;

int64_t anonymous_bytes() {
  char text[128];
  int saved_errno = errno, file = open("/proc/self/statm", O_RDONLY | O_CLOEXEC);
  char *at = text, *end = text + (file < 0 ? 0 : std::max<ssize_t>(read(file, text, sizeof text), 0));
  if (file >= 0) close(file);
  errno = saved_errno;
  int64_t size = 0, resident = 0, shared = 0;
  for (int64_t* pages : {&size, &resident, &shared})
    if (at < end) at += std::from_chars(at, end, *pages).ptr - at + 1;
  return (resident - shared) * getpagesize();
}

template <class Site>
void record_rise(int64_t bytes, bool in_op, Site site_of) {
  int64_t outside = bytes - private_cpu_bytes(), rise = outside - state.highest;
  if (!bytes || rise <= 0 || !std::exchange(state.highest, outside)) return;
  int32_t site = site_of();
  int64_t& total = state.unwritten[2 * int64_t(site) + in_op] += rise;
  if (total >= kLeastRowBytes) note("host_rises", {now_ns(), g_step, site, in_op, std::exchange(total, 0)});
}

}  // namespace

MEMTRACE_APART void time_host_memory(Thread& thread, bool in_op) {
  int64_t now = now_ns();
  if (now < due_ns.load(std::memory_order_relaxed)) return;
  due_ns = now + kIntervalNs;
  int64_t bytes = anonymous_bytes();
  locked_if(g_allocations, [&] { record_rise(bytes, in_op, [&] { return current_site(thread).id; }); });
}

void check_host_memory() {
  if (!g_times_host_memory) record_rise(anonymous_bytes(), false, [] { return 0; });
  g_times_host_memory = state.highest - std::exchange(state.at_window, state.highest) >= kLeastWindowBytes;
}

void reset_host_rises() { state = State(); }

}  // namespace memtrace
