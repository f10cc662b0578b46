// Gives values to what an op wrote.
#pragma once
#include "operands.h"

namespace values {

bool is_worth_repeating(const Call& call, const Operands& operands);

// Each of these says whether it applied. They throw what the CPU's op throws.

// Runs the op on the CPU.
bool repeat(const Call& call, const Operands& operands);
// Answers a test or a choice whose input was not computed.
bool choose_plausibly(const Call& call, const Operands& operands);
// Runs an elementwise op or a reduction on a sample of each input.
bool estimate_from_samples(const Call& call, const Operands& operands);

// Gives a new tensor the CPU's result, if their sizes agree.
void store_result(const at::Tensor& tensor, const at::Tensor& values, Accuracy accuracy);

// Applies the first that does, and otherwise leaves the outputs unknown. False if the enclosing op would know better.
bool settle_outputs(const Call& call, const std::vector<c10::IValue>& returned);

}  // namespace values
