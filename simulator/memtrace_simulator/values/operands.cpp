#include "operands.h"

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/Context.h>

#include <algorithm>

namespace values {
namespace {

// It follows the position of the GPU's generator, which a checkpoint restores, but not its seed, which may be random.
at::Generator generator_for(const Call& call, const c10::IValue& given) {
  Tensors tensors;
  for (const c10::IValue& argument : call.arguments) add_tensors(argument, tensors);
  at::Generator real = given.isGenerator() ? given.toGenerator() : at::globalContext().defaultGenerator(tensors.at(0).device());
  return at::detail::createCPUGenerator(real.get_offset());
}

// Undefined ones keep their places, since the CPU and the GPU leave out different results.
Tensors results_in(const std::vector<c10::IValue>& returned) {
  Tensors results;
  for (const c10::IValue& value : returned) value.isTensor() ? results.push_back(value.toTensor()) : add_tensors(value, results);
  return results;
}

c10::IValue with_tensors_replaced(const c10::IValue& value, const std::function<at::Tensor(const at::Tensor&)>& convert) {
  if (value.isTensor()) return value.toTensor().defined() ? convert(value.toTensor()) : value;
  if (value.isDevice()) return c10::Device(c10::kCPU);
  if (!value.isList()) return value;
  c10::impl::GenericList list = value.toList().copy();
  for (size_t i = 0; i < list.size(); ++i) list.set(i, with_tensors_replaced(list.get(i), convert));
  return list;
}

}  // namespace

bool is_written(const Call& call, size_t position) {
  const c10::AliasInfo* alias = call.op->schema().arguments().at(position).alias_info();
  return alias && alias->isWrite();
}

bool only_writes(const Call& call, size_t position) {
  if (!is_written(call, position)) return false;
  if (call.op->schema().arguments()[position].is_out()) return true;
  return call.kind == Kind::Copy || call.kind == Kind::Fill || call.op->hasTag(at::Tag::nondeterministic_seeded);
}

Operands::Operands(const Call& call, const std::vector<c10::IValue>& returned) : results(results_in(returned)) {
  Tensors read;
  for (size_t position = 0; position < call.arguments.size(); ++position) {
    if (is_written(call, position)) add_tensors(call.arguments[position], changed);
    if (!only_writes(call, position)) add_tensors(call.arguments[position], read);
  }
  for (const at::Tensor& tensor : changed)
    if (is_on_gpu(tensor) && tensor.numel()) outputs.push_back(tensor);
  for (const at::Tensor& tensor : results)
    if (is_on_gpu(tensor) && tensor.numel() && !is_changed(tensor)) outputs.push_back(tensor);
  for (const at::Tensor& tensor : read) {
    inputs.emplace_back(tensor);
    inputs.back().variant = tensor.is_same(read[0]) ? 0 : inputs.size() - 1;
  }
}

Accuracy Operands::accuracy() const {
  bool may_count = std::any_of(outputs.begin(), outputs.end(), [](auto& output) { return !is_mask(output); });
  Accuracy result;
  for (const Input& input : inputs)
    if (!is_destination(input)) result.include(may_count ? input.accuracy_of_count() : input.accuracy());
  return result;
}

bool Operands::are_small_enough() const {
  return std::all_of(inputs.begin(), inputs.end(), [](auto& input) { return input.is_small_enough(); });
}

bool Operands::is_changed(const at::Tensor& tensor) const {
  return std::any_of(changed.begin(), changed.end(), [&](auto& each) { return each.is_same(tensor); });
}

Tensors call_on_cpu(const Call& call, const std::function<at::Tensor(const at::Tensor&, size_t)>& convert) {
  std::vector<c10::IValue> stack;
  for (size_t position = 0; position < call.arguments.size(); ++position) {
    const c10::IValue& given = call.arguments[position];
    if (call.op->schema().arguments()[position].name() == "generator")
      stack.emplace_back(generator_for(call, given));
    else
      stack.push_back(with_tensors_replaced(given, [&](const at::Tensor& tensor) { return convert(tensor, position); }));
  }
  // Only the GPU has this op for integers.
  if (call.kind == Kind::Histogram && is_integer(call.self())) stack[0] = stack[0].toTensor().to(at::kDouble);
  call.op->callBoxed(stack);
  return results_in(stack);
}

}  // namespace values
