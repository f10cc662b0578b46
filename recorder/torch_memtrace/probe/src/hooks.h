// The probe's attachments to torch. Each is installed once and stays, gated by the flags in core.h.
#pragma once
#include <functional>

#include "core.h"

struct _typeobject;  // PyTypeObject

namespace memtrace {

void watch_ops();
void record_shapes(bool on);
uintptr_t storage_address(const void* tensor_impl);  // 0 if it has no memory of its own
int64_t tensor_bytes(const void* tensor_impl);       // 0 if its sizes are symbolic
uintptr_t address_of_storage(void* storage_impl);

// What autograd keeps beside a tensor.
struct Autograd {
  bool has_graph, is_view;
  uintptr_t gradient_address;
  int64_t gradient_bytes;
  bool gradient_holds_tensors;  // it has a graph, or is a subclass that holds other tensors
};
Autograd autograd_of(void* tensor_impl);  // needs a Pause
bool has_gradient(void* tensor_impl);     // never touches the gradient, which another thread may be freeing

bool is_trained(const void* tensor_impl);  // it is a leaf that requires a gradient, or a view of one

struct TensorReferences {
  int64_t to_tensor, to_storage;
  void* base;  // of a view
};
TensorReferences references_to(void* tensor_impl);

struct SavedTensor {
  uintptr_t address;
  int64_t bytes;
  bool is_packed;
};
SavedTensor read_saved(const void* saved_variable);
void unless_node_is_running(void* node, const std::function<void()>& read);  // backward frees what a node saved

bool watch_hidden_reads(_typeobject* tensor_type, _typeobject* storage_type);
void watch_new_extensions();
bool watch_cpu_allocator();
void watch_shared_memory();
bool watch_collectives();
void stop_following_collectives();  // needs the lock
void reset_collectives();

#ifdef MEMTRACE_CUDA
bool watch_cuda_allocator();
// Without the lock. Finds the blocks that exist already; false if the allocator offers no events.
bool attach_to_cuda_allocator();
void refresh_cuda_blocks();
bool watch_pinned_memory();
void watch_cuda_calls(std::vector<std::string>& absent);  // adds the facts that it finds no hook for
void find_unseen_contexts();
void reset_contexts();
bool cuda_in_use();
bool is_capturing(void* stream);
// Runs `call`, and records the GPU memory that it took outside the allocator.
enum class Keep { Always, IfGrown };
void measure_outside(const char* kind, const char* function, int device, const std::function<void()>& call, Keep keep = Keep::Always);
#endif

}  // namespace memtrace
