#include "contents.h"

#include <ATen/ops/empty.h>

#include <cmath>
#include <cstring>
#include <thread>

#include "host.h"
#include "limits_on_size.h"

namespace values {
namespace {

void wait_for_nccl(const std::atomic<int>& in_flight) {
  while (in_flight) std::this_thread::sleep_for(std::chrono::microseconds(50));
}

// Fills the storage with the sample, beginning at its element `first`.
void tile(const c10::Storage& storage, const at::Tensor& sample, int64_t first) {
  auto* to = static_cast<char*>(storage.mutable_data());
  size_t from = first % kSampleLength * sample.element_size();
  for (size_t done = 0, part; done < storage.nbytes(); done += part, from = 0) {
    part = std::min(sample.nbytes() - from, storage.nbytes() - done);
    memcpy(to + done, static_cast<const char*>(sample.const_data_ptr()) + from, part);
  }
}

// From a view's first element to its last.
int64_t extent_of(const at::Tensor& view) {
  int64_t extent = 1;
  for (int64_t dim = 0; dim < view.dim(); ++dim) extent += (view.size(dim) - 1) * view.stride(dim);
  return view.numel() ? extent : 0;
}

}  // namespace

at::Tensor stand_ins(c10::ScalarType dtype, int variant) {
  at::Tensor numbers = at::empty({kSampleLength}, at::kDouble);
  if (c10::isIntegralType(dtype, false)) return numbers.fill_(1).to(dtype);  // valid as a divisor, a size and most indexes
  constexpr int kSteps[] = {631, 423, 747};  // each visits every remainder, and spreads any few in a row evenly
  double* data = numbers.mutable_data_ptr<double>();
  for (int i = 0; i < kSampleLength; ++i)
    data[i] = 0.01 + 0.98 * ((kSampleLength / 2 + (i + variant) * kSteps[variant % 3]) % kSampleLength) / kSampleLength;
  return dtype == at::kBool ? numbers.gt(0.5) : numbers.to(dtype);
}

// What is trained changes at each step, and may have been loaded from a file that was not read.
Input::Input(at::Tensor input) : tensor(std::move(input)) {
  if (is_on_gpu(tensor) && !tensor.requires_grad()) shadow = find_shadow(tensor);
  if (shadow) shadow->is_blank = false;
}

bool Input::is_small_enough() const {
  size_t elements = tensor.numel();
  if (has_values()) return elements <= std::max(kMostIntegerBytes, elements_in_storage(tensor));
  return elements * tensor.element_size() <= kMostIntegerBytes;
}

Accuracy Input::accuracy() const {
  if (is_on_cpu(tensor) || tensor.numel() == 0) return {};
  bool is_known = shadow && (shadow->data || (shadow->sample.defined() && shadow->dtype == tensor.scalar_type()));
  return is_known ? shadow->accuracy : Accuracy{Origin::Arbitrary};
}

Accuracy Input::accuracy_of_count() const {
  Accuracy result = accuracy();
  if (result.origin != Origin::Arbitrary || !is_mask(tensor)) return result;
  double elements = tensor.numel(), kept = is_small_enough() ? values().count_nonzero().item<double>()
                                                             : sample().count_nonzero().item<double>() * elements / kSampleLength;
  result.include({Origin::Arbitrary, elements / std::max(kept, 1.0)});
  return result;
}

at::Tensor Input::values() const {
  if (is_on_cpu(tensor)) return view_of(tensor.storage(), tensor, tensor.storage_offset());
  if (has_values()) return wait_for_nccl(shadow->receives), view_of(shadow->data, tensor, tensor.storage_offset());
  // An element's stand-in depends on its place in the storage, so that views agree, unless they are far apart.
  int64_t extent = extent_of(tensor);
  bool is_scattered = extent > std::max<int64_t>(kMostFloats, 4 * tensor.numel());
  at::Tensor result = at::empty(is_scattered ? tensor.sizes() : c10::IntArrayRef(extent), tensor.scalar_type());
  tile(result.storage(), sample(), tensor.storage_offset());
  return is_scattered ? result : view_of(result.storage(), tensor, 0);
}

at::Tensor Input::sample() const {
  if (has_values()) return values().take(stand_ins(at::kDouble, variant).mul_(tensor.numel()).to(at::kLong));
  bool has_sample = shadow && shadow->sample.defined() && shadow->dtype == tensor.scalar_type();
  return has_sample ? shadow->sample : stand_ins(tensor.scalar_type(), variant);
}

bool fills_its_storage(const at::Tensor& tensor) {
  return size_t(tensor.numel()) == elements_in_storage(tensor) && tensor.is_non_overlapping_and_dense();
}

at::Tensor open_for_writing(const at::Tensor& tensor, Write write, Accuracy accuracy) {
  bool keeps_nothing = write == Write::Replace && fills_its_storage(tensor);
  std::shared_ptr<Shadow> shadow = find_shadow(tensor);
  if (shadow && shadow->data) {
    wait_for_nccl(shadow->sends), wait_for_nccl(shadow->receives);
  } else if (keeps_nothing || (shadow && shadow->is_unwritten())) {
    (shadow = new_shadow(tensor))->allocate();
  } else {
    Input before(tensor);
    (shadow = new_shadow(tensor))->allocate();
    tile(shadow->data, before.sample(), 0);
    shadow->accuracy = before.accuracy();
  }
  if (keeps_nothing) shadow->accuracy = {};
  shadow->accuracy.include(accuracy);
  shadow->is_blank = false;
  return view_of(shadow->data, tensor, tensor.storage_offset());
}

void carry_over(const Shadow& before, const at::Tensor& tensor) {
  if (elements_in_storage(tensor) > most_elements(tensor.scalar_type())) return;
  std::shared_ptr<Shadow> shadow = new_shadow(tensor);
  shadow->accuracy = before.accuracy, shadow->sample = before.sample, shadow->is_blank = before.is_blank;
  if (!before.data) return;
  shadow->allocate();
  wait_for_nccl(before.receives);
  memcpy(shadow->data.mutable_data(), before.data.data(), std::min(before.bytes, shadow->bytes));
}

void set_sample(const at::Tensor& tensor, at::Tensor sample, Accuracy accuracy) {
  sample = sample.to(tensor.scalar_type()).expand({kSampleLength}).contiguous();
  std::shared_ptr<Shadow> shadow = new_shadow(tensor);
  shadow->sample = std::move(sample), shadow->accuracy = accuracy, shadow->is_blank = false;
}

}  // namespace values
