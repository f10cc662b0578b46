#include "shadows.h"

#include <malloc.h>

#include <algorithm>
#include <map>
#include <mutex>

#include "host.h"
#include "limits_on_size.h"

namespace values {
namespace {

using Shadows = std::map<const char*, std::shared_ptr<Shadow>>;  // by the storage's address

struct Table {
  std::mutex mutex;
  Shadows shadows, graph_outputs;
  uint64_t uses = 0;
  size_t bytes_since_sweep = 0;
};

// Dropping the last reference to a storage can take the GIL, so what is removed is destroyed after the lock's release.
class LockedTable {
  std::vector<std::shared_ptr<Shadow>> removed_;
  static Table& instance() {
    static Table* table = new Table;
    return *table;
  }
  std::lock_guard<std::mutex> guard_{instance().mutex};

 public:
  Table* operator->() { return &instance(); }

  Shadows::iterator remove(Shadows& from, Shadows::iterator entry) {
    if (entry == from.end()) return entry;
    removed_.push_back(std::move(entry->second));
    return from.erase(entry);
  }

  template <class Predicate>
  void remove_if(Shadows& from, Predicate is_removed) {
    for (auto entry = from.begin(); entry != from.end();) entry = is_removed(*entry) ? remove(from, entry) : std::next(entry);
  }
};

// The checked accessors would copy a storage that is shared lazily.
const char* address_of(c10::StorageImpl* storage) { return static_cast<const char*>(storage->_mutable_data_ptr_no_checks().get()); }
c10::StorageImpl* storage_of(const at::Tensor& tensor) { return tensor.unsafeGetTensorImpl()->unsafe_storage().unsafeGetStorageImpl(); }

// FSDP resizes storages, which then live on without their memory.
bool is_stale(const Shadows::value_type& entry) {
  const auto& [address, shadow] = entry;
  c10::StorageImpl* storage = shadow->storage._unsafe_get_target();
  return shadow->storage.expired() || address_of(storage) != address || storage->nbytes() != shadow->bytes;
}

// Removes the stale shadows, and the least recently used that are over budget. Tiny ones, such as counters, stay.
void sweep(LockedTable& table) {
  constexpr size_t kTinyBytes = 4096;
  table.remove_if(table->shadows, is_stale);
  table.remove_if(table->graph_outputs, is_stale);
  std::vector<Shadows::iterator> holders;
  for (auto entry = table->shadows.begin(); entry != table->shadows.end(); ++entry)
    if (entry->second->data && entry->second->bytes > kTinyBytes) holders.push_back(entry);
  std::sort(holders.begin(), holders.end(), [](auto a, auto b) { return a->second->last_use > b->second->last_use; });
  size_t weights = 0, integers = 0;
  for (auto entry : holders) {
    const Shadow& shadow = *entry->second;
    if (may_be_weights(shadow.dtype) ? (weights += shadow.bytes) > kWeightsBudget : (integers += shadow.bytes) > kIntegersBudget)
      table.remove(table->shadows, entry);
  }
}

void count_toward_sweep(LockedTable& table, size_t bytes) {
  constexpr size_t kBytesBetweenSweeps = 16 * kMiB;
  if ((table->bytes_since_sweep += bytes) < kBytesBetweenSweeps) return;
  table->bytes_since_sweep = 0;
  sweep(table);
  malloc_trim(0);  // the CPU's results leave holes in the heap that are too small to reuse
}

Shadows::iterator containing(LockedTable& table, const void* address) {
  Shadows& shadows = table->shadows;
  for (auto entry = shadows.upper_bound(static_cast<const char*>(address)); entry != shadows.begin();) {
    if (!is_stale(*--entry)) return address < entry->first + entry->second->bytes ? entry : shadows.end();
    entry = table.remove(shadows, entry);
  }
  return shadows.end();
}

}  // namespace

Shadow::Shadow(const at::Tensor& tensor)
    : storage(tensor.storage().getWeakStorageImpl()), bytes(storage_of(tensor)->nbytes()), dtype(tensor.scalar_type()) {}

void Shadow::allocate() {
  LockedTable table;
  count_toward_sweep(table, bytes);
  data = zeroed_storage(bytes);
}

std::shared_ptr<Shadow> find_shadow(const at::Tensor& tensor) {
  LockedTable table;
  auto entry = table->shadows.find(address_of(storage_of(tensor)));
  if (entry == table->shadows.end() || is_stale(*entry)) return nullptr;
  entry->second->last_use = ++table->uses;
  return entry->second;
}

std::pair<std::shared_ptr<Shadow>, size_t> find_shadow(const void* address) {
  LockedTable table;
  auto entry = containing(table, address);
  if (entry == table->shadows.end()) return {};
  return {entry->second, static_cast<const char*>(address) - entry->first};
}

std::shared_ptr<Shadow> new_shadow(const at::Tensor& tensor) {
  constexpr size_t kBytesOfEntry = 1024;
  auto shadow = std::make_shared<Shadow>(tensor);
  const char* address = address_of(storage_of(tensor));
  LockedTable table;
  count_toward_sweep(table, kBytesOfEntry);
  table.remove(table->shadows, table->shadows.find(address));
  shadow->last_use = ++table->uses;
  return table->shadows[address] = shadow;
}

void forget(const at::Tensor& tensor) {
  LockedTable table;
  table.remove(table->shadows, table->shadows.find(address_of(storage_of(tensor))));
}

void forget(const void* address) {
  LockedTable table;
  table.remove(table->shadows, containing(table, address));
}

void forget_at_graph_launches(const at::Tensor& tensor) {
  auto shadow = std::make_shared<Shadow>(tensor);
  LockedTable table;
  std::swap(table->graph_outputs[address_of(storage_of(tensor))], shadow);
}

void forget_graph_outputs() {
  LockedTable table;
  table.remove_if(table->graph_outputs, is_stale);
  for (const auto& output : table->graph_outputs) table.remove(table->shadows, table->shadows.find(output.first));
}

void distrust_blank_storages() {
  LockedTable table;
  table.remove_if(table->shadows, [](const auto& entry) {
    Shadow& shadow = *entry.second;
    if (shadow.is_blank) shadow.accuracy.origin = Origin::Arbitrary;
    return shadow.is_blank && !shadow.data;
  });
}

}  // namespace values
