// What all parts of the probe share: one lock, each thread's state, and names.
//
// Locks are taken in this order: the GIL, an allocator's lock, the probe's. So code that holds the
// probe's lock never calls Python or an allocator, and an allocator callback never takes the GIL.
#pragma once
#include <pthread.h>

#include <atomic>
#include <cstdint>
#include <mutex>
#include <string>
#include <string_view>
#include <typeinfo>
#include <variant>
#include <vector>

// For the code that runs at each op and allocation: what belongs in it, and what would only crowd it.
#define MEMTRACE_INLINE __attribute__((always_inline)) inline
#define MEMTRACE_APART __attribute__((noinline))

namespace memtrace {

// State is never destroyed, because tensors are still freed during exit. Unlike `*new`, this has a fixed address.
template <class State>
union Permanent {
  State value;
  Permanent() : value() {}
  ~Permanent() {}
};

constexpr int kCpu = -1, kPinned = -2, kUnknown = -1;  // as in schema.py
constexpr int kMaxGpus = 64;

using Name = int32_t;  // an interned string; 0 is none

enum class Phase : int8_t { Other, Forward, Backward, Optimizer };

enum class Watch : int8_t { None, Outermost, Nested };

// Where in the user's program a call comes from. Backward calls inherit it from their forward op.
struct Origin {
  int32_t stack;
  Name module, region, caller;
};

struct BackwardNode {
  const std::type_info* type;  // null outside backward
  uint64_t forward_thread, number;
};

// What the CUDA allocator's tracker has said of the block that is about to be reported.
struct TrackedBlock {
  uintptr_t address;
  int64_t requested;
  const void* stream;
  std::pair<uint64_t, uint64_t> pool;
  bool free_completed;
};

struct OpAccess;

struct Thread {
  int32_t os_id;
  int32_t op_depth;
  Watch watch;          // of the outermost running operator
  int32_t watched_ops;  // how many of the running operators are watched for shapes
  const void* autograd_state;  // torch's, for this thread
  const char* op;  // the outermost running operator
  OpAccess* access;      // its arguments, if they are observed
  bool observes_nested;  // because it may run ops on other tensors than those
  uint32_t op_count;
  uint64_t nodes_before_op;  // autograd's sequence number when it began
  Name shapes, region, caller, collective, group;
  int32_t nccl_group_depth;
  Name connecting_group;  // whose open batch may allocate buffers when it is launched, on this device
  int32_t connecting_device;
  uint64_t context;  // the context variables that `region` was read from
  bool in_gc;
  bool accumulating;     // the running backward node stores a gradient
  bool device_is_known;  // the current CUDA device's context has been recorded
  TrackedBlock tracked;

  // The stack is read once per op, and holds while the top frame stays at the same instruction.
  bool origin_is_fresh, recomputing, is_compiled;
  uint64_t top_frame;
  Origin origin;
  Phase phase;

  BackwardNode node;         // as the running op found it
  BackwardNode engine_node;  // the one that autograd's engine is evaluating
  BackwardNode remote_node;  // distributed autograd runs nodes without making them current
  bool is_autograds;         // one of the threads that autograd keeps for the GPUs
  uint64_t engine_frame;     // the top frame while backward runs no Python
  uint64_t autograd_id, nodes_linked;
  Origin last_forward;  // of the latest backward node that had one

  // For safepoints.h.
  int32_t torch_depth, gradients_being_set;
  bool is_without_gil;          // torch released it, and that is one of `torch_depth`
  const void* backward_caller;  // the Python frame that waits for backward, if any
};
int32_t os_thread_id();

// A library that is loaded late reaches its thread-local variables through a call to the loader. The initial-exec model
// avoids that, but takes from a small reserve without which the job's later imports fail. So threads are found here.
struct ThreadSlot {
  std::atomic<uintptr_t> owner;
  Thread* thread;
};
extern ThreadSlot g_thread_slots[256];
Thread& find_thread() noexcept;

inline uintptr_t thread_identity() {
#if __GNUC__ >= 11 || __clang_major__ >= 13
  return uintptr_t(__builtin_thread_pointer());
#else
  return uintptr_t(pthread_self());
#endif
}

inline ThreadSlot& slot_of_thread(uintptr_t identity) { return g_thread_slots[(identity >> 12) % std::size(g_thread_slots)]; }

MEMTRACE_INLINE Thread& this_thread() {
  uintptr_t identity = thread_identity();
  ThreadSlot& slot = slot_of_thread(identity);
  return __builtin_expect(slot.owner.load(std::memory_order_relaxed) == identity, 1) ? *slot.thread : find_thread();
}

// Held for a hundred nanoseconds at a time. Unlike a mutex, it is released without an atomic instruction.
class Lock {
 public:
  MEMTRACE_INLINE void lock() {
    if (held_.exchange(true, std::memory_order_acquire)) wait();
  }
  void unlock() { held_.store(false, std::memory_order_release); }

 private:
  void wait();
  std::atomic<bool> held_;
};

extern Lock g_lock;
extern std::atomic<bool> g_recording;    // between start and stop; Python frames are read only then
extern std::atomic<bool> g_allocations;  // false on ranks that record everything but allocations
extern std::atomic<bool> g_started;      // once started, frees are always followed
extern std::atomic<bool> g_failed;
extern int32_t g_step;

// Runs `work` under the lock if `gate` is open. No exception may reach the job.
template <class Work>
MEMTRACE_INLINE void locked_if(const std::atomic<bool>& gate, Work&& work) noexcept {
  if (!gate.load(std::memory_order_relaxed)) return;
  g_lock.lock();
  try {
    if (gate.load(std::memory_order_relaxed)) work();
  } catch (...) {
    g_recording = g_allocations = g_started = false;
    g_failed = true;
  }
  g_lock.unlock();
}

// Between two allocations torch's own work empties the processor's nearest caches.
inline void prefetch_for_writing(const void* start, size_t bytes) {
  for (size_t offset = 0; offset < bytes; offset += 64) __builtin_prefetch(static_cast<const char*>(start) + offset, 1);
}

void set_clock_offset(int64_t offset_ns);
int64_t now_ns();

// The functions below need the lock.

Name intern(std::string_view text);
const std::string& text_of(Name name);

// A cell of a row. Text is UTF-8 and may hold surrogates.
using Value = std::variant<std::monostate, int64_t, std::string, std::vector<int32_t>>;
constexpr std::monostate kNull;
inline Value text_or_null(Name name) { return name ? Value(text_of(name)) : Value(); }

void guard_against_fork();

}  // namespace memtrace
