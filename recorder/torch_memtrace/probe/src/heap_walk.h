// A breadth-first walk over Python's heap and what tensors hide from it, which finds a path to each live block.
//
// It runs under a Pause, holds the GIL from start to end, borrows every reference, and calls only getters that are
// written in C. So no code of the job's runs, and no other thread changes an object or a tensor meanwhile.
#pragma once
#include <Python.h>
#include <c10/util/flat_hash_map.h>

#include <bitset>
#include <deque>
#include <memory>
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

// One beyond the first that the walk met.
struct Reference {
  PyObject* key;
  uint32_t parent;
  Edge edge;
};

// A tensor or another object that holds a block.
struct Holding {
  uint32_t key;  // the index of the block's claim
  uint32_t node;
  void* tensor;  // null unless the object is itself a tensor of that block
};

// The types and getters of torch that the walk needs, as sources/heap_scan.py gives them.
struct Torch {
  PyTypeObject *tensor, *storage, *module, *optimizer, *python_node;
};

// A bit for each address at which an object can begin, which takes a tenth of the memory of a hash set.
class ObjectSet {
 public:
  bool insert(PyObject* object) {  // whether it is new
    auto bit = bit_of(object);
    return !bit && (bit = true);
  }
  bool count(PyObject* object) { return bit_of(object); }

 private:
  static constexpr size_t kAlignment = 8, kBits = 1 << 13;
  std::bitset<kBits>::reference bit_of(PyObject* object) {
    uintptr_t place = uintptr_t(object) / kAlignment;
    auto& page = pages_[place / kBits];
    if (!page) page = std::make_unique<std::bitset<kBits>>();
    return (*page)[place % kBits];
  }
  ska::flat_hash_map<uintptr_t, std::unique_ptr<std::bitset<kBits>>> pages_;
};

// In the thread's own processor time, so that a busy machine gets the same answer.
class TimeLimit {
 public:
  explicit TimeLimit(int64_t duration_ns) : end_ns_(thread_time_ns() + duration_ns) {}
  bool is_reached() const { return is_reached_; }
  bool check() { return is_reached_ = is_reached_ || (++checks_ % kChecksPerReading == 0 && thread_time_ns() > end_ns_); }

 private:
  static constexpr uint32_t kChecksPerReading = 256;
  static int64_t thread_time_ns();
  int64_t end_ns_;
  uint32_t checks_ = 0;
  bool is_reached_ = false;
};

class Walk {
 public:
  Walk(const Torch& torch, size_t max_objects, int64_t duration_ns) : torch(torch), max_objects_(max_objects), time_(duration_ns) {
    nodes.reserve(max_objects + 1);  // so large that it is mapped page by page, and given back whole
  }
  ~Walk();

  // Blocks are added first. `addresses` gives their index in `claims`.
  ska::flat_hash_map<uintptr_t, uint32_t> addresses;
  std::vector<Claim> claims;
  size_t unclaimed = 0, claimed = 0;  // of those that are sought, and of all
  bool seeks_all = true;
  bool goes_on = false;        // when every block has a path, to find the others
  bool follows_graphs = true;
  size_t stops_at = SIZE_MAX;  // objects

  void exclude(PyObject* object) { seen_.insert(object); }  // it is a root, which may be expanded later
  void add_root(PyObject* object, std::string name, Via via, bool is_users);
  void follow_plain();
  void drop_plain() { plain_.clear(); }
  void follow_deferred();  // and all that is plain beneath
  void follow_unreached();

  bool is_done() const { return (!goes_on && (seeks_all ? claimed == claims.size() : !unclaimed)) || nodes.size() >= stops_at || gave_up(); }
  bool gave_up() const { return nodes.size() >= max_objects_ || time_.is_reached(); }

  const Torch torch;
  std::vector<Node> nodes;
  std::vector<std::string> root_names;
  std::vector<Reference> further_references;
  std::vector<Holding> holdings;
  int hidden_references(PyObject* object);  // that say nothing of who holds it

 private:
  enum class Sort : uint8_t { Leaf, Other, Class, Tensor, Storage, Array, Optimizer, Context };
  Sort sort_of(PyObject* object);
  void visit(PyObject* object, Edge edge);
  void visit_referents(PyObject* object);
  void expand(uint32_t index);
  void expand_tensor(PyObject* tensor);
  void expand_graph(PyObject* node);
  void expand_saved(PyObject* saved);
  void claim(uintptr_t address, Edge edge, int64_t shown_bytes, bool has_graph, void* tensor = nullptr);
  PyObject* keep(PyObject* owned);

  size_t max_objects_;
  TimeLimit time_;
  std::pair<PyTypeObject*, Sort> sorts_[1024] = {};
  ObjectSet seen_;
  std::deque<uint32_t> plain_, large_, indirect_, graphs_;
  std::vector<PyObject*> owned_;  // the wrappers that autograd makes for its nodes
  ska::flat_hash_map<PyObject*, int> owned_tensors_;
  bool holds_all_objects_ = false;  // in the list from gc.get_objects()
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
