// NCCL's communicators, which take GPU memory outside the allocator.
#include <nccl.h>

#include "cuda_calls.h"

namespace memtrace {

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
  return REDIRECT_IN_TORCH(ncclCommInitAll, init_all) | MEASURE("communicator", ncclCommInitRank) |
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
