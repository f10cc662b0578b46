// Whether a backward pass that keeps its graph, for retain_graph or create_graph, is followed by one that uses it.
#pragma once
#include "core.h"

namespace memtrace {

// Lasts for a call of backward, on the calling thread.
class BackwardPass {
 public:
  BackwardPass(bool keeps_graph, bool creates_graph);
  ~BackwardPass();

 private:
  int64_t id_ = 0, outer_ = 0;
};

// These need the lock.
void notice_node(const BackwardNode& node);                             // which runs
void notice_new_nodes(uint64_t thread, uint64_t first, uint64_t end);  // which backward makes
void note_running_pass();
void forget_retained_nodes();

}  // namespace memtrace
