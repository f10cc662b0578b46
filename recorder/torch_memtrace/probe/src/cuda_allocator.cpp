// The CUDA caching allocator. Its tracker gives requested sizes, streams, pools, segments and OOMs. The true
// size of a block comes from the report that the allocator sends the profiler right afterwards.
#include <c10/cuda/CUDACachingAllocator.h>
#include <pthread.h>

#include <cmath>
#include <map>
#include <set>

#include "callbacks.h"
#include "cuda_nvml.h"
#include "cuda_segment_times.h"
#include "hooks.h"
#include "live_blocks.h"
#include "slots.h"

namespace memtrace {
namespace {

namespace allocator = c10::cuda::CUDACachingAllocator;
using Entry = allocator::TraceEntry;
using PoolId = decltype(allocator::SegmentInfo::owner_private_pool_id);

std::atomic<bool> gets_reports, attached, tracking;
std::set<uintptr_t>* freed_during_snapshot;

template <class Key>
MEMTRACE_APART int32_t number_by_first_use(Key key) {
  static auto& numbers = *new std::map<Key, int32_t>;
  return numbers.try_emplace(key, numbers.size() + 1).first->second;
}

int32_t stream_number(const void* stream) { return stream ? number_by_first_use(stream) : 0; }
int32_t pool_number(PoolId pool) { return pool.first || pool.second ? number_by_first_use(pool) : 0; }

#if MEMTRACE_TORCH >= 208
PoolId pool_of(const Entry& entry) { return entry.mempool_; }
void notice_unnamed_pool(const Entry&) {}
#else
PoolId pool_of(const Entry&) { return {}; }

// A private pool shows only in when its memory is reserved: under a MemPool, or during a capture.
void notice_unnamed_pool(const Entry& entry) {
  if (entry.action_ != Entry::SEGMENT_ALLOC && entry.action_ != Entry::SEGMENT_MAP) return;
  if (is_capturing(entry.stream_) || c10::cuda::MemPoolContext::getActiveMemPool())
    locked_if(g_allocations, [] { note_missing("pools", "torch 2.7 does not say which blocks belong to a CUDA graph or a MemPool"); });
}
#endif

Placement place(const Entry& entry) {
  int64_t size = entry.size_;
  return {entry.device_, entry.addr_, size, size, stream_number(entry.stream_), pool_number(pool_of(entry))};
}

// From set_per_process_memory_fraction. Asking takes the allocator's lock, which this thread has already.
Value limit_of(int device) noexcept try {
  double fraction = allocator::getMemoryFraction(device);
  int64_t total = fraction < 1 ? capacity(device) : 0;
  return total ? Value(int64_t(std::llround(fraction * total))) : Value();
} catch (...) {
  return {};
}

// Asked when the default stream takes a segment: the device is current then, and no graph is being captured on it.
void notice_limit(const Entry& entry) {
  static int64_t known[kMaxGpus];
  if (entry.stream_ || !g_allocations) return;
  Value limit = limit_of(entry.device_);
  int64_t bytes = limit.index() ? std::get<int64_t>(limit) : 0;
  locked_if(g_allocations, [&] {
    if (std::exchange(known[entry.device_], bytes) != bytes) note("allocator_limits", {now_ns(), entry.device_, limit});
  });
}

MEMTRACE_APART void track_rare(const Entry& entry) {
  if (entry.device_ >= kMaxGpus) return;
  notice_unnamed_pool(entry);
  if (entry.action_ == Entry::SEGMENT_ALLOC || entry.action_ == Entry::SEGMENT_MAP) notice_limit(entry);
  auto segment = [&](Kind kind) {
    if (kind == Kind::SegmentFree) before_segment_freed(entry.device_);
    locked_if(g_allocations, [&] { on_segment(kind, place(entry)); });
    if (kind != Kind::SegmentFree) after_segment_added_or_unmapped(entry.device_);
  };
  switch (entry.action_) {
    case Entry::FREE_COMPLETED: return locked_if(g_started, [&] { on_free_completed(entry.addr_); });
    case Entry::SEGMENT_ALLOC: return segment(Kind::SegmentAlloc);
    case Entry::SEGMENT_FREE: return segment(Kind::SegmentFree);
    case Entry::SEGMENT_MAP: return segment(Kind::SegmentMap);
    case Entry::SEGMENT_UNMAP: return segment(Kind::SegmentUnmap);
    case Entry::OOM: {
      Value limit = g_recording ? limit_of(entry.device_) : Value();
      return locked_if(g_recording, [&] { on_oom(place(entry), entry.addr_, limit); });
    }
    default: break;
  }
}

void track(const Entry& entry) {
  TrackedBlock& block = this_thread().tracked;
  if (entry.action_ == Entry::ALLOC)
    block = {entry.addr_, int64_t(entry.size_), entry.stream_, pool_of(entry)};
  else if (entry.action_ == Entry::FREE_REQUESTED)
    block.address = entry.addr_, block.free_completed = false;
  else if (entry.action_ == Entry::FREE_COMPLETED && block.address == entry.addr_)
    block.free_completed = true;
  else
    track_rare(entry);
}

void adopt(const allocator::SegmentInfo& segment) {
  if (segment.device >= kMaxGpus) return;
  Placement at{segment.device, segment.address, int64_t(segment.total_size), int64_t(segment.total_size),
               stream_number(segment.stream), pool_number(segment.owner_private_pool_id)};
  on_segment(segment.is_expandable ? Kind::SegmentMap : Kind::SegmentAlloc, at);
  for (const auto& block : segment.blocks) {
    at.bytes = block.size;
    at.requested = block.requested_size;
    if (block.allocated && !is_live(at.address) && !freed_during_snapshot->count(at.address)) on_alloc(at);
    at.address += block.size;
  }
}

void on_report(void* pointer, int64_t size, size_t total_allocated, c10::Device device) {
  if (!g_started.load(std::memory_order_relaxed) || device.index() >= kMaxGpus) return;
  // CUDA was first used from C++, which skips Python's start-up callbacks. The snapshot includes this block.
  if (!attached.load(std::memory_order_relaxed)) attach_to_cuda_allocator();
  TrackedBlock& block = this_thread().tracked;
  uintptr_t address = std::exchange(block.address, 0);
  if (!tracking.load(std::memory_order_relaxed) || address != uintptr_t(pointer)) return;
  if (size > 0)
    locked_if(g_allocations, [&] {
      on_alloc({device.index(), address, size, block.requested, stream_number(block.stream), pool_number(block.pool)});
      if (allocated_bytes(device.index()) != int64_t(total_allocated) && !freed_during_snapshot)
        note_missing("cuda_blocks", "some CUDA blocks were not seen, so totals differ from the allocator's");
    });
  else
    locked_if(g_started, [&] {
      if (freed_during_snapshot) freed_during_snapshot->insert(address);
      on_free(address, !block.free_completed);
    });
}

bool holds_memory() {
  for (int device = 0; device < c10::cuda::device_count(); ++device)
    if (allocator::getDeviceStats(device).reserved_bytes[0].current) return true;
  return false;
}

}  // namespace

void refresh_cuda_blocks() try {
  if (!tracking) return;
  std::set<uintptr_t> freed;
  locked_if(g_started, [&] { freed_during_snapshot = &freed; });
  // A snapshot leaves a mark in the user's own history, so none is taken of an empty allocator.
  auto segments = holds_memory() ? allocator::snapshot().segments : std::vector<allocator::SegmentInfo>();
  std::lock_guard guard(g_lock);
  if (freed_during_snapshot)
    for (const auto& segment : segments) adopt(segment);
  freed_during_snapshot = nullptr;
} catch (const std::exception&) {
  std::lock_guard guard(g_lock);
  freed_during_snapshot = nullptr;
  note_missing("earlier_blocks", "the CUDA blocks that existed before recording began could not be listed");
}

MEMTRACE_APART bool attach_to_cuda_allocator() {
  if (!gets_reports) return false;  // segments without their blocks would read as fragmentation
  // Attaching to an allocator that is not initialised succeeds and does nothing. A second caller must not
  // wait for the first: it may hold a device's lock that the first one needs.
  if (!allocator::get()->initialized() || attached.exchange(true)) return tracking;
  try {
    allocator::attachAllocatorTraceTracker(track);
    allocator::attachOutOfMemoryObserver([](auto&&...) { call_at_oom(); });
  } catch (const std::exception&) {  // cudaMallocAsync and pluggable allocators have no tracker
    return false;
  }
  tracking = true;
  // A forked child has a copy of the allocator's state, and perhaps of its held locks, but none of the memory.
  pthread_atfork(nullptr, nullptr, [] { tracking = false; });
  refresh_cuda_blocks();
  return true;
}

bool watch_cuda_allocator() {
  constexpr char kSymbol[] = "_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE";
  auto report = [](auto real, void* pointer, int64_t size, size_t allocated, size_t reserved, c10::Device device) {
    real(pointer, size, allocated, reserved, device);
    on_report(pointer, size, allocated, device);
  };
  return gets_reports = redirect<decltype(c10::reportMemoryUsageToProfiler)>({"libc10_cuda.so"}, kSymbol, report) == Coverage::Complete;
}

}  // namespace memtrace
