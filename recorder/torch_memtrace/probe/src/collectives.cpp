// Every collective, from Python or C++, is a c10d:: operator. Each gets a kernel on the BackendSelect key,
// which all calls pass through and these operators do not otherwise use.
#include <ATen/core/dispatch/Dispatcher.h>
#include <torch/library.h>

#include <map>
#include <set>
#include <torch/csrc/distributed/c10d/ProcessGroup.hpp>

#include "channel.h"
#include "hooks.h"
#include "sites.h"
#include "tensors.h"

namespace memtrace {
namespace {

constexpr int kNoPayload = -1;

struct Rule {
  const char* op;
  int payload;  // the argument whose tensors are counted
};

const auto& kRules = *new std::map<std::string, Rule>{
    {"c10d::allreduce_", {"all_reduce", 0}},
    {"c10d::allreduce_coalesced_", {"all_reduce", 0}},
    {"c10d::broadcast_", {"broadcast", 0}},
    {"c10d::reduce_", {"reduce", 0}},
    {"c10d::allgather_", {"all_gather", 1}},
    {"c10d::_allgather_base_", {"all_gather", 1}},
    {"c10d::allgather_coalesced_", {"all_gather", 1}},
    {"c10d::allgather_into_tensor_coalesced_", {"all_gather", 1}},
    {"c10d::reduce_scatter_", {"reduce_scatter", 1}},
    {"c10d::_reduce_scatter_base_", {"reduce_scatter", 1}},
    {"c10d::reduce_scatter_tensor_coalesced_", {"reduce_scatter", 1}},
    {"c10d::alltoall_", {"all_to_all", 1}},
    {"c10d::alltoall_base_", {"all_to_all", 1}},
    {"c10d::gather_", {"gather", 1}},
    {"c10d::gather_into_tensor_", {"gather", 1}},
    {"c10d::scatter_", {"scatter", 0}},
    {"c10d::barrier", {"barrier", kNoPayload}},
    {"c10d::monitored_barrier_", {"monitored_barrier", kNoPayload}},
    {"c10d::send", {"send", 0}},
    {"c10d::recv_", {"recv", 0}},
    {"c10d::recv_any_source_", {"recv", 0}},
};

struct Call {
  Rule rule;
  std::string group;
  bool is_gloo = false, is_real = true;
  int64_t bytes = 0, elements = 0;
  int device = kCpu;
  Value dtype, peer;

  bool point_to_point() const { return rule.op == std::string_view("send") || rule.op == std::string_view("recv"); }
};

auto& counts = *new std::map<std::string, int64_t>;
auto& used_channels = *new std::set<std::pair<std::string, Value>>;
int64_t last_call_id;

void add_payload(Call& call, const c10::IValue& value) {
  if (value.isList())
    for (const c10::IValue& item : value.toListRef()) add_payload(call, item);
  if (!value.isTensor() || !value.toTensor().defined()) return;
  const at::Tensor& tensor = value.toTensor();
  const c10::TensorImpl& fields = *tensor.unsafeGetTensorImpl();
  call.is_real &= !fields.key_set().has_backend(c10::BackendComponent::MetaBit);
  if (fields.key_set().has_backend(c10::BackendComponent::CUDABit)) call.device = tensor.get_device();
  if (call.rule.payload == kNoPayload) return;
  call.elements += plain_elements(fields);
  call.bytes += plain_bytes(fields);
  call.dtype = std::string(c10::getDtypeNames(tensor.scalar_type()).first);
}

std::optional<Call> read_call(const c10::FunctionSchema& schema, const torch::jit::Stack& stack) noexcept try {
  Call call{kRules.at(schema.name())};
  auto arguments = torch::jit::last(stack, schema.arguments().size());
  add_payload(call, arguments[std::max(call.rule.payload, 0)]);
  for (size_t i = 0; i < arguments.size(); ++i) {
    const std::string& name = schema.arguments()[i].name();
    if (name == "root_rank" || name == "src" || name == "dst") call.peer = arguments[i].toInt();
    if (name != "process_group") continue;
    auto group = arguments[i].toCustomClass<c10d::ProcessGroup>();
    call.group = group->getGroupName();
    call.is_gloo = group->getBackendType() == c10d::ProcessGroup::BackendType::GLOO;
  }
  return call.is_real ? std::optional(call) : std::nullopt;
} catch (...) {
  locked_if(g_recording, [] { note_missing("collectives", "some calls had a group or tensors that could not be read"); });
  return std::nullopt;
}

void record_end(int64_t id, const char* outcome) {
  locked_if(g_recording, [&] { note("collective_ends", {id, now_ns(), outcome}); });
}

// On a GPU, asking whether work has finished would touch CUDA streams, so only gloo's CPU work is followed.
bool follow_completion(int64_t id, const Call& call, const c10::FunctionSchema& schema, const torch::jit::Stack& stack) noexcept try {
  if (schema.returns().empty()) return record_end(id, "completed"), true;
  if (!call.is_gloo || call.device != kCpu || call.point_to_point()) return false;
  auto work = stack.back().toCustomClass<c10d::Work>();
  if (!work) return false;
  work->getFuture()->addCallback([id](c10::ivalue::Future& done) { record_end(id, done.hasError() ? "failed" : "completed"); });
  return true;
} catch (...) {
  return false;
}

void watch_call(const c10::OperatorHandle& op, c10::DispatchKeySet keys, torch::jit::Stack* stack) {
  auto proceed = [&] {
    op.redispatchBoxed(keys & c10::DispatchKeySet(c10::DispatchKeySet::FULL_AFTER, c10::DispatchKey::BackendSelect), stack);
  };
  Thread& thread = this_thread();
  std::optional<Call> call = g_recording && !thread.collective ? read_call(op.schema(), *stack) : std::nullopt;
  if (!call) return proceed();

  int64_t id = 0;
  bool opens_channel = false;
  Name outer_group = thread.group;
  locked_if(g_recording, [&] {
    thread.collective = intern(call->rule.op);
    thread.group = intern(call->group);
    id = ++last_call_id;
    opens_channel = used_channels.emplace(call->group, call->point_to_point() ? call->peer : Value(call->rule.op)).second;
    note("collectives", {id, now_ns(), call->group, call->point_to_point() ? Value() : Value(counts[call->group]++),
                         call->rule.op, call->bytes, call->elements, call->dtype, call->device, call->peer,
                         current_site(thread).id, thread.os_id, g_step});
  });
  auto leave = [&] { thread.collective = 0, thread.group = outer_group; };
  try {
#ifdef MEMTRACE_CUDA
    // NCCL connects peers, and allocates their buffers, when they first need each other.
    if (opens_channel)
      measure_outside("communicator", op.schema().name().c_str(), call->device, proceed);
    else
#endif
      proceed();
  } catch (...) {
    leave();
    record_end(id, "failed");
    throw;
  }
  leave();
  if (!follow_completion(id, *call, op.schema(), *stack)) record_end(id, "enqueued");
}

}  // namespace

bool watch_collectives() try {
  auto* library = new torch::Library(torch::Library::IMPL, "c10d", c10::DispatchKey::BackendSelect, __FILE__, __LINE__);
  bool watching = false;
  for (const auto& [name, rule] : kRules) {
    auto op = c10::Dispatcher::singleton().findSchema({name, ""});
    if (!op || op->hasKernelForDispatchKey(c10::DispatchKey::BackendSelect)) continue;
    library->impl(name.c_str(), torch::CppFunction::makeFromBoxedFunction<&watch_call>());
    watching = true;
  }
  return watching;
} catch (const std::exception&) {
  return false;
}

void reset_collectives() {
  counts.clear();
  used_channels.clear();
}

}  // namespace memtrace
