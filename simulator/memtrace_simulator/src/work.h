// Counts each thread's kernel launches and library calls, which compute nothing here.
#pragma once

namespace sim {

inline thread_local unsigned long long work_count = 0;
inline void count_work() { ++work_count; }

}  // namespace sim
