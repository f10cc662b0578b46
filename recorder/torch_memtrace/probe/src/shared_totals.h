// The bytes that each site holds just now, kept in the channel for `memtrace top`. The writer reads them whenever it
// likes, so they are current even if the job hangs. channel/totals.py has the same layout.
// Everything here needs the lock, and is called only while allocations are recorded.
#pragma once
#include "tables.h"

namespace memtrace {

struct SharedTotals {
  static constexpr int32_t kSites = 1 << 16, kCategories = 9;
  Header::Word count;  // of the positions in use
  struct {
    Header::Word allocated, reserved, peak;
  } devices[kMaxGpus - kPinned];
  Header::Word site[kSites], device[kSites], bytes[kCategories][kSites];  // by SiteTotal::position
};

void share_key(SiteTotal& total);
void share_device(int index);

// Adds a block's bytes under its present label, or takes them away.
MEMTRACE_INLINE void share_change(SiteTotal& total, const Span& span, int64_t bytes) {
  SharedTotals& shared = *static_cast<SharedTotals*>(totals_memory());
  shared.devices[span.device - kPinned].allocated.store(g_live.device(span.device).allocated, std::memory_order_relaxed);
  if (total.position >= SharedTotals::kSites) return;
  if (!total.is_shared) share_key(total);
  Header::Word& held = shared.bytes[int(span.category)][total.position];
  held.store(held.load(std::memory_order_relaxed) + bytes, std::memory_order_relaxed);
}

}  // namespace memtrace
