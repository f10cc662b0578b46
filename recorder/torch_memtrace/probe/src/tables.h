// The table of live blocks, shared by live_blocks.cpp, which changes it, and checkpoints.cpp, which copies it.
#pragma once
#include <c10/util/flat_hash_map.h>

#include <map>

#include "live_blocks.h"
#include "windows.h"

namespace memtrace {

struct Block {
  Span span;
  SiteTotal* total;
  uint32_t op_count;  // the allocating thread's
  bool from_forward;
  bool was_read;   // in a later step than its own, or after a model had run and its site had allocated twice more
  bool is_needed;  // whatever its ops suggest
  bool is_shared;  // another process made it
  int8_t form_turn;  // which of the forms of its site and size it has
  int32_t form;
  int32_t usage;  // see usage.h; 0 for none
  uint32_t turn;  // its site's count of allocations, itself included
};

struct Segment {
  Span span;
  bool is_mapping;
};

struct Device {
  bool used;
  int64_t allocated, reserved;  // the host has nothing reserved, which rows give as kUnknown
  int64_t window_floor, window_peak;
  std::map<int64_t, Segment> segments;  // by address
  std::map<int64_t, Span> deferred;

  // The blocks at the peak are the live ones that are older than it, and `freed_since_peak`.
  Event peak;
  int64_t peak_reserved;
  std::vector<Span> freed_since_peak;
  bool peak_changed;
};

struct LiveBlocks {
  ska::flat_hash_map<uintptr_t, uint32_t> slot_of;
  std::vector<Block> blocks;  // a free slot has a null `total`
  std::vector<uint32_t> free_slots;
  Device devices[kMaxGpus - kPinned] = {};
  int64_t seq = 0, ts_ns = 0, last_backward_seq = 0, last_forward_seq = 0, window_seq = 0, labels_changed = 0;
  int64_t last_allocation_seq = 0, highest_gpu_peak = 0, shared_bytes = 0;
  uint32_t compiled_call = UINT32_MAX;  // the thread's count of ops when compiled code last allocated
  bool ends_at_oom = false;  // nothing has been allocated on a GPU since one

  LiveBlocks() { device(kCpu).reserved = device(kPinned).reserved = kUnknown; }
  Device& device(int index) { return devices[index - kPinned]; }
  Event latest(Kind kind, int index, FreedIn freed_in = FreedIn::None) {
    return {seq, ts_ns, device(index).allocated, device(index).reserved, g_step, kind, freed_in};
  }
};
extern Permanent<LiveBlocks> g_live_storage;
static LiveBlocks& g_live = g_live_storage.value;

inline Block* find_block(uintptr_t address) {
  auto found = g_live.slot_of.find(address);
  return found == g_live.slot_of.end() ? nullptr : &g_live.blocks[found->second];
}

// A job on a GPU has a few CPU tensors too, and may have little on a second GPU.
inline bool is_main_device(int index) { return index != kPinned && g_live.device(index).peak.allocated >= g_live.highest_gpu_peak / 4; }

}  // namespace memtrace
