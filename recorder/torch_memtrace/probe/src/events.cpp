// Encodes events as the trace stores them: each is a time and the number of a pattern, which says all the rest.
// compact_events.py describes the encoding, and reverses it.
#include "events.h"

#include <cstring>

#include "sequence_map.h"
#include "tables.h"

namespace memtrace {
namespace {

constexpr size_t kMaxRemembered = 1 << 16;  // patterns; later ones replace them all
constexpr int64_t kMaxTicks = (1 << 24) - 1;

// What a reader knows after the rows of the file so far.
struct File {
  int64_t seq, ts_ns;
  int64_t unbroken_since;  // every later seq has a row
  int32_t step, patterns, pattern;
  struct {
    int64_t allocated, reserved;
  } devices[kMaxGpus - kPinned];
};

File file;
Permanent<SequenceMap<Repeating, int32_t>> storage;
auto& remembered = storage.value;
int64_t head, patterns_head, dropped, checkpoint_served;
bool in_gap;  // once a row is dropped all are, until a checkpoint opens a new file

int64_t unread_rows() { return head - observe(header().events_tail); }

int64_t implied_change(Kind kind, int64_t bytes) {
  return kind == Kind::Alloc ? bytes : kind == Kind::Free || kind == Kind::FreeDeferred ? -bytes : 0;
}

MEMTRACE_INLINE Repeating repeating_part(const Span& span, Kind kind, FreedIn freed_in, int32_t extra_step, int32_t back) {
  Repeating part;
  part.bytes = back ? 0 : span.bytes, part.requested = back ? 0 : span.requested, part.address = back ? 0 : span.address;
  part.site = span.site, part.stream = span.stream, part.pool = span.pool, part.thread = span.thread, part.owner = span.owner;
  part.back = back, part.extra_step = extra_step;
  part.kind = kind, part.freed_in = freed_in, part.device = span.device, part.category = span.category;
  return part;
}

// For a row that follows from no other.
Pattern whole_pattern(const File& file, const Event& event, const Span& span) {
  auto [allocated, reserved] = file.devices[span.device - kPinned];
  return {repeating_part(span, event.kind, event.freed_in, event.step - file.step, 0),
          event.seq - file.seq - 1,
          event.ts_ns - file.ts_ns,
          event.allocated - allocated - implied_change(event.kind, span.bytes),
          event.reserved - reserved,
          event.seq - span.id,
          event.ts_ns - span.allocated_ns,
          event.step - span.allocated_step};
}

void advance(File& file, const Event& event, int device) {
  file.seq = event.seq, file.ts_ns = event.ts_ns, file.step = event.step;
  file.devices[device - kPinned] = {event.allocated, event.reserved};
}

// Each unread pattern belongs to an unread event, so there is space.
int32_t define(const Pattern& pattern) {
  static_cast<Pattern*>(pattern_memory())[patterns_head % kEventRows] = pattern;
  publish(header().patterns_head, ++patterns_head);
  return file.patterns++;
}

MEMTRACE_APART int32_t define_repeating(const Repeating& part) {
  if (remembered.size() >= kMaxRemembered) remembered.clear();
  return remembered.insert(part, define({part}));
}

MEMTRACE_APART int32_t define_whole(Kind kind, const Span& span, FreedIn freed_in) {
  Event event = g_live.latest(kind, span.device, freed_in);
  if (event.seq != file.seq + 1) file.unbroken_since = event.seq - 1;
  Pattern pattern = whole_pattern(file, event, span);
  advance(file, event, span.device);
  return define(pattern);
}

bool send_rows(const char* table, int device, Message kind, const void* rows, size_t bytes) {
  struct {
    int64_t events, patterns;  // those before these positions belong to the previous file
    int32_t device;
    char table[12];
  } heading{head, patterns_head, device, {}};
  strncpy(heading.table, table, sizeof heading.table - 1);
  bool is_sent = send_checkpoint(kind, {reinterpret_cast<char*>(&heading), sizeof heading}, {static_cast<const char*>(rows), bytes});
  if (!is_sent) note_missing("checkpoints", "too many blocks were live to list them all");
  return is_sent;
}

MEMTRACE_INLINE void encode(Kind kind, const Span& span, FreedIn freed_in) {
  Header& shared = header();
  int64_t seq = g_live.seq, ts_ns = g_live.ts_ns;
  publish(shared.seq, seq);
  if (span.device == kCpu) publish(shared.cpu_bytes, private_cpu_bytes());
  if (in_gap || head - observe(shared.events_tail) == kEventRows) {
    in_gap = true;
    return publish(shared.dropped, ++dropped);
  }
  const Device& device = g_live.device(span.device);
  auto& [allocated, reserved] = file.devices[span.device - kPinned];
  int64_t elapsed = ts_ns - file.ts_ns, back = kind == Kind::Alloc ? 0 : seq - span.id;
  int32_t pattern;
  // All that is not in a pattern's repeating part must be as a reader will assume.
  if (seq != file.seq + 1 || elapsed & ~(kMaxTicks * kTickNs) || back > INT32_MAX || span.id <= file.unbroken_since ||
      device.allocated != allocated + implied_change(kind, span.bytes) || device.reserved != reserved) {
    pattern = define_whole(kind, span, freed_in), elapsed = 0;
  } else {
    file.seq = seq, file.ts_ns = ts_ns, allocated = device.allocated;
    int32_t extra_step = g_step - std::exchange(file.step, g_step);
    Repeating part = repeating_part(span, kind, freed_in, extra_step, back);
    const int32_t* known = remembered.find(part);
    pattern = known ? *known : define_repeating(part);
  }
  uint64_t ticks = uint64_t(elapsed) / kTickNs;
  int32_t jump = pattern - std::exchange(file.pattern, pattern) - 1;
  static_cast<Compact*>(event_memory())[size_t(head) % kEventRows] = {jump, uint16_t(ticks >> 8), uint8_t(ticks)};
  publish(shared.events_head, ++head);
}

}  // namespace

// The usual kinds each get code of their own.
void queue_allocation(const Span& span) { encode(Kind::Alloc, span, FreedIn::None); }
void queue_free(const Span& span, FreedIn freed_in) { encode(Kind::Free, span, freed_in); }
void queue_event(Kind kind, const Span& span, FreedIn freed_in) { encode(kind, span, freed_in); }

void queue_checkpoint(const char* table, int device, const std::vector<Row>& rows) {
  send_rows(table, device, Message::Checkpoint, rows.data(), rows.size() * sizeof(Row));
}

void begin_event_file(const std::vector<Row>& checkpoint) {
  File next{};
  std::vector<Pattern> patterns;
  patterns.reserve(checkpoint.size());
  for (const Row& row : checkpoint) {
    patterns.push_back(whole_pattern(next, row, row.span));
    advance(next, row, row.span.device);
  }
  next.unbroken_since = next.seq, next.patterns = patterns.size(), next.pattern = next.patterns - 1;
  if (send_rows("events", kUnknown, Message::CompactCheckpoint, patterns.data(), patterns.size() * sizeof(Pattern))) {
    file = next;
    remembered.clear();
  }
  in_gap = false;
  checkpoint_served = observe(header().checkpoint_asked);
}

bool checkpoint_is_due(bool is_last_chance) {
  if (in_gap) return is_last_chance || unread_rows() < int64_t(kEventRows / 2);
  return checkpoint_served != observe(header().checkpoint_asked);
}

void reset_events() {
  head = patterns_head = dropped = checkpoint_served = 0;
  in_gap = false;
  file = {};
  remembered.clear();
}

}  // namespace memtrace
