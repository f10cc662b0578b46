#include "events.h"

#include <algorithm>
#include <cstring>
#include <deque>

#include "ledger.h"

namespace memtrace {
namespace {

constexpr size_t kCapacity = 1 << 17;
constexpr size_t kBatchRows = 1 << 14;

struct Checkpoint {
  uint64_t position;  // rows before it belong to the previous file
  const char* table;
  int device;
  std::vector<Row> rows;
};

Row ring[kCapacity];
uint64_t head, tail;  // the writer reads the rows between them without the lock
auto& checkpoints = *new std::deque<Checkpoint>;
bool in_gap;  // once a row is dropped all are, until a checkpoint opens a new file
int64_t dropped;

class Transposer {
 public:
  Transposer(Batch& batch, const Row* rows, size_t count) : rows_(rows), count_(count) {
    constexpr size_t kColumns = 20, kStoredRowBytes = 104;
    batch.rows = count;
    batch.columns.resize(std::max(batch.columns.size(), count * kStoredRowBytes / 8 + kColumns));
    // A few rows at a time, so that they stay in the cache from the first column to the last.
    for (begin_ = 0; begin_ < count; begin_ += kTile) {
      out_ = batch.columns.data();
      fill_tile();
    }
    batch.checksum = sum_;
  }

 private:
  static constexpr size_t kTile = 128;

  template <class Stored, class Read>
  void column(Read read) {
    auto* values = reinterpret_cast<Stored*>(out_);
    uint64_t sum = 0;
    for (size_t i = begin_, end = std::min(count_, begin_ + kTile); i < end; ++i)
      sum += int64_t(values[i] = Stored(read(rows_[i])));
    sum_ += sum;
    out_ += (count_ * sizeof(Stored) + 7) / 8;
  }

  void fill_tile() {
    const Row* first = rows_;
    column<int64_t>([first](const Row& row) { return row.seq - (&row == first ? 0 : (&row)[-1].seq); });
    column<int64_t>([first](const Row& row) { return row.ts_ns - (&row == first ? 0 : (&row)[-1].ts_ns); });
    column<int8_t>([](const Row& row) { return row.kind; });
    column<int8_t>([](const Row& row) { return row.span.device; });
    column<int32_t>([](const Row& row) { return row.step; });
    column<int64_t>([](const Row& row) { return row.allocated; });
    column<int64_t>([](const Row& row) { return row.reserved; });
    column<int64_t>([](const Row& row) { return row.seq - row.span.id; });
    column<int64_t>([](const Row& row) { return row.ts_ns - row.span.born_ns; });
    column<int32_t>([](const Row& row) { return row.step - row.span.born_step; });
    column<int32_t>([](const Row& row) { return row.span.site; });
    column<int64_t>([](const Row& row) { return row.span.bytes; });
    column<int64_t>([](const Row& row) { return row.span.requested; });
    column<int64_t>([](const Row& row) { return row.span.address; });
    column<int32_t>([](const Row& row) { return row.span.stream; });
    column<int32_t>([](const Row& row) { return row.span.pool; });
    column<int32_t>([](const Row& row) { return row.span.thread; });
    column<int8_t>([](const Row& row) { return row.span.category; });
    column<int32_t>([](const Row& row) { return row.span.owner; });
    column<int8_t>([](const Row& row) { return row.freed_in; });
  }

  const Row* rows_;
  size_t count_, begin_;
  uint64_t* out_;
  uint64_t sum_ = 0;
};

// Moves the few rows that arrived meanwhile to the start, so that a writer that keeps up touches few pages.
void rewind() {
  size_t first = tail % kCapacity, count = head - tail;
  if (count > kBatchRows / 4 || first + count > kCapacity) return;
  memmove(ring, &ring[first], count * sizeof(Row));
  for (Checkpoint& checkpoint : checkpoints) checkpoint.position -= tail;
  head = count;
  tail = 0;
}

}  // namespace

Row* next_row() {
  if (in_gap || head - tail == kCapacity) {
    in_gap = true;
    ++dropped;
    return nullptr;
  }
  if (head - tail == kBatchRows) wake_writer(Urgency::Now);
  prefetch_for_writing(&ring[(head + 4) % kCapacity], sizeof(Row));  // the writer's core had it last
  return &ring[head++ % kCapacity];
}

void queue_checkpoint(const char* table, int device, std::vector<Row> rows) {
  if (std::string_view(table) == "events") in_gap = false;
  checkpoints.push_back({head, table, device, std::move(rows)});
}

size_t queued_checkpoints() { return checkpoints.size(); }

void reset_events() {
  head = tail = dropped = 0;
  checkpoints.clear();
  in_gap = false;
}

const Drained& drain(double wait_seconds) {
  static auto& result = *new Drained;
  static auto& spare_columns = *new std::vector<uint64_t>;
  if (!result.batches.empty() && !result.batches.back().opens_file) spare_columns.swap(result.batches.back().columns);
  result.batches.clear();

  std::vector<Checkpoint> due;
  std::unique_lock held(g_lock);
  wait_for_work(held, wait_seconds);
  if (in_gap && head - tail < kCapacity / 2) checkpoint_everything();
  for (; !checkpoints.empty() && checkpoints.front().position == tail; checkpoints.pop_front())
    due.push_back(std::move(checkpoints.front()));
  size_t first = tail % kCapacity;
  uint64_t end = checkpoints.empty() ? head : checkpoints.front().position;
  size_t count = std::min({size_t(end - tail), 2 * kBatchRows, kCapacity - first});
  result.notes = take_notes();  // with the lock still held, so that no row refers to a site that is left behind
  result.seq = last_seq();
  result.step = g_step;
  result.dropped = dropped;
  result.more = tail + count < head || !checkpoints.empty() || in_gap;
  held.unlock();

  for (Checkpoint& checkpoint : due) {
    result.batches.push_back({checkpoint.table, true, checkpoint.device});
    Transposer(result.batches.back(), checkpoint.rows.data(), checkpoint.rows.size());
  }
  if (count) {
    result.batches.push_back({"events", false, kUnknown, 0, 0, std::move(spare_columns)});
    Transposer(result.batches.back(), &ring[first], count);
  }
  held.lock();
  tail += count;
  rewind();
  return result;
}

}  // namespace memtrace
