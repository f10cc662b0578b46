#include "heap_cuts.h"
// Python.h must come first.
#include <c10/util/ArrayRef.h>

#include <algorithm>
#include <set>

#include "hooks.h"

namespace memtrace::heap {
namespace {

constexpr size_t kMaxClimbed = 64, kMaxKeepers = 8;

// Of items that are sorted by their `key`.
template <class Item>
c10::ArrayRef<Item> with_key(const std::vector<Item>& items, decltype(Item::key) key) {
  auto [first, end] = std::equal_range(items.begin(), items.end(), Item{key}, [](const Item& a, const Item& b) { return a.key < b.key; });
  return {items.data() + (first - items.begin()), size_t(end - first)};
}

bool goes_through(const std::string& path, const std::string& start) {
  return path.size() > start.size() && path.compare(0, start.size(), start) == 0 && (path[start.size()] == '.' || path[start.size()] == '[');
}

}  // namespace

Cuts::Cuts(Walk& walk, Paths& paths) : walk_(walk), paths_(paths) {
  auto by_key = [](const auto& a, const auto& b) { return a.key < b.key; };
  std::stable_sort(walk.further_references.begin(), walk.further_references.end(), by_key);
  std::stable_sort(walk.holdings.begin(), walk.holdings.end(), by_key);
}

// As autograd holds what it saves. A view holds its base, which may have a Python object of its own that nothing refers to.
bool Cuts::is_held_in_cpp(uint32_t claim) const {
  std::map<void*, int64_t> unexplained;
  int64_t storage_references = 0;
  for (const Holding& holding : with_key(walk_.holdings, claim)) {
    if (!holding.tensor) return true;
    TensorReferences references = references_to(holding.tensor);
    storage_references = references.to_storage;
    unexplained[holding.tensor] += references.to_tensor - 1;
  }
  for (const Holding& holding : with_key(walk_.holdings, claim))
    if (void* base = references_to(holding.tensor).base) --unexplained.try_emplace(base, references_to(base).to_tensor - 1).first->second;
  return storage_references > int64_t(unexplained.size()) ||
         std::any_of(unexplained.begin(), unexplained.end(), [](const auto& entry) { return entry.second > 0; });
}

// `cut` is given an object's holder and the paths of both, and returns the one at which to stop, if any.
template <class Cut>
std::vector<Keeper> Cuts::climb(uint32_t claim, Cut cut) {
  std::map<std::string, bool> found;
  std::vector<uint32_t> climbed;
  auto add = [&](uint32_t node) {
    if (std::find(climbed.begin(), climbed.end(), node) == climbed.end()) climbed.push_back(node);
  };
  auto keep = [&](const Path& path, uint32_t node) {
    paths_.data_names.insert(path.data_names.begin(), path.data_names.end());
    found[path.text] |= walk_.nodes[node].is_users;
  };
  for (const Holding& holding : with_key(walk_.holdings, claim)) add(holding.node);
  for (size_t i = 0; i < climbed.size() && i < kMaxClimbed; ++i) {
    const Node& node = walk_.nodes[climbed[i]];
    if (node.edge == Edge::Root || node.via >= Via::Graph) {
      keep(paths_.of(climbed[i]), climbed[i]);
      continue;
    }
    std::vector<Reference> references = with_key(walk_.further_references, node.object).vec();
    references.push_back({node.object, node.parent, node.edge});
    if (Py_REFCNT(node.object) > Py_ssize_t(references.size()) + walk_.hidden_references(node.object)) found[""];
    for (const Reference& reference : references) {
      const Path& above = paths_.of(reference.parent);
      Path below = paths_.extended(above, walk_.nodes[reference.parent], {node.object, reference.parent, reference.edge});
      const Path* end = walk_.nodes[reference.parent].edge == Edge::Root ? &below : cut(walk_.nodes[reference.parent].object, above, below);
      end ? keep(*end, reference.parent) : add(reference.parent);
    }
  }
  std::vector<Keeper> keepers;
  for (const auto& [path, is_users] : found)
    if (std::none_of(found.begin(), found.end(), [&path = path](const auto& other) { return goes_through(path, other.first); }))
      keepers.push_back({path, is_users});
  if (climbed.size() > kMaxClimbed || keepers.size() > kMaxKeepers) return {{}};
  return keepers;
}

std::vector<Keeper> Cuts::variables_of(uint32_t claim) {
  std::vector<Keeper> keepers = climb(claim, [&](PyObject* holder, const Path& above, const Path& below) {
    // A collection with attributes, such as a model's output, has its entries by another way too.
    bool is_named = below.text != above.text && below.text.back() != ']' && (above.has_names || !paths_.container_of(holder));
    return is_named ? &below : nullptr;
  });
  auto is_users = [](const std::vector<Keeper>& all) { return std::all_of(all.begin(), all.end(), [](const Keeper& each) { return each.is_users; }); };
  // A collection that is in use has holders that cannot be cut, such as an iterator, and a long list may still be filling.
  uint32_t first = walk_.claims[claim].node;
  const Container* container = first == UINT32_MAX ? nullptr : &paths_.of(first).container;
  if (!is_users(keepers) || (container && container->kind == "list" && container->length >= kLeastEntries)) {
    std::vector<Keeper> entries = climb(claim, [&](PyObject* holder, const Path& above, const Path& below) {
      return PyList_Check(holder) || (PyDict_Check(holder) && !above.has_names) ? &below : nullptr;
    });
    if (is_users(entries)) keepers = entries;
  }
  if (keepers.empty() || (!keepers[0].path.empty() && is_held_in_cpp(claim))) keepers.insert(keepers.begin(), Keeper{});
  return keepers;
}

std::vector<Keeper> Cuts::collections_of(uint32_t claim, int64_t entries) {
  return climb(claim, [&](PyObject* holder, const Path& above, const Path&) {
    std::optional<Container> container = above.has_names ? std::nullopt : paths_.container_of(holder);
    return container && container->length >= entries ? &above : nullptr;
  });
}

}  // namespace memtrace::heap
