// The occasions on which the probe runs the recorder's Python. It has no thread of its own to run it on.
#pragma once

struct _object;  // PyObject

namespace memtrace {

// These need the GIL.
void set_callbacks(_object* name_modules, _object* do_chores, _object* at_oom);
void call_before_next_op(_object* wake);  // null for nothing

// These take the GIL, which is safe before an op and never under an allocator's lock.
void name_modules();
void wake_if_dormant();
void call_at_oom();

// If the writer has asked for them, has the main thread do the chores between two instructions, as it runs signal handlers.
void schedule_chores();

}  // namespace memtrace
