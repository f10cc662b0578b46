// The tensors that an op reads and writes, and the op itself on the CPU.
#pragma once
#include <functional>

#include "contents.h"

namespace values {

struct Operands {
  std::vector<Input> inputs;  // those whose values matter
  Tensors changed;            // arguments
  Tensors results;            // in the op's order, including the arguments that it returns
  Tensors outputs;            // both, as far as they are on the GPU and not empty

  Operands(const Call& call, const std::vector<c10::IValue>& returned);
  Accuracy accuracy() const;  // of what is computed from the inputs
  bool are_small_enough() const;
  bool is_changed(const at::Tensor& tensor) const;
  // As in `empty().index_copy_()`: what was there cannot have mattered.
  bool is_destination(const Input& input) const { return input.shadow && input.shadow->is_unwritten() && is_changed(input.tensor); }
};

bool is_written(const Call& call, size_t position);
// Whether the op replaces the argument's values without reading them.
bool only_writes(const Call& call, size_t position);

// Calls the op with each tensor replaced by `convert(tensor, position of its argument)`, and returns its tensors.
Tensors call_on_cpu(const Call& call, const std::function<at::Tensor(const at::Tensor&, size_t)>& convert);

}  // namespace values
