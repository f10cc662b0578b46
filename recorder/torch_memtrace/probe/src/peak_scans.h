// Decides when to look for keepers in the middle of a step. A peak is known only afterwards, so variables are looked
// up again and again on the way up, which is quick. The whole heap is scanned when a peak comes round again.
#pragma once
#include "core.h"

namespace memtrace {

extern std::atomic<bool> g_peak_scan_is_due;
void scan_at_peak();  // between ops or backward nodes

// These need the lock.
void notice_level(int device);  // after an observed allocation
int device_to_scan();  // for variables
void scan_next_on(int device);
void reset_peak_scans();

}  // namespace memtrace
