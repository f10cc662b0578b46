#include "frames.h"
// Python.h must come first.
#include "code_names.h"

namespace memtrace {
namespace {

constexpr int kMaxWrappers = 3;

void add_code(PyObject* object, int wrappers, std::vector<PyCodeObject*>& found) {
  if (!object || wrappers > kMaxWrappers) return;
  if (PyCode_Check(object)) {
    PyObject* constants = found.emplace_back(reinterpret_cast<PyCodeObject*>(object))->co_consts;
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(constants); ++i)
      if (PyCode_Check(PyTuple_GET_ITEM(constants, i))) add_code(PyTuple_GET_ITEM(constants, i), wrappers, found);
  } else if (PyFunction_Check(object)) {  // a decorator's closure holds what it wraps
    add_code(PyFunction_GET_CODE(object), wrappers, found);
    PyObject* cells = PyFunction_GET_CLOSURE(object);
    for (Py_ssize_t i = 0; cells && i < PyTuple_GET_SIZE(cells); ++i) add_code(PyCell_GET(PyTuple_GET_ITEM(cells, i)), wrappers + 1, found);
  } else if (Py_IS_TYPE(object, &PyProperty_Type) || Py_IS_TYPE(object, &PyStaticMethod_Type) || Py_IS_TYPE(object, &PyClassMethod_Type)) {
    std::vector<PyObject*> parts;
    auto collect = [](PyObject* part, void* parts) { return static_cast<std::vector<PyObject*>*>(parts)->push_back(part), 0; };
    Py_TYPE(object)->tp_traverse(object, collect, &parts);
    for (PyObject* part : parts) add_code(part, wrappers + 1, found);
  }
}

}  // namespace

std::vector<PyCodeObject*> code_of(PyObject* object) {
  std::vector<PyCodeObject*> found;
  auto* type = PyType_Check(object) ? reinterpret_cast<PyTypeObject*>(object) : nullptr;
  PyObject *name, *member;
  if (!type)
    add_code(object, 0, found);
  else if (PyType_HasFeature(type, Py_TPFLAGS_HEAPTYPE))
    for (Py_ssize_t position = 0; PyDict_Next(type->tp_dict, &position, &name, &member);) add_code(member, 0, found);
  return found;
}

bool CodeNames::contain(PyObject* name, PyTypeObject* type) {
  if (PySet_Contains(users_names_, name) == 1) return true;
  std::string text = frames::utf8(name);
  for (Py_ssize_t i = 0; type && type->tp_mro && i < PyTuple_GET_SIZE(type->tp_mro); ++i) {
    auto [entry, is_new] = by_class_.try_emplace(PyTuple_GET_ITEM(type->tp_mro, i));
    for (PyCodeObject* code : is_new ? code_of(entry->first) : std::vector<PyCodeObject*>())
      for (Py_ssize_t j = 0; j < PyTuple_GET_SIZE(code->co_names); ++j) entry->second.insert(frames::utf8(PyTuple_GET_ITEM(code->co_names, j)));
    if (entry->second.count(text)) return true;
  }
  return false;
}

}  // namespace memtrace
