#include "shared_totals.h"

namespace memtrace {
namespace {

SharedTotals& shared() { return *static_cast<SharedTotals*>(totals_memory()); }
static_assert(sizeof(SharedTotals) <= kTotalsBytes);

}  // namespace

MEMTRACE_APART void share_key(SiteTotal& total) {
  publish(shared().site[total.position], total.key >> 8);
  publish(shared().device[total.position], int8_t(total.key & 0xFF));
  publish(shared().count, std::max<int64_t>(observe(shared().count), total.position + 1));
  total.is_shared = true;
}

void share_device(int index) {
  const Device& device = g_live.device(index);
  auto& [allocated, reserved, peak] = shared().devices[index - kPinned];
  publish(peak, device.peak.allocated), publish(reserved, device.reserved), publish(allocated, device.allocated);
}

void share_everything() {
  for (auto& of_category : shared().bytes)
    for (int64_t position = 0; position < observe(shared().count); ++position) publish(of_category[position], 0);
  for (const Block& block : g_live.blocks)
    if (block.total) share_change(*block.total, block.span, block.span.bytes);
  for (int index = kPinned; index < kMaxGpus; ++index) share_device(index);
}

}  // namespace memtrace
