#include "windows.h"

#include <c10/util/flat_hash_map.h>

#include <deque>

namespace memtrace {
namespace {

constexpr size_t kMaxIdleTotals = 30'000;
constexpr int64_t kShortestWindow = 16;  // allocations

struct Schedule {
  int32_t windows = 0, next_step = 1;
  int64_t since_step = 0, longest_step = 0, next_allocation = kShortestWindow;
  size_t sweep_at = kMaxIdleTotals;
} schedule;

// In order of first use, which is mostly the order of every later step's use too. An unused one has no allocations.
auto& totals = *new std::deque<SiteTotal>;
auto& unused = *new std::vector<SiteTotal*>;
auto& by_key = *new ska::flat_hash_map<int64_t, SiteTotal*>;
SiteTotal* recent[1 << 15];  // in front of the map, by site

void drop_idle_totals() {
  std::fill(std::begin(recent), std::end(recent), nullptr);
  for (SiteTotal& total : totals)
    if (total.allocations && !total.blocks && !total.written_blocks) by_key.erase(total.key), unused.push_back(&(total = {total.position}));
  schedule.sweep_at = 2 * by_key.size() + kMaxIdleTotals;
}

MEMTRACE_APART SiteTotal* look_up(int64_t key) {
  if (by_key.size() >= schedule.sweep_at) drop_idle_totals();
  SiteTotal*& total = by_key[key];
  if (total) return total;
  if (unused.empty()) unused.push_back(&totals.emplace_back(SiteTotal{int32_t(totals.size())}));
  total = unused.back(), total->key = key;
  unused.pop_back();
  return total;
}

}  // namespace

SiteTotal& site_total(int32_t site, int device) {
  int64_t key = int64_t(site) << 8 | uint8_t(device);
  SiteTotal*& total = recent[uint32_t(site + device * 12'289) % std::size(recent)];
  if (!total || total->key != key) total = look_up(key);
  prefetch_for_writing(total + 1, sizeof *total);
  return *total;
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
  for (const SiteTotal& total : totals)
    if (total.allocations > 2 && total.floor_bytes > total.highest_floor_bytes) devices.insert(int8_t(total.key & 0xFF));
  return devices;
}

int32_t write_site_totals() {
  for (SiteTotal& total : totals) {
    if ((total.floor_bytes != total.written_bytes || total.floor_blocks != total.written_blocks) && has_space_for_notes(64)) {
      note("site_totals", {schedule.windows, int8_t(total.key & 0xFF), total.key >> 8, total.floor_bytes, total.floor_blocks,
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
  totals.clear(), unused.clear(), by_key.clear();
  drop_idle_totals();
  schedule = {};
}

}  // namespace memtrace
