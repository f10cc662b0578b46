#include "usage.h"

#include "graphs.h"
#include "tables.h"

namespace memtrace {

std::atomic<Observing> g_observing;

namespace {

constexpr int32_t kFirstSteps = 3, kLaterSteps = 2;  // it takes two to see what one step leaves to the next
constexpr int32_t kFirstLaterStep = 8, kMaxForNewCode = 8;
constexpr int64_t kFirstOps = 100'000, kLaterOps = 30'000;  // the most in one step, or with no steps in a row
constexpr int64_t kPeakRiseParts = 10, kSuspectParts = 20;  // of the peak
// A row for every temporary tensor would cost more than all the rest. One that is small and soon freed gets none.
constexpr int64_t kBriefEvents = 32, kSmallParts = 200;
constexpr int64_t kMaxRows = 300'000, kFirstOoms = 8;

struct State {
  std::vector<Usage> usages{1};
  std::vector<int32_t> free_indexes;
  ska::flat_hash_set<int32_t> sites_with_rows;
  int64_t first_seq = 0, ops_left = 0, next_seq = 0, step_seq = 0, rows = 0, suspects = 0, ooms = 0, new_code = 0;
  int32_t first_step = 0, end_step = kFirstSteps;
  int64_t observed_peaks[kMaxGpus - kPinned] = {};
};
State& state = *new State;

bool is_observing() { return g_observing.load(std::memory_order_relaxed) == Observing::Everything; }
int64_t peak_of(const Block& block) { return g_live.device(block.span.device).peak.allocated; }

template <class Each>
void for_each_tracked(Each each) {
  for (Block& block : g_live.blocks)
    if (block.total && block.usage) each(block, state.usages[block.usage]);
}

void stamp(Usage& usage, int32_t site) {
  usage.last_seq = g_live.seq, usage.last_ns = g_live.ts_ns, usage.last_step = g_step, usage.last_site = site;
}

Value dtype_or_null(c10::ScalarType dtype) {
  return dtype == c10::ScalarType::Undefined ? Value() : Value(std::string(c10::getDtypeNames(dtype).first));
}

// Whether it was copied whole from another block, and neither has changed. What a row has said of one that is gone stands.
bool is_duplicate(const Block& copy, Usage& usage) {
  const Block* original = find_block(usage.source.address);
  bool is_live = original && original->span.id == usage.source.id;
  if (usage.is_modified || (is_live ? original->is_needed || usage_of(*original)->write_seq >= copy.span.id : !usage.has_row))
    usage.source.id = 0;
  return usage.source.id;
}

bool is_mostly_unread(const Block& block, const Usage& usage) {
  return usage.is_seen_from_birth && usage.reads && 2 * usage.read.bytes <= block.span.requested;
}

void write_row(const Block& block, Usage& usage, const char* status) {
  if (++state.rows > kMaxRows) return note_missing("block_usage", "the limit of 300,000 rows was reached");
  const Span& span = block.span;
  auto known = [](bool is_known, Value value) { return is_known ? value : Value(); };
  bool is_whole = usage.is_seen_from_birth, is_copy = is_expanded(block, usage);
  Value original = is_duplicate(block, usage) ? Value(usage.source.id) : Value();
  note("block_usage",
       {span.id, g_live.seq, g_live.ts_ns, g_step, span.device, span.site, span.requested, span.allocated_step,
        block.is_needed ? "needed" : status, usage.last_seq, usage.last_ns, usage.last_step, known(usage.last_site, usage.last_site),
        usage.reads, usage.read_interval, known(usage.is_in_graph, usage.backward_seq), known(is_whole, std::min(usage.read.bytes, span.requested)),
        known(is_whole && usage.reads, usage.read.first_byte), known(is_whole && usage.reads, usage.read.last_byte),
        dtype_or_null(usage.dtype), known(!usage.shape.empty(), usage.shape), known(is_copy, usage.source.bytes),
        known(is_copy, dtype_or_null(usage.source.dtype)), known(is_copy, usage.source.site),
        original});
  for (const Keeper& keeper : usage.keepers)
    note("block_keepers", {span.id, g_live.seq, known(!keeper.path.empty(), keeper.path), keeper.is_users});
  usage.has_row = true;
  state.sites_with_rows.insert(span.site);
}

void note_observation() { note("observations", {now_ns(), state.first_seq, g_live.seq, state.first_step, g_step}); }

void stop_watching(Usage& usage) {
  if (!std::exchange(usage.is_watched, false) || is_observing()) return;
  if (--state.suspects == 0 && g_observing == Observing::Suspects) g_observing = Observing::Nothing;
}

// Whatever was not watched may have been read until now.
void start_observing() {
  g_observing = Observing::Everything;
  state.first_seq = g_live.seq, state.first_step = g_step, state.step_seq = g_live.seq;
  state.end_step = std::max(kFirstSteps, g_step + kLaterSteps);
  state.ops_left = g_step < kFirstSteps && !state.next_seq ? kFirstOps : kLaterOps * (g_step ? 3 : 1);
  for (Block& block : g_live.blocks) {
    if (!block.total || block.span.requested < kSmallestTracked || (block.usage && usage_of(block)->is_watched)) continue;
    if (!block.usage) begin_usage(block);
    Usage& usage = *usage_of(block);
    stamp(usage, 0);
    usage.is_watched = true, usage.is_seen_from_birth = false;
  }
  note_observation();
}

// A suspect is a block that nothing has used since `since_seq`. Watching slows every op, so they must matter.
void stop_observing(int64_t since_seq) {
  auto is_suspect = [&](const Block& block, const Usage& usage) {
    return !block.is_needed && usage.last_seq <= since_seq && block.span.category != Category::Workspace;
  };
  int64_t suspect_bytes[kMaxGpus - kPinned] = {};
  for_each_tracked([&](Block& block, Usage& usage) {
    if (is_suspect(block, usage)) suspect_bytes[block.span.device - kPinned] += block.span.bytes;
  });
  state.suspects = 0;
  for_each_tracked([&](Block& block, Usage& usage) {
    bool matters = is_main_device(block.span.device) && suspect_bytes[block.span.device - kPinned] >= peak_of(block) / kSuspectParts;
    state.suspects += usage.is_watched = matters && is_suspect(block, usage);
    usage.is_in_graph = false;  // backward is not followed from here on
    bool is_copy = !usage.has_row && !block.is_needed && (is_expanded(block, usage) || is_duplicate(block, usage));
    if (usage.is_watched || usage.has_row || is_copy) write_row(block, usage, usage.is_watched ? "watched" : "unwatched");
  });
  for (int index = kPinned; index < kMaxGpus; ++index) state.observed_peaks[index - kPinned] = g_live.device(index).peak.allocated;
  state.next_seq = 4 * g_live.seq;
  forget_graphs();
  note_observation();
  g_observing = state.suspects ? Observing::Suspects : Observing::Nothing;
}

void observe_soon() {
  if (!is_observing()) g_observing = Observing::Soon;
}

// A suspect that is used after all is needed, and one use says nothing about when the next comes.
Usage* use(Block& block, int32_t site) {
  Usage* usage = usage_of(block);
  if (!usage || !usage->is_watched) return nullptr;
  if (!is_observing() || usage->last_seq < state.first_seq) return mark_needed(block.span.address), nullptr;
  uint64_t bit = site ? uint64_t(1) << site % 64 : 0;
  if (usage->reading_sites & bit) usage->read_interval = std::max(usage->read_interval, g_live.seq - usage->last_seq);
  usage->reading_sites |= bit;
  stamp(*usage, site);
  return usage;
}

void mark_needed(Block& block) {
  Usage* usage = std::exchange(block.is_needed, true) ? nullptr : usage_of(block);
  if (!usage) return;
  if (usage->has_row) write_row(block, *usage, "needed");
  stop_watching(*usage);
}

}  // namespace

Usage* usage_of(const Block& block) { return block.usage ? &state.usages[block.usage] : nullptr; }

bool is_expanded(const Block& block, const Usage& usage) {
  return !usage.is_modified && usage.source.bytes && 2 * usage.source.bytes <= block.span.requested;
}

void notice_read(Block& block, const Access& access, int32_t site) {
  bool is_superseded = uint32_t(block.total->allocations) - block.turn >= 2 && g_live.last_forward_seq > block.span.id;
  block.was_read |= block.span.allocated_step < g_step || is_superseded;
  Usage* usage = use(block, site);
  if (!usage) return;
  if (access.is_trained) usage->is_modified = true, usage->write_seq = INT64_MAX;  // or will be, if the job gets as far as a step
  Access& all = usage->read;
  // An upper bound of the union, which is exact for one part that is read repeatedly.
  bool is_repeat = usage->reads && access.first_byte == all.first_byte && access.last_byte == all.last_byte;
  all.bytes = is_repeat ? std::max(all.bytes, access.bytes) : all.bytes + access.bytes;
  all.first_byte = usage->reads++ ? std::min(all.first_byte, access.first_byte) : access.first_byte;
  all.last_byte = std::max(all.last_byte, access.last_byte);
}

void notice_write(Block& block, int32_t site) {
  if (Usage* usage = usage_of(block)) usage->is_modified = true, usage->write_seq = std::max(usage->write_seq, g_live.seq);
  use(block, site);
}

void mark_needed(uintptr_t address) {
  if (Block* block = find_block(address)) mark_needed(*block);
}

void mark_all_needed(bool on_host, bool on_gpus) {
  for (Block& block : g_live.blocks)
    if (block.total && (block.span.device < 0 ? on_host : on_gpus)) mark_needed(block);
}

void mark_all_read() {
  for_each_tracked([](Block& block, Usage&) { notice_read(block, {0, block.span.requested, 0, block.span.requested - 1}, 0); });
}

MEMTRACE_APART void begin_usage(Block& block) {
  if (state.free_indexes.empty()) {
    state.free_indexes.push_back(state.usages.size());
    state.usages.emplace_back();
  }
  block.usage = state.free_indexes.back();
  state.free_indexes.pop_back();
  Usage& usage = state.usages[block.usage] = {};
  stamp(usage, 0);
  usage.is_watched = usage.is_seen_from_birth = true;
}

MEMTRACE_APART void end_usage(Block& block) {
  Usage& usage = *usage_of(block);
  bool is_idle = usage.last_seq < g_live.last_allocation_seq &&
                 (g_live.seq - usage.last_seq > kBriefEvents || block.span.bytes >= peak_of(block) / kSmallParts);
  // The other blocks of a site that has rows get one too, so that its rows show what it usually does.
  bool is_notable = is_idle || is_expanded(block, usage) || is_mostly_unread(block, usage) || state.sites_with_rows.count(block.span.site);
  if (g_allocations && (usage.has_row || (is_notable && (usage.is_watched || (block.is_needed && is_observing())))))
    write_row(block, usage, usage.is_watched ? "freed" : "unwatched");
  stop_watching(usage);
  state.free_indexes.push_back(std::exchange(block.usage, 0));
}

void write_usage_of_live_blocks() {
  for_each_tracked([](Block& block, Usage& usage) {
    bool is_idle = usage.is_watched && (g_live.ends_at_oom || usage.last_seq < g_live.device(block.span.device).peak.seq);
    bool is_notable = is_idle || is_expanded(block, usage) || is_duplicate(block, usage) || is_mostly_unread(block, usage);
    if (!block.is_needed && (usage.has_row || is_notable)) write_row(block, usage, usage.is_watched ? "watched" : "unwatched");
  });
  if (is_observing()) note_observation();
}

// A job may search for its batch size by failing thousands of times. Its last OOM is followed by the rows of its exit.
void write_usage_at_oom() {
  if (++state.ooms <= kFirstOoms) write_usage_of_live_blocks();
}

void count_observed_op() {
  if (g_observing == Observing::Soon) start_observing();
  else if (is_observing() && --state.ops_left < 0) stop_observing(std::max(state.first_seq, g_live.seq - (g_live.seq - state.first_seq) / 2));
}

void observe_after_step() {
  int64_t step_began = std::exchange(state.step_seq, g_live.seq);
  if (is_observing() && g_step >= state.end_step) stop_observing(step_began);
  if (is_observing()) state.ops_left = kFirstOps;
  if (g_step < kFirstSteps || (g_step >= kFirstLaterStep && !(g_step & (g_step - 1)))) observe_soon();
}

void observe_after_window() {
  if (g_live.seq >= state.next_seq) observe_soon();
}

// Such as an evaluation, whose first pass may set the peak. Some jobs never stop making new code.
MEMTRACE_APART void observe_new_code() {
  if (g_observing < Observing::Soon && ++state.new_code <= kMaxForNewCode) observe_soon();
}

void observe_after_peak(int device) {
  int64_t observed = state.observed_peaks[device - kPinned];
  if (g_live.device(device).allocated > observed + observed / kPeakRiseParts && is_main_device(device)) observe_soon();
}

// After a pause, no earlier fact says what happened to a block since.
void restart_usage() {
  for_each_tracked([](Block& block, Usage& usage) {
    if (usage.has_row) mark_needed(block);
    usage.is_watched = false;
  });
  g_observing = Observing::Soon;
}

void reset_usage() {
  state = State();
  g_observing = Observing::Nothing;
  forget_graphs();
}

}  // namespace memtrace
