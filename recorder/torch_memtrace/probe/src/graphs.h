// What backward does with observed graphs: whether it reaches the ops that used a block, and whether a pass that keeps
// its graph, for retain_graph or create_graph, is followed by one that uses it.
#pragma once
#include "core.h"

namespace memtrace {

struct Block;

// Lasts for a call of backward, on the calling thread.
class BackwardPass {
 public:
  BackwardPass(bool keeps_graph, bool creates_graph);
  ~BackwardPass();

 private:
  int64_t id_ = 0, outer_ = 0;
};

// These need the lock.
void link_to_node(Block& block, uint64_t thread, uint64_t number);     // of an op that used it, and may have saved it
void notice_node(const BackwardNode& node);                            // which runs
void notice_new_nodes(uint64_t thread, uint64_t first, uint64_t end);  // which backward makes
void note_running_pass();
void forget_graphs();

}  // namespace memtrace
