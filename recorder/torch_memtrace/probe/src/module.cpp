// The probe as a Python module. probe/interface.py documents each function.
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <optional>

#include "hooks.h"
#include "ledger.h"
#include "sites.h"
#include "stacks.h"

namespace memtrace {
namespace {

PyObject* module_namer;

template <class Work>
void without_gil(Work work) {
  Py_BEGIN_ALLOW_THREADS work();
  Py_END_ALLOW_THREADS
}

// A signal handler may raise, as Ctrl-C does, while the namer runs. That exception belongs to the job.
int raise_later(void* exception) {
  PyErr_SetObject(PyExceptionInstance_Class(static_cast<PyObject*>(exception)), static_cast<PyObject*>(exception));
  Py_DECREF(static_cast<PyObject*>(exception));
  return -1;
}

void name_modules() {
  PyGILState_STATE state = PyGILState_Ensure();
  PyObject* modules = g_recording && !PyErr_Occurred() ? modules_on_stack() : nullptr;
  if (modules) {
    PyObject* result = PyObject_CallOneArg(module_namer, modules);
    if (!result) {
      PyObject *type, *exception, *traceback;
      PyErr_Fetch(&type, &exception, &traceback);
      PyErr_NormalizeException(&type, &exception, &traceback);
      Py_XDECREF(type);
      Py_XDECREF(traceback);
      if (PyErr_GivenExceptionMatches(exception, PyExc_RecursionError) || Py_AddPendingCall(raise_later, exception) != 0)
        Py_DECREF(exception);
    }
    Py_XDECREF(result);
    Py_DECREF(modules);
  }
  PyGILState_Release(state);
}

struct ToPython {
  PyObject* operator()(std::monostate) const { return Py_NewRef(Py_None); }
  PyObject* operator()(int64_t number) const { return PyLong_FromLongLong(number); }
  PyObject* operator()(const std::string& text) const { return PyUnicode_DecodeUTF8(text.data(), text.size(), "surrogatepass"); }
  PyObject* operator()(int32_t number) const { return PyLong_FromLong(number); }
  PyObject* operator()(const Value& value) const { return std::visit(*this, value); }
  PyObject* operator()(const Note& note) const { return Py_BuildValue("sN", note.table, (*this)(note.values)); }
  PyObject* operator()(const Batch& batch) const {
    auto* bytes = reinterpret_cast<char*>(const_cast<uint64_t*>(batch.columns.data()));
    return Py_BuildValue("sNinKN", batch.table, PyBool_FromLong(batch.opens_file), batch.device, Py_ssize_t(batch.rows),
                         static_cast<unsigned long long>(batch.checksum),
                         PyMemoryView_FromMemory(bytes, batch.columns.size() * 8, PyBUF_READ));
  }
  template <class Item>
  PyObject* operator()(const std::vector<Item>& items) const {
    PyObject* tuple = PyTuple_New(items.size());
    for (size_t i = 0; tuple && i < items.size(); ++i) {
      if (PyObject* item = (*this)(items[i]))
        PyTuple_SET_ITEM(tuple, i, item);
      else
        Py_CLEAR(tuple);
    }
    return tuple;
  }
};

std::optional<std::string> text_from(PyObject* object) {
  PyObject* bytes = PyUnicode_AsEncodedString(object, "utf-8", "surrogatepass");
  if (!bytes) return std::nullopt;
  std::string text(PyBytes_AS_STRING(bytes), PyBytes_GET_SIZE(bytes));
  Py_DECREF(bytes);
  return text;
}

PyObject* install(PyObject*, PyObject* arguments) {
  PyObject *module_type, *directory, *landmarks;
  if (!PyArg_ParseTuple(arguments, "O!UO!", &PyType_Type, &module_type, &directory, &PyTuple_Type, &landmarks)) return nullptr;
  for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(landmarks); ++i) {
    const char *file, *function;
    int landmark;
    if (!PyArg_ParseTuple(PyTuple_GET_ITEM(landmarks, i), "ssi", &file, &function, &landmark)) return nullptr;
    add_landmark(file, function, Landmark(landmark));
  }
  guard_against_fork();
  watch_stacks(module_type, text_from(directory).value_or("?"));
  watch_ops(name_modules);
  std::vector<std::string> absent;
  if (!watch_cpu_allocator()) absent.push_back("cpu_tensors");
  if (!watch_collectives()) absent.push_back("collectives");
#ifdef MEMTRACE_CUDA
  if (!watch_cuda_allocator()) absent.push_back("cuda_allocations");
  if (!watch_cuda_calls()) absent.push_back("context_lines");
  if (!watch_pinned_memory()) absent.push_back("pinned_blocks");
#endif
  return ToPython()(absent);
}

PyObject* reset(PyObject*, PyObject* arguments) {
  long long offset;
  PyObject* namer;
  if (!PyArg_ParseTuple(arguments, "LO", &offset, &namer)) return nullptr;
  Py_XSETREF(module_namer, Py_NewRef(namer));
  std::lock_guard guard(g_lock);
  set_clock_offset(offset);
  for (auto forget : {reset_notes, reset_events, reset_ledger, reset_sites, reset_stacks, reset_collectives}) forget();
#ifdef MEMTRACE_CUDA
  reset_contexts();
#endif
  Py_RETURN_NONE;
}

PyObject* start(PyObject*, PyObject* arguments) {
  int allocations, shapes;
  if (!PyArg_ParseTuple(arguments, "pp", &allocations, &shapes)) return nullptr;
  record_shapes(shapes);
  g_started = true;
  locked_if(g_started, forget_segments);
#ifdef MEMTRACE_CUDA
  if (allocations) without_gil([] { refresh_cuda_blocks(), attach_to_cuda_allocator(); });
#endif
  locked_if(g_started, [&] {
    if (last_seq()) mark_gap();
    if (allocations) checkpoint_everything();
    g_recording = true;
    g_allocations = allocations;
  });
  Py_RETURN_NONE;
}

// Frames are read only under the lock, so none is being read once this returns and Python may shut down.
PyObject* stop(PyObject*, PyObject*) {
  locked_if(g_allocations, [] { close_window(false), checkpoint_peaks(); });
  std::lock_guard guard(g_lock);
  g_recording = g_allocations = false;
  wake_writer(Urgency::Now);
  Py_RETURN_NONE;
}

PyObject* drain_rows(PyObject*, PyObject* seconds) {
  double wait = PyFloat_AsDouble(seconds);
  if (PyErr_Occurred()) return nullptr;
  const Drained* result = nullptr;
  without_gil([&] {
    try {
      result = &drain(wait);
    } catch (const std::bad_alloc&) {
    }
  });
  if (!result || g_failed) return PyErr_NoMemory();
  return Py_BuildValue("NNLiLN", ToPython()(result->notes), ToPython()(result->batches), static_cast<long long>(result->seq),
                       result->step, static_cast<long long>(result->dropped), PyBool_FromLong(result->more));
}

PyObject* set_tag(PyObject*, PyObject* arguments) {
  const char* which;
  PyObject* value;
  if (!PyArg_ParseTuple(arguments, "sU", &which, &value)) return nullptr;
  std::optional<std::string> text = text_from(value);
  if (!text) return nullptr;
  Thread& thread = this_thread();
  Name& tag = std::string_view(which) == "region" ? thread.region : std::string_view(which) == "caller" ? thread.caller : thread.group;
  std::lock_guard guard(g_lock);
  tag = intern(*text);
  thread.origin_is_fresh = false;
  Py_RETURN_NONE;
}

PyObject* set_module_name(PyObject*, PyObject* arguments) {
  PyObject *module, *value;
  if (!PyArg_ParseTuple(arguments, "OU", &module, &value)) return nullptr;
  std::optional<std::string> text = text_from(value);
  if (!text) return nullptr;
  locked_if(g_started, [&] { name_module(module, intern(*text)); });
  Py_RETURN_NONE;
}

PyObject* drop_module_name(PyObject*, PyObject* arguments) {
  unsigned long long address;
  PyObject* dead_reference;
  if (!PyArg_ParseTuple(arguments, "KO", &address, &dead_reference)) return nullptr;
  locked_if(g_started, [&] { forget_module(reinterpret_cast<void*>(address)); });
  Py_RETURN_NONE;
}

PyObject* label_tensor(PyObject*, PyObject* arguments) {
  unsigned long long tensor, like;
  int category, owner;
  if (!PyArg_ParseTuple(arguments, "KiiK", &tensor, &category, &owner, &like)) return nullptr;
  bool changed = false;
  locked_if(g_allocations, [&] {
    int64_t before = labels_changed();
    if (like) owner = owner_of(storage_address(reinterpret_cast<void*>(like)));
    label(storage_address(reinterpret_cast<void*>(tensor)), Category(category), owner);
    changed = labels_changed() != before;
  });
  return PyBool_FromLong(changed);
}

PyObject* here(PyObject*, PyObject*) {
  int32_t site = 0;
  locked_if(g_recording, [&] { site = current_site(this_thread()).id; });
  return PyLong_FromLong(site);
}

PyObject* on_gc(PyObject*, PyObject* const* arguments, Py_ssize_t count) {
  this_thread().in_gc = count > 0 && PyUnicode_Check(arguments[0]) && PyUnicode_CompareWithASCIIString(arguments[0], "start") == 0;
  Py_RETURN_NONE;
}

PyObject* cpu_bytes(PyObject*, PyObject*) {
  std::optional<int64_t> bytes;
  locked_if(g_allocations, [&] { bytes = allocated_bytes(kCpu); });
  return ToPython()(bytes ? Value(*bytes) : Value());
}

template <void (*Action)(), const std::atomic<bool>& Gate>
PyObject* locked_action(PyObject*, PyObject*) {
  locked_if(Gate, Action);
  Py_RETURN_NONE;
}

void stop_allocations() { g_allocations = false; }
void wake() { wake_writer(Urgency::Now); }

PyObject* optimizer_depth(PyObject*, PyObject*) { return PyLong_FromLong(optimizer_steps_on_stack()); }

#ifdef MEMTRACE_CUDA
PyObject* attach_cuda(PyObject*, PyObject*) {
  bool tracking;
  without_gil([&] { tracking = attach_to_cuda_allocator(); });
  return PyBool_FromLong(tracking);
}

PyObject* find_contexts(PyObject*, PyObject*) {
  without_gil(find_unseen_contexts);
  Py_RETURN_NONE;
}

PyObject* uses_cuda(PyObject*, PyObject*) { return PyBool_FromLong(cuda_in_use()); }
#else
PyObject* uses_cuda(PyObject*, PyObject*) { Py_RETURN_FALSE; }
constexpr PyCFunction attach_cuda = uses_cuda, find_contexts = uses_cuda;
#endif

PyMethodDef functions[] = {
    {"install", install, METH_VARARGS},
    {"reset", reset, METH_VARARGS},
    {"start", start, METH_VARARGS},
    {"stop", stop, METH_NOARGS},
    {"stop_allocations", locked_action<stop_allocations, g_started>, METH_NOARGS},
    {"stop_defining_stacks", locked_action<stop_defining_stacks, g_started>, METH_NOARGS},
    {"drain", drain_rows, METH_O},
    {"wake", locked_action<wake, g_started>, METH_NOARGS},
    {"checkpoint", locked_action<checkpoint_everything, g_allocations>, METH_NOARGS},
    {"step", locked_action<finish_step, g_recording>, METH_NOARGS},
    {"optimizer_depth", optimizer_depth, METH_NOARGS},
    {"set_tag", set_tag, METH_VARARGS},
    {"name_module", set_module_name, METH_VARARGS},
    {"forget_module", drop_module_name, METH_VARARGS},
    {"label", label_tensor, METH_VARARGS},
    {"here", here, METH_NOARGS},
    {"on_gc", reinterpret_cast<PyCFunction>(reinterpret_cast<void*>(on_gc)), METH_FASTCALL},
    {"cpu_bytes", cpu_bytes, METH_NOARGS},
    {"attach_cuda", attach_cuda, METH_NOARGS},
    {"find_contexts", find_contexts, METH_NOARGS},
    {"uses_cuda", uses_cuda, METH_NOARGS},
    {},
};

PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_memtrace_probe", nullptr, -1, functions};

}  // namespace
}  // namespace memtrace

PyMODINIT_FUNC PyInit__memtrace_probe() { return PyModule_Create(&memtrace::definition); }
