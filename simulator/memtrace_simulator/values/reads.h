// What the host reads from the device. That is where a guess begins to decide sizes and branches.
#pragma once
#include "calls.h"
#include "observer.h"

namespace values {

// `read` is "size", "branch" or "float". It returns the value that a branch needs in order not to raise, or -1.
inline int (*report_guess)(const char* op, const char* read, double times_larger);

// Answers a copy to the host, inside an op or outside.
void answer_read(sim::Buffer host, const void* device);

// Finishes a `copy_` whose destination is on the CPU.
void copy_to_host(const Call& call);

}  // namespace values
