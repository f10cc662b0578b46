#include "heap_cuts.h"
// Python.h must come first.
#include <algorithm>
#include <set>

#include "heap_scan.h"
#include "peak_scans.h"
#include "safepoints.h"
#include "tables.h"

namespace memtrace {
namespace {

using heap::Edge;
using heap::kLeastEntries;
using heap::Via;

constexpr size_t kMaxRows = 4000;
constexpr int64_t kTinyBytes = 64 << 10, kOperandEvents = 64;
constexpr size_t kObjectsForVariables = 30'000, kObjectsForOtherKeepers = 100'000;
constexpr const char* kViaNames[] = {"tensor", "view", "grad", "graph", "traceback", "cycle", "native"};

// Scan once the minimum between steps has risen three times in a model's loop, and then after twice as many rises each time.
// While a model or a dataset is only being built they rise all the time, and that counts for little.
constexpr int64_t kRiseInLoop = 8, kRiseInSetUp = 1, kFirstRises = 3 * kRiseInLoop;

struct Schedule {
  struct {
    int64_t highest, at_heap_scan, rises;
  } floors[kMaxGpus - kPinned];
  int64_t rises_needed = kFirstRises;
  int32_t censuses;
} schedule;

struct Live {
  Span span;
  bool was_read, is_sought;
};

struct Kept {
  const heap::Path* path;
  int64_t bytes, blocks, shown_bytes, read_bytes, oldest = INT64_MAX, newest;
  bool has_graph, is_users;
};
using Key = std::tuple<int, std::string, Via, int32_t, Category>;  // device, path, via, site, category

template <class Each>
void for_each_root(PyObject* tier, Each each) {
  for (Py_ssize_t i = 0; i < PyList_GET_SIZE(tier); ++i)
    each(PyTuple_GET_ITEM(PyList_GET_ITEM(tier, i), 0), PyTuple_GET_ITEM(PyList_GET_ITEM(tier, i), 1));
}

void exclude_roots(heap::Walk& walk, PyObject* tiers) {
  for (Py_ssize_t i = 0; i < PyList_GET_SIZE(tiers); ++i)
    for_each_root(PyList_GET_ITEM(tiers, i), [&](PyObject*, PyObject* root) { walk.exclude(root); });
}

void walk_from_roots(heap::Walk& walk, PyObject* tiers) {
  std::vector<std::pair<PyObject*, PyObject*>> skipped;  // of the user's
  exclude_roots(walk, tiers);
  // One root after another, so that a block goes by the name that outlasts the others.
  for (Py_ssize_t i = 0; i < PyList_GET_SIZE(tiers); ++i) {
    walk.seeks_all = i + 1 < PyList_GET_SIZE(tiers);
    for_each_root(PyList_GET_ITEM(tiers, i), [&](PyObject* name, PyObject* root) {
      if (walk.is_done()) {
        if (i == 0) skipped.emplace_back(name, root);
        return;
      }
      walk.add_root(root, PyBytes_AS_STRING(name), Via::Tensor, i == 0);
      walk.follow_plain();
    });
    walk.follow_deferred();
  }
  if (PyList_GET_SIZE(tiers) > 2) walk.follow_unreached();  // without the libraries, most of the heap is unreached
  if (walk.gave_up()) return;
  // A little further, since a block's other keepers are mostly as near to a variable as its first.
  walk.goes_on = true, walk.stops_at = walk.nodes.size() + kObjectsForOtherKeepers, walk.follows_graphs = false;
  for (auto [name, root] : skipped) walk.add_root(root, PyBytes_AS_STRING(name), Via::Tensor, true);
  walk.follow_plain();
}

using Others = std::map<std::tuple<int, std::string, std::string>, int64_t>;  // bytes by device, collection and other keeper

Others find_other_keepers(const std::vector<Live>& blocks, heap::Walk& walk, heap::Paths& paths, heap::TimeLimit& time) {
  heap::Cuts cuts(walk, paths);
  Others others;
  for (size_t i = 0; i < blocks.size() && others.size() < kMaxRows && !time.check(); ++i) {
    const heap::Claim& claim = walk.claims[i];
    if (claim.node == UINT32_MAX || claim.is_parameter || claim.edge == Edge::Grad || walk.nodes[claim.node].via != Via::Tensor) continue;
    const heap::Container& container = paths.of(claim.node).container;
    if (container.length < kLeastEntries || container.kind == "modules" || blocks[i].span.category == Category::OptimizerState) continue;
    for (const Keeper& keeper : cuts.collections_of(i, std::max(kLeastEntries, container.length / 2)))
      if (keeper.path != container.path) others[{blocks[i].span.device, container.path, keeper.path}] += blocks[i].span.bytes;
  }
  return others;
}

std::map<Key, Kept> tally(const std::vector<Live>& blocks, const heap::Walk& walk, heap::Paths& paths,
                          heap::TimeLimit& time) {
  std::map<Key, Kept> rows;
  for (size_t i = 0; i < blocks.size(); ++i) {
    const auto& [span, was_read, is_sought] = blocks[i];
    const heap::Claim& claim = walk.claims[i];
    const heap::Path* path = claim.node == UINT32_MAX || time.check() ? nullptr : &paths.of(claim.node);
    int64_t whole = span.requested > 0 ? span.requested : span.bytes;
    Via via = path ? walk.nodes[claim.node].via : Via::Native;
    if (via == Via::Tensor && (claim.edge == Edge::Grad || walk.nodes[claim.node].edge == Edge::Grad)) via = Via::Grad;
    if (via == Via::Tensor && 2 * claim.shown_bytes <= whole) via = Via::View;
    std::string text = !path ? "" : path->text + (claim.edge == Edge::Grad && !path->is_closed ? ".grad" : "");
    Key key{span.device, text, via, span.site, span.category};
    if (rows.size() >= kMaxRows && !rows.count(key)) std::get<3>(key) = 0;
    if (rows.size() >= 2 * kMaxRows && !rows.count(key)) std::get<1>(key) = "...", path = nullptr;
    Kept& kept = rows[key];
    if (!kept.path || (path && path->container.length > kept.path->container.length)) kept.path = path;
    kept.bytes += span.bytes, ++kept.blocks;
    kept.shown_bytes += claim.shown_bytes >= whole ? span.bytes : claim.shown_bytes;
    kept.read_bytes += was_read ? span.bytes : 0;
    kept.oldest = std::min(kept.oldest, span.allocated_ns), kept.newest = std::max(kept.newest, span.allocated_ns);
    kept.has_graph |= claim.has_graph;
    kept.is_users |= path && walk.nodes[claim.node].is_users;
  }
  return rows;
}

void send(const Key& key, const Kept& kept) {
  const auto& [device, text, via, site, category] = key;
  heap::Container container = kept.path ? kept.path->container : heap::Container();
  auto text_or_null = [](const std::string& text) { return text.empty() ? Value() : Value(text); };
  note("keepers", {schedule.censuses, device, text_or_null(text), kViaNames[int(via)], site, int(category), kept.bytes,
                   kept.blocks, kept.path ? Value(kept.shown_bytes) : Value(), kept.read_bytes, kept.oldest, kept.newest,
                   kept.has_graph, kept.path && kept.path->through_context, kept.is_users, text_or_null(container.path),
                   text_or_null(container.kind), container.length ? Value(container.length) : Value(),
                   container.limit ? Value(*container.limit) : Value()});
}

// The libraries are most of the heap. They are not searched for a block that C++ is known to hold, for a single tiny block,
// or, in the middle of the job's work, for the operands of the expression that it is evaluating.
bool is_worth_searching_for(const Block& block, std::string_view reason) {
  bool is_tiny = block.total->blocks == 1 && block.span.bytes < kTinyBytes;
  bool is_operand = (reason == "growth" || reason == "peak") && block.span.id > g_live.seq - kOperandEvents;
  return block.span.category != Category::Workspace && (reason == "asked" || !(is_tiny || is_operand));
}

struct Request {
  const char* reason;
  PyObject *list_roots, *users_names;
  heap::Torch torch;
  Py_ssize_t max_objects;
  double seconds;
};

void count(const Request& request, PyObject* tiers, std::optional<Pause>& pause) {
  const char* reason = request.reason;
  int64_t duration_ns = request.seconds * 1e9;
  heap::TimeLimit time(duration_ns);
  std::vector<Live> blocks;
  int64_t started_ns = 0, seq = 0, step = 0;
  locked_if(g_allocations, [&] {
    for (const Block& block : g_live.blocks)
      if (block.total) blocks.push_back({block.span, block.was_read, is_worth_searching_for(block, reason)});
    started_ns = now_ns(), seq = g_live.seq, step = g_step;
    if (std::string_view(reason) == "peak") return;
    for (auto& floor : schedule.floors) floor.at_heap_scan = floor.highest, floor.rises = 0;
  });
  if (blocks.empty()) return;
  heap::Walk walk(request.torch, request.max_objects, duration_ns * 2 / 3);  // the rest is for naming what it finds
  for (const auto& [span, was_read, is_sought] : blocks) {
    walk.addresses[span.address] = walk.claims.size();
    heap::Claim& claim = walk.claims.emplace_back();
    claim.is_parameter = span.category == Category::Parameter || span.category == Category::Buffer;
    walk.unclaimed += claim.is_sought = is_sought;
  }
  walk_from_roots(walk, tiers);
  heap::Paths paths(walk, request.users_names);
  std::map<Key, Kept> rows = tally(blocks, walk, paths, time);
  bool is_complete = !walk.gave_up() && !time.is_reached();
  Others others = find_other_keepers(blocks, walk, paths, time);
  pause.reset();
  std::set<std::string>& data_names = paths.data_names;
  for (const auto& [key, kept] : rows)
    if (kept.path) data_names.insert(kept.path->data_names.begin(), kept.path->data_names.end());
  locked_if(g_allocations, [&] {
    if (!has_space_for_notes(2 * rows.size() + others.size() + data_names.size())) return;
    for (const std::string& name : data_names) note("data_names", {now_ns(), name});
    for (const auto& [key, kept] : rows) send(key, kept);
    for (const auto& [key, bytes] : others) {
      const auto& [device, container, other] = key;
      note("other_keepers", {schedule.censuses, device, container, other.empty() ? Value() : Value(other), bytes});
    }
    note("censuses", {schedule.censuses++, started_ns, seq, step, reason, int64_t(walk.nodes.size()), now_ns() - started_ns, is_complete});
    request_flush();
  });
}

// Gives each large block of one device the variables that keep it now. It goes only a short way from the running frames.
void look_up_variables(const Request& request, PyObject* tiers, std::optional<Pause>& pause) {
  std::vector<Span> blocks;
  locked_if(g_allocations, [&] {
    for (const Block& block : g_live.blocks)
      if (block.total && block.usage && !block.is_needed && block.span.device == device_to_scan()) blocks.push_back(block.span);
  });
  heap::TimeLimit time(request.seconds * 1e9);
  heap::Walk walk(request.torch, 4 * kObjectsForVariables, request.seconds * 1e9 / 2);
  walk.goes_on = true, walk.follows_graphs = false;
  for (const Span& span : blocks) walk.addresses[span.address] = walk.claims.size(), walk.claims.emplace_back();
  exclude_roots(walk, tiers);
  for (Py_ssize_t i = 0; i < PyList_GET_SIZE(tiers); ++i) {
    walk.stops_at = walk.nodes.size() + kObjectsForVariables;
    for_each_root(PyList_GET_ITEM(tiers, i), [&](PyObject* name, PyObject* root) { walk.add_root(root, PyBytes_AS_STRING(name), Via::Tensor, i == 0); });
    walk.follow_plain();
    walk.drop_plain();
  }
  heap::Paths paths(walk, request.users_names);
  heap::Cuts cuts(walk, paths);
  std::vector<std::vector<Keeper>> keepers;
  for (size_t i = 0; i < blocks.size() && !time.check(); ++i) keepers.push_back(cuts.variables_of(i));
  pause.reset();
  locked_if(g_allocations, [&] {
    if (!has_space_for_notes(paths.data_names.size())) return;
    for (const std::string& name : paths.data_names) note("data_names", {now_ns(), name});
    for (size_t i = 0; i < keepers.size(); ++i)
      if (Block* block = find_block(blocks[i].address); block && block->span.id == blocks[i].id) usage_of(*block)->keepers = std::move(keepers[i]);
  });
}

}  // namespace

PyObject* scan_heap(PyObject*, PyObject* arguments) {
  Request request;
  heap::Torch& torch = request.torch;
  if (!PyArg_ParseTuple(arguments, "sOO!(OOOOO)nd", &request.reason, &request.list_roots, &PySet_Type, &request.users_names,
                        &torch.tensor, &torch.storage, &torch.module, &torch.optimizer, &torch.python_node,
                        &request.max_objects, &request.seconds))
    return nullptr;
  // Growth is noticed between any two instructions, which may be those of a finalizer that an op triggered.
  if (std::string_view(request.reason) == "growth" && this_thread().torch_depth > 0) Py_RETURN_FALSE;
  // The roots are listed once the other threads have stopped, so that they hold no frame that has returned.
  std::optional<Pause> pause(std::in_place, int64_t(request.seconds * 1e9 / 2));
  if (!pause->hold()) Py_RETURN_FALSE;
  pause->loosen();
  PyObject* tiers = PyObject_CallNoArgs(request.list_roots);
  if (!tiers) return nullptr;
  bool is_held = pause->hold();
  try {
    if (is_held) (std::string_view(request.reason) == "variables" ? look_up_variables : count)(request, tiers, pause);
  } catch (const std::bad_alloc&) {  // the host is out of memory too
  }
  pause.reset();
  PyErr_Clear();
  Py_DECREF(tiers);
  return PyBool_FromLong(is_held);
}

void notice_floor(int device, int64_t floor_bytes, bool at_step, bool a_site_rose_in_loop) {
  auto& floor = schedule.floors[device - kPinned];
  if (at_step && g_step == 1) floor = {}, schedule.rises_needed = kFirstRises;  // set-up is over
  // A small leak can stay below the device's earlier minimum for thousands of steps.
  if (floor_bytes <= floor.highest && !a_site_rose_in_loop) return;
  floor.highest = std::max(floor.highest, floor_bytes);
  floor.rises += at_step || a_site_rose_in_loop ? kRiseInLoop : kRiseInSetUp;
  bool has_jumped = at_step && g_step > 1 && floor_bytes > 2 * floor.at_heap_scan + (1 << 20);
  if (floor.rises < schedule.rises_needed && !has_jumped) return;
  if (!has_jumped) schedule.rises_needed *= 2;
  floor.rises = 0;
  publish(header().heap_scan_wanted, observe(header().heap_scan_wanted) + 1);
}

void reset_heap_scan() { schedule = {}; }

}  // namespace memtrace
