// Answers for the tests and choices whose inputs were not computed.
#include <ATen/ops/empty.h>

#include "limits_on_size.h"
#include "results.h"

namespace values {
namespace {

// Sampling sorts the whole vocabulary for each token, and no size depends on that order.
bool are_too_many(size_t choices, int64_t options) {
  constexpr int64_t kMostExperts = 4096;
  return choices > (options > kMostExperts ? kMostGuessedIntegers : most_elements(at::kLong));
}

// Each row picks `count` of `options`, and every option is picked equally often, in each place.
at::Tensor spread_evenly(int64_t rows, int64_t count, int64_t options) {
  at::Tensor choices = at::empty({rows, count}, at::kLong);
  int64_t* next = choices.mutable_data_ptr<int64_t>();
  for (int64_t row = 0; row < rows; ++row) {
    int64_t first = row * count + (count > 1 && options % count == 0 ? row * count / options : 0);
    // These may be tokens, and the one that ends a sequence is near either end of the vocabulary.
    if (rows * count < options) first = options / 2 + first % std::max<int64_t>(options / 4, 1);
    for (int64_t place = 0; place < count; ++place) *next++ = (first + place) % options;
  }
  return choices;
}

// Between 0 and 1, and ordered in each row.
at::Tensor ordered_stand_ins(int64_t rows, int64_t count, bool is_descending) {
  at::Tensor numbers = at::empty({rows, count}, at::kDouble), offsets = stand_ins(at::kDouble);
  double* next = numbers.mutable_data_ptr<double>();
  const double* offset = offsets.const_data_ptr<double>();
  for (int64_t row = 0; row < rows; ++row)
    for (int64_t place = 0; place < count; ++place)
      *next++ = ((is_descending ? count - 1 - place : place) + offset[row % kSampleLength]) / count;
  return numbers;
}

bool choose_evenly(const Call& call, const Operands& operands) {
  const at::Tensor &input = call.self(), &indexes = operands.results.back();
  if (is_integer(input) || indexes.scalar_type() != at::kLong || operands.inputs[0].has_values()) return false;
  if (input.dim() == 0) return false;
  c10::IValue given = call.argument("dim");
  bool samples = call.argument("num_samples").isInt() || call.argument("num_samples").isSymInt();
  int64_t dim = given.isInt() ? given.toInt() : -1, options = given.isInt() || samples ? input.size(dim) : input.numel();
  if (are_too_many(indexes.numel(), options)) return false;
  int64_t rows = input.numel() / options, count = indexes.numel() / rows;
  auto write = [&](const at::Tensor& output, const at::Tensor& by_row, Origin origin) {
    at::Tensor values = open_for_writing(output, Write::Replace, {origin});
    if (values.dim() == input.dim()) values = values.movedim(dim, -1);
    values.copy_(by_row.view(values.sizes()));
  };
  write(indexes, spread_evenly(rows, count, options), Origin::Balanced);
  if (operands.results.size() == 1) return true;
  if (size_t(indexes.numel()) > kMostFloats) return forget(operands.results[0]), true;
  bool is_descending = call.argument("largest") == true || call.argument("descending") == true;
  return write(operands.results[0], ordered_stand_ins(rows, count, is_descending), Origin::Arbitrary), true;
}

bool answer_as_usual(const Call& call, const Operands& operands) {
  auto is_computed = [](const Input& input) { return input.accuracy().origin == Origin::Computed; };
  const at::Tensor& output = operands.outputs[0];
  if (std::all_of(operands.inputs.begin(), operands.inputs.end(), is_computed) || !fills_its_storage(output)) return false;
  bool answer = (call.kind == Kind::UsuallyTrue) != (call.argument("invert") == true);
  return set_sample(output, at::empty({}, at::kBool).fill_(answer), {Origin::Balanced}), true;
}

}  // namespace

bool choose_plausibly(const Call& call, const Operands& operands) {
  if (call.kind == Kind::Choice) return choose_evenly(call, operands);
  return call.is_test() && answer_as_usual(call, operands);
}

}  // namespace values
