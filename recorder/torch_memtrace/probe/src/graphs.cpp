#include "graphs.h"

#include <c10/util/SmallVector.h>

#include <map>

#include "sites.h"
#include "tables.h"
#include "usage.h"

namespace memtrace {
namespace {

struct Pass {
  int32_t site;
  int64_t first_seq, last_seq;  // the last is 0 while it runs
  bool creates_graph, is_used_again;
};

auto& passes = *new std::map<int64_t, Pass>;                    // that keep their graph, in this observation
auto& pass_of_node = *new ska::flat_hash_map<uint64_t, int64_t>;  // the one that ran or made it
using Blocks = c10::SmallVector<std::pair<uintptr_t, int64_t>, 3>;  // address and id
auto& blocks_of_node = *new ska::flat_hash_map<uint64_t, Blocks>;
auto& blocks_of_last_node = *new Blocks;
int64_t last_id, running;

// At both its start and its end, which is when a node lets go of what it saved.
void stamp_last_node() {
  for (auto [address, id] : blocks_of_last_node)
    if (Block* block = find_block(address); block && block->span.id == id) usage_of(*block)->backward_seq = g_live.seq;
}

void note_pass(const Pass& pass) {
  note("retained_graphs", {pass.site, pass.first_seq, pass.last_seq ? Value(pass.last_seq) : Value(), pass.creates_graph, pass.is_used_again});
}

}  // namespace

BackwardPass::BackwardPass(bool keeps_graph, bool creates_graph) {
  if (g_observing.load(std::memory_order_relaxed) < Observing::Soon) return;
  locked_if(g_allocations, [&] {
    outer_ = std::exchange(running, id_ = ++last_id);
    // A pass inside another, as reentrant checkpointing runs, is not the user's call.
    if (keeps_graph && !outer_) passes[id_] = {current_site(this_thread()).id, last_seq(), 0, creates_graph};
  });
}

BackwardPass::~BackwardPass() {
  if (!id_) return;
  locked_if(g_started, [&] {
    stamp_last_node();
    blocks_of_last_node.clear();
    running = running == id_ ? outer_ : 0;
    auto pass = passes.find(id_);
    if (pass != passes.end() && g_allocations) pass->second.last_seq = last_seq(), note_pass(pass->second);
  });
}

void link_to_node(Block& block, uint64_t thread, uint64_t number) {
  blocks_of_node[node_key(thread, number)].emplace_back(block.span.address, block.span.id);
  Usage& usage = *usage_of(block);
  usage.is_in_graph = true;
  if (!usage.keepers.empty() && !usage.keepers[0].path.empty()) usage.keepers.emplace(usage.keepers.begin());  // until the next lookup
}

MEMTRACE_APART void notice_node(const BackwardNode& node) {
  if (node.number == UINT64_MAX) return;
  uint64_t key = node_key(node.forward_thread, node.number);
  stamp_last_node();
  blocks_of_last_node.clear();
  if (auto linked = blocks_of_node.find(key); linked != blocks_of_node.end()) {
    blocks_of_last_node = std::move(linked->second);
    blocks_of_node.erase(linked);
    stamp_last_node();
  }
  if (passes.empty()) return;
  if (auto earlier = pass_of_node.find(key); earlier != pass_of_node.end() && earlier->second != running)
    if (Pass& pass = passes.at(earlier->second); !std::exchange(pass.is_used_again, true)) note_pass(pass);
  if (passes.count(running)) pass_of_node[key] = running;
}

void notice_new_nodes(uint64_t thread, uint64_t first, uint64_t end) {
  if (first < end && passes.count(running))
    for (uint64_t number = first; number < end; ++number) pass_of_node[node_key(thread, number)] = running;
}

void note_running_pass() {
  if (auto pass = passes.find(running); pass != passes.end()) note_pass(pass->second);
}

void forget_graphs() { passes.clear(), pass_of_node = {}, blocks_of_node = {}, blocks_of_last_node.clear(); }

}  // namespace memtrace
