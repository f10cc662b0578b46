// Separates a name that occurs in the job's code from one that was made from its data, as a key or by setattr.
#pragma once
#include <Python.h>

#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

namespace memtrace {

// The code of a function or of a class's own methods, with all that is nested in it. It runs no Python.
std::vector<PyCodeObject*> code_of(PyObject* object);

class CodeNames {
 public:
  explicit CodeNames(PyObject* users_names) : users_names_(users_names) {}
  // Whether the user's code has `name`, an exact str, or else the methods of `type`, which may be null.
  bool contain(PyObject* name, PyTypeObject* type);

 private:
  PyObject* users_names_;  // a set
  std::unordered_map<PyObject*, std::unordered_set<std::string>> by_class_;
};

}  // namespace memtrace
