// Times the growth of host memory against ops, for as long as it grows from one window to the next.
#pragma once
#include "core.h"

namespace memtrace {

extern std::atomic<bool> g_times_host_memory;
void time_host_memory(Thread& thread, bool in_op);  // at the end of an op, or else at its start

// These need the lock.
void check_host_memory();  // at the end of a window
void reset_host_rises();

}  // namespace memtrace
