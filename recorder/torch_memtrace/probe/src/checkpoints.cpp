// Copies of the live blocks for the trace: at the start of an event file, at a peak, and at an OOM.
#include "peak_scans.h"
#include "shapes.h"
#include "sites.h"
#include "tables.h"

namespace memtrace {
namespace {

// A job may search for its batch size by failing thousands of times.
constexpr int64_t kMaxUnreadBytes = 8 << 20;

Row heading(int index) {
  if (!g_live.ts_ns) g_live.ts_ns = now_ns();
  Row row{g_live.latest(Kind::Checkpoint, index)};
  row.span = {row.seq, row.ts_ns};
  row.span.allocated_step = g_step;
  row.span.device = index;
  return row;
}

void append(std::vector<Row>& rows, Row heading, Kind kind, const Span& span) {
  heading.kind = kind;
  heading.span = span;
  rows.push_back(heading);
}

// In order of allocation, which compresses best.
void append_blocks(std::vector<Row>& rows, const Row& heading, const std::vector<Span>& freed_since_peak = {}) {
  size_t first = rows.size();
  for (const Block& block : g_live.blocks)
    if (block.total && block.span.device == heading.span.device && block.span.id <= heading.seq)
      append(rows, heading, Kind::LiveBlock, block.span);
  for (const Span& span : freed_since_peak) append(rows, heading, Kind::LiveBlock, span);
  std::sort(rows.begin() + first, rows.end(), [](const Row& a, const Row& b) { return a.span.id < b.span.id; });
}

void append_device(std::vector<Row>& rows, int index) {
  const Device& device = g_live.device(index);
  Row head = heading(index);
  rows.push_back(head);
  append_blocks(rows, head);
  for (const auto& [address, span] : device.deferred) append(rows, head, Kind::LiveDeferred, span);
  for (const auto& [address, segment] : device.segments)
    append(rows, head, segment.is_mapping ? Kind::LiveMapping : Kind::LiveSegment, segment.span);
}

int64_t largest_free_range(const std::vector<Row>& rows) {
  std::map<int64_t, int64_t> taken;
  std::vector<Row> segments;
  for (const Row& row : rows) {
    if (row.kind == Kind::LiveBlock || row.kind == Kind::LiveDeferred) taken[row.span.address] = row.span.bytes;
    if (row.kind != Kind::LiveSegment && row.kind != Kind::LiveMapping) continue;
    Row* previous = segments.empty() ? nullptr : &segments.back();
    if (row.kind == Kind::LiveMapping && previous && previous->kind == row.kind &&
        previous->span.address + previous->span.bytes == row.span.address)
      previous->span.bytes += row.span.bytes;
    else
      segments.push_back(row);
  }
  int64_t largest = 0;
  for (const Row& segment : segments) {
    int64_t from = segment.span.address, end = from + segment.span.bytes;
    for (auto block = taken.lower_bound(from); block != taken.end() && block->first < end; ++block) {
      largest = std::max(largest, block->first - from);
      from = block->first + block->second;
    }
    largest = std::max(largest, end - from);
  }
  return largest;
}

}  // namespace

void checkpoint_peaks() {
  for (int index = kPinned; index < kMaxGpus; ++index) {
    Device& device = g_live.device(index);
    if (!std::exchange(device.peak_changed, false) || !device.peak.seq) continue;
    Row head{device.peak};
    head.span = {head.seq, head.ts_ns, 0, index < 0 ? kUnknown : device.peak_reserved};
    head.span.allocated_step = head.step;
    head.span.device = index;
    std::vector<Row> rows{head};
    append_blocks(rows, head, device.freed_since_peak);
    write_forms_of(rows);
    queue_checkpoint("peak", index, rows);
  }
}

MEMTRACE_APART void checkpoint_everything() {
  checkpoint_peaks();
  publish(header().seq, g_live.seq);
  publish(header().cpu_bytes, private_cpu_bytes());
  std::vector<Row> rows;
  for (int index = kPinned; index < kMaxGpus; ++index)
    if (index == kCpu || g_live.device(index).used) append_device(rows, index);
  begin_event_file(rows);
}

void on_oom(const Placement& request, int64_t device_free_bytes, const Value& limit_bytes, const char* requester) {
  int32_t site = current_site(this_thread()).id;
  int64_t now = now_ns();
  Value allocated, reserved, largest_free;
  if (g_allocations) {
    now = g_live.ts_ns = std::max(now, g_live.ts_ns);
    std::vector<Row> rows;
    append_device(rows, request.device);
    allocated = rows[0].allocated;
    reserved = rows[0].reserved;
    largest_free = largest_free_range(rows);
    if (unread_bytes() < kMaxUnreadBytes) {
      if (!requester) notice_failed_request(this_thread(), site, request.device, request.bytes);
      write_forms_of(rows);
      queue_checkpoint("oom", request.device, rows);
    }
  }
  g_live.ends_at_oom = true;
  scan_next_on(request.device);
  note("ooms", {now, g_live.seq, g_step, request.device, site, request.stream, request.bytes, allocated, reserved,
                largest_free, device_free_bytes, limit_bytes, requester ? Value(requester) : Value()});
  request_flush();
}

}  // namespace memtrace
