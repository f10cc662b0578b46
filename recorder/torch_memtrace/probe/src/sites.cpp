#include "sites.h"

#include <c10/util/flat_hash_map.h>
#include <cxxabi.h>

#include <cstring>

#include "channel.h"
#include "regions.h"
#include "stacks.h"

namespace memtrace {
namespace {

constexpr size_t kMaxSites = 60'000;
constexpr size_t kLinks = 1 << 17;  // in a graph with more nodes, the earliest lose their line

struct Key {
  Origin origin;
  Name op, node, collective, shapes;
  int32_t phase, builds_graph;

  bool operator==(const Key& other) const { return memcmp(this, &other, sizeof other) == 0; }
};

struct KeyHash {
  size_t operator()(const Key& key) const {
    uint64_t words[sizeof key / 8], hash = 0;
    memcpy(words, &key, sizeof key);
    for (uint64_t word : words) hash = ((hash << 29 | hash >> 35) ^ word) * 0x9E3779B97F4A7C15;
    return hash;
  }
};

struct Link {
  uint64_t node;
  Origin origin;
};

auto& sites = *new ska::flat_hash_map<Key, int32_t, KeyHash>;
auto& op_names = *new ska::flat_hash_map<const char*, std::pair<Name, const char*>>;
auto& node_names = *new ska::flat_hash_map<const std::type_info*, Name>;
Link links[kLinks];
int32_t last_site_id, first_stack;
Origin driver;  // of the latest DataParallel call

Link& link_for(uint64_t thread, uint64_t number) { return links[(number + thread * 40'503) % kLinks]; }

Name op_name(const char* op) {
  if (!op) return 0;
  auto& [name, text] = op_names[op];
  if (!text || strcmp(text, op) != 0) {  // an operator can be unregistered, and its address reused
    name = intern(op);
    text = text_of(name).c_str();
  }
  return name;
}

// From the C++ type, because Node::name() takes the GIL for a Python function.
Name node_name(const std::type_info* type) {
  Name& name = node_names[type];
  if (name) return name;
  char* demangled = abi::__cxa_demangle(type->name(), nullptr, nullptr, nullptr);
  std::string text = demangled ? demangled : type->name();
  free(demangled);
  while (!text.empty() && text.back() == '>') text.pop_back();
  return name = intern(text.substr(text.rfind(':') + 1));
}

int32_t intern_site(const Key& key) {
  if (auto found = sites.find(key); found != sites.end()) return found->second;
  if (!has_space_for_notes(1)) return 0;
  // Once their stacks are forgotten, sites can never be found again.
  if (sites.size() >= kMaxSites || (first_stack && !is_remembered(first_stack))) reset_sites();
  if (!first_stack) first_stack = key.origin.stack;
  const auto* stack = frames_of(key.origin.stack);
  note("sites", {++last_site_id, stack ? *stack : std::vector<int32_t>(), text_or_null(key.op), key.phase,
                 text_or_null(key.origin.module), text_or_null(key.node), key.builds_graph,
                 text_or_null(key.collective), text_or_null(key.origin.region), text_or_null(key.origin.caller),
                 text_or_null(key.shapes)});
  return sites[key] = last_site_id;
}

bool is_compiled_on_stack() {
  uint64_t position;
  return top_frame_position() && read_stack(position).is_compiled;
}

// A node with no forward op, such as AccumulateGrad, runs right after the node that fed it.
void follow_link(Thread& thread, const BackwardNode& node) {
  const Link& link = link_for(node.forward_thread, node.number);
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
  BackwardNode node = running_node(thread);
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
  return {intern_site(key), Phase(key.phase), recomputing, !thread.op_depth && (node.type ? is_compiled_on_stack() : thread.is_compiled)};
}

void reset_sites() {
  sites.clear();
  first_stack = 0;
}

}  // namespace memtrace
