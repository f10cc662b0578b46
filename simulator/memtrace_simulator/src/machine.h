// The simulated machine: its parameters and the identity of its GPUs.
//
// Throughout the library a "gpu" is a physical index, as NVML counts, and a "device"
// is a CUDA ordinal, after CUDA_VISIBLE_DEVICES has been applied.
#pragma once
#include <array>
#include <cstddef>
#include <string>
#include <vector>

namespace sim {

constexpr int kMaxGpus = 16;
constexpr size_t kMiB = size_t{1} << 20;
constexpr size_t kPageBytes = 2 * kMiB;  // granularity of device memory
constexpr int kClockMhz = 1500;          // nominal; Inductor divides by it

// machine.py describes each.
struct Config {
  int gpus;
  std::string name;
  int capability, multiprocessors;
  size_t capacity;       // per GPU
  size_t reserve;        // that the driver keeps besides, and only NVML shows
  size_t context_bytes;  // per primary context
  size_t kernel_bytes;   // per kernel that a context has launched
  size_t handle_bytes;   // per cuBLAS or cuDNN handle
  size_t cudnn_workspace_bytes;
  size_t nccl_bytes;     // per communicator
  size_t nccl_buffer_bytes;  // per algorithm or peer that it has used
  size_t nccl_payload_limit;
  int nccl_timeout_s;
  int driver_delay_ms;  // around each change of device memory that the job asks for
  std::string state_dir;  // shared by all processes on the machine
  std::string log_path;
  bool unlimited, no_peers, late_events, trace_contexts, trace_kernels;
};
const Config& config();

// The GPUs that this process may open: all, or as under a device cgroup, those in SIMGPU_DEVICE_FILES.
const std::vector<int>& allowed_gpus();

// Maps device to gpu. Like the real driver, reads CUDA_VISIBLE_DEVICES once, on first use.
const std::vector<int>& visible_gpus();
bool valid_device(int device);
inline int gpu_of(int device) { return visible_gpus().at(device); }

std::array<unsigned char, 16> uuid_bytes(int gpu);
std::string uuid_string(int gpu);
inline int pci_bus(int gpu) { return 0x10 + gpu; }
std::string pci_bus_id(int gpu);

[[noreturn]] void die(const std::string& message);

// A lazily built global that is never destroyed: PyTorch calls CUDA from static
// constructors and destructors, which run before and after ours.
template <class T>
T& immortal() {
  static T* value = new T;
  return *value;
}

}  // namespace sim
