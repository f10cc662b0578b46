// What is known of each storage on the GPU. One with no shadow is unknown.
//
// Values are kept beside device memory and not in it, so they end with their storage: they take no RAM after it,
// and the next block at that address cannot inherit them.
#pragma once
#include <atomic>
#include <memory>

#include "calls.h"

namespace values {

struct Shadow {
  c10::weak_intrusive_ptr<c10::StorageImpl> storage;
  size_t bytes;
  c10::ScalarType dtype;  // of the tensor that it was made for
  Accuracy accuracy = {};
  c10::Storage data = {};
  at::Tensor sample = {};  // the values are taken to be these, repeated
  bool is_blank = true;    // at most filled with a constant, and not yet read
  uint64_t last_use = 0;
  std::atomic<int> sends = 0, receives = 0;  // of NCCL, in flight

  explicit Shadow(const at::Tensor& tensor);
  bool is_unwritten() const { return !data && !sample.defined(); }
  void allocate();
};

std::shared_ptr<Shadow> find_shadow(const at::Tensor& tensor);
// The shadow of the storage that contains the address, and the address's offset in it.
std::pair<std::shared_ptr<Shadow>, size_t> find_shadow(const void* address);
std::shared_ptr<Shadow> new_shadow(const at::Tensor& tensor);

void forget(const at::Tensor& tensor);
void forget(const void* address);

// A graph's kernels write when it is launched, and not when they are captured.
void forget_at_graph_launches(const at::Tensor& tensor);
void forget_graph_outputs();

// A kernel outside any op names no tensors. Those that are blank may have been made for its results.
void distrust_blank_storages();

}  // namespace values
