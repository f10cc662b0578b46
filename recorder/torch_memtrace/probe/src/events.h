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

struct Row {
  int64_t seq, ts_ns, allocated, reserved;
  int32_t step;
  Kind kind;
  FreedIn freed_in;
  Span span;
};
static_assert(sizeof(Row) == 112, "as ROW in common/codes.py");

// These need the lock.
void queue_row(const Row& row);  // or drop and count it
void queue_checkpoint(const char* table, int device, const std::vector<Row>& rows);
bool checkpoint_is_due(bool is_last_chance);  // after a gap, or because the writer wants a new file
void reset_events();

}  // namespace memtrace
