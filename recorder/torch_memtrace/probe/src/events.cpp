#include "events.h"

#include "live_blocks.h"

#include <cstring>

#include "live_blocks.h"

namespace memtrace {
namespace {

int64_t head, dropped, checkpoint_served;
bool in_gap;  // once a row is dropped all are, until a checkpoint opens a new file

int64_t unread_rows() { return head - observe(header().events_tail); }

}  // namespace

void queue_row(const Row& row) {
  Header& shared = header();
  publish(shared.seq, row.seq);
  if (row.span.device == kCpu) publish(shared.cpu_bytes, private_cpu_bytes());
  if (in_gap || unread_rows() == kEventRows) {
    in_gap = true;
    return publish(shared.dropped, ++dropped);
  }
  Row* ring = static_cast<Row*>(event_memory());
  ring[head % kEventRows] = row;
  prefetch_for_writing(&ring[(head + 4) % kEventRows], sizeof(Row));  // the writer's core had it last
  publish(shared.events_head, ++head);
}

void queue_checkpoint(const char* table, int device, const std::vector<Row>& rows) {
  struct {
    int64_t position;  // rows before it belong to the previous file
    int32_t device;
    char table[12];
  } heading{head, device, {}};
  strncpy(heading.table, table, sizeof heading.table - 1);
  bool sent = send_checkpoint({reinterpret_cast<char*>(&heading), sizeof heading},
                              {reinterpret_cast<const char*>(rows.data()), rows.size() * sizeof(Row)});
  if (!sent) note_missing("checkpoints", "too many blocks were live to list them all");
  if (std::string_view(table) != "events") return;
  in_gap = false;
  checkpoint_served = observe(header().checkpoint_asked);
}

bool checkpoint_is_due(bool is_last_chance) {
  if (in_gap) return is_last_chance || unread_rows() < int64_t(kEventRows / 2);
  return checkpoint_served != observe(header().checkpoint_asked);
}

void reset_events() {
  head = dropped = checkpoint_served = 0;
  in_gap = false;
}

}  // namespace memtrace
