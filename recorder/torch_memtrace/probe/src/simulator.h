// In a dry run the simulator repeats some ops on the CPU. Those ops and their tensors are not the job's.
#pragma once

extern "C" __attribute__((weak, visibility("default"))) bool simgpu_is_computing();

namespace memtrace {

inline bool simulator_is_computing() { return __builtin_expect(simgpu_is_computing != nullptr, 0) && simgpu_is_computing(); }

}  // namespace memtrace
