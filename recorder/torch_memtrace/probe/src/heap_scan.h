// The heap scan: for each live block, what keeps it alive. schema.py describes the two tables.
#pragma once
#include <cstdint>

struct _object;  // PyObject

namespace memtrace {

_object* scan_heap(_object* module, _object* arguments);  // as Probe.scan_heap

// These need the lock.
void notice_floor(int device, int64_t floor_bytes, bool at_step, bool a_site_rose_in_loop);  // of the window that ends
void reset_heap_scan();

}  // namespace memtrace
