// Follows every op, nested ones included. The real CUDA op runs as usual, so its allocations do not change. If it
// launched or copied anything itself, and not only through other ops, its outputs are given values when it ends.
#include <ATen/record_function.h>

#include <cstring>
#include <exception>

#include "exchanges.h"
#include "limits_on_size.h"
#include "reads.h"
#include "results.h"

namespace values {
namespace {

// Other ranges have the same scope: autograd's, and those of custom Functions.
bool is_op(const at::RecordFunction& range) {
  const char* separator = strstr(range.name(), "::");
  return separator && !strpbrk(separator + 2, ": ") && !range.isAsync();
}

bool is_inside_builtin_op() { return !running.empty() && strncmp(running.back().name, "aten::", 6) == 0; }

void notice_allocation(const std::vector<c10::IValue>& returned) {
  const at::Tensor& tensor = returned.at(0).toTensor();
  if (!is_on_gpu(tensor) || tensor.numel() == 0) return;
  if (size_t(tensor.numel()) <= most_elements(tensor.scalar_type())) new_shadow(tensor);
}

bool finish(Call& call, const std::vector<c10::IValue>& returned) {
  if (call.kind == Kind::Allocation) notice_allocation(returned);
  // A test has its usual answer even if other ops did all its work.
  auto own_work = simgpu_work()->count - call.work_before - (call.is_test() ? 0 : call.nested_work);
  if (own_work == 0 || call.kind == Kind::Item || !call.find_op()) return true;
  if (call.kind == Kind::Resize) {
    if (call.before_resize) carry_over(*call.before_resize, call.self());
    return true;
  }
  if (call.kind == Kind::Copy && is_on_cpu(call.self())) return copy_to_host(call), true;
  return settle_outputs(call, returned);
}

std::unique_ptr<at::ObserverContext> on_start(const at::RecordFunction& range) {
  if (simgpu_is_computing() || !is_op(range) || (!running.empty() && running.back().hides_nested_ops())) return nullptr;
  std::vector<c10::IValue> arguments(range.inputs().begin(), range.inputs().end());
  running.push_back({&range, range.name(), kind_of(range.name()), std::move(arguments), std::uncaught_exceptions(), simgpu_work()->count});
  if (Call& call = running.back(); call.kind == Kind::Resize && is_on_gpu(call.self())) call.before_resize = find_shadow(call.self());
  return nullptr;
}

void on_end(const at::RecordFunction& range, at::ObserverContext*) {
  if (running.empty() || running.back().range != &range) return;
  bool is_settled = true;
  try {
    if (std::uncaught_exceptions() == running.back().exceptions) is_settled = finish(running.back(), range.outputs());
  } catch (const std::exception&) {  // an exotic tensor, which has no shadow
  }
  Call ended = std::move(running.back());  // dropping its tensors may run Python, and so other ops
  running.pop_back();
  // Work that is not settled counts as the enclosing op's own, so that op is repeated as a whole.
  if (!running.empty() && (is_settled || !is_inside_builtin_op())) running.back().nested_work += simgpu_work()->count - ended.work_before;
}

void notice_write(const void* device) {
  if (!is_inside_builtin_op()) forget(device);
}

void notice_kernel() {
  if (running.empty()) distrust_blank_storages();
}

}  // namespace
}  // namespace values

extern "C" {

[[gnu::visibility("default")]] void install(decltype(values::report_guess) report) {
  using namespace values;
  static const sim::Observer observer{answer_read, notice_write, notice_kernel, forget_graph_outputs, prepare_exchange};
  report_guess = report;
  at::addGlobalCallback(at::RecordFunctionCallback(on_start, on_end).scopes({at::RecordScope::FUNCTION}).needsInputs(true).needsOutputs(true));
  simgpu_attach(&observer);
}

[[gnu::visibility("default")]] void forget_tensor(c10::TensorImpl* fields, bool is_captured) {
  at::Tensor tensor(c10::intrusive_ptr<c10::TensorImpl, c10::UndefinedTensorImpl>::reclaim_copy(fields));
  if (!values::is_on_gpu(tensor)) return;
  values::forget(tensor);
  if (is_captured) values::forget_at_graph_launches(tensor);
}

}  // extern "C"
