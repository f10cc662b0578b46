#include "frames.h"
// Python.h must come first.
#include <cstring>

#include "regions.h"

namespace memtrace {
namespace {

std::atomic<PyTypeObject*> region_type;  // null until the job opens one

// PyContextVar_Get needs the GIL. A context's variables are an immutable tree that only this thread can replace,
// so it is searched as the collector would, for the one value of our own type.
int search(PyObject* object, void* found) {
  if (Py_TYPE(object) == region_type.load(std::memory_order_relaxed)) {
    *static_cast<PyObject**>(found) = object;
    return 1;
  }
  return strncmp(Py_TYPE(object)->tp_name, "hamt", 4) == 0 ? Py_TYPE(object)->tp_traverse(object, search, found) : 0;
}

}  // namespace

void region_changed(PyObject* path_type) {
  region_type = reinterpret_cast<PyTypeObject*>(path_type);
  this_thread().context = 0;
  this_thread().origin_is_fresh = false;
}

Name current_region(Thread& thread) {
  PyThreadState* state = region_type.load(std::memory_order_relaxed) ? PyGILState_GetThisThreadState() : nullptr;
  if (!state || !state->context) return 0;
  // The version increases whenever the thread enters or leaves a context.
  if (uint64_t context = state->id << 44 ^ state->context_ver; context != thread.context) {
    PyObject* path = nullptr;
    Py_TYPE(state->context)->tp_traverse(state->context, search, &path);
    thread.region = path ? intern(frames::utf8(path)) : 0;
    thread.context = context;
  }
  return thread.region;
}

}  // namespace memtrace
