// A breadth-first walk over Python's heap and what tensors hide from it, which finds a path to each live block.
//
// It holds the GIL from start to end, borrows every reference, and calls only getters that are written in C.
// So no code of the job's runs, and no other thread changes an object meanwhile.
#pragma once
#include <Python.h>
#include <c10/util/flat_hash_map.h>

#include <deque>
#include <string>
#include <vector>

namespace memtrace::heap {

// What kind of reference leads to an object. Most are named only later, and only if they lie on a block's path.
enum class Edge : uint8_t { Root, Plain, Closure, Grad, Graph, Traceback };
enum class Via : uint8_t { Tensor, View, Grad, Graph, Traceback, Cycle, Native };

struct Node {
  PyObject* object;
  uint32_t parent;  // for a root, the index of its name
  Edge edge;
  Via via;
  bool is_users;  // its root is
};

struct Claim {
  uint32_t node = UINT32_MAX;
  Edge edge = Edge::Plain;  // from that node to the block
  bool has_graph = false, is_parameter = false, is_sought = true;
  int64_t shown_bytes = 0;  // by all the tensors that view it
};

// The types and getters of torch that the walk needs, as sources/census.py gives them.
struct Torch {
  PyTypeObject *tensor, *storage, *module, *optimizer, *python_node;
};

class Walk {
 public:
  Walk(const Torch& torch, size_t most_objects) : torch(torch), most_objects_(most_objects) {}
  ~Walk();

  // Blocks are added first. `addresses` gives their index in `claims`.
  ska::flat_hash_map<uintptr_t, uint32_t> addresses;
  std::vector<Claim> claims;
  size_t unclaimed = 0, claimed = 0;  // of those that are sought, and of all
  bool seeks_all = true;

  void exclude(PyObject* object) { seen_.insert(object); }  // it is a root, whose turn may come later
  void add_root(PyObject* object, std::string name, Via via, bool is_users);
  void follow_plain();
  void follow_deferred();  // and all that is plain beneath
  void follow_unreached();

  bool is_done() const { return (seeks_all ? claimed == claims.size() : !unclaimed) || gave_up(); }
  bool gave_up() const { return nodes.size() >= most_objects_; }

  const Torch torch;
  std::deque<Node> nodes;
  std::vector<std::string> root_names;

 private:
  enum class Sort : uint8_t { Leaf, Other, Class, Tensor, Storage, Array, Optimizer, Context };
  Sort sort_of(PyObject* object);
  void visit(PyObject* object, Edge edge);
  void expand(uint32_t index);
  void expand_tensor(PyObject* tensor);
  void expand_graph(PyObject* node);
  void expand_saved(PyObject* saved);
  void claim(uintptr_t address, Edge edge, int64_t shown_bytes, bool has_graph);
  PyObject* keep(PyObject* owned);

  size_t most_objects_;
  std::pair<PyTypeObject*, Sort> sorts_[1024] = {};
  ska::flat_hash_set<PyObject*> seen_;
  std::deque<uint32_t> plain_, indirect_, graphs_;
  std::vector<PyObject*> owned_;  // the wrappers that autograd makes for its nodes
  uint32_t current_ = 0;
};

// A field that a type written in C offers, bypassing whatever a subclass has put in its way. A new reference, or null.
PyObject* c_field(PyObject* object, PyTypeObject* type, const char* name);
// Calls `each(name, value)` for every slot and C member that holds an object.
template <class Each>
void for_each_member(PyObject* object, Each each);

}  // namespace memtrace::heap

#include <structmember.h>

template <class Each>
void memtrace::heap::for_each_member(PyObject* object, Each each) {
  for (PyTypeObject* type = Py_TYPE(object); type; type = type->tp_base)
    for (PyMemberDef* member = type->tp_members; member && member->name; ++member)
      if ((member->type == T_OBJECT || member->type == T_OBJECT_EX) && member->offset > 0)
        if (PyObject* value = *reinterpret_cast<PyObject**>(reinterpret_cast<char*>(object) + member->offset))
          each(member->name, value);
}
