#include "frames.h"
// Python.h must come first.
#include <cstring>

#include "paths.h"

namespace memtrace::heap {
namespace {

constexpr char kAny[] = "[*]";
constexpr size_t kLongestPath = 240;

std::string type_name(PyObject* object) {
  const char *name = Py_TYPE(object)->tp_name, *dot = strrchr(name, '.');
  return dot ? dot + 1 : name;
}

std::string function_of(PyFrameObject* frame) {
  PyCodeObject* code = PyFrame_GetCode(frame);
  std::string name = frames::utf8(frames::function_name(code));
  Py_DECREF(code);
  size_t inner = name.rfind("<locals>.");
  return (inner == std::string::npos ? name : name.substr(inner + 9)) + "(): ";
}

std::optional<std::string> local_name(PyFrameObject* frame, PyObject* wanted) {
  std::optional<std::string> found;
  frames::for_each_local(frame, [&](PyObject* name, PyObject* value) {
    if (value == wanted && !found) found = frames::utf8(name);
  });
  return found;
}

// Along a linked list or a tree of modules, `.next.next.next` is `.next`.
void append(Path& path, const std::string& step) {
  std::string& text = path.text;
  bool opens = text.empty() || text.back() == ' ';
  text += opens && step[0] == '.' ? step.substr(1) : step;
  for (size_t at = text.size() - 1; at > text.size() / 2 - 1 && at > 0 && text.size() > 1; --at) {
    size_t length = text.size() - at;
    if ((text[at] == '.' || text[at] == '[') && length <= at && text.compare(at - length, length, text, at, length) == 0) {
      text.resize(at);
      break;
    }
  }
  if (text.size() > kLongestPath) text += "...", path.is_closed = true;
}

std::optional<int64_t> number_in(PyObject* owned) {
  std::optional<int64_t> number;
  if (owned && PyLong_CheckExact(owned)) number = PyLong_AsLongLong(owned);
  Py_XDECREF(owned);
  PyErr_Clear();
  return number;
}

// `cache_info` makes a named tuple, which runs Python. The wrapper's dictionary has a function that closes over the limit.
Container measure_lru_cache(PyObject* wrapper, PyTypeObject* type) {
  Container cache{{}, "lru_cache"};
  auto measure = [](PyObject* child, void* cache) {
    auto& length = static_cast<Container*>(cache)->length;
    return length = PyDict_CheckExact(child) && !length ? PyDict_GET_SIZE(child) : length, 0;
  };
  type->tp_traverse(wrapper, measure, &cache);
  PyObject** attributes = _PyObject_GetDictPtr(wrapper);
  PyObject* function = attributes && *attributes ? PyDict_GetItemString(*attributes, "cache_parameters") : nullptr;
  PyObject* cells = function && PyFunction_Check(function) ? PyFunction_GET_CLOSURE(function) : nullptr;
  if (cells) cache.limit = number_in(Py_XNewRef(PyCell_GET(PyTuple_GET_ITEM(cells, 0))));
  return cache;
}

}  // namespace

std::optional<Container> Paths::container_of(PyObject* object) {
  if (PyList_Check(object)) return Container{{}, "list", PyList_GET_SIZE(object)};
  if (PyTuple_Check(object)) return Container{{}, "tuple", PyTuple_GET_SIZE(object)};
  if (PyDict_Check(object)) return Container{{}, "dict", PyDict_GET_SIZE(object)};
  if (PyAnySet_Check(object)) return Container{{}, "set", PySet_GET_SIZE(object)};
  for (PyTypeObject* type = Py_TYPE(object); type; type = type->tp_base) {
    if (strcmp(type->tp_name, "collections.deque") == 0)
      return Container{{}, "deque", Py_SIZE(object), number_in(c_field(object, type, "maxlen"))};
    if (strcmp(type->tp_name, "functools._lru_cache_wrapper") != 0) continue;
    if (!caches_.count(object)) caches_[object] = measure_lru_cache(object, type);
    return caches_[object];
  }
  return std::nullopt;
}

PyObject* Paths::key_of(PyObject* dictionary, PyObject* wanted) {
  constexpr Py_ssize_t kMaxToSearch = 64;
  auto if_name = [](PyObject* key) { return key && PyUnicode_CheckExact(key) && PyUnicode_IsIdentifier(key) ? key : nullptr; };
  PyObject *key, *value;
  if (PyDict_GET_SIZE(dictionary) <= kMaxToSearch) {
    for (Py_ssize_t position = 0; PyDict_Next(dictionary, &position, &key, &value);)
      if (value == wanted) return if_name(key);
    return nullptr;
  }
  auto& keys = keys_by_value_[dictionary];
  if (keys.empty())
    for (Py_ssize_t position = 0; PyDict_Next(dictionary, &position, &key, &value);) keys.emplace(value, key);
  return if_name(keys[wanted]);
}

// `holder` is the object that has the key as an attribute, or null for a global. Where that is itself a dictionary,
// a name that no code mentions is one of its keys.
std::optional<std::string> Paths::name_of_key(Path& path, PyObject* key, PyObject* holder) {
  if (!key) return std::nullopt;
  PyTypeObject* type = !holder ? nullptr : PyType_Check(holder) ? reinterpret_cast<PyTypeObject*>(holder) : Py_TYPE(holder);
  if ((!holder && path.is_in_library) || code_names_.contain(key, type)) return frames::utf8(key);
  if (holder && PyDict_Check(holder)) return std::nullopt;
  return path.data_names.emplace_back(frames::utf8(key));
}

Paths::~Paths() {
  for (auto [type, name] : usual_names_) Py_DECREF(name);
}

// Asking for an object's dictionary makes one, so the names that its class's other objects had are tried first.
std::optional<std::string> Paths::attribute_name(Path& path, PyObject* owner, PyObject* wanted) {
  std::optional<std::string> found;
  for_each_member(owner, [&](const char* name, PyObject* value) {
    if (value == wanted && !found) found = strcmp(name, "__dict__") ? name : "";
  });
  for (auto [at, end] = usual_names_.equal_range(Py_TYPE(owner)); at != end && !found; ++at) {
    PyObject* value = PyObject_GenericGetAttr(owner, at->second);
    Py_XDECREF(value);
    PyErr_Clear();
    if (value == wanted) return name_of_key(path, at->second, owner);
  }
  PyObject** attributes = found ? nullptr : _PyObject_GetDictPtr(owner);
  if (!attributes || !*attributes) return found;
  if (*attributes == wanted) return "";
  PyObject* name = key_of(*attributes, wanted);
  if (!name) return std::nullopt;
  if (!_PyType_Lookup(Py_TYPE(owner), name) && usual_names_.count(Py_TYPE(owner)) < 8)  // so no descriptor will run
    usual_names_.emplace(Py_TYPE(owner), Py_NewRef(name));
  return name_of_key(path, name, owner);
}

Path Paths::of_root(const Node& node) const {
  Path path{walk_.root_names[node.parent]};
  if (PyFrame_Check(node.object)) {
    path.text = function_of(reinterpret_cast<PyFrameObject*>(node.object));
  } else if (node.via == Via::Cycle || node.via == Via::Native) {
    path.text = "<" + type_name(node.object) + ">";
  } else if (PyExceptionInstance_Check(node.object)) {  // the first frame of its traceback is the one that handles it
    auto* entry = reinterpret_cast<PyTracebackObject*>(reinterpret_cast<PyBaseExceptionObject*>(node.object)->traceback);
    if (entry && PyTraceBack_Check(entry)) path.text = function_of(entry->tb_frame);
    path.text += "<except " + type_name(node.object) + ">";
  } else {
    path.has_names = true;
    path.is_in_library = !node.is_users;
  }
  return path;
}

Path Paths::extended(Path path, const Node& parent, const Node& child) {
  if (path.is_closed) return path;
  PyObject *owner = parent.object, *object = child.object;
  bool has_names = std::exchange(path.has_names, false);
  bool is_context = PyObject_TypeCheck(owner, walk_.torch.python_node);
  PyObject* holder = !has_names ? owner : parent.edge == Edge::Root ? nullptr : walk_.nodes[parent.parent].object;
  std::optional<std::string> name;
  if (child.edge == Edge::Graph) {
    if (parent.edge != Edge::Graph) name = "grad_fn";
    else name = "";
  } else if (child.edge == Edge::Grad) {
    name = "grad";
  } else if (child.edge == Edge::Traceback) {
    name = "__traceback__";
    path.is_closed = true;
  } else if (parent.edge == Edge::Graph && !is_context) {
    return path.is_closed = true, path;
  } else if (child.edge == Edge::Closure) {
    auto* function = reinterpret_cast<PyFunctionObject*>(owner);
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(function->func_closure); ++i)
      if (PyCell_GET(PyTuple_GET_ITEM(function->func_closure, i)) == object)
        name = "<closure>." + frames::free_variable(reinterpret_cast<PyCodeObject*>(function->func_code), i);
  } else if (PyFrame_Check(owner)) {
    if (parent.edge != Edge::Root) path.text += " > " + function_of(reinterpret_cast<PyFrameObject*>(owner));
    name = local_name(reinterpret_cast<PyFrameObject*>(owner), object);
  } else if (PyGen_CheckExact(owner) || PyCoro_CheckExact(owner) || PyAsyncGen_CheckExact(owner)) {
    PyObject* frame = c_field(owner, Py_TYPE(owner), PyGen_CheckExact(owner) ? "gi_frame" : PyCoro_CheckExact(owner) ? "cr_frame" : "ag_frame");
    if (PyFrame_Check(object)) name = "";  // before Python 3.11 it holds its variables through a frame object
    else if (frame && PyFrame_Check(frame) && (name = local_name(reinterpret_cast<PyFrameObject*>(frame), object)))
      path.text += " > " + function_of(reinterpret_cast<PyFrameObject*>(frame));
    Py_XDECREF(frame);
  } else if (PyCell_Check(owner)) {
    name = "";
  } else if (has_names) {
    name = name_of_key(path, key_of(owner, object), holder);
  } else if (PyFunction_Check(owner) && object == PyFunction_GET_DEFAULTS(owner)) {
    name = "__defaults__";
  } else if (PyExceptionInstance_Check(owner) && object == reinterpret_cast<PyBaseExceptionObject*>(owner)->context) {
    name = "__context__";
  } else if (!PyList_CheckExact(owner) && !PyDict_CheckExact(owner) && !PyTuple_CheckExact(owner)) {
    name = attribute_name(path, owner, object);
    path.has_names = name == "";
    path.through_context |= is_context && name;
    if (is_context && name && parent.edge == Edge::Graph) path.text += ".<" + type_name(owner) + ">";
    if (!name && !PyObject_IS_GC(owner)) name = "base";  // of an array
    if (!name && PyDict_Check(object) && PyObject_TypeCheck(owner, walk_.torch.tensor)) name = "<hooks>";
  }

  // A module's parameters, buffers and children read as its attributes.
  if (name && holder && PyDict_Check(object) && PyObject_TypeCheck(holder, walk_.torch.module))
    for (const char* registry : {"_parameters", "_buffers", "_modules"})
      if (name == registry) name = "", path.has_names = true;
  if (name && !name->empty()) append(path, "." + *name);
  if (name) return path;

  std::optional<Container> container = container_of(owner);
  if (container && container->length > path.container.length) {
    path.container = *container;
    path.container.path = path.text;
    if (has_names) path.container.kind = "modules";
  }
  append(path, kAny);
  return path;
}

const Path& Paths::of(uint32_t node) {
  std::vector<uint32_t> lineage;
  for (uint32_t at = node; !by_node_.count(at); at = walk_.nodes[at].parent) {
    lineage.push_back(at);
    if (walk_.nodes[at].edge == Edge::Root) break;
  }
  for (auto at = lineage.rbegin(); at != lineage.rend(); ++at) {
    const Node& child = walk_.nodes[*at];
    Path path = child.edge == Edge::Root ? of_root(child) : extended(*by_node_[child.parent], walk_.nodes[child.parent], child);
    int flags = path.has_names | path.is_closed << 1 | path.through_context << 2 | path.is_in_library << 3;
    by_node_[*at] = &distinct_.try_emplace({path.text, path.container.path, path.container.length, flags}, path).first->second;
  }
  return *by_node_[node];
}

}  // namespace memtrace::heap
