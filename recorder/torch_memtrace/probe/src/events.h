// Event rows and checkpoints, on their way to the writer.
#pragma once
#include "channel.h"

namespace memtrace {

// These three mirror common/codes.py.
enum class Kind : int8_t {
  Alloc, Free, FreeDeferred, FreeCompleted, Label, SegmentAlloc, SegmentFree, SegmentMap, SegmentUnmap,
  Checkpoint = 16, LiveBlock, LiveDeferred, LiveSegment, LiveMapping
};
enum class Category : int8_t {
  None, Parameter, Gradient, OptimizerState, Buffer, Activation, Communication, Workspace, Temporary
};
enum class FreedIn : int8_t { None, Backward, Gc };

// A block or a segment.
struct Span {
  int64_t id, allocated_ns, bytes, requested, address;
  int32_t allocated_step, site, stream, pool, thread, owner;
  int8_t device;
  Category category;
};

struct Event {
  int64_t seq, ts_ns, allocated, reserved;
  int32_t step;
  Kind kind;
  FreedIn freed_in;
};

struct Row : Event {
  Span span;
};

// Finer times are noise that would not compress.
constexpr int64_t kTickNs = 256;

struct Repeating {
  int64_t bytes, requested, address;
  int32_t site, stream, pool, thread, owner, back, extra_step;
  int8_t device;
  Category category;
  Kind kind;
  FreedIn freed_in;
};

struct Pattern {
  Repeating repeating;
  int64_t extra_seq, extra_ns, extra_allocated, extra_reserved, age_seq, age_ns;
  int32_t age_steps;
};

struct Compact {
  int32_t jump;
  uint16_t ticks_high;
  uint8_t ticks_low;
};
static_assert(sizeof(Row) == 112 && sizeof(Pattern) == 112 && sizeof(Compact) == 8, "as in common/codes.py");

// These need the lock.
void queue_allocation(const Span& span);
void queue_free(const Span& span, FreedIn freed_in);
void queue_event(Kind kind, const Span& span, FreedIn freed_in);  // the latest one; or drop and count it
void queue_checkpoint(const char* table, int device, const std::vector<Row>& rows);  // for `peak` or `oom`
void begin_event_file(const std::vector<Row>& checkpoint);
bool checkpoint_is_due(bool is_last_chance);  // after a gap, or because the writer wants a new file
void reset_events();

}  // namespace memtrace
