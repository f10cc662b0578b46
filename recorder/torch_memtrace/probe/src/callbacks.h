// The probe's calls into the recorder's Python. It has no thread of its own to run it on.
#pragma once

struct _object;  // PyObject

namespace memtrace {

// These need the GIL.
void set_callbacks(_object* name_modules, _object* run_periodic_tasks, _object* at_oom, _object* scan_heap);
void call_before_next_op(_object* wake);  // null for nothing

// These take the GIL, which is safe before an op and never under an allocator's lock.
void name_modules();
void wake_if_on_standby();
void call_at_oom();
void call_heap_scan(const char* reason);

// If the writer has asked for them, has the main thread run the periodic tasks between two instructions, as it runs signal handlers.
void schedule_periodic_tasks();

}  // namespace memtrace
