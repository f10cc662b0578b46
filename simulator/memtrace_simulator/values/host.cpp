#include "host.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>
#include <cstring>

namespace values {

at::Tensor view_of(c10::Storage storage, const at::Tensor& like, int64_t offset) {
  auto view = at::detail::make_tensor<c10::TensorImpl>(std::move(storage), c10::DispatchKeySet(c10::DispatchKey::CPU), like.dtype());
  view.unsafeGetTensorImpl()->set_sizes_and_strides(like.sizes(), like.strides(), offset);
  view._set_conj(like.is_conj());
  view._set_neg(like.is_neg());
  return view;
}

c10::Storage zeroed_storage(size_t bytes) {
  // The heap would keep large buffers after they are freed, between the small ones that are not.
  constexpr size_t kLeastMapped = 128 << 10;
  bool is_mapped = bytes >= kLeastMapped;
  void* data = is_mapped ? mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) : calloc(bytes + 1, 1);
  if (!data || data == MAP_FAILED) throw std::bad_alloc();
  auto unmap = [bytes](void* pages) { munmap(pages, bytes); };
  return {c10::Storage::use_byte_size_t(), bytes,
          is_mapped ? c10::InefficientStdFunctionContext::makeDataPtr(data, unmap, c10::kCPU) : c10::DataPtr(data, data, free, c10::kCPU)};
}

void discard(sim::Buffer buffer) {
  const size_t page = getpagesize(), head = std::min(buffer.bytes, -uintptr_t(buffer.data) % page);
  size_t whole = (buffer.bytes - head) / page * page;
  if (whole && madvise(buffer.data + head, whole, MADV_DONTNEED) != 0) whole = 0;  // locked pages
  memset(buffer.data, 0, head);
  memset(buffer.data + head + whole, 0, buffer.bytes - head - whole);
}

}  // namespace values
