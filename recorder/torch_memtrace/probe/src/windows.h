// Per-site totals over ever longer windows: the evidence for leaks, at a cost that grows with the log of
// the run's length. schema.py describes the tables. Everything here needs the lock.
#pragma once
#include <algorithm>
#include <set>

#include "channel.h"

namespace memtrace {

struct SiteTotal {
  int32_t position;  // among all of them; it stays when this one is reused
  bool is_shared;    // the channel has its key
  int64_t key;       // its site and device
  int64_t bytes, blocks, allocations, last_requested;
  int64_t floor_bytes, floor_blocks;      // in the open window
  int64_t written_bytes, written_blocks;  // the minimum that the trace has
  int64_t highest_floor_bytes;            // of the closed windows

  void add(int64_t size) { bytes += size, ++blocks, ++allocations; }
  void remove(int64_t size) {
    floor_bytes = std::min(floor_bytes, bytes -= size);
    floor_blocks = std::min(floor_blocks, --blocks);
  }
};

SiteTotal& site_total(int32_t site, int device);  // lasts while it has blocks
bool window_ends_with_step(int32_t step);
bool window_ends_with_allocation();
std::set<int> devices_with_a_rising_site();  // one that has allocated repeatedly, and whose minimum is at a new maximum
int32_t write_site_totals();  // returns the id of the window that this closes
void reset_windows();

}  // namespace memtrace
