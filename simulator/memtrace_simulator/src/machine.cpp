#include "machine.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <sstream>

namespace sim {
namespace {

std::string env_text(const char* name) {
  const char* value = getenv(name);
  return value ? value : "";
}

double env_fraction(const char* name) {
  std::string value = env_text(name);
  if (value.empty()) die(std::string(name) + " is not set; start the program with `python -m memtrace_simulator`");
  double number = 0;
  std::from_chars(value.data(), value.data() + value.size(), number);  // which ignores the job's locale
  return number;
}

size_t env_number(const char* name) { return env_fraction(name); }

// One entry of CUDA_VISIBLE_DEVICES, an index or a unique UUID prefix; -1 if it names no GPU.
int parse_gpu(const std::string& entry) {
  std::vector<int> matches;
  for (int index = 0; int gpu : allowed_gpus()) {
    bool by_uuid = entry.starts_with("GPU-") && uuid_string(gpu).starts_with(entry);
    if (entry == std::to_string(index++) || by_uuid) matches.push_back(gpu);
  }
  return matches.size() == 1 ? matches[0] : -1;
}

std::vector<int> parse_visible_gpus() {
  std::vector<int> gpus;
  const char* setting = getenv("CUDA_VISIBLE_DEVICES");
  if (!setting) return allowed_gpus();
  std::istringstream entries(setting);
  for (std::string entry; std::getline(entries, entry, ',');) {
    std::erase(entry, ' ');
    int gpu = parse_gpu(entry);
    if (gpu < 0) break;  // an invalid entry hides itself and all that follow
    if (std::ranges::count(gpus, gpu)) return {};
    gpus.push_back(gpu);
  }
  return gpus;
}

}  // namespace

const Config& config() {
  static const Config* value = new Config{
      .gpus = std::min<int>(env_number("SIMGPU_GPUS"), kMaxGpus),
      .name = "Simulated " + env_text("SIMGPU_NAME"),
      .capability = int(env_number("SIMGPU_CAPABILITY")),
      .multiprocessors = int(env_number("SIMGPU_MULTIPROCESSORS")),
      .capacity = std::llround(env_fraction("SIMGPU_MEMORY_GIB") * 1024) * kMiB,
      .reserve = env_number("SIMGPU_RESERVE_MIB") * kMiB,
      .context_bytes = env_number("SIMGPU_CONTEXT_MIB") * kMiB,
      .kernel_bytes = env_number("SIMGPU_KERNEL_MIB") * kMiB,
      .handle_bytes = env_number("SIMGPU_HANDLE_MIB") * kMiB,
      .cudnn_workspace_bytes = env_number("SIMGPU_CUDNN_WORKSPACE_MIB") * kMiB,
      .nccl_bytes = env_number("SIMGPU_NCCL_MIB") * kMiB,
      .nccl_buffer_bytes = env_number("SIMGPU_NCCL_BUFFERS_MIB") * kMiB,
      .nccl_payload_limit = env_number("SIMGPU_NCCL_PAYLOAD_MIB") * kMiB,
      .nccl_timeout_s = int(env_number("SIMGPU_NCCL_TIMEOUT_S")),
      .driver_delay_ms = int(env_number("SIMGPU_DRIVER_DELAY_MS")),
      .state_dir = env_text("SIMGPU_STATE_DIR"),
      .log_path = env_text("SIMGPU_LOG"),
      .unlimited = env_number("SIMGPU_UNLIMITED") != 0,
      .no_peers = env_number("SIMGPU_NO_PEERS") != 0,
      .late_events = env_number("SIMGPU_LATE_EVENTS") != 0,
      .trace_contexts = !env_text("SIMGPU_TRACE_CONTEXTS").empty(),
      .trace_kernels = !env_text("SIMGPU_TRACE_KERNELS").empty(),
  };
  return *value;
}

const std::vector<int>& allowed_gpus() {
  static const auto* gpus = [] {
    auto* allowed = new std::vector<int>;
    std::string files = "," + env_text("SIMGPU_DEVICE_FILES") + ",";
    for (int gpu = 0; gpu < config().gpus; ++gpu)
      if (files == ",," || files.find("," + std::to_string(gpu) + ",") != files.npos) allowed->push_back(gpu);
    return allowed;
  }();
  return *gpus;
}

const std::vector<int>& visible_gpus() {
  static const auto* gpus = new std::vector<int>(parse_visible_gpus());
  return *gpus;
}

bool valid_device(int device) { return device >= 0 && device < int(visible_gpus().size()); }

std::array<unsigned char, 16> uuid_bytes(int gpu) {
  std::array<unsigned char, 16> bytes;
  bytes.fill(0xa0 + gpu);
  return bytes;
}

std::string uuid_string(int gpu) {
  std::string text = "GPU";
  auto bytes = uuid_bytes(gpu);
  for (int i = 0; i < 16; ++i) {
    if (i == 0 || i == 4 || i == 6 || i == 8 || i == 10) text += '-';
    text += "0123456789abcdef"[bytes[i] >> 4];
    text += "0123456789abcdef"[bytes[i] & 15];
  }
  return text;
}

std::string pci_bus_id(int gpu) {
  char text[32];
  snprintf(text, sizeof text, "0000:%02X:00.0", pci_bus(gpu));
  return text;
}

void die(const std::string& message) {
  fprintf(stderr, "simgpu: %s\n", message.c_str());
  abort();
}

}  // namespace sim
