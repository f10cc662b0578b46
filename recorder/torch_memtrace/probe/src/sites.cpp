#include "sites.h"

#include <c10/util/flat_hash_map.h>
#include <cxxabi.h>

#include <cstring>

#include "channel.h"
#include "regions.h"
#include "sequence_map.h"
#include "stacks.h"

namespace memtrace {
namespace {

constexpr size_t kMaxSites = 60'000;
constexpr size_t kLinks = 1 << 17;  // in a graph with more nodes, the earliest lose their line

struct Key {
  Origin origin;
  Name op, node, collective, shapes;
  int32_t phase, builds_graph;
};

struct Link {
  uint64_t node;
  Origin origin;
};

Permanent<SequenceMap<Key, int32_t>> storage;
auto& sites = storage.value;
auto& op_names = *new ska::flat_hash_map<const char*, std::pair<Name, const char*>>;
auto& node_names = *new ska::flat_hash_map<const std::type_info*, Name>;
Link links[kLinks];
int32_t last_site_id, first_stack;
Origin driver;  // of the latest DataParallel call

Link& link_for(uint64_t thread, uint64_t number) { return links[(number + thread * 40'503) % kLinks]; }

MEMTRACE_APART Name read_op_name(const char* op) {
  Name name = intern(op);
  op_names[op] = {name, text_of(name).c_str()};
  return name;
}

Name op_name(const char* op) {
  if (!op) return 0;
  auto found = op_names.find(op);
  // An operator can be unregistered, and its address reused.
  return found != op_names.end() && strcmp(found->second.second, op) == 0 ? found->second.first : read_op_name(op);
}

// From the C++ type, because Node::name() takes the GIL for a Python function.
MEMTRACE_APART Name read_node_name(const std::type_info* type) {
  char* demangled = abi::__cxa_demangle(type->name(), nullptr, nullptr, nullptr);
  std::string text = demangled ? demangled : type->name();
  free(demangled);
  while (!text.empty() && text.back() == '>') text.pop_back();
  return node_names[type] = intern(text.substr(text.rfind(':') + 1));
}

Name node_name(const std::type_info* type) {
  auto found = node_names.find(type);
  return found == node_names.end() ? read_node_name(type) : found->second;
}

MEMTRACE_APART int32_t define_site(const Key& key) {
  if (!has_space_for_notes(1)) return 0;
  // Once their stacks are forgotten, sites can never be found again.
  if (sites.size() >= kMaxSites || (first_stack && !is_remembered(first_stack))) reset_sites();
  if (!first_stack) first_stack = key.origin.stack;
  const auto* stack = frames_of(key.origin.stack);
  note("sites", {++last_site_id, stack ? *stack : std::vector<int32_t>(), text_or_null(key.op), key.phase,
                 text_or_null(key.origin.module), text_or_null(key.node), key.builds_graph,
                 text_or_null(key.collective), text_or_null(key.origin.region), text_or_null(key.origin.caller),
                 text_or_null(key.shapes)});
  return sites.insert(key, last_site_id);
}

bool is_compiled_on_stack() {
  uint64_t position;
  return top_frame_position() && read_stack(position).is_compiled;
}

// A node with no forward op, such as AccumulateGrad, runs right after the node that fed it.
void follow_link(Thread& thread, const BackwardNode& node) {
  const Link& link = link_for(node.forward_thread, node.number);
  __builtin_prefetch(&link_for(node.forward_thread, node.number - 4));
  if (link.node == node_key(node.forward_thread, node.number))
    thread.last_forward = link.origin;
  else if (node.number != UINT64_MAX)
    thread.last_forward = {};
}

}  // namespace

bool read_origin(Thread& thread) {
  Stack stack = read_stack(thread.top_frame);
  thread.origin = {stack.id, stack.module, stack.is_replica ? driver.region : current_region(thread), thread.caller};
  if (stack.drives_replicas) driver = thread.origin;
  thread.phase = stack.phase;
  thread.recomputing = stack.recomputing, thread.is_compiled = stack.is_compiled;
  thread.origin_is_fresh = thread.op_depth > 0;
  return !stack.has_unnamed_module;
}

void link_new_nodes(Thread& thread, uint64_t made) {
  if (made == thread.nodes_linked) return;
  uint64_t id = autograd_thread_id(thread);
  for (uint64_t number = std::max(thread.nodes_linked, made - std::min<uint64_t>(made, kLinks)); number < made; ++number)
    link_for(id, number) = {node_key(id, number), thread.origin};
  thread.nodes_linked = made;
  prefetch_for_writing(&link_for(id, made + 4), sizeof(Link));
}

Site current_site(Thread& thread) {
  Key key{};
  const BackwardNode& node = running_node(thread);
  // In backward, ops read their stack only when autograd is recording them, as it is during recomputation.
  bool recomputing = node.type && thread.origin_is_fresh && thread.recomputing;
  if (node.type) {
    follow_link(thread, node);
    if (!thread.is_autograds) thread.is_autograds = !thread.remote_node.type && !top_frame_position();
    key.node = node_name(node.type);
    key.phase = int(Phase::Backward);
  }
  if (node.type && !recomputing && is_remembered(thread.last_forward.stack)) {
    key.origin = thread.last_forward;
    // A hook's lines come before those of the forward op that it was set on.
    if (uint64_t top = thread.remote_node.type ? 0 : top_frame_position(); top && top != thread.engine_frame) {
      uint64_t position;
      if (int32_t hook = read_stack(position).hook)
        key.origin.stack = stack_on_top_of(hook, key.origin.stack);
      else if (!thread.is_autograds && is_engine_on_top())
        thread.engine_frame = top;
    }
  } else {
    if (!thread.origin_is_fresh || thread.top_frame != top_frame_position()) read_origin(thread);
    key.origin = thread.origin;
    uint64_t made = nodes_made();
    if (thread.op_depth > 0)
      key.builds_graph = made != thread.nodes_before_op;
    else if (made == thread.nodes_linked + 1)  // inside a custom Function, such as compiled code
      link_new_nodes(thread, made);
    if (!node.type) key.phase = int(thread.phase == Phase::Other && key.builds_graph ? Phase::Forward : thread.phase);
    if (!node.type && thread.is_autograds && thread.last_forward.stack) {  // a callback at the end of backward
      key.origin = thread.last_forward;
      key.phase = int(Phase::Backward);
    }
  }
  key.op = op_name(thread.op);
  key.collective = thread.collective;
  key.shapes = thread.shapes;
  const int32_t* known = sites.find(key);
  return {known ? *known : define_site(key), Phase(key.phase), recomputing, !thread.op_depth && (node.type ? is_compiled_on_stack() : thread.is_compiled)};
}

void reset_sites() {
  sites.clear();
  first_stack = 0;
}

}  // namespace memtrace
