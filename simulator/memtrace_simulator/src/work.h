// Counts each thread's kernel launches and library calls, which compute nothing here, and tells the observer of them.
#pragma once
#include <vector>

#include "observer.h"

struct CUstream_st;

namespace sim {

struct Operation;

inline const Observer* observer = nullptr;  // only in a dry run
inline thread_local Work work;

inline void count_work() { ++work.count; }
void count_work(CUstream_st* stream);

inline void notice_graph_launch() {
  if (observer) observer->launch_graph();
}

// Lets NCCL's operations move the observer's values in place of device memory.
void exchange_values(std::vector<Operation>& operations);

}  // namespace sim
