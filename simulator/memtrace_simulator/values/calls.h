// The ops that each thread is running, and the few that the general rules do not cover.
#pragma once
#include <ATen/core/Tensor.h>
#include <ATen/core/dispatch/Dispatcher.h>

#include <deque>
#include <optional>
#include <vector>

#include "accuracy.h"

namespace values {

using Tensors = std::vector<at::Tensor>;

enum class Kind {
  Ordinary,
  Allocation,
  Resize,
  Copy,
  Fill,
  Concatenation,
  Product,  // of matrices, which takes long for its size
  Histogram,
  Extreme,  // a reduction whose result is one of its inputs
  Sum,
  UsuallyFalse,  // tests whose other answer would end a job, a loop or a step early
  UsuallyTrue,
  // The ops that these run are ignored.
  Choice,  // returns the indexes of elements that it picks by value
  OverflowCheck,
  // These also read from the device.
  Item,
  Equal,
  Nonzero,
  Selection,  // another op whose result's length depends on values
  Coalesce,
  StatusCheck,
};

Kind kind_of(const char* op);

struct Shadow;

struct Call {
  const void* range;  // the RecordFunction
  const char* name;
  Kind kind;
  std::vector<c10::IValue> arguments;
  int exceptions;  // that were in flight when it began
  unsigned long long work_before, nested_work = 0;
  std::optional<c10::OperatorHandle> op = {};  // found only if it is needed
  std::shared_ptr<Shadow> before_resize = {};

  // For an op that reads its result's length: that length, and the result if it could be computed.
  std::optional<int64_t> length = {};
  Tensors results = {};
  Accuracy accuracy = {};

  const at::Tensor& self() const { return arguments.at(0).toTensor(); }
  // None if the op has no argument of that name.
  c10::IValue argument(std::string_view argument_name) const;
  bool find_op();
  bool hides_nested_ops() const;
  bool is_test() const { return kind == Kind::UsuallyFalse || kind == Kind::UsuallyTrue; }
};

// The outermost first. Never destroyed, since ops still run at exit.
inline thread_local std::deque<Call>& running = *new std::deque<Call>;

// False for the wrappers of subclasses and transforms, whose inner tensors are observed in their turn.
bool is_on_gpu(const at::Tensor& tensor);
bool is_on_cpu(const at::Tensor& tensor);
inline bool is_integer(const at::Tensor& tensor) { return c10::isIntegralType(tensor.scalar_type(), true); }
inline bool is_mask(const at::Tensor& tensor) { return tensor.scalar_type() == at::kBool; }

void add_tensors(const c10::IValue& value, Tensors& tensors);

}  // namespace values
