#include "results.h"

#include <algorithm>

#include "host.h"

namespace values {
namespace {

// Another library's CPU kernel may be Python, or trust its indexes, as backward ops do.
bool can_run_on_cpu(const Call& call, const Operands& operands) {
  std::string_view name = call.name;
  if (name.substr(0, 6) != "aten::" || name.find("backward") != name.npos) return false;
  // It would draw from the job's own CPU generator.
  if (call.op->hasTag(at::Tag::nondeterministic_seeded) && !call.op->schema().argumentIndexWithName("generator")) return false;
  for (const Input& input : operands.inputs)
    if (!is_on_gpu(input.tensor) && !is_on_cpu(input.tensor)) return false;
  return std::all_of(operands.changed.begin(), operands.changed.end(), is_on_gpu);
}

// As when `cat` copies its parts one by one into a result whose allocation was not seen.
bool writes_part_of_unknown(const Call& call, const Operands& operands) {
  const at::Tensor& output = operands.outputs[0];
  return call.kind == Kind::Copy && !fills_its_storage(output) && !find_shadow(output);
}

std::vector<c10::IValue> indexes_of_sparse(const c10::IValue& tensor) {
  Unobserved unobserved;
  return {tensor.toTensor()._indices()};
}

bool store_prepared_results(const Call& call, const Operands& operands) {
  if (call.results.size() != operands.results.size()) return false;
  for (size_t i = 0; i < call.results.size(); ++i) store_result(operands.results[i], call.results[i], call.accuracy);
  return true;
}

bool give_values(const Call& call, const Operands& operands) {
  if (!call.length) {
    if (!can_run_on_cpu(call, operands)) return false;
    // Most ops of a job are ruled out here, before anything is set up for the CPU.
    if (std::none_of(operands.outputs.begin(), operands.outputs.end(), is_integer) && !is_worth_repeating(call, operands)) return false;
  }
  try {
    Unobserved unobserved;
    if (call.length) return store_prepared_results(call, operands);
    return choose_plausibly(call, operands) || estimate_from_samples(call, operands) || repeat(call, operands);
  } catch (const std::exception&) {  // there is no CPU kernel, or a guessed index is out of range
    return false;
  }
}

}  // namespace

void store_result(const at::Tensor& tensor, const at::Tensor& values, Accuracy accuracy) {
  if (!is_on_gpu(tensor) || tensor.numel() == 0) return;
  if (tensor.sizes() != values.sizes()) return forget(tensor);
  if (!find_shadow(tensor)) new_shadow(tensor);  // an op may return part of a larger storage, whose rest nobody reads
  open_for_writing(tensor, Write::Replace, accuracy).copy_(values);
}

bool settle_outputs(const Call& call, const std::vector<c10::IValue>& returned) {
  Operands operands(call, call.kind == Kind::Coalesce ? indexes_of_sparse(returned.at(0)) : returned);
  if (call.kind == Kind::OverflowCheck) operands.outputs.pop_back();  // the flag stays as it is
  if (operands.outputs.empty()) return true;
  bool is_captured = simgpu_work()->is_captured, is_settled = !writes_part_of_unknown(call, operands);
  if (!is_captured && call.kind != Kind::OverflowCheck && give_values(call, operands)) return is_settled;
  for (const at::Tensor& output : operands.outputs) {
    forget(output);
    if (is_captured) forget_at_graph_launches(output);
  }
  return is_settled;
}

}  // namespace values
