// The bounded queue of event rows and checkpoints, and its conversion to Arrow's column layout.
#pragma once
#include "core.h"

namespace memtrace {

// These three mirror schema.py.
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
  int64_t id, born_ns, bytes, requested, address;
  int32_t born_step, site, stream, pool, thread, owner;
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

// One Arrow batch of schema.STORED_EVENTS: its columns end to end, each padded to 8 bytes.
struct Batch {
  const char* table;
  bool opens_file;
  int device;  // of a `peak` or `oom` checkpoint
  size_t rows;
  uint64_t checksum;
  std::vector<uint64_t> columns;
};

struct Drained {
  std::vector<Note> notes;
  std::vector<Batch> batches;
  int64_t seq, dropped;
  int32_t step;
  bool more;
};

// These need the lock.
Row* next_row();  // null if the row must be dropped
void queue_checkpoint(const char* table, int device, std::vector<Row> rows);
size_t queued_checkpoints();
void reset_events();

// For the writer's thread, without the lock. The result lasts until the next call.
const Drained& drain(double wait_seconds);

}  // namespace memtrace
