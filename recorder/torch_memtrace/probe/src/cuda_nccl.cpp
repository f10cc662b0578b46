// NCCL's communicators, which take GPU memory outside the allocator.
#include <nccl.h>

#include "cuda_calls.h"

namespace memtrace {
namespace {

// DataParallel has a communicator on every GPU, made in one call, and its collectives pass no process group.
constexpr int kWatchedGroups = 16;  // by then each of its two collectives has connected
std::atomic<uint64_t> g_shared_devices;
std::atomic<int> g_groups_to_watch;

void measure_on_each(uint64_t devices, const char* function, Keep keep, const std::function<void()>& call) {
  if (!devices) return call();
  auto rest = [&] { measure_on_each(devices & (devices - 1), function, keep, call); };
  measure_outside("communicator", function, __builtin_ctzll(devices), rest, keep);
}

// A non-blocking communicator is set up by a thread of NCCL's, after the call has returned.
#define MEASURE_SETUP(function)                                                \
  REDIRECT_IN_TORCH(function, [](auto real, auto... arguments) {               \
    ncclResult_t status;                                                       \
    measure_outside("communicator", #function, current_device(), [&] {         \
      if ((status = real(arguments...)) == ncclInProgress) notice_call_unfinished(); \
    });                                                                        \
    return status;                                                             \
  })

// The calls of a batch only leave their work, which NCCL connects for and launches when the outermost group ends.
Coverage watch_batches() {
  auto start = [](auto real) { return ++this_thread().nccl_group_depth, real(); };
  auto end = [](auto real) {
    Thread& thread = this_thread();
    thread.nccl_group_depth = std::max(thread.nccl_group_depth - 1, 0);
    if (thread.nccl_group_depth || thread.collective) return real();
    ncclResult_t status;
    if (!thread.connecting_group) {
      bool is_watched = g_groups_to_watch > 0 && g_groups_to_watch-- > 0;
      measure_on_each(is_watched ? g_shared_devices.load() : 0, "ncclGroupEnd", Keep::IfGrown, [&] { status = real(); });
      return status;
    }
    Name outer_group = std::exchange(thread.group, std::exchange(thread.connecting_group, 0));
    measure_outside("communicator", "ncclGroupEnd", thread.connecting_device, [&] { status = real(); }, Keep::IfGrown);
    thread.group = outer_group;
    return status;
  };
  return REDIRECT_IN_TORCH(ncclGroupEnd, end) | REDIRECT_IN_TORCH(ncclGroupStart, start);
}

}  // namespace

Coverage watch_nccl() {
  auto init_all = [](auto real, ncclComm_t* communicators, int count, const int* devices) {
    ncclResult_t status;
    uint64_t mask = 0;
    for (int index = 0; index < count; ++index) mask |= uint64_t(1) << ((devices ? devices[index] : index) & 63);
    measure_on_each(mask, "ncclCommInitAll", Keep::Always, [&] { status = real(communicators, count, devices); });
    g_shared_devices = mask, g_groups_to_watch = kWatchedGroups;
    return status;
  };
  return watch_batches() | REDIRECT_IN_TORCH(ncclCommInitAll, init_all) | MEASURE_SETUP(ncclCommInitRank) |
         MEASURE_SETUP(ncclCommInitRankConfig) | MEASURE_SETUP(ncclCommSplit) |
#if NCCL_VERSION_CODE >= NCCL_VERSION(2, 23, 0)
         MEASURE_SETUP(ncclCommInitRankScalable) |
#endif
#if NCCL_VERSION_CODE >= NCCL_VERSION(2, 27, 3)
         MEASURE_SETUP(ncclCommShrink) |
#endif
         MEASURE("communicator", ncclCommDestroy) | MEASURE("communicator", ncclCommAbort);
}

}  // namespace memtrace
