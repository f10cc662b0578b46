// Reads and writes the values of the job's tensors as CPU tensors, with stand-ins for those that are unknown.
#pragma once
#include "shadows.h"

namespace values {

constexpr int64_t kSampleLength = 1021;  // a prime, so that the rows of a tensor differ

// Floats spread evenly between 0 and 1, booleans of which half are true, or ones. They depend on nothing but the
// arguments, since a checkpoint's second forward pass must find the sizes that its first did.
at::Tensor stand_ins(c10::ScalarType dtype, int variant = 0);

struct Input {
  at::Tensor tensor;
  std::shared_ptr<Shadow> shadow;
  int variant = 0;  // of stand-ins, so that two unknown tensors differ

  explicit Input(at::Tensor input);
  bool has_values() const { return is_on_cpu(tensor) || (shadow && shadow->data); }
  bool is_small_enough() const;  // for `values`
  Accuracy accuracy() const;
  // As `accuracy`, for a count of the elements that are true.
  Accuracy accuracy_of_count() const;
  at::Tensor values() const;
  at::Tensor sample() const;  // kSampleLength typical values
};

bool fills_its_storage(const at::Tensor& tensor);
inline size_t elements_in_storage(const at::Tensor& tensor) { return tensor.storage().nbytes() / tensor.element_size(); }

enum class Write { Replace, Update };
// The tensor to which the new values must be written.
at::Tensor open_for_writing(const at::Tensor& tensor, Write write, Accuracy accuracy);
// For a storage that has grown, and so moved.
void carry_over(const Shadow& before, const at::Tensor& tensor);
void set_sample(const at::Tensor& tensor, at::Tensor sample, Accuracy accuracy);

}  // namespace values
