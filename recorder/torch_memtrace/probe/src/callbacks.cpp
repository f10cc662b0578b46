#include <Python.h>
// Python.h must come first.
#include <unistd.h>

#include "callbacks.h"
#include "channel.h"
#include "graphs.h"
#include "safepoints.h"
#include "stacks.h"
#include "usage.h"

namespace memtrace {
namespace {

PyObject *module_namer, *periodic_tasks, *oom_callback, *heap_scanner;
std::atomic<PyObject*> waker;
std::atomic<int64_t> tasks_scheduled;
std::atomic<bool> tasks_are_pending;

int raise_now(void* exception) {
  PyErr_SetObject(PyExceptionInstance_Class(static_cast<PyObject*>(exception)), static_cast<PyObject*>(exception));
  Py_DECREF(static_cast<PyObject*>(exception));
  return -1;
}

// The recorder lets through only what is the job's: what a signal handler raised, or another thread sent.
// That cannot pass through the dispatcher, so it is raised again when the op has returned.
void raise_after_op() {
  PyObject *type, *exception, *traceback;
  PyErr_Fetch(&type, &exception, &traceback);
  PyErr_NormalizeException(&type, &exception, &traceback);
  if (traceback) PyException_SetTraceback(exception, traceback);
  if (!PyErr_GivenExceptionMatches(type, PyExc_RecursionError)) {  // the job was merely near its limit
    if (os_thread_id() != getpid())
      PyThreadState_SetAsyncExc(PyThread_get_thread_ident(), type);
    else if (Py_AddPendingCall(raise_now, exception) == 0)
      exception = nullptr;
  }
  for (PyObject* owned : {type, exception, traceback}) Py_XDECREF(owned);
}

// A debugger or profiler of the job's does not step into the recorder.
PyObject* call_unseen(PyObject* function, PyObject* argument = nullptr) {
#if PY_VERSION_HEX >= 0x030B0000
  PyThreadState_EnterTracing(PyThreadState_Get());
#endif
  PyObject* result = PyObject_CallFunctionObjArgs(function, argument, nullptr);
#if PY_VERSION_HEX >= 0x030B0000
  PyThreadState_LeaveTracing(PyThreadState_Get());
#endif
  return result;
}

template <class Call>
void inside_op(Call call) {
  bool was_without_gil = this_thread().is_without_gil;
  PyGILState_STATE state = PyGILState_Ensure();
  if (!PyErr_Occurred()) {
    Py_XDECREF(call());
    if (PyErr_Occurred()) raise_after_op();
  }
  if (was_without_gil) before_releasing_gil();
  PyGILState_Release(state);
}

int run_periodic_tasks(void*) {
  tasks_are_pending = false;
  if (!g_recording && !g_failed) return 0;
  PyObject* result = call_unseen(periodic_tasks);
  Py_XDECREF(result);
  if (!result && PyErr_ExceptionMatches(PyExc_RecursionError)) PyErr_Clear();
  return PyErr_Occurred() ? -1 : 0;
}

}  // namespace

void set_callbacks(PyObject* name_modules, PyObject* run_periodic_tasks, PyObject* at_oom, PyObject* scan_heap) {
  Py_XSETREF(heap_scanner, Py_NewRef(scan_heap));
  Py_XSETREF(oom_callback, Py_NewRef(at_oom));
  Py_XSETREF(module_namer, Py_NewRef(name_modules));
  Py_XSETREF(periodic_tasks, Py_NewRef(run_periodic_tasks));
  tasks_scheduled = tasks_are_pending = false;
}

void call_before_next_op(PyObject* wake) { waker = Py_XNewRef(wake); }

void name_modules() {
  inside_op([]() -> PyObject* {
    PyObject* modules = g_recording ? modules_on_stack() : nullptr;
    PyObject* result = modules ? call_unseen(module_namer, modules) : nullptr;
    Py_XDECREF(modules);
    return result;
  });
}

MEMTRACE_APART void wake_if_on_standby() {
  if (!waker.load(std::memory_order_relaxed) || !Py_IsInitialized() || !top_frame_position()) return;
  if (PyObject* wake = waker.exchange(nullptr)) inside_op([&] { return call_unseen(wake); });
}

void call_at_oom() {
  locked_if(g_allocations, [] { notice_running_op(this_thread()); });
  if (g_recording) inside_op([] { return g_recording ? call_unseen(oom_callback) : nullptr; });
  locked_if(g_allocations, [] { write_usage_at_oom(), note_running_pass(), request_flush(); });
}

void call_heap_scan(const char* reason) {
  if (!g_recording) return;
  inside_op([&]() -> PyObject* {
    PyObject* text = g_recording ? PyUnicode_FromString(reason) : nullptr;
    PyObject* result = text ? call_unseen(heap_scanner, text) : nullptr;
    Py_XDECREF(text);
    return result;
  });
}

void schedule_periodic_tasks() {
  int64_t asked = observe(header().tasks_asked) + observe(header().heap_scan_wanted);
  if (asked == tasks_scheduled.load(std::memory_order_relaxed)) return;
  tasks_scheduled = asked;
  // One at a time: the queue is short, and the main thread may be away for hours.
  if (!tasks_are_pending.exchange(true) && Py_AddPendingCall(run_periodic_tasks, nullptr) != 0) tasks_are_pending = false;
}

}  // namespace memtrace
