#include "windows.h"

#include <unordered_map>

namespace memtrace {
namespace {

constexpr size_t kMaxIdleTotals = 30'000;
constexpr int64_t kShortestWindow = 16;  // allocations

struct Schedule {
  int32_t windows = 0, next_step = 1;
  int64_t since_step = 0, longest_step = 0, next_allocation = kShortestWindow;
  size_t sweep_at = kMaxIdleTotals;
} schedule;

auto& totals = *new std::unordered_map<int64_t, SiteTotal>;

// In front of the map, whose nodes have left the processor's cache by the time a site comes round again.
struct Recent {
  int64_t key;
  SiteTotal* total;
} recent[1 << 13];

void drop_idle_totals() {
  std::fill(std::begin(recent), std::end(recent), Recent{});
  for (auto entry = totals.begin(); entry != totals.end();)
    entry = entry->second.blocks || entry->second.written_blocks ? std::next(entry) : totals.erase(entry);
  schedule.sweep_at = 2 * totals.size() + kMaxIdleTotals;
}

}  // namespace

SiteTotal& site_total(int32_t site, int device) {
  int64_t key = int64_t(site) << 8 | uint8_t(device);
  Recent& known = recent[uint32_t(site + device * 1021) % std::size(recent)];
  if (known.total && known.key == key) return *known.total;
  if (totals.size() >= schedule.sweep_at) drop_idle_totals();
  known = {key, &totals[key]};
  return *known.total;
}

bool window_ends_with_step(int32_t step) {
  // The first step includes building the model, so it says little about the next.
  schedule.longest_step = step <= 2 ? schedule.since_step : std::max(schedule.since_step, schedule.longest_step * 7 / 8);
  schedule.since_step = 0;
  schedule.next_allocation = 2 * schedule.longest_step + kShortestWindow;
  if (step < schedule.next_step) return false;
  schedule.next_step = step + std::max(1, step / 64);
  return true;
}

bool window_ends_with_allocation() {
  if (++schedule.since_step < schedule.next_allocation) return false;
  schedule.next_allocation += std::max(kShortestWindow, schedule.since_step / 16);
  return true;
}

std::set<int> devices_with_a_rising_site() {
  std::set<int> devices;
  for (const auto& [key, total] : totals)
    if (total.allocations > 2 && total.floor_bytes > total.highest_floor_bytes) devices.insert(int8_t(key & 0xFF));
  return devices;
}

int32_t write_site_totals() {
  for (auto& [key, total] : totals) {
    if ((total.floor_bytes != total.written_bytes || total.floor_blocks != total.written_blocks) && has_space_for_notes(64)) {
      note("site_totals", {schedule.windows, int8_t(key & 0xFF), key >> 8, total.floor_bytes, total.floor_blocks,
                           total.bytes, total.blocks, total.allocations});
      total.written_bytes = total.floor_bytes;
      total.written_blocks = total.floor_blocks;
    }
    total.highest_floor_bytes = std::max(total.highest_floor_bytes, total.floor_bytes);
    total.floor_bytes = total.bytes;
    total.floor_blocks = total.blocks;
  }
  return schedule.windows++;
}

void reset_windows() {
  totals.clear();
  drop_idle_totals();
  schedule = {};
}

}  // namespace memtrace
