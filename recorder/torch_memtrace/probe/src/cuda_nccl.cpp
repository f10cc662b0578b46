// NCCL's communicators, which take GPU memory outside the allocator.
#include <nccl.h>

#include "cuda_calls.h"

namespace memtrace {
namespace {

// The calls of a batch only leave their work, which NCCL connects for and launches when the outermost group ends.
Coverage watch_batches() {
  auto start = [](auto real) { return ++this_thread().nccl_group_depth, real(); };
  auto end = [](auto real) {
    Thread& thread = this_thread();
    thread.nccl_group_depth = std::max(thread.nccl_group_depth - 1, 0);
    if (thread.nccl_group_depth || thread.collective || !thread.connecting_group) return real();
    ncclResult_t status;
    Name outer_group = std::exchange(thread.group, std::exchange(thread.connecting_group, 0));
    measure_outside("communicator", "ncclGroupEnd", thread.connecting_device, [&] { status = real(); }, Keep::IfGrown);
    thread.group = outer_group;
    return status;
  };
  return REDIRECT_IN_TORCH(ncclGroupEnd, end) | REDIRECT_IN_TORCH(ncclGroupStart, start);
}

}  // namespace

Coverage watch_nccl() {
  // DataParallel makes a communicator on every GPU in one call.
  auto init_all = [](auto real, ncclComm_t* communicators, int count, const int* devices) {
    ncclResult_t status;
    std::function<void(int)> measure_from = [&](int index) {
      if (index >= count) return void(status = real(communicators, count, devices));
      measure_outside("communicator", "ncclCommInitAll", devices ? devices[index] : index, [&] { measure_from(index + 1); });
    };
    measure_from(0);
    return status;
  };
  return watch_batches() | REDIRECT_IN_TORCH(ncclCommInitAll, init_all) | MEASURE("communicator", ncclCommInitRank) |
         MEASURE("communicator", ncclCommInitRankConfig) | MEASURE("communicator", ncclCommSplit) |
#if NCCL_VERSION_CODE >= NCCL_VERSION(2, 23, 0)
         MEASURE("communicator", ncclCommInitRankScalable) |
#endif
#if NCCL_VERSION_CODE >= NCCL_VERSION(2, 27, 3)
         MEASURE("communicator", ncclCommShrink) |
#endif
         MEASURE("communicator", ncclCommDestroy) | MEASURE("communicator", ncclCommAbort);
}

}  // namespace memtrace
