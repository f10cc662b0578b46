#include "reads.h"

#include <ATen/ops/unique_dim.h>

#include <cstring>

#include "host.h"
#include "limits_on_size.h"
#include "operands.h"

namespace values {
namespace {

int report(const char* read, Accuracy accuracy) {
  if (accuracy.origin == Origin::Computed) return -1;
  for (const Call& call : running)
    if (strcmp(call.name, "aten::is_nonzero") == 0) read = "branch";
  return report_guess(running.empty() ? "cudaMemcpy" : running[0].name, read, strcmp(read, "size") == 0 ? accuracy.times_larger : 0);
}

const char* what_is_decided_by(const at::Tensor& tensor) { return is_mask(tensor) ? "branch" : is_integer(tensor) ? "size" : "float"; }

// A parameter that has not been trained yet can still be read as it is.
Input input_for_host(const at::Tensor& tensor) {
  Input input(tensor);
  if (!input.shadow) input.shadow = find_shadow(tensor);
  return input;
}

void write_integer(sim::Buffer host, int64_t value) {
  auto write_as = [&](auto narrowed) {
    if (host.bytes == sizeof narrowed) memcpy(host.data, &narrowed, sizeof narrowed);
  };
  write_as(int8_t(value)), write_as(int16_t(value)), write_as(int32_t(value)), write_as(value);
}

void read_item(Call& call, sim::Buffer host) {
  Input input = input_for_host(call.self());
  at::Tensor value = input.values();
  call.accuracy = input.accuracy();
  if (call.accuracy.origin != Origin::Computed && value.is_floating_point()) value = value.nan_to_num(0.5, 0.5, 0.5);
  memcpy(host.data, value.const_data_ptr(), std::min<size_t>(host.bytes, value.element_size()));
}

// Jobs assert that tensors are equal far more often than they wait for it.
int64_t compare(Call& call) {
  Input left = input_for_host(call.self()), right = input_for_host(call.arguments.at(1).toTensor());
  call.accuracy = left.accuracy();
  call.accuracy.include(right.accuracy());
  return !left.has_values() || !right.has_values() || left.values().equal(right.values());
}

int64_t count_distinct_indexes(Call& call) {
  Input indexes(call.self()._indices());
  call.accuracy = indexes.accuracy();
  if (!indexes.has_values()) return indexes.tensor.size(1);
  call.results = {std::get<0>(at::unique_dim(indexes.values(), 1))};
  return call.results[0].size(1);
}

int64_t count_selected(Call& call) {
  Operands operands(call, {});
  const Input& first = operands.inputs.at(0);
  c10::IValue given = call.argument("dim");
  int64_t dim = given.isInt() ? given.toInt() : 0;
  int64_t most = given.isInt() || operands.inputs.size() > 1 ? first.tensor.size(dim) : first.tensor.numel(), kept = most;
  call.accuracy = operands.accuracy();
  // Stand-ins repeat, so they would have too few distinct values.
  bool is_nonzero = call.kind == Kind::Nonzero, is_computable = is_nonzero || first.has_values() || is_mask(first.tensor);
  if (is_computable && operands.are_small_enough()) {
    auto input = operands.inputs.begin();
    call.results = call_on_cpu(call, [&](const at::Tensor& tensor, size_t position) {
      return is_written(call, position) ? at::empty({0}, tensor.scalar_type()) : input++->values();
    });
    kept = call.results.at(0).size(dim);
  } else if (is_nonzero) {
    kept = most * first.sample().count_nonzero().item<int64_t>() / kSampleLength;
  }
  if (call.accuracy.origin == Origin::Arbitrary) call.accuracy.include({Origin::Arbitrary, double(most) / std::max<int64_t>(kept, 1)});
  // For booleans, the GPU's `unique` reads how many are true.
  bool counts_true = strncmp(call.name, "aten::_unique", 13) == 0 && is_mask(first.tensor);
  return counts_true ? std::min<int64_t>(most, first.values().count_nonzero().item<int64_t>()) : kept;
}

void read_inside_op(Call& call, sim::Buffer host) {
  bool is_first = !call.length;
  const char* read = call.kind == Kind::Item ? what_is_decided_by(call.self()) : call.kind == Kind::Equal ? "branch" : "size";
  if (is_first) try {
    Unobserved unobserved;
    call.length = 0, call.accuracy = {Origin::Arbitrary};
    if (call.kind == Kind::Item) read_item(call, host);
    if (call.kind == Kind::Equal) call.length = compare(call);
    if (call.kind == Kind::Coalesce) call.length = count_distinct_indexes(call);
    if ((call.kind == Kind::Nonzero || call.kind == Kind::Selection) && call.find_op()) call.length = count_selected(call);
  } catch (const std::exception&) {
    call.accuracy.include({Origin::Arbitrary});
  }
  if (call.kind != Kind::Item) write_integer(host, *call.length);
  int needed = is_first ? report(read, call.accuracy) : -1;
  if (needed >= 0 && (call.kind == Kind::Equal || (call.kind == Kind::Item && is_integer(call.self())))) write_integer(host, needed);
}

void read_by_address(sim::Buffer host, const void* device) {
  auto [shadow, offset] = find_shadow(device);
  // An op's own kernels may have written since.
  bool is_known = running.empty() && shadow && shadow->data && !shadow->receives && offset + host.bytes <= shadow->bytes;
  if (is_known) memcpy(host.data, static_cast<const char*>(shadow->data.data()) + offset, host.bytes);
  report("size", is_known ? shadow->accuracy : Accuracy{Origin::Arbitrary});
}

}  // namespace

void answer_read(sim::Buffer host, const void* device) {
  Kind kind = running.empty() ? Kind::Ordinary : running.back().kind;
  if (kind == Kind::Copy) return;  // answered at its end
  discard(host);
  if (kind < Kind::Item)
    read_by_address(host, device);
  else if (kind != Kind::StatusCheck)
    read_inside_op(running.back(), host);
}

void copy_to_host(const Call& call) {
  const at::Tensor &to = call.self(), &from = call.arguments.at(1).toTensor();
  if (!is_on_gpu(from)) return;
  Input input = input_for_host(from);
  bool is_raw_storage = is_raw(from.scalar_type()) && fills_its_storage(from);  // as `torch.save` reads it
  size_t most = is_raw_storage ? kMostFloats : most_elements(from.scalar_type());
  {
    Unobserved unobserved;
    if (input.has_values() || size_t(from.numel()) <= most)
      Input(to).values().copy_(input.values());
    else if (to.is_non_overlapping_and_dense())
      discard({static_cast<char*>(to.data_ptr()), to.nbytes()});
  }
  if (!is_raw_storage && (is_integer(from) || from.numel() == 1)) report(what_is_decided_by(from), input.accuracy());
}

}  // namespace values
