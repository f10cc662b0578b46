// Estimates for integers and masks that are too large to compute, or that come from stand-ins alone. A sample keeps
// what matters of them, such as the share that is true, and costs the same at any size.
#include <ATen/ops/empty.h>

#include <algorithm>

#include "limits_on_size.h"
#include "results.h"

namespace values {
namespace {

bool sample_elementwise(const Call& call, const Operands& operands) {
  const at::Tensor& output = operands.outputs[0];
  if (output.numel() <= kSampleLength || !fills_its_storage(output)) return false;
  bool has_stand_ins = false, has_values = false, has_large_input = false;
  for (const Input& input : operands.inputs) {
    if (input.tensor.is_cpu() && input.tensor.numel() > 1) return false;  // it may be a file that must not be read
    has_stand_ins |= !input.has_values();
    has_values |= input.has_values() && input.tensor.numel() > 1;
    has_large_input |= input.has_values() && std::min<size_t>(input.tensor.numel(), elements_in_storage(input.tensor)) == size_t(output.numel());
  }
  bool is_too_large = size_t(output.numel()) > most_elements(output.scalar_type()) && !has_large_input;
  if (!is_too_large && operands.are_small_enough() && (has_values || !has_stand_ins)) return false;

  Accuracy accuracy = operands.accuracy();
  accuracy.include({has_values ? Origin::Arbitrary : Origin::Balanced});
  auto input = operands.inputs.begin();
  Tensors results = call_on_cpu(call, [&](const at::Tensor& tensor, size_t position) {
    if (only_writes(call, position)) return at::empty({kSampleLength}, tensor.scalar_type());
    const Input& next = *input++;
    return tensor.dim() == 0 ? next.values().clone() : next.sample().clone();
  });
  return set_sample(output, results.at(0), accuracy), true;
}

bool sample_reduction(const Call& call, const Operands& operands) {
  const Input& input = operands.inputs.at(0);
  const at::Tensor& output = operands.outputs[0];
  int64_t reduced = input.tensor.numel() / output.numel();
  if (input.has_values() || !fills_its_storage(output)) return false;
  // A sum must agree with the length of `nonzero`, so it is exact where that is.
  if (input.is_small_enough() && (call.kind == Kind::Sum || reduced < kSampleLength)) return false;
  at::Tensor sample = input.sample();
  std::string_view name = call.name;
  at::Tensor result = name == "aten::sum"   ? sample.to(at::kDouble).mean().mul(reduced)
                      : name == "aten::any" ? sample.any()
                      : name == "aten::all" ? sample.all()
                      : name.find("max") != name.npos ? sample.max() : sample.min();
  return set_sample(output, result, operands.accuracy()), true;
}

}  // namespace

bool estimate_from_samples(const Call& call, const Operands& operands) {
  if (operands.outputs.size() != 1 || operands.results.size() != 1 || !is_integer(operands.outputs[0])) return false;
  bool is_max_or_min = call.kind == Kind::Choice && call.arguments.size() == 1;
  if (call.kind == Kind::Extreme || call.kind == Kind::Sum || is_max_or_min) return sample_reduction(call, operands);
  bool is_elementwise = call.kind == Kind::Copy || call.kind == Kind::Fill || call.op->hasTag(at::Tag::pointwise);
  return is_elementwise && sample_elementwise(call, operands);
}

}  // namespace values
