// Finds the open region, which sources/user_calls.py keeps in a context variable so that it follows asyncio's tasks.
#pragma once
#include "core.h"

struct _object;  // PyObject

namespace memtrace {

void region_changed(_object* path_type);  // on this thread; needs the GIL
Name current_region(Thread& thread);      // needs the lock

}  // namespace memtrace
