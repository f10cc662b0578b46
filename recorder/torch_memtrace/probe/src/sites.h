// Works out the site of the calling thread: stack, op, module and phase.
#pragma once
#include <typeinfo>

#include "core.h"

namespace memtrace {

struct Site {
  int32_t id;
  Phase phase;
  bool recomputing;
};

// These need the lock.
Site current_site(Thread& thread);
bool read_origin(Thread& thread);  // false if a module on the stack has no name yet
void link_new_nodes(Thread& thread, uint64_t nodes_made);
void reset_sites();

// Defined in ops.cpp, so that one file alone needs autograd's headers.
struct BackwardNode {
  const std::type_info* type;  // null outside backward
  uint64_t forward_thread, number;
};
BackwardNode running_node();
uint64_t nodes_made();  // on this thread
uint64_t autograd_thread_id();

}  // namespace memtrace
