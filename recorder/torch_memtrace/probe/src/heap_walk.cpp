#include "frames.h"
// Python.h must come first.
#include <cstring>

#include "heap_walk.h"
#include "hooks.h"

namespace memtrace::heap {
namespace {

// An object with more holders than this has some that will not be named.
constexpr Py_ssize_t kMaxHolders = 16;
constexpr size_t kMaxReferences = 200'000;

void* address_in(PyObject* number) {
  void* address = number ? PyLong_AsVoidPtr(number) : nullptr;
  Py_XDECREF(number);
  return address;
}

// Where pybind11 keeps its object's address, and the wrapper of one of autograd's nodes keeps the node's.
void* first_field(PyObject* object) { return *reinterpret_cast<void**>(object + 1); }

PyTypeObject* array_type(PyObject* object) {
  PyTypeObject* type = Py_TYPE(object);
  while (type && !(type->tp_name[0] == 'n' && strcmp(type->tp_name, "numpy.ndarray") == 0)) type = type->tp_base;
  return type;
}

// Until `each` returns true.
template <class Each>
void for_each_referent(PyObject* object, Each each) {
  auto call = [](PyObject* child, void* each) -> int { return (*static_cast<Each*>(each))(child); };
  if (PyObject_IS_GC(object) && Py_TYPE(object)->tp_traverse) Py_TYPE(object)->tp_traverse(object, call, &each);
}

// A dataset's index, say. It is searched after the job's other variables, which often explain every block.
bool is_large(PyObject* object) {
  constexpr Py_ssize_t kLargeEntries = 10'000;
  if (PyDict_Check(object)) return PyDict_GET_SIZE(object) > kLargeEntries;
  if (PyList_Check(object) || PyTuple_Check(object)) return Py_SIZE(object) > kLargeEntries;
  return PyAnySet_Check(object) && PySet_GET_SIZE(object) > kLargeEntries;
}

}  // namespace

int64_t TimeLimit::thread_time_ns() {
  timespec time;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return time.tv_sec * 1'000'000'000LL + time.tv_nsec;
}

PyObject* c_field(PyObject* object, PyTypeObject* type, const char* name) {
  for (PyGetSetDef* field = type->tp_getset; field && field->name; ++field) {
    if (strcmp(field->name, name) != 0) continue;
    PyObject* value = field->get(object, field->closure);
    if (!value) PyErr_Clear();
    return value;
  }
  return nullptr;
}

Walk::~Walk() {
  for (PyObject* object : owned_) Py_DECREF(object);
}

PyObject* Walk::keep(PyObject* owned) {
  if (owned) owned_.push_back(owned);
  if (owned && sort_of(owned) == Sort::Tensor) ++owned_tensors_[owned];
  return owned;
}

// From torch 2.10, a tensor that C++ holds too keeps its Python object by a reference.
int Walk::hidden_references(PyObject* object) {
  void* fields = sort_of(object) == Sort::Tensor ? address_in(c_field(object, torch.tensor, "_cdata")) : nullptr;
  int listed = holds_all_objects_ && PyObject_GC_IsTracked(object);
  return listed + (fields ? owned_tensors_[object] + (MEMTRACE_TORCH >= 210 && references_to(fields).to_tensor > 1) : 0);
}

void Walk::add_root(PyObject* object, std::string name, Via via, bool is_users) {
  seen_.insert(object);
  plain_.push_back(nodes.size());
  nodes.push_back({object, uint32_t(root_names.size()), Edge::Root, via, is_users});
  root_names.push_back(std::move(name));
}

// Each of these tests walks the class's bases, and most of the heap is strings and numbers.
Walk::Sort Walk::sort_of(PyObject* object) {
  auto& [type, sort] = sorts_[uintptr_t(Py_TYPE(object)) / 64 % std::size(sorts_)];
  if (type == Py_TYPE(object)) return sort;
  type = Py_TYPE(object);
  if (PyType_IsSubtype(type, torch.tensor)) return sort = Sort::Tensor;
  if (PyType_IsSubtype(type, torch.storage)) return sort = Sort::Storage;
  if (PyType_IsSubtype(type, torch.optimizer)) return sort = Sort::Optimizer;
  if (PyType_IsSubtype(type, torch.python_node)) return sort = Sort::Context;
  if (PyType_Check(object)) return sort = Sort::Class;
  if (array_type(object)) return sort = Sort::Array;
  return sort = PyType_IS_GC(type) && !PyModule_Check(object) ? Sort::Other : Sort::Leaf;  // every module is a root
}

void Walk::visit(PyObject* object, Edge edge) {
  if (time_.check() || !object || object == Py_None) return;
  Sort sort = sort_of(object);
  if ((sort == Sort::Leaf && edge != Edge::Graph) || gave_up()) return;
  const Node parent = nodes[current_];
  // A class is named by its module, and not by way of one of its instances.
  if (sort == Sort::Class && !PyDict_Check(parent.object)) return;
  if (!seen_.insert(object)) {
    if (edge != Edge::Graph && Py_REFCNT(object) <= kMaxHolders && further_references.size() < kMaxReferences)
      further_references.push_back({object, current_, edge});
    return;
  }
  if (PyTraceBack_Check(object)) edge = Edge::Traceback;
  Via via = edge == Edge::Traceback ? Via::Traceback : edge == Edge::Graph ? Via::Graph : Via::Tensor;
  // An optimizer comes later, so that a parameter goes by its model's name.
  bool is_indirect = edge == Edge::Traceback || sort == Sort::Optimizer;
  (edge == Edge::Graph ? graphs_ : is_indirect ? indirect_ : is_large(object) ? large_ : plain_).push_back(nodes.size());
  nodes.push_back({object, current_, edge, std::max(via, parent.via), parent.is_users});
}

void Walk::visit_referents(PyObject* object) {
  for_each_referent(object, [&](PyObject* child) { return visit(child, Edge::Plain), gave_up(); });
}

void Walk::claim(uintptr_t address, Edge edge, int64_t shown_bytes, bool has_graph, void* tensor) {
  auto found = addresses.find(address);
  if (found == addresses.end()) return;
  Claim& claim = claims[found->second];
  holdings.push_back({found->second, current_, tensor});
  // A view's base lives on, out of the job's reach, and shows nothing to anyone.
  if (claim.node == UINT32_MAX || nodes[claim.node].via == nodes[current_].via) claim.shown_bytes += shown_bytes;
  // A graph saves the weights too, but is seldom all that keeps them.
  auto is_weak = [&](uint32_t node) { return claim.is_parameter && nodes[node].via == Via::Graph; };
  if (claim.node != UINT32_MAX && (!is_weak(claim.node) || is_weak(current_))) return;
  claim.node = current_, claim.edge = edge, claim.has_graph = has_graph;
  if (!is_weak(current_)) ++claimed, unclaimed -= claim.is_sought;
}

void Walk::expand_tensor(PyObject* tensor) {
  void* fields = address_in(c_field(tensor, torch.tensor, "_cdata"));
  if (!fields) return;
  Autograd autograd = autograd_of(fields);
  claim(storage_address(fields), Edge::Plain, tensor_bytes(fields), autograd.has_graph, fields);
  claim(autograd.gradient_address, Edge::Grad, autograd.gradient_bytes, false);
  if (follows_graphs && (autograd.has_graph || autograd.gradient_holds_tensors)) {
    // Asking a view for its node can rebuild that node, or raise.
    PyObject* whole = autograd.is_view ? keep(c_field(tensor, torch.tensor, "_base")) : tensor;
    if (whole && PyObject_TypeCheck(whole, torch.tensor)) visit(keep(c_field(whole, torch.tensor, "grad_fn")), Edge::Graph);
    if (autograd.gradient_holds_tensors && !autograd.has_graph) visit(keep(c_field(tensor, torch.tensor, "grad")), Edge::Grad);
  }
  visit_referents(tensor);
  // An older torch shows the collector nothing of a tensor that C++ holds too.
  if (PyObject** attributes = _PyObject_GetDictPtr(tensor)) visit(*attributes, Edge::Plain);
  for_each_member(tensor, [&](const char*, PyObject* value) { visit(value, Edge::Plain); });
}

void Walk::expand_saved(PyObject* saved) {
  if (PyTuple_Check(saved)) {
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(saved); ++i) expand_saved(PyTuple_GET_ITEM(saved, i));
  } else if (strstr(Py_TYPE(saved)->tp_name, "SavedTensor")) {
    SavedTensor tensor = read_saved(first_field(saved));
    claim(tensor.address, Edge::Plain, tensor.bytes, false);
    // What a pack hook returned, and the hook that would unpack it, as checkpointing and offloading leave them.
    for (const char* name : {"data", "unpack_hook"}) {
      if (tensor.is_packed) visit(keep(PyObject_GetAttrString(saved, name)), Edge::Plain);
      PyErr_Clear();
    }
  }
}

// Reading `_saved_*` would run unpack hooks, and so a checkpointed forward pass. `_raw_saved_*` runs nothing.
void Walk::expand_graph(PyObject* node) {
  bool is_python = PyObject_TypeCheck(node, torch.python_node);
  PyTypeObject* type = is_python ? torch.python_node : Py_TYPE(node);
  if (PyObject* edges = c_field(node, type, "next_functions")) {
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(edges); ++i) {
      PyObject* next = PyTuple_GET_ITEM(PyTuple_GET_ITEM(edges, i), 0);
      if (!seen_.count(next) && next != Py_None) visit(keep(Py_NewRef(next)), Edge::Graph);
    }
    Py_DECREF(edges);
  }
  if (is_python)  // it is the Function's `ctx`
    visit_referents(node);
  else
    visit(keep(c_field(node, type, "variable")), Edge::Plain);
  auto expand_all_saved = [&] {
    for (PyGetSetDef* field = type->tp_getset; field && field->name; ++field) {
      PyObject* saved = strncmp(field->name, "_raw_saved_", 11) == 0 ? c_field(node, type, field->name) : nullptr;
      if (saved) expand_saved(saved);
      Py_XDECREF(saved);
    }
  };
  is_python ? expand_all_saved() : unless_node_is_running(first_field(node), expand_all_saved);
}

void Walk::expand(uint32_t index) {
  current_ = index;
  time_.check();
  PyObject* object = nodes[index].object;
  auto plain = [&](PyObject* child) { visit(child, Edge::Plain); };
  Sort sort = sort_of(object);
  if (sort == Sort::Tensor) {
    expand_tensor(object);
  } else if (nodes[index].edge == Edge::Graph || sort == Sort::Context) {
    if (follows_graphs) expand_graph(object);
  } else if (PyFrame_Check(object)) {  // the collector is shown nothing of one that runs
    frames::for_each_local(reinterpret_cast<PyFrameObject*>(object), [&](PyObject*, PyObject* value) { plain(value); });
  } else if (PyFunction_Check(object)) {  // but not its globals, which are a module's
    auto* function = reinterpret_cast<PyFunctionObject*>(object);
    for (Py_ssize_t i = 0; function->func_closure && i < PyTuple_GET_SIZE(function->func_closure); ++i)
      visit(PyCell_GET(PyTuple_GET_ITEM(function->func_closure, i)), Edge::Closure);
    for (PyObject* child : {function->func_defaults, function->func_kwdefaults, function->func_dict}) plain(child);
  } else if (sort == Sort::Storage) {
    if (void* fields = address_in(c_field(object, torch.storage, "_cdata"))) claim(address_of_storage(fields), Edge::Plain, INT64_MAX >> 24, false);
  } else {
    if (sort == Sort::Array) plain(keep(c_field(object, array_type(object), "base")));
    visit_referents(object);
  }
}

void Walk::follow_plain() {
  for (; !plain_.empty() && !is_done(); plain_.pop_front()) expand(plain_.front());
}

void Walk::follow_deferred() {
  while (!is_done()) {
    auto& queue = !plain_.empty() ? plain_ : !large_.empty() ? large_ : !indirect_.empty() ? indirect_ : graphs_;
    if (queue.empty()) return;
    uint32_t next = queue.front();
    queue.pop_front();
    expand(next);
  }
}

// As the collector does, but freeing nothing: an object with more references than its peers account for is held from
// outside the heap, by C or by an expression that is being evaluated. What no such object leads to is garbage.
void Walk::follow_unreached() {
  PyObject* collector = is_done() ? nullptr : PyDict_GetItemString(PyImport_GetModuleDict(), "gc");
  PyObject* all = collector ? keep(PyObject_CallMethod(collector, "get_objects", nullptr)) : nullptr;
  if (!all) return PyErr_Clear();
  holds_all_objects_ = true;
  std::vector<PyObject*> unreached;
  ska::flat_hash_map<PyObject*, Py_ssize_t> from_outside;
  for (Py_ssize_t i = 0; i < PyList_GET_SIZE(all) && unreached.size() < max_objects_ && !time_.check(); ++i) {
    PyObject* object = PyList_GET_ITEM(all, i);
    if (seen_.count(object) || sort_of(object) == Sort::Leaf) continue;
    unreached.push_back(object);
    from_outside[object] = Py_REFCNT(object) - 1;
  }
  auto discount = [&](PyObject* child) {
    if (auto found = from_outside.find(child); found != from_outside.end()) --found->second;
    return time_.check();
  };
  for (size_t i = 0; i < unreached.size() && !gave_up(); ++i) for_each_referent(unreached[i], discount);

  // Objects of the job's own classes first, since they say most, and tensors last.
  auto rank = [&](PyObject* object) {
    if (sort_of(object) == Sort::Tensor) return 2;
    return PyType_HasFeature(Py_TYPE(object), Py_TPFLAGS_HEAPTYPE) && !PyType_HasFeature(Py_TYPE(object), Py_TPFLAGS_IMMUTABLETYPE) ? 0 : 1;
  };
  for (Via via : {Via::Native, Via::Cycle}) {
    for (int turn = 0; turn < 3; ++turn) {
      for (PyObject* object : unreached) {
        if (time_.check() || is_done()) return;
        if (rank(object) != turn || seen_.count(object) || (via == Via::Native && from_outside[object] <= 0)) continue;
        add_root(object, {}, via, false);
        follow_deferred();
      }
    }
  }
}

}  // namespace memtrace::heap
