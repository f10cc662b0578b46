// Records how long the driver took to allocate or free a segment. Meanwhile NVML and the allocator's events disagree.
#pragma once

namespace memtrace {

void watch_expandable_segments();

// cudaMalloc comes before its segment's event, and cudaFree after it.
void before_cuda_malloc();
void after_segment_added_or_unmapped(int device);
void before_segment_freed(int device);
void after_cuda_free();

}  // namespace memtrace
