#include "heap_scan.h"
#include "shapes.h"
#include "hooks.h"
#include "host_rises.h"
#include "peak_scans.h"
#include "shared_totals.h"
#include "sites.h"
#include "stacks.h"
#include "tables.h"
#include "usage.h"

namespace memtrace {

Permanent<LiveBlocks> g_live_storage;

namespace {

// Written immediately if it is host memory or makes a new peak: it may be what gets the process killed.
constexpr int64_t kLargeBytes = 64 << 20;

// No two events share a time, so time alone can order them.
MEMTRACE_INLINE void begin_event() {
  ++g_live.seq;
  g_live.ts_ns = std::max(now_ns() & -kTickNs, g_live.ts_ns + kTickNs);
}

MEMTRACE_INLINE void emit(Kind kind, const Span& span, FreedIn freed_in = FreedIn::None) {
  kind == Kind::Alloc ? queue_allocation(span) : kind == Kind::Free ? queue_free(span, freed_in) : queue_event(kind, span, freed_in);
  if (checkpoint_is_due(false)) checkpoint_everything();
}

Site site_if_recording(Thread& thread) { return g_allocations.load(std::memory_order_relaxed) ? current_site(thread) : Site{}; }

MEMTRACE_INLINE void begin_span(Span& span, const Placement& at, const Thread& thread, const Site& site) {
  begin_event();
  g_live.device(at.device).used = true;
  span.id = g_live.seq, span.allocated_ns = g_live.ts_ns, span.allocated_step = g_step;
  span.bytes = at.bytes, span.requested = at.requested, span.address = at.address;
  span.site = site.id, span.stream = at.stream, span.pool = at.pool, span.owner = 0;
  span.thread = g_allocations.load(std::memory_order_relaxed) ? thread.os_id : 0;
  span.device = at.device, span.category = Category::None;
}

// Its free went by a path that is not watched.
MEMTRACE_APART void replace_block(const Placement& at) {
  on_free(at.address);
  on_alloc(at);
}

MEMTRACE_APART uint32_t add_slot() {
  g_live.blocks.emplace_back();
  return g_live.free_slots.emplace_back(g_live.blocks.size() - 1);
}

// A compiled kernel reads its arguments with no op, and the stack of its allocations is all that shows it.
MEMTRACE_APART void notice_unseen_reads(Block& block, bool is_shared, bool is_observed_compiled_call) {
  block.is_needed = true;
  if ((block.is_shared = is_shared)) g_live.shared_bytes += block.span.bytes;
  if (is_observed_compiled_call && std::exchange(g_live.compiled_call, block.op_count) != block.op_count)
    mark_all_needed(block.span.device < 0, block.span.device >= 0);
}

MEMTRACE_APART void notice_peak(int index) {
  Device& device = g_live.device(index);
  device.peak = g_live.latest(Kind::Checkpoint, index);
  device.freed_since_peak.clear();
  device.peak_changed = true;
  if (g_allocations) share_device(index);
  if (index >= 0) g_live.highest_gpu_peak = std::max(g_live.highest_gpu_peak, device.allocated);
  observe_after_peak(index);
}

MEMTRACE_APART void remember_freed(Device& device, const Span& span, bool deferred) {
  if (deferred) device.deferred[span.address] = span;
  if (span.id > device.peak.seq) return;
  device.freed_since_peak.push_back(span);
  device.peak_changed |= span.category == Category::Temporary;
}

// What forward allocates is an activation, unless forward itself lets go of it.
bool was_temporary(const Block& block, const Thread& thread) {
  if (block.span.id < g_live.last_backward_seq || block.span.allocated_step != g_step) return false;
  bool same_op = thread.op_depth > 0 && thread.op_count == block.op_count && thread.os_id == block.span.thread;
  return same_op || inside_module_call();
}

// A few large results of a model's loop can fill the device in fewer allocations than a window has.
bool is_accumulating(const Device& device, const SiteTotal& site) {
  constexpr int64_t kMinBlocks = 4, kRiseParts = 64;
  if (site.blocks < kMinBlocks || g_live.last_forward_seq <= g_live.window_seq || device.allocated < kLargeBytes) return false;
  return site.bytes - site.floor_bytes >= device.allocated / kRiseParts;
}

void unmap(Device& device, int64_t begin, int64_t end) {
  auto entry = device.segments.upper_bound(begin);
  if (entry != device.segments.begin()) --entry;
  while (entry != device.segments.end() && entry->first < end) {
    Segment segment = entry->second;
    int64_t from = entry->first, to = from + segment.span.bytes;
    if (to <= begin) {
      ++entry;
      continue;
    }
    entry = device.segments.erase(entry);
    device.reserved -= std::min(to, end) - std::max(from, begin);
    for (auto [left, right] : {std::pair(from, begin), std::pair(end, to)}) {
      if (left >= right) continue;
      segment.span.address = left;
      segment.span.bytes = segment.span.requested = right - left;
      device.segments[left] = segment;
    }
  }
}

}  // namespace

void on_alloc(const Placement& at) {
  auto [entry, is_new] = g_live.slot_of.emplace(at.address, 0);
  if (!is_new) return replace_block(at);
  uint32_t slot = entry->second = g_live.free_slots.empty() ? add_slot() : g_live.free_slots.back();
  g_live.free_slots.pop_back();
  Thread& thread = this_thread();
  Site site = site_if_recording(thread);
  SiteTotal& total = site_total(site.id, at.device);
  total.add(at.bytes);
  Block& block = g_live.blocks[slot];
  Span& span = block.span;
  begin_span(span, at, thread, site);
  block.total = &total, block.op_count = thread.op_count, block.turn = total.allocations;
  block.from_forward = site.phase == Phase::Forward && !thread.collective;
  block.was_read = block.is_needed = block.is_shared = false;
  block.form_turn = block.form = block.usage = 0;
  if (site.recomputing) span.category = Category::Activation;
  if (site.phase == Phase::Forward) g_live.last_forward_seq = span.id;
  if (site.phase == Phase::Backward) g_live.last_backward_seq = span.id;
  g_live.last_allocation_seq = span.id;
  if (total.allocations == 1 && at.requested >= kSmallestTracked) observe_new_code();
  Observing observing = g_observing.load(std::memory_order_relaxed);
  if (observing == Observing::Everything && at.requested >= kSmallestTracked) begin_usage(block);
  if (at.is_shared || site.is_compiled) notice_unseen_reads(block, at.is_shared, site.is_compiled && observing != Observing::Nothing);
  if (may_have_new_form(thread, span, std::exchange(total.last_requested, at.requested))) notice_form(thread, span);

  Device& device = g_live.device(at.device);
  device.allocated += at.bytes;
  g_live.ends_at_oom &= at.device < 0;
  device.window_peak = std::max(device.window_peak, device.allocated);
  bool is_peak = device.allocated > device.peak.allocated;
  if (is_peak) notice_peak(at.device);
  if (observing == Observing::Everything) notice_level(at.device);
  if (!g_allocations.load(std::memory_order_relaxed)) return;
  share_change(total, span, span.bytes);
  emit(Kind::Alloc, span);
  if (at.bytes >= kLargeBytes && (at.device < 0 || is_peak)) request_flush();
  if (window_ends_with_allocation() || (is_peak && is_accumulating(device, total))) close_window(false);
}

void on_free(uintptr_t address, bool deferred) {
  auto found = g_live.slot_of.find(address);
  if (found == g_live.slot_of.end()) return;
  Block& block = g_live.blocks[found->second];
  Span& span = block.span;
  g_live.free_slots.push_back(found->second);
  g_live.slot_of.erase(found);
  prefetch_for_writing(block.total, 64);
  begin_event();
  Device& device = g_live.device(span.device);
  device.allocated -= span.bytes;

  FreedIn freed_in = FreedIn::None;
  bool is_recorded = g_allocations.load(std::memory_order_relaxed);
  if (is_recorded) {
    share_change(*block.total, span, -span.bytes);
    Thread& thread = this_thread();
    freed_in = thread.in_gc ? FreedIn::Gc : running_node(thread).type ? FreedIn::Backward : FreedIn::None;
    if (block.from_forward && span.category == Category::None && freed_in == FreedIn::None && was_temporary(block, thread))
      span.category = Category::Temporary;
  }
  if (block.usage) end_usage(block);
  if (block.is_shared) g_live.shared_bytes -= span.bytes;
  std::exchange(block.total, nullptr)->remove(span.bytes);
  device.window_floor = std::min(device.window_floor, device.allocated);
  if (span.id <= device.peak.seq || deferred) remember_freed(device, span, deferred);
  if (is_recorded) emit(deferred ? Kind::FreeDeferred : Kind::Free, span, freed_in);
}

void on_free_completed(uintptr_t address) {
  for (Device& device : g_live.devices) {
    if (auto entry = device.deferred.extract(address)) {
      begin_event();
      if (g_allocations) emit(Kind::FreeCompleted, entry.mapped());
      return;
    }
  }
}

void on_segment(Kind kind, const Placement& at) {
  Device& device = g_live.device(at.device);
  Span span{};
  begin_span(span, at, this_thread(), site_if_recording(this_thread()));
  unmap(device, span.address, span.address + span.bytes);
  if (kind == Kind::SegmentAlloc || kind == Kind::SegmentMap) {
    device.segments[span.address] = {span, kind == Kind::SegmentMap};
    device.reserved += span.bytes;
    device.peak_changed |= device.reserved > device.peak_reserved;
    device.peak_reserved = std::max(device.peak_reserved, device.reserved);
  }
  if (g_allocations) share_device(at.device), emit(kind, span);
}

void label(uintptr_t address, Category category, int32_t owner) {
  Block* block = find_block(address);
  if (!block) return;
  Span& span = block->span;
  // Several tensors can share a block: the first owner stays, and a parameter stays a parameter.
  bool gains_owner = span.category == category && !span.owner && owner;
  if (!gains_owner && (span.category == category || span.category == Category::Parameter)) return;
  if (g_allocations) share_change(*block->total, span, -span.bytes);
  span.category = category;
  span.owner = owner;
  Device& device = g_live.device(span.device);
  device.peak_changed |= span.id <= device.peak.seq;
  ++g_live.labels_changed;
  begin_event();
  if (g_allocations) share_change(*block->total, span, span.bytes), emit(Kind::Label, span);
}

void label_gradient(uintptr_t gradient, uintptr_t variable) {
  const Block* block = find_block(variable);
  // Reentrant checkpointing makes leaves of activations, and their gradients are temporaries.
  if (block && block->from_forward && block->span.category == Category::None) return;
  label(gradient, Category::Gradient, block ? block->span.owner : 0);
}

int32_t owner_of(uintptr_t address) {
  const Block* block = find_block(address);
  return block ? block->span.owner : 0;
}

void forget_segments() {
  for (int index = 0; index < kMaxGpus; ++index) {
    g_live.device(index).segments.clear();
    g_live.device(index).reserved = 0;
  }
}

void finish_step() {
  publish(header().step, ++g_step);
  if (g_allocations) observe_after_step();
  watch_forms(g_step);
  if (window_ends_with_step(g_step)) close_window(true);
}

MEMTRACE_APART void close_window(bool at_step) {
  bool is_looping = at_step || g_live.last_forward_seq > g_live.window_seq;
  std::set<int> rising = is_looping ? devices_with_a_rising_site() : std::set<int>();
  int32_t window = write_site_totals();
  for (int index = kPinned; index < kMaxGpus; ++index) {
    Device& device = g_live.device(index);
    if (!device.used) continue;
    note("windows", {window, now_ns(), g_live.seq, g_step, at_step, index, device.window_floor, device.window_peak,
                     device.allocated, index < 0 ? Value() : Value(device.reserved)});
    notice_floor(index, device.window_floor, at_step, rising.count(index));
    device.window_floor = device.window_peak = device.allocated;
  }
  g_live.window_seq = g_live.seq;
  if (!g_allocations) return;
  if (!at_step) observe_after_window();
  check_host_memory();
}

bool is_live(uintptr_t address) { return find_block(address); }

std::optional<Placement> placement_of(uintptr_t address) {
  Block* block = find_block(address);
  if (!block) return std::nullopt;
  return Placement{block->span.device, address, block->span.bytes, block->span.requested};
}

int64_t labels_changed() { return g_live.labels_changed; }
bool ends_at_oom() { return g_live.ends_at_oom; }
int64_t last_seq() { return g_live.seq; }
int64_t allocated_bytes(int device) { return g_live.device(device).allocated; }
int64_t private_cpu_bytes() { return g_live.device(kCpu).allocated - g_live.shared_bytes; }
int64_t reserved_bytes(int device) { return g_live.device(device).reserved; }
void mark_gap() { begin_event(); }

void reset_live_blocks() {
  g_live = LiveBlocks();
  g_step = 0;
  reset_usage();
  reset_peak_scans();
  reset_host_rises();
  reset_windows();
  reset_heap_scan();
  reset_forms();
}

}  // namespace memtrace
