// Works out from an op's arguments and results which blocks it reads, writes and copies.
#pragma once
#include <ATen/record_function.h>

#include "usage.h"

namespace memtrace {

// Arguments can be looked at only before the op, and whether it is a view shows only in its results.
struct OpAccess : at::ObserverContext {
  struct Input : Access {
    size_t position;
  };
  c10::SmallVector<Input, 4> inputs;
  int64_t seq;
  const struct OpKind* kind;
};

// For an outermost op. The first returns null if there is nothing to do afterwards.
std::unique_ptr<OpAccess> before_op(Thread& thread, const at::RecordFunction& op) noexcept;
void after_op(Thread& thread, const at::RecordFunction& op, const OpAccess& access) noexcept;

void before_nested_op(const at::RecordFunction& op) noexcept;  // if the thread `observes_nested`

}  // namespace memtrace
