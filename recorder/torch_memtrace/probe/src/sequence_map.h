// A map for keys that mostly come in the same order as before, as those of a training step do. It first tries the key
// that followed the previous one last time. That needs no hash, and reads memory in order.
#pragma once
#include <c10/util/flat_hash_map.h>

#include <cstring>
#include <vector>

#include "core.h"

namespace memtrace {

template <class Key, class Value>
class SequenceMap {
  static_assert(sizeof(Key) % 8 == 0 && std::has_unique_object_representations_v<Key>, "keys are compared as words");

 public:
  SequenceMap() { clear(); }
  SequenceMap(const SequenceMap&) = delete;

  MEMTRACE_INLINE Value* find(const Key& key) {
    uint32_t next = last_->next;
    if (__builtin_expect(!next || !are_equal(entries_[next].key, key), 0)) return search(key);
    last_ = &entries_[next];
    prefetch_for_writing(&entries_[last_->next], sizeof(Entry) + 1);
    return &last_->value;
  }

  Value& insert(const Key& key, const Value& value) {
    size_t last = last_ - entries_.data();
    entries_.push_back({key, value, 0});
    last_ = &entries_[last];
    return visit(by_hash_[hash(key)] = entries_.size() - 1);
  }

  size_t size() const { return entries_.size() - 1; }

  void clear() {
    entries_.assign(1, {});
    by_hash_.clear();
    last_ = entries_.data();
  }

 private:
  struct Entry {
    Key key;
    Value value;
    uint32_t next;
  };

  static uint64_t word(const Key& key, size_t index) {
    uint64_t result;
    memcpy(&result, reinterpret_cast<const char*>(&key) + 8 * index, 8);
    return result;
  }

  static MEMTRACE_INLINE bool are_equal(const Key& one, const Key& other) {
    uint64_t difference = 0;
#pragma GCC unroll 8
    for (size_t i = 0; i < sizeof(Key) / 8; ++i) difference |= word(one, i) ^ word(other, i);
    return !difference;
  }

  static uint64_t hash(const Key& key) {
    uint64_t result = 0;
#pragma GCC unroll 8
    for (size_t i = 0; i < sizeof(Key) / 8; ++i) result = ((result << 29 | result >> 35) ^ word(key, i)) * 0x9E3779B97F4A7C15;
    return result;
  }

  MEMTRACE_APART Value* search(const Key& key) {
    if (last_ != entries_.data() && are_equal(last_->key, key)) return &last_->value;
    auto found = by_hash_.find(hash(key));
    return found != by_hash_.end() && are_equal(entries_[found->second].key, key) ? &visit(found->second) : nullptr;
  }

  Value& visit(uint32_t index) {
    last_->next = index;
    return (last_ = &entries_[index])->value;
  }

  std::vector<Entry> entries_;  // the first stands for none
  ska::flat_hash_map<uint64_t, uint32_t> by_hash_;
  Entry* last_;
};

}  // namespace memtrace
