// The general rule: an op whose tensors are small enough is run again on the CPU.
#include <algorithm>
#include <unordered_map>

#include "limits_on_size.h"
#include "results.h"

namespace values {
namespace {

constexpr size_t kMostStatistics = 256;

// The size of the job's own integer data, such as a graph's edges or a tokenized corpus, raises the limit.
size_t most_elements_for(const at::Tensor& output, const Call& call, const Operands& operands) {
  if (call.kind == Kind::Product) return kMostFloatsInProduct;
  size_t most = most_elements(output.scalar_type());
  if (may_be_weights(output.scalar_type())) return most;
  for (const Input& input : operands.inputs) {
    const at::Tensor& tensor = input.tensor;
    if (!input.has_values() || may_be_weights(tensor.scalar_type()) || (is_mask(tensor) && !is_mask(output))) continue;
    most = std::max(most, std::min({size_t(tensor.numel()), elements_in_storage(tensor), kMostInputBytes / output.element_size()}));
  }
  return most;
}

// Jobs put a loss and a count side by side, to reduce them together. The count should survive that.
bool gathers_statistics(const Call& call, const Operands& operands, const at::Tensor& output) {
  if (elements_in_storage(output) > kMostStatistics) return false;
  if (!fills_its_storage(output)) return Input(output).has_values();
  auto has_values = [](const Input& input) { return input.has_values(); };
  return call.kind == Kind::Concatenation && std::any_of(operands.inputs.begin(), operands.inputs.end(), has_values);
}

// Arithmetic on stand-ins would cost time, and could give a negative loss or a NaN. So such floats stay unknown.
bool is_worth_computing(const Call& call, const Operands& operands, const at::Tensor& output) {
  bool is_new = !operands.is_changed(output);
  if ((is_new ? output.numel() : elements_in_storage(output)) > most_elements_for(output, call, operands)) return false;
  auto is_unknown = [](const Input& input) { return !input.shadow && !input.has_values() && !is_mask(input.tensor); };
  if (is_integer(output))
    return size_t(output.numel()) <= kMostGuessedIntegers || call.op->hasTag(at::Tag::pointwise) ||
           std::none_of(operands.inputs.begin(), operands.inputs.end(), is_unknown);
  if (output.requires_grad()) return false;
  if (!is_new && !fills_its_storage(output) && !find_shadow(output)) return false;
  for (const Input& input : operands.inputs) {
    bool is_known = input.has_values() || operands.is_destination(input) || input.tensor.numel() == 0 || (input.shadow && input.shadow->sample.defined());
    if (!is_known || input.tensor.requires_grad()) return gathers_statistics(call, operands, output);
  }
  return true;
}

}  // namespace

bool is_worth_repeating(const Call& call, const Operands& operands) {
  for (const at::Tensor& output : operands.outputs)
    if (!is_worth_computing(call, operands, output)) return false;
  return operands.are_small_enough();
}

bool repeat(const Call& call, const Operands& operands) {
  if (!is_worth_repeating(call, operands)) return false;
  Accuracy accuracy = operands.accuracy();
  if (call.op->hasTag(at::Tag::nondeterministic_seeded)) accuracy.include({Origin::Balanced});
  // Inputs come first: one of them may share its storage with an output.
  std::unordered_map<const void*, at::Tensor> values;
  for (const Input& input : operands.inputs) values.emplace(input.tensor.unsafeGetTensorImpl(), input.values());
  Tensors results = call_on_cpu(call, [&](const at::Tensor& tensor, size_t position) {
    if (!is_written(call, position)) return values.at(tensor.unsafeGetTensorImpl());
    return open_for_writing(tensor, only_writes(call, position) ? Write::Replace : Write::Update, accuracy);
  });
  if (results.size() != operands.results.size()) return false;

  for (size_t i = 0; i < results.size(); ++i) {
    const at::Tensor& result = operands.results[i];
    bool is_index = call.kind == Kind::Choice && result.scalar_type() == at::kLong && !is_integer(call.self());
    if (!operands.is_changed(result))
      store_result(result, results[i], is_index ? Accuracy{std::min(accuracy.origin, Origin::Balanced)} : accuracy);
  }
  if (call.kind == Kind::Fill)
    if (auto shadow = find_shadow(operands.outputs[0])) shadow->is_blank = fills_its_storage(operands.outputs[0]);
  return true;
}

}  // namespace values
