#include "peak_scans.h"

#include "callbacks.h"
#include "tables.h"
#include "usage.h"

namespace memtrace {

std::atomic<bool> g_peak_scan_is_due;

namespace {

constexpr int64_t kLeastPeakBytes = 8 << 20;
// The rise between lookups grows with the time that they have taken, and faster in a forward pass, which rises further.
constexpr double kRise = 0.05, kRisePerSecond = 0.2, kRisePerSecondInForward = 5;
constexpr double kWasteShare = 0.08;  // less cannot lower the peak by a tenth
constexpr double kDip = 0.9, kReturn = 0.98, kRiseForAnotherScan = 1.1;
constexpr int kMaxWholeScans = 2;

struct State {
  struct {
    int64_t looked_up, scanned;  // the levels at which that was last done
    int64_t unanswered;          // new peaks since one that had no possible waste yet
    bool has_dipped;
  } devices[kMaxGpus - kPinned] = {};
  int device = 0, whole_scans = 0;
  bool wants_variables = false, wants_whole = false;
  int64_t spent_ns = 0;
} state;

// While a model is being built all its weights are idle and none has a label, but none has been read either.
bool may_have_waste(int device) {
  int64_t total = 0, largest = 0, peak_seq = g_live.device(device).peak.seq;
  for (const Block& block : g_live.blocks) {
    const Usage* usage = block.total && block.span.device == device && !block.is_needed ? usage_of(block) : nullptr;
    if (!usage || block.span.category == Category::OptimizerState) continue;
    if (usage->last_seq >= peak_seq && !is_expanded(block, *usage)) continue;
    if (block.span.category == Category::Parameter && usage->is_modified && !usage->keepers.empty()) continue;
    total += usage->reads || g_live.last_forward_seq ? block.span.bytes : 0, largest = std::max(largest, block.span.bytes);
  }
  return std::max(total, largest) >= kWasteShare * g_live.device(device).peak.allocated;
}

}  // namespace

MEMTRACE_APART void notice_level(int index) {
  const Device& device = g_live.device(index);
  auto& own = state.devices[index - kPinned];
  int64_t peak = device.peak.allocated;
  own.has_dipped |= device.allocated < kDip * peak;
  if (peak < kLeastPeakBytes || device.allocated < kReturn * peak || !is_main_device(index)) return;
  bool is_new = device.peak.seq == g_live.seq;
  // One block may be nearly all of the peak, and be idle only at a later one that is hardly higher.
  own.unanswered += is_new && own.unanswered;
  bool is_retry = is_new && own.unanswered && !(own.unanswered & (own.unanswered - 1));
  double slowing = (g_live.last_forward_seq == g_live.seq ? kRisePerSecondInForward : kRisePerSecond) * state.spent_ns * 1e-9;
  bool has_risen = is_retry || (is_new && peak >= own.looked_up * (1 + kRise + slowing));
  bool is_warm = g_step >= 2 || (!g_step && g_live.seq > 3 * device.peak.seq);  // earlier peaks are mostly passed
  bool is_repeat = is_warm && own.has_dipped && !is_new && state.whole_scans < kMaxWholeScans && peak >= kRiseForAnotherScan * own.scanned;
  own.has_dipped = false;
  if (has_risen && !is_retry) own.looked_up = peak, own.unanswered = 1;
  state.wants_variables |= has_risen;
  if (is_repeat) own.scanned = peak, state.wants_whole = true, ++state.whole_scans;
  if (has_risen || is_repeat) state.device = index, g_peak_scan_is_due = true;
}

MEMTRACE_APART void scan_at_peak() {
  if (!g_peak_scan_is_due.exchange(false)) return;
  bool variables = false, whole = false;
  locked_if(g_allocations, [&] {
    variables = std::exchange(state.wants_variables, false) && may_have_waste(state.device);
    if (variables) state.devices[state.device - kPinned].unanswered = 0;
    whole = std::exchange(state.wants_whole, false);
  });
  int64_t started_ns = now_ns();
  if (variables) call_heap_scan("variables");
  locked_if(g_allocations, [&] { state.spent_ns += now_ns() - started_ns; });
  if (whole) call_heap_scan("peak");
}

int device_to_scan() { return state.device; }
void scan_next_on(int device) { state.device = device; }
void reset_peak_scans() { state = {}, g_peak_scan_is_due = false; }

}  // namespace memtrace
