// Memory use is kept in a memory-mapped file with one slot per process. A process owns its slot
// by holding a POSIX record lock on it. The kernel drops that lock however the process
// ends, so the memory of dead processes disappears without any cleanup.
#include "accounting.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <mutex>
#include <string_view>

#include "machine.h"

namespace sim::accounting {
namespace {

constexpr size_t kLargestRequest = size_t{1} << 44;  // the host has no address space for much more
constexpr int kSlots = 256;
constexpr int kTableLock = kSlots;  // lock i guards slot i; this one guards the whole table

struct Slot {
  int pid;
  size_t bytes[kMaxGpus];
};

void write_log(int pid, const char* event, int gpu, size_t bytes, const char* kind, const char* call) {
  if (config().log_path.empty()) return;
  static int fd = open(config().log_path.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0644);
  if (fd < 0) die("cannot open " + config().log_path);
  dprintf(fd, R"({"pid": %d, "tid": %d, "event": "%s", "gpu": %d, "bytes": %zu, "kind": "%s", "call": "%s"})" "\n",
          pid, gettid(), event, gpu, bytes, kind, call);
}

class Table {
 public:
  Table() {
    std::string path = config().state_dir + "/accounting";
    size_t size = kSlots * sizeof(Slot);
    fd_ = open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (fd_ < 0 || ftruncate(fd_, size) != 0) die("cannot create " + path);
    slots_ = static_cast<Slot*>(mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd_, 0));
    if (slots_ == MAP_FAILED) die("cannot map " + path);
  }

  // Excludes other threads and other processes. The methods below need it held.
  void lock() {
    mutex_.lock();
    while (!set_lock(kTableLock, F_SETLKW, F_WRLCK))
      if (errno != EINTR) die("cannot lock the accounting file");
  }
  void unlock() {
    set_lock(kTableLock, F_SETLK, F_UNLCK);
    mutex_.unlock();
  }

  Slot& own_slot() {
    if (owner_ == getpid()) return slots_[own_];
    for (own_ = 0; own_ < kSlots; ++own_) {
      if (!set_lock(own_, F_SETLK, F_WRLCK)) continue;
      owner_ = getpid();
      return slots_[own_] = Slot{owner_, {}};
    }
    die("too many processes");
  }

  // So that the log shows which processes held memory at the same time.
  void log_exits() {
    for (int i = 0; i < kSlots; ++i) {
      if (!slots_[i].pid || alive(i)) continue;
      for (int gpu = 0; gpu < kMaxGpus; ++gpu)
        if (slots_[i].bytes[gpu]) write_log(slots_[i].pid, "exit", gpu, slots_[i].bytes[gpu], "", "");
      slots_[i] = {};
    }
  }

  std::vector<Usage> processes(int gpu) {
    std::vector<Usage> result;
    for (int i = 0; i < kSlots; ++i)
      if (slots_[i].bytes[gpu] && alive(i)) result.push_back({slots_[i].pid, slots_[i].bytes[gpu]});
    std::ranges::sort(result, {}, &Usage::pid);
    return result;
  }

  size_t used(int gpu) {
    size_t total = 0;
    for (const Usage& usage : processes(gpu)) total += usage.bytes;
    return total;
  }

 private:
  bool set_lock(int index, int command, short type) {
    struct flock range = {type, SEEK_SET, index, 1, 0};
    return fcntl(fd_, command, &range) == 0;
  }

  bool alive(int index) {
    if (owner_ == getpid() && index == own_) return true;  // F_GETLK hides our own locks
    struct flock range = {F_WRLCK, SEEK_SET, index, 1, 0};
    return fcntl(fd_, F_GETLK, &range) == 0 && range.l_type != F_UNLCK;
  }

  std::mutex mutex_;
  int fd_;
  Slot* slots_;
  int own_ = 0;
  int owner_ = 0;  // the pid that claimed own_; differs from ours after a fork
};

// A real driver's call lasts longer than the change that NVML sees.
struct Delay {
  explicit Delay(std::string_view kind) : microseconds(kind == "memory" ? 1000 * config().driver_delay_ms : 0) { wait(); }
  ~Delay() { wait(); }
  void wait() const {
    if (microseconds) usleep(microseconds);
  }
  int microseconds;
};

}  // namespace

void log_event(const char* event, int gpu, size_t bytes, const char* kind, const char* call) {
  write_log(getpid(), event, gpu, bytes, kind, call);
}

bool charge(int gpu, size_t bytes, const char* kind, const char* call) {
  Delay delay(kind);
  Table& table = immortal<Table>();
  std::lock_guard guard(table);
  table.log_exits();
  bool fits = bytes <= (config().unlimited ? kLargestRequest : config().capacity - table.used(gpu));
  if (fits) table.own_slot().bytes[gpu] += bytes;
  log_event(fits ? "alloc" : "oom", gpu, bytes, kind, call);
  return fits;
}

void refund(int gpu, size_t bytes, const char* kind, const char* call) {
  Delay delay(kind);
  Table& table = immortal<Table>();
  std::lock_guard guard(table);
  size_t& held = table.own_slot().bytes[gpu];
  held -= std::min(held, bytes);  // a forked child frees what its parent was charged for
  log_event("free", gpu, bytes, kind, call);
}

std::vector<Usage> processes(int gpu) {
  Table& table = immortal<Table>();
  std::lock_guard guard(table);
  return table.processes(gpu);
}

size_t used(int gpu) {
  Table& table = immortal<Table>();
  std::lock_guard guard(table);
  return std::min(table.used(gpu), config().capacity);
}

}  // namespace sim::accounting
