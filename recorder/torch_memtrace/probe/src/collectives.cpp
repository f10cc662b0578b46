// Every collective, from Python or C++, is a c10d:: operator. Each gets a kernel on the BackendSelect key,
// which all calls pass through and these operators do not otherwise use.
#include <ATen/core/dispatch/Dispatcher.h>
#include <torch/library.h>

#include <cstring>
#include <map>
#include <set>
#include <torch/csrc/distributed/c10d/ProcessGroup.hpp>
#include <torch/csrc/distributed/c10d/Utils.hpp>

#include "channel.h"
#include "hooks.h"
#include "sites.h"
#include "slots.h"
#include "tensors.h"

namespace memtrace {
namespace {

constexpr int kNoPayload = -1;
constexpr int64_t kWatchdogLagNs = 2'000'000'000;  // nccl2's looks once a second, on a machine that may be busy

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
  bool is_gloo = false, is_nccl2 = false, is_real = true;
  int64_t bytes = 0, elements = 0;
  int device = kCpu;
  Value dtype, peer, tag, agreed_elements;

  bool point_to_point() const { return rule.op == std::string_view("send") || rule.op == std::string_view("recv"); }
};

auto& counts = *new std::map<std::tuple<std::string, std::string_view, Value, Value>, int64_t>;  // by group, op, peer and tag
auto& used_channels = *new std::set<std::tuple<std::string, std::string_view, Value, int>>;
auto& followed_since = *new std::map<int64_t, int64_t>;  // the calls that the watchdog has yet to report on
int64_t last_call_id;
thread_local std::vector<int64_t> t_unlaunched;  // calls on a GPU that have not reached the watchdog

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
  if (call.rule.op == std::string_view("all_gather")) {
    Call output{call.rule};
    add_payload(output, arguments[0]);
    call.agreed_elements = output.elements;
  }
  for (size_t i = 0; i < arguments.size(); ++i) {
    const std::string& name = schema.arguments()[i].name();
    if (name == "input_split_sizes" && arguments[i].toListRef().empty()) call.agreed_elements = call.elements;
    if (name == "tag" && call.device == kCpu) call.tag = arguments[i].toInt();  // NCCL ignores tags
    if (name == "root_rank" || name == "src" || name == "dst") call.peer = arguments[i].toInt();
    if (name != "process_group") continue;
    auto group = arguments[i].toCustomClass<c10d::ProcessGroup>();
    call.group = group->getGroupName();
    call.is_gloo = group->getBackendType() == c10d::ProcessGroup::BackendType::GLOO;
    if (call.device == kCpu) continue;
    const c10d::Backend& backend = *group->getBackend(c10::DeviceType::CUDA);
    call.is_nccl2 = strstr(typeid(backend).name(), "nccl2");
  }
  return call.is_real ? std::optional(call) : std::nullopt;
} catch (...) {
  locked_if(g_recording, [] { note_missing("collectives", "some calls had a group or tensors that could not be read"); });
  return std::nullopt;
}

void record_end(int64_t id, const char* outcome, bool timed_out = false) {
  locked_if(g_recording, [&] {
    followed_since.erase(id);
    note("collective_ends", {id, now_ns(), outcome, timed_out});
    if (timed_out) request_flush();
  });
}

// Gloo's collectives on the CPU complete their futures when they end. On a GPU a future completes at once.
bool follow_gloo(int64_t id, const Call& call, const c10::FunctionSchema& schema, const torch::jit::Stack& stack) noexcept try {
  if (schema.returns().empty()) return record_end(id, "completed"), true;
  if (!call.is_gloo || call.device != kCpu || call.point_to_point()) return false;
  auto work = stack.back().toCustomClass<c10d::Work>();
  if (!work) return false;
  work->getFuture()->addCallback([id](c10::ivalue::Future& done) {
    if (!done.hasError()) return record_end(id, "completed");
    record_end(id, "failed", done.tryRetrieveErrorMessage().find("Timed out") != std::string::npos);
  });
  return true;
} catch (...) {
  return false;
}

// NCCL's watchdog polls each piece of work anyway, and posts the result to a future that touches no stream.
void follow_nccl(c10d::Work& work) noexcept try {
  static const bool has_watchdog = !c10d::getCvarBool({"TORCH_NCCL_BLOCKING_WAIT", "NCCL_BLOCKING_WAIT"}, false);
  std::vector<int64_t> ids = std::exchange(t_unlaunched, {});
  if (ids.empty()) return;
  for (int64_t id : ids) has_watchdog ? locked_if(g_recording, [&] { followed_since[id] = now_ns(); }) : record_end(id, "enqueued");
  work.getFutureResult()->addCallback([ids](c10::ivalue::Future& done) {
    auto result = c10d::WorkResult(done.hasError() ? int64_t(c10d::WorkResult::UNKNOWN) : done.value().toInt());
    for (int64_t id : ids) record_end(id, result == c10d::WorkResult::SUCCESS ? "completed" : "failed", result == c10d::WorkResult::TIMEOUT);
  });
} catch (...) {
  locked_if(g_recording, [] { note_missing("collectives", "NCCL's work could not be followed"); });
}

// The watchdog is never given what a CUDA graph captures, nor another backend's work.
void give_up_on_unlaunched() {
  for (int64_t id : std::exchange(t_unlaunched, {})) record_end(id, "enqueued");
}

// NCCL allocates an algorithm's buffers, or a peer's, when it first needs them, and chooses the algorithm by size.
bool may_connect(const Call& call) {
  int magnitude = call.bytes ? (64 - __builtin_clzll(call.bytes)) / 2 : 0;
  return call.device != kCpu && used_channels.emplace(call.group, call.rule.op, call.point_to_point() ? call.peer : Value(), magnitude).second;
}

void watch_call(const c10::OperatorHandle& op, c10::DispatchKeySet keys, torch::jit::Stack* stack) {
  auto proceed = [&] {
    op.redispatchBoxed(keys & c10::DispatchKeySet(c10::DispatchKeySet::FULL_AFTER, c10::DispatchKey::BackendSelect), stack);
  };
  Thread& thread = this_thread();
  std::optional<Call> call = g_recording && !thread.collective ? read_call(op.schema(), *stack) : std::nullopt;
  if (!call) return proceed();

  // nccl2 keeps a batch's sends and receives to itself, and opens NCCL's group only when the batch ends.
  bool may_stay_unlaunched = thread.nccl_group_depth > 0 || (call->is_nccl2 && call->point_to_point());
  if (!may_stay_unlaunched) give_up_on_unlaunched();
  bool is_batched = call->device != kCpu && (thread.nccl_group_depth > 0 || !t_unlaunched.empty()), connects = false;
  int64_t id = 0;
  Name outer_group = thread.group;
  locked_if(g_recording, [&] {
    thread.collective = intern(call->rule.op);
    thread.group = intern(call->group);
    id = ++last_call_id;
    connects = may_connect(*call);
    if (call->device != kCpu) t_unlaunched.push_back(id);
    bool is_pair = call->point_to_point();
    int64_t number = counts[{call->group, is_pair ? call->rule.op : "", is_pair ? call->peer : Value(), call->tag}]++;
    note("collectives", {id, now_ns(), call->group, is_pair ? Value() : number, call->rule.op, call->bytes, call->elements,
                         call->dtype, call->device, call->peer, current_site(thread).id, thread.os_id, g_step,
                         is_pair ? number : Value(), call->tag, is_batched ? t_unlaunched[0] : Value(), call->agreed_elements});
  });
  Name group = thread.group;
  auto leave = [&] { thread.collective = 0, thread.group = outer_group; };
  try {
#ifdef MEMTRACE_CUDA
    if (connects)
      measure_outside("communicator", op.schema().name().c_str(), call->device, proceed, Keep::IfGrown);
    else
#endif
      proceed();
  } catch (...) {
    leave();
    if (!t_unlaunched.empty() && t_unlaunched.back() == id) t_unlaunched.pop_back();
    record_end(id, "failed");
    throw;
  }
  leave();
  if (call->device == kCpu && !follow_gloo(id, *call, op.schema(), *stack)) record_end(id, "enqueued");
  if (!may_stay_unlaunched) give_up_on_unlaunched();
  if (connects && !t_unlaunched.empty()) thread.connecting_group = group, thread.connecting_device = call->device;
}

// A call that is not async returns no work, so it is taken on its way to the watchdog.
void watch_nccl_work() {
  using Enqueue = void(void* group, const c10::intrusive_ptr<c10d::Work>& work);
  redirect<Enqueue>({"libtorch_cuda.so"},
                    "_ZN4c10d16ProcessGroupNCCL11workEnqueueERKN3c1013intrusive_ptrINS0_8WorkNCCLENS1_6detail34intrusive_target_default_null_typeIS3_EEEE",
                    [](auto real, void* group, const auto& work) { follow_nccl(*work), real(group, work); });
#ifdef MEMTRACE_CUDA
  // nccl2 also passes captured work this way. Asking for its future queries an event, which would invalidate the capture.
  using EnqueueOnStream = void(void* group, const c10::intrusive_ptr<c10d::Work>& work, void* stream);
  auto follow = [](const auto& work, void* stream) { is_capturing(stream) ? give_up_on_unlaunched() : follow_nccl(*work); };
  const std::string kName = "_ZN4c10d5nccl216ProcessGroupNCCL11enqueueWorkE";
  const std::string kArguments = "N3c1013intrusive_ptrINS0_8WorkNCCLENS2_6detail34intrusive_target_default_null_typeIS4_EEEEP11CUstream_st";
  // torch 2.14 takes the work by value and later ones by reference. Both pass its address.
  redirect<EnqueueOnStream>({"libtorch_cuda.so"}, (kName + kArguments).c_str(),
                            [=](auto real, void* group, const auto& work, void* stream) { follow(work, stream), real(group, work, stream); });
  redirect<EnqueueOnStream>({"libtorch_cuda.so"}, (kName + "RK" + kArguments).c_str(),
                            [=](auto real, void* group, const auto& work, void* stream) { follow(work, stream), real(group, work, stream); });
#endif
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
  watch_nccl_work();
  return watching;
} catch (const std::exception&) {
  return false;
}

void stop_following_collectives() {
  for (const auto& [id, since_ns] : std::exchange(followed_since, {}))
    if (now_ns() - since_ns < kWatchdogLagNs) note("collective_ends", {id, now_ns(), "enqueued", false});
}

void reset_collectives() {
  counts.clear();
  used_channels.clear();
  followed_since.clear();
}

}  // namespace memtrace
