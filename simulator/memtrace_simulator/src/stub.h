// For entry points whose arguments are never read. A file that uses these macros cannot
// include the header that declares the real signatures.
#pragma once
#include "work.h"

namespace sim {
// Says so, on stderr and in the log.
void report_unsupported(const char* call);
constexpr int kNotSupported = 801, kNcclInvalidUsage = 5, kCudnnNotSupported = 3000;
}  // namespace sim

// Succeeds and does nothing.
#define NO_OP(name) \
  extern "C" int name() { return 0; }

// The same, for a function that would have computed something.
#define COMPUTES(name) \
  extern "C" int name() { return sim::count_work(), 0; }

// Weak, so that a definition elsewhere wins.
#define UNSUPPORTED(name, status)               \
  extern "C" [[gnu::weak]] int name() {         \
    using namespace sim;                        \
    return report_unsupported(#name), (status); \
  }
