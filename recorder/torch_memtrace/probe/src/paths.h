// Words the walk's paths as the programmer would. A path holds names from code, and never an index or a key.
#pragma once
#include <map>
#include <optional>
#include <unordered_map>

#include "heap.h"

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
  bool has_names = false;  // the object is a dictionary whose keys are names
  bool is_closed = false;  // whatever lies beneath a graph or a traceback goes by this path
  bool through_context = false;  // an attribute of an autograd Function's `ctx`
};

class Paths {
 public:
  explicit Paths(const Walk& walk) : walk_(walk) {}
  ~Paths();
  const Path& of(uint32_t node);

 private:
  Path of_root(const Node& node) const;
  Path extended(Path path, const Node& parent, const Node& child);
  std::optional<std::string> attribute_name(PyObject* owner, PyObject* value);

  const Walk& walk_;
  std::unordered_map<uint32_t, const Path*> by_node_;
  std::map<std::tuple<std::string, std::string, int64_t, int>, Path> distinct_;
  std::multimap<PyTypeObject*, PyObject*> usual_names_;
};

}  // namespace memtrace::heap
