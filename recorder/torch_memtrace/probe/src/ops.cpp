// Follows each thread's outermost operator, and links autograd's nodes to the ops that made them.
//
// A global RecordFunction callback would run for every nested op and backward node as well, which costs more
// than the rest of the probe together. So the function that the dispatcher asks for callbacks is redirected,
// and adds ours only when no op is running. Other callbacks, the profiler's among them, pass through it.
#include <ATen/SequenceNumber.h>
#include <ATen/record_function.h>
#include <torch/csrc/autograd/functions/accumulate_grad.h>

#include <cstring>

#include "callbacks.h"
#include "graphs.h"
#include "shapes.h"
#include "hooks.h"
#include "host_rises.h"
#include "live_blocks.h"
#include "op_access.h"
#include "peak_scans.h"
#include "safepoints.h"
#include "simulator.h"
#include "sites.h"
#include "slots.h"
#include "stacks.h"
#include "tensors.h"

namespace memtrace {
namespace {

using AskForCallbacks = decltype(at::getStepCallbacksUnlessEmpty);

std::atomic<bool> shapes_wanted;

bool observes_usage() { return g_observing.load(std::memory_order_relaxed) != Observing::Nothing; }
bool describes_nested(const Thread& thread) { return thread.watch == Watch::Nested && thread.watched_ops; }

bool records_graph(Thread& thread) {
  if (!thread.autograd_state) thread.autograd_state = &c10::AutogradState::get_tls_state();
  return static_cast<const c10::AutogradState*>(thread.autograd_state)->get_grad_mode();
}

void append_shape(std::string& out, const c10::IValue& input) {
  if (input.isTensorList()) out += (out.empty() ? "" : ", ") + std::to_string(input.toListRef().size()) + " tensors";
  if (!input.isTensor()) return;
  const at::Tensor& tensor = input.toTensor();
  auto sizes = tensor.defined() ? plain_sizes(*tensor.unsafeGetTensorImpl()) : std::nullopt;
  if (!sizes) return;
  out += (out.empty() ? "" : ", ") + std::string(c10::getDtypeNames(tensor.scalar_type()).first) + "[";
  for (int64_t size : *sizes) out += (out.back() == '[' ? "" : ", ") + std::to_string(size);
  out += "]";
}

MEMTRACE_APART void read_shapes(Thread& thread, const at::RecordFunction& op) noexcept try {
  std::string shapes;
  for (const c10::IValue& input : op.inputs()) append_shape(shapes, input);
  locked_if(g_recording, [&] { thread.shapes = intern(shapes); });
} catch (...) {  // an exotic tensor has no shape to give
}

// AccumulateGrad keeps the incoming gradient by detaching it, or a copy by copying into it.
MEMTRACE_APART void notice_gradient(const at::RecordFunction& op) {
  bool keeps_input = strcmp(op.name(), "aten::detach") == 0 || strcmp(op.name(), "aten::copy_") == 0;
  if (!keeps_input || op.inputs().empty() || !op.inputs()[0].isTensor()) return;
  auto node = torch::autograd::get_current_node();
  if (!node || typeid(*node) != typeid(torch::autograd::AccumulateGrad)) return;
  auto* accumulator = static_cast<torch::autograd::AccumulateGrad*>(node.get());
  if (accumulator->variable.unsafeGetTensorImpl()->grad().defined()) return;
  uintptr_t gradient = storage_address(op.inputs()[0].toTensor().unsafeGetTensorImpl());
  uintptr_t variable = storage_address(accumulator->variable.unsafeGetTensorImpl());
  locked_if(g_allocations, [&] { label_gradient(gradient, variable); });
}

// With autograd off these need no stack. One that does allocate, as it may for a tensor subclass, reads it then.
bool rarely_allocates(std::string_view op) {
  using namespace std::literals;
  for (auto name : {"aten::item"sv, "aten::view"sv, "aten::t"sv, "aten::transpose"sv, "aten::permute"sv, "aten::select"sv,
                    "aten::slice"sv, "aten::squeeze"sv, "aten::unsqueeze"sv, "aten::expand"sv, "aten::detach"sv})
    if (op == name) return true;
  return false;
}

MEMTRACE_APART void read_op_origin(Thread& thread) {
  bool named = true;
  auto read = [&]() __attribute__((always_inline)) {
    named = read_origin(thread);
    // One node made between ops is a custom Function's, and this op is the first inside it.
    if (thread.nodes_before_op != thread.nodes_linked + 1) thread.nodes_linked = thread.nodes_before_op;
    if (named) link_new_nodes(thread, thread.nodes_before_op);
  };
  locked_if(g_recording, read);
  if (named) return;
  name_modules();
  locked_if(g_recording, read);
}

std::unique_ptr<at::ObserverContext> on_op_start(const at::RecordFunction& op) {
  Thread& thread = this_thread();
  if (thread.op_depth++ > 0) return nullptr;
  enter_torch(thread);
  safepoint(thread);
  thread.op = op.name();
  ++thread.op_count;
  thread.nodes_before_op = nodes_made();
  if (shapes_wanted.load(std::memory_order_relaxed) && op.needsInputs()) read_shapes(thread, op);
  thread.node = find_running_node(thread);
  bool in_backward = thread.node.type;
  if (!in_backward)
    thread.accumulating = false;
  else if (thread.accumulating && op.needsInputs())
    notice_gradient(op);
  if (records_graph(thread) || !(in_backward || rarely_allocates(thread.op))) read_op_origin(thread);
  if (thread.watch != Watch::None && op.needsInputs() && op.needsOutputs()) enter_op(thread, op);
  if (g_times_host_memory.load(std::memory_order_relaxed)) time_host_memory(thread, false);
  if (!observes_usage() || !op.needsInputs() || !op.needsOutputs()) return nullptr;
  watch_new_extensions();
  return before_op(thread, op);
}

void on_op_end(const at::RecordFunction& op, at::ObserverContext*) {
  Thread& thread = this_thread();
  if (thread.op_depth == 1 && thread.watched_ops) leave_op(thread, op);
  if (thread.op_depth > 1) return void(--thread.op_depth);
  thread.observes_nested = false;
  if (OpAccess* access = std::exchange(thread.access, nullptr)) after_op(thread, op, *access);
  if (g_times_host_memory.load(std::memory_order_relaxed)) time_host_memory(thread, true);
  thread.watch = Watch::None;
  // A backward node holds a lock, so there the scan waits for the node's end.
  if (g_peak_scan_is_due.load(std::memory_order_relaxed) && !thread.node.type && top_frame_position()) scan_at_peak();
  --thread.op_depth;
  if (g_recording.load(std::memory_order_relaxed)) schedule_periodic_tasks();
  if (uint64_t made = thread.origin_is_fresh ? nodes_made() : thread.nodes_before_op; made != thread.nodes_before_op) {
    if (thread.node.type && !thread.recomputing && thread.last_forward.stack) thread.origin = thread.last_forward;
    locked_if(g_recording, [&] { link_new_nodes(thread, made); });
  }
  thread.op = nullptr;
  thread.shapes = 0;
  thread.origin_is_fresh = false;
  leave_torch(thread);
}

std::unique_ptr<at::ObserverContext> on_nested_start(const at::RecordFunction& op) {
  Thread& thread = this_thread();
  if (thread.observes_nested) before_nested_op(op);
  if (describes_nested(thread)) enter_op(thread, op);
  return nullptr;
}

void on_nested_end(const at::RecordFunction& op, at::ObserverContext*) {
  if (describes_nested(this_thread())) leave_op(this_thread(), op);
}

std::unique_ptr<at::ObserverContext> on_remote_node_start(const at::RecordFunction& range) {
  this_thread().remote_node = {&typeid(torch::autograd::Node), range.forwardThreadId(), uint64_t(range.seqNr())};
  return nullptr;
}

void on_remote_node_end(const at::RecordFunction&, at::ObserverContext*) { this_thread().remote_node = {}; }

using Callbacks = std::optional<at::StepCallbacks>;

MEMTRACE_INLINE void add(Callbacks& callbacks, Thread& thread, at::RecordScope scope, at::StepCallbacks::StartEndPair ours) {
  if (!callbacks) callbacks.emplace(autograd_thread_id(thread), scope);
  callbacks->callbacks_.push_back(ours);
}

MEMTRACE_APART void add_for_nested_op(Callbacks& callbacks, Thread& thread) {
  add(callbacks, thread, at::RecordScope::FUNCTION, {on_nested_start, on_nested_end});
  callbacks->needs_inputs_ = callbacks->needs_outputs_ = true;
}

MEMTRACE_APART void add_for_node(Callbacks& callbacks, Thread& thread) {
  BackwardNode node = find_running_node(thread);
  thread.accumulating = node.number == UINT64_MAX;
  if (node.type && g_observing.load(std::memory_order_relaxed) == Observing::Everything) locked_if(g_allocations, [&] { notice_node(node); });
  if (!node.type) add(callbacks, thread, at::RecordScope::BACKWARD_FUNCTION, {on_remote_node_start, on_remote_node_end});
}

MEMTRACE_INLINE void add_for_op(Callbacks& callbacks, Thread& thread) {
  add(callbacks, thread, at::RecordScope::FUNCTION, {on_op_start, on_op_end});
  thread.watch = g_ops_to_describe.load(std::memory_order_relaxed) > 0 && g_allocations ? watch_next_op() : Watch::None;
  if (thread.watch != Watch::None || observes_usage()) callbacks->needs_inputs_ = callbacks->needs_outputs_ = true;
  if (thread.accumulating || shapes_wanted.load(std::memory_order_relaxed)) callbacks->needs_inputs_ = true;
}

MEMTRACE_APART void add_ours(Callbacks& callbacks, Thread& thread, at::RecordScope scope) {
  if (simulator_is_computing()) return;
  if (thread.op_depth > 0) return scope == at::RecordScope::FUNCTION ? add_for_nested_op(callbacks, thread) : void();
  if (!g_recording.load(std::memory_order_relaxed)) {
    wake_if_on_standby();
    if (!g_recording) return;
  }
  if (scope == at::RecordScope::FUNCTION) return add_for_op(callbacks, thread);
  if (scope == at::RecordScope::BACKWARD_FUNCTION) add_for_node(callbacks, thread);
}

// Most calls are for nested ops, and pass straight through.
MEMTRACE_INLINE Callbacks choose_callbacks(AskForCallbacks* other_callbacks, at::RecordScope scope) {
  Callbacks callbacks = other_callbacks(scope);
  Thread& thread = this_thread();
  if (!thread.op_depth || describes_nested(thread) || thread.observes_nested) add_ours(callbacks, thread, scope);
  return callbacks;
}

// As a global callback, it also sees ranges that are not operators, such as a custom Function's.
bool is_operator(const at::RecordFunction& range) { return !range.isAsync() && strstr(range.name(), "::"); }

std::unique_ptr<at::ObserverContext> on_range_start(const at::RecordFunction& range) {
  if (!is_operator(range)) return nullptr;
  wake_if_on_standby();
  BackwardNode node = find_running_node(this_thread());
  this_thread().accumulating = node.number == UINT64_MAX;
  if (node.type && observes_usage()) locked_if(g_allocations, [&] { notice_node(node); });
  if (!this_thread().op_depth) this_thread().watch = g_ops_to_describe > 0 ? watch_next_op() : Watch::None;
  if (this_thread().op_depth) on_nested_start(range);
  return on_op_start(range);
}

void on_range_end(const at::RecordFunction& range, at::ObserverContext* context) {
  if (!is_operator(range)) return;
  if (this_thread().watched_ops > 1) leave_op(this_thread(), range);
  on_op_end(range, context);
}

}  // namespace

BackwardNode ask_for_running_node() {
  auto node = torch::autograd::get_current_node();
  if (!node) return {};
  const torch::autograd::Node& running = *node;
  return {&typeid(running), running.thread_id(), running.sequence_nr()};
}

uint64_t nodes_made() { return at::sequence_number::peek(); }

uint64_t autograd_thread_id(Thread& thread) {
  return thread.autograd_id ? thread.autograd_id : thread.autograd_id = at::RecordFunction::currentThreadId();
}

uintptr_t storage_address(const void* tensor_impl) {
  const c10::Storage& storage = static_cast<const c10::TensorImpl*>(tensor_impl)->unsafe_storage();
  // The checked accessors warn about fake tensors and copy storage that is shared lazily.
  return storage ? uintptr_t(storage.unsafeGetStorageImpl()->_mutable_data_ptr_no_checks().get()) : 0;
}

int64_t tensor_bytes(const void* tensor_impl) { return plain_bytes(*static_cast<const c10::TensorImpl*>(tensor_impl)); }

uintptr_t address_of_storage(void* storage_impl) {
  return uintptr_t(static_cast<c10::StorageImpl*>(storage_impl)->_mutable_data_ptr_no_checks().get());
}

Autograd autograd_of(void* tensor_impl) {
  auto meta_of = [](c10::TensorImpl* tensor) { return static_cast<torch::autograd::AutogradMeta*>(tensor->autograd_meta()); };
  const auto* meta = meta_of(static_cast<c10::TensorImpl*>(tensor_impl));
  if (!meta) return {};
  bool is_view = meta->is_view_ && static_cast<const torch::autograd::DifferentiableViewMeta*>(meta)->has_bw_view();
  Autograd result{bool(meta->grad_fn_), is_view};
  if (const at::Tensor& gradient = meta->grad_; gradient.defined()) {
    c10::TensorImpl* fields = gradient.unsafeGetTensorImpl();
    result.gradient_address = storage_address(fields);
    result.gradient_bytes = plain_bytes(*fields);
    result.gradient_holds_tensors = fields->is_python_dispatch() || (meta_of(fields) && meta_of(fields)->grad_fn_);
  }
  return result;
}

bool is_trained(const void* tensor_impl) {
  const auto* meta = static_cast<torch::autograd::AutogradMeta*>(static_cast<const c10::TensorImpl*>(tensor_impl)->autograd_meta());
  if (meta && meta->is_view_)
    if (void* base = references_to(const_cast<void*>(tensor_impl)).base) return meta->requires_grad_ || is_trained(base);
  return meta && meta->requires_grad_;
}

TensorReferences references_to(void* tensor_impl) {
  auto* tensor = static_cast<c10::TensorImpl*>(tensor_impl);
  TensorReferences result{int64_t(c10::raw::intrusive_ptr::use_count(tensor))};
  if (const c10::Storage& storage = tensor->unsafe_storage()) {
    result.to_storage = storage.use_count();
#if MEMTRACE_TORCH >= 210  // a storage's Python object outlives its last reference, and counts as one
    result.to_storage -= storage.unsafeGetStorageImpl()->pyobj_slot()->has_unique_reference();
#endif
  }
  const auto* meta = static_cast<torch::autograd::AutogradMeta*>(tensor->autograd_meta());
  const auto* view = meta && meta->is_view_ ? static_cast<const torch::autograd::DifferentiableViewMeta*>(meta) : nullptr;
  if (view && view->has_bw_view()) result.base = view->get_backward_view().base_.unsafeGetTensorImpl();
  return result;
}

bool has_gradient(void* tensor_impl) {
  const c10::AutogradMetaInterface* meta = static_cast<c10::TensorImpl*>(tensor_impl)->autograd_meta();
  return meta && meta->grad().defined();
}

SavedTensor read_saved(const void* saved_variable) {
  // Its first member, which only newer releases have a getter for. The self-test checks that.
  const auto& data = *static_cast<const at::Tensor*>(saved_variable);
  if (!data.defined()) return {0, 0, static_cast<const torch::autograd::SavedVariable*>(saved_variable)->has_hooks()};
  return {storage_address(data.unsafeGetTensorImpl()), plain_bytes(*data.unsafeGetTensorImpl()), false};
}

void unless_node_is_running(void* node, const std::function<void()>& read) {
  struct Access : torch::autograd::Node {
    using Node::mutex_;
  };
  if (std::unique_lock held{static_cast<torch::autograd::Node*>(node)->*&Access::mutex_, std::try_to_lock}) read();
}

void record_shapes(bool on) { shapes_wanted = on; }

void watch_ops() {
  constexpr char kSymbol[] = "_ZN2at27getStepCallbacksUnlessEmptyENS_11RecordScopeE";
  auto choose = [](auto real, at::RecordScope scope) { return choose_callbacks(real, scope); };
  if (redirect<AskForCallbacks>({"libtorch_cpu.so"}, kSymbol, choose) == Coverage::Complete)
    redirect<AskForCallbacks>({"libtorch_python.so", "libtorch_cuda.so"}, kSymbol, choose);
  else
    at::addGlobalCallback(at::RecordFunctionCallback(on_range_start, on_range_end)
                              .scopes({at::RecordScope::FUNCTION})
                              .needsInputs(true)
                              .needsOutputs(true));
}

}  // namespace memtrace
