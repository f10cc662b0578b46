// Reads a tensor's own fields. Its usual accessors can call a subclass's Python, or fix a symbolic size.
#pragma once
#include <c10/core/TensorImpl.h>

#include <optional>

namespace memtrace {

struct TensorFields : c10::TensorImpl {
  using TensorImpl::sizes_and_strides_;
  using TensorImpl::storage_offset_;
};

inline std::optional<c10::IntArrayRef> plain_sizes(const c10::TensorImpl& tensor) {
  if (tensor.has_symbolic_sizes_strides() || tensor.is_nested()) return std::nullopt;
  return (tensor.*&TensorFields::sizes_and_strides_).sizes_arrayref();
}

// These three are for a tensor that has plain sizes.
inline c10::IntArrayRef plain_strides(const c10::TensorImpl& tensor) { return (tensor.*&TensorFields::sizes_and_strides_).strides_arrayref(); }
inline int64_t plain_offset(const c10::TensorImpl& tensor) { return tensor.*&TensorFields::storage_offset_; }

inline bool is_row_major(const c10::TensorImpl& tensor) {
  c10::IntArrayRef sizes = *plain_sizes(tensor), strides = plain_strides(tensor);
  int64_t expected = 1;
  for (size_t i = sizes.size(); i--; expected *= sizes[i])
    if (sizes[i] != 1 && strides[i] != expected) return false;
  return true;
}

inline int64_t plain_elements(const c10::TensorImpl& tensor) {
  auto sizes = plain_sizes(tensor);
  return sizes ? c10::multiply_integers(*sizes) : 0;
}

inline int64_t plain_bytes(const c10::TensorImpl& tensor) { return plain_elements(tensor) * tensor.dtype().itemsize(); }

}  // namespace memtrace
