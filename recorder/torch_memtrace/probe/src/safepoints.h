// Lets one thread read any tensor's C++ state while no other can change it.
//
// Holding the GIL is not enough: torch releases it around ops and backward, and in the middle of freeing a tensor.
// So each thread is counted while it is in torch's C++ without the GIL, in an op, or in a backward node. A pause holds
// once no other thread is counted. Threads that reach the start of an op or a node meanwhile wait there, uncounted.
#pragma once
#include "core.h"

struct _typeobject;  // PyTypeObject

namespace memtrace {

enum class PauseState : int8_t { None, Requested, Held };
extern std::atomic<PauseState> g_pause;
extern std::atomic<int> g_threads_in_torch;

inline void enter_torch(Thread& thread) {
  if (thread.torch_depth++ == 0) ++g_threads_in_torch;
}

inline void leave_torch(Thread& thread) {
  if (--thread.torch_depth == 0) --g_threads_in_torch;
}

void before_releasing_gil();  // on the way into torch's C++, or back to it

void wait_out_pause(Thread& thread);

// For a thread that has entered, at a point where it has left no tensor half changed.
inline void safepoint(Thread& thread) {
  if (g_pause.load() != PauseState::None) wait_out_pause(thread);
}

// Needs the GIL. Other threads go on when it is destroyed.
class Pause {
 public:
  explicit Pause(int64_t timeout_ns);
  ~Pause();
  // Releases the GIL while it waits. If it returns true, the pause holds until this thread runs Python or `loosen`s it.
  bool hold();
  void loosen();  // before running Python, which may wait for another thread

 private:
  bool is_owner_;
};

bool watch_threads(_typeobject* tensor_type);  // false if no pause can be had

}  // namespace memtrace
