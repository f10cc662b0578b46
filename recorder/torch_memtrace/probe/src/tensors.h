// Reads a tensor's own fields. Its usual accessors can call a subclass's Python, or fix a symbolic size.
#pragma once
#include <c10/core/TensorImpl.h>

#include <optional>

namespace memtrace {

inline std::optional<c10::IntArrayRef> plain_sizes(const c10::TensorImpl& tensor) {
  if (tensor.has_symbolic_sizes_strides() || tensor.is_nested()) return std::nullopt;
  struct Access : c10::TensorImpl {
    using TensorImpl::sizes_and_strides_;
  };
  return (tensor.*&Access::sizes_and_strides_).sizes_arrayref();
}

inline int64_t plain_elements(const c10::TensorImpl& tensor) {
  auto sizes = plain_sizes(tensor);
  return sizes ? c10::multiply_integers(*sizes) : 0;
}

inline int64_t plain_bytes(const c10::TensorImpl& tensor) { return plain_elements(tensor) * tensor.dtype().itemsize(); }

}  // namespace memtrace
