// Works out the site of the calling thread: stack, op, module and phase.
#pragma once
#include "core.h"

namespace memtrace {

struct Site {
  int32_t id;
  Phase phase;
  bool recomputing;
  bool is_compiled;  // Inductor's code allocates with no op
};

inline uint64_t node_key(uint64_t thread, uint64_t number) { return thread << 44 ^ number; }

// These need the lock.
Site current_site(Thread& thread);
bool read_origin(Thread& thread);  // false if a module on the stack has no name yet
void link_new_nodes(Thread& thread, uint64_t nodes_made);
void reset_sites();

// Defined in ops.cpp, so that one file alone needs autograd's headers.
BackwardNode ask_for_running_node();
uint64_t nodes_made();  // on this thread
uint64_t autograd_thread_id(Thread& thread);

inline bool g_sees_evaluated_nodes;

inline const BackwardNode& find_running_node(Thread& thread) {
  if (!g_sees_evaluated_nodes) thread.engine_node = ask_for_running_node();
  return thread.engine_node.type ? thread.engine_node : thread.remote_node;
}

inline const BackwardNode& running_node(Thread& thread) { return thread.op_depth > 0 ? thread.node : find_running_node(thread); }

}  // namespace memtrace
