// The probe as a Python module. probe/interface.py documents each function.
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <optional>

#include "callbacks.h"
#include "heap_scan.h"
#include "code_names.h"
#include "shapes.h"
#include "hooks.h"
#include "host_rises.h"
#include "live_blocks.h"
#include "regions.h"
#include "safepoints.h"
#include "sites.h"
#include "stacks.h"
#include "usage.h"

namespace memtrace {
namespace {

template <class Work>
void without_gil(Work work) {
  Py_BEGIN_ALLOW_THREADS work();
  Py_END_ALLOW_THREADS
}

PyObject* list_of(const std::vector<std::string>& texts) {
  PyObject* list = PyList_New(texts.size());
  for (size_t i = 0; list && i < texts.size(); ++i) PyList_SET_ITEM(list, i, PyUnicode_FromString(texts[i].c_str()));
  return list;
}

std::optional<std::string> text_from(PyObject* object) {
  PyObject* bytes = PyUnicode_AsEncodedString(object, "utf-8", "surrogatepass");
  if (!bytes) return std::nullopt;
  std::string text(PyBytes_AS_STRING(bytes), PyBytes_GET_SIZE(bytes));
  Py_DECREF(bytes);
  return text;
}

PyObject* install(PyObject*, PyObject* arguments) {
  PyObject *module_type, *directories, *known_frames;
  PyTypeObject *tensor_type, *storage_type;
  if (!PyArg_ParseTuple(arguments, "O!O!O!O!O!", &PyType_Type, &module_type, &PyType_Type, &tensor_type, &PyType_Type, &storage_type,
                        &PyTuple_Type, &directories, &PyTuple_Type, &known_frames))
    return nullptr;
  for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(known_frames); ++i) {
    const char *file, *function;
    int role;
    if (!PyArg_ParseTuple(PyTuple_GET_ITEM(known_frames, i), "ssi", &file, &function, &role)) return nullptr;
    add_known_frame(file, function, KnownFrame(role));
  }
  guard_against_fork();
  for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(directories); ++i)
    add_own_directory(text_from(PyTuple_GET_ITEM(directories, i)).value_or("?"));
  watch_stacks(module_type);
  watch_ops();
  std::vector<std::string> absent;
  if (!watch_threads(tensor_type)) absent.push_back("keepers");
  if (!watch_hidden_reads(tensor_type, storage_type)) absent.push_back("block_usage");
  watch_cpu_allocator() ? watch_shared_memory() : absent.push_back("cpu_tensors");
  if (!watch_collectives()) absent.push_back("collectives");
#ifdef MEMTRACE_CUDA
  if (!watch_cuda_allocator()) absent.push_back("cuda_allocations");
  watch_cuda_calls(absent);
  if (!watch_pinned_memory()) absent.push_back("pinned_blocks");
#endif
  return list_of(absent);
}

PyObject* reset(PyObject*, PyObject* arguments) {
  long long offset;
  PyObject *outbox, *namer, *periodic_tasks, *at_oom, *scanner;
  if (!PyArg_ParseTuple(arguments, "OLOOOO", &outbox, &offset, &namer, &periodic_tasks, &at_oom, &scanner)) return nullptr;
  PyObject* channel = PyObject_GetAttrString(outbox, "channel");
  PyObject* number = channel ? PyObject_GetAttrString(channel, "address") : nullptr;
  void* address = number ? PyLong_AsVoidPtr(number) : nullptr;
  Py_XDECREF(number);
  Py_XDECREF(channel);
  if (PyErr_Occurred()) return nullptr;
  set_callbacks(namer, periodic_tasks, at_oom, scanner);
  std::lock_guard guard(g_lock);
  set_clock_offset(offset);
  use_channel(address);
  for (auto forget : {reset_events, reset_live_blocks, reset_sites, reset_stacks, reset_collectives}) forget();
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
    if (allocations) checkpoint_everything(), share_everything();
    g_recording = true;
    g_allocations = allocations;
    if (allocations) restart_usage();
    g_times_host_memory = allocations;
  });
  Py_RETURN_NONE;
}

// Frames are read only under the lock, so none is being read once this returns and Python may shut down.
PyObject* stop(PyObject*, PyObject*) {
  locked_if(g_allocations, [] {
    close_window(false);
    write_usage_of_live_blocks();
    checkpoint_is_due(true) ? checkpoint_everything() : checkpoint_peaks();
  });
  locked_if(g_recording, stop_following_collectives);
  std::lock_guard guard(g_lock);
  g_recording = g_allocations = false;
  g_observing = Observing::Nothing;
  Py_RETURN_NONE;
}

PyObject* catch_up(PyObject*, PyObject*) {
  if (g_failed) return PyErr_NoMemory();
  Py_RETURN_NONE;
}

PyObject* wake_at_next_op(PyObject*, PyObject* wake) {
  call_before_next_op(wake == Py_None ? nullptr : wake);
  Py_RETURN_NONE;
}

PyObject* notice_region(PyObject*, PyObject* path_type) {
  region_changed(path_type);
  Py_RETURN_NONE;
}

PyObject* set_tag(PyObject*, PyObject* arguments) {
  const char* which;
  PyObject* value;
  if (!PyArg_ParseTuple(arguments, "sU", &which, &value)) return nullptr;
  std::optional<std::string> text = text_from(value);
  if (!text) return nullptr;
  Thread& thread = this_thread();
  Name& tag = std::string_view(which) == "caller" ? thread.caller : thread.group;
  std::lock_guard guard(g_lock);
  tag = intern(*text);
  thread.origin_is_fresh = false;
  Py_RETURN_NONE;
}

PyObject* set_module_name(PyObject*, PyObject* arguments) {
  PyObject *module, *places;
  if (!PyArg_ParseTuple(arguments, "OO!", &module, &PyList_Type, &places)) return nullptr;
  std::vector<std::string> texts;
  for (Py_ssize_t i = 0; i < PyList_GET_SIZE(places); ++i) {
    std::optional<std::string> text = text_from(PyList_GET_ITEM(places, i));
    if (!text) return nullptr;
    texts.push_back(std::move(*text));
  }
  locked_if(g_started, [&] {
    std::vector<Name> names;
    for (const std::string& text : texts) names.push_back(intern(text));
    name_module(module, std::move(names));
  });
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

PyObject* saw_last_oom(PyObject*, PyObject*) {
  bool saw = false;
  locked_if(g_recording, [&] { saw = ends_at_oom(); });
  return PyBool_FromLong(saw);
}

PyObject* on_gc(PyObject*, PyObject* const* arguments, Py_ssize_t count) {
  this_thread().in_gc = count > 0 && PyUnicode_Check(arguments[0]) && PyUnicode_CompareWithASCIIString(arguments[0], "start") == 0;
  Py_RETURN_NONE;
}

PyObject* bytes_of_tensor(PyObject*, PyObject* tensor) {
  void* fields = PyLong_AsVoidPtr(tensor);
  return fields ? PyLong_FromLongLong(tensor_bytes(fields)) : nullptr;
}

PyObject* tensor_shape(PyObject*, PyObject* tensor) try {
  void* fields = PyLong_AsVoidPtr(tensor);
  if (!fields) return nullptr;
  FormText form = shape_of_tensor(fields);
  if (!form.elements) Py_RETURN_NONE;
  return Py_BuildValue("ssL", form.dtype.c_str(), form.shape.c_str(), static_cast<long long>(form.elements));
} catch (const std::exception&) {  // a dtype that has no name
  Py_RETURN_NONE;
}

PyObject* tensor_has_gradient(PyObject*, PyObject* tensor) {
  void* fields = PyLong_AsVoidPtr(tensor);
  return fields ? PyBool_FromLong(has_gradient(fields)) : nullptr;
}

PyObject* code_objects(PyObject*, PyObject* object) {
  PyObject* list = PyList_New(0);  // first, since making one can trigger a collection
  for (PyCodeObject* code : code_of(object))
    if (list && PyList_Append(list, reinterpret_cast<PyObject*>(code)) < 0) Py_CLEAR(list);
  return list;
}

PyObject* modules_in_eval_mode(PyObject*, PyObject* references) {
  static PyObject* key = PyUnicode_InternFromString("training");
  if (!PyList_Check(references)) return PyErr_Format(PyExc_TypeError, "not a list");
  PyObject* addresses = PySet_New(nullptr);
  for (Py_ssize_t i = 0; addresses && i < PyList_GET_SIZE(references); ++i) {
    PyObject* module = PyObject_CallNoArgs(PyList_GET_ITEM(references, i));
    PyObject* attributes = module && module != Py_None ? PyObject_GenericGetDict(module, nullptr) : nullptr;
    PyObject* address = attributes && PyDict_GetItemWithError(attributes, key) == Py_False ? PyLong_FromVoidPtr(module) : nullptr;
    if (address ? PySet_Add(addresses, address) < 0 : PyErr_Occurred() != nullptr) Py_CLEAR(addresses);
    for (PyObject* owned : {address, attributes, module}) Py_XDECREF(owned);
  }
  return addresses;
}

PyObject* frame_locals(PyObject*, PyObject* frame) { return locals_of(frame); }

template <void (*Action)(), const std::atomic<bool>& Gate>
PyObject* locked_action(PyObject*, PyObject*) {
  locked_if(Gate, Action);
  Py_RETURN_NONE;
}

void stop_allocations() { g_allocations = g_times_host_memory = false, g_observing = Observing::Nothing; }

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
    {"catch_up", catch_up, METH_NOARGS},
    {"wake_at_next_op", wake_at_next_op, METH_O},
    {"notice_region", notice_region, METH_O},
    {"step", locked_action<finish_step, g_recording>, METH_NOARGS},
    {"optimizer_depth", optimizer_depth, METH_NOARGS},
    {"set_tag", set_tag, METH_VARARGS},
    {"name_module", set_module_name, METH_VARARGS},
    {"forget_module", drop_module_name, METH_VARARGS},
    {"in_eval_mode", modules_in_eval_mode, METH_O},
    {"label", label_tensor, METH_VARARGS},
    {"scan_heap", scan_heap, METH_VARARGS},
    {"ends_at_oom", saw_last_oom, METH_NOARGS},
    {"here", here, METH_NOARGS},
    {"on_gc", reinterpret_cast<PyCFunction>(reinterpret_cast<void*>(on_gc)), METH_FASTCALL},
    {"tensor_bytes", bytes_of_tensor, METH_O},
    {"tensor_shape", tensor_shape, METH_O},
    {"has_gradient", tensor_has_gradient, METH_O},
    {"code_of", code_objects, METH_O},
    {"locals_of", frame_locals, METH_O},
    {"attach_cuda", attach_cuda, METH_NOARGS},
    {"find_contexts", find_contexts, METH_NOARGS},
    {"uses_cuda", uses_cuda, METH_NOARGS},
    {},
};

PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_memtrace_probe", nullptr, -1, functions};

}  // namespace
}  // namespace memtrace

PyMODINIT_FUNC PyInit__memtrace_probe() { return PyModule_Create(&memtrace::definition); }
