// Formats the walk's paths as Python expressions. A path holds names, and never an index or a key.
#pragma once
#include <map>
#include <optional>
#include <set>
#include <unordered_map>

#include "code_names.h"
#include "heap_walk.h"

namespace memtrace::heap {

// The longest collection on a path, which is the one that grows if any does.
struct Container {
  std::string path, kind;
  int64_t length = 0;
  std::optional<int64_t> limit;
};

struct Path {
  std::string text;
  Container container;
  std::vector<std::string> data_names;  // those of its names that do not occur in the job's code
  bool has_names = false;  // the object is a dictionary whose keys are names
  bool is_closed = false;  // whatever lies beneath a graph or a traceback goes by this path
  bool is_in_library = false;  // those names are a library's globals
  bool through_context = false;  // an attribute of an autograd Function's `ctx`
};

class Paths {
 public:
  Paths(const Walk& walk, PyObject* users_names) : walk_(walk), code_names_(users_names) {}
  ~Paths();
  const Path& of(uint32_t node);
  Path extended(Path path, const Node& parent, const Node& child);
  std::optional<Container> container_of(PyObject* object);

  std::set<std::string> data_names;  // of the paths that are to be written

 private:
  Path of_root(const Node& node) const;
  std::optional<std::string> attribute_name(Path& path, PyObject* owner, PyObject* value);
  std::optional<std::string> name_of_key(Path& path, PyObject* key, PyObject* holder);
  PyObject* key_of(PyObject* dictionary, PyObject* value);

  const Walk& walk_;
  CodeNames code_names_;
  // Each takes a pass over a collection to find, and is asked for once for each of its entries.
  std::unordered_map<PyObject*, ska::flat_hash_map<PyObject*, PyObject*>> keys_by_value_;
  std::unordered_map<PyObject*, Container> caches_;
  std::unordered_map<uint32_t, const Path*> by_node_;
  std::map<std::tuple<std::string, std::string, int64_t, int>, Path> distinct_;
  std::multimap<PyTypeObject*, PyObject*> usual_names_;
};

}  // namespace memtrace::heap
