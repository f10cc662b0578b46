// What the simulator and a dry run's observer of values (../values) ask of each other.
#pragma once
#include <cstddef>
#include <memory>

namespace sim {

struct Work {
  unsigned long long count = 0;  // of a thread's launches, library calls, copies and memsets
  bool is_captured = false;      // the latest went into a CUDA graph
};

struct Buffer {
  char* data = nullptr;
  size_t bytes = 0;
};

// One rank's part in an NCCL operation.
struct Exchange {
  Buffer sent, received;
  bool is_collective, has_peers, moves_data;
};

// The observer keeps the values, so with one attached, copies and memsets leave device memory untouched.
struct Observer {
  void (*read)(Buffer host, const void* device);
  void (*write)(const void* device);
  void (*launch_kernel)();
  void (*launch_graph)();
  // May point the buffers at its own memory. The result must be kept until the operation has ended.
  std::shared_ptr<void> (*exchange)(Exchange&);
};

}  // namespace sim

extern "C" {
void simgpu_attach(const sim::Observer* observer);
const sim::Work* simgpu_work();  // this thread's
// Whether this thread is running the observer's code. The probe asks, to leave that out of the trace.
bool simgpu_is_computing();
void simgpu_set_computing(bool is_computing);
}
