#include "core.h"

#include <sys/syscall.h>
#include <unistd.h>

#include <deque>
#include <unordered_map>

#include "channel.h"

namespace memtrace {

Lock g_lock;
std::atomic<bool> g_recording, g_allocations, g_started, g_failed;
int32_t g_step;
ThreadSlot g_thread_slots[256];

namespace {

constexpr size_t kMaxNames = 1 << 16;

int64_t clock_offset;

auto& texts = *new std::deque<std::string>(1);
auto& names = *new std::unordered_map<std::string_view, Name>;

thread_local Thread t_thread;

// The next thread may get the same identity.
void release_slot(void* slot) { static_cast<ThreadSlot*>(slot)->owner = 0; }

pthread_key_t slot_key;
const bool has_slot_key = pthread_key_create(&slot_key, release_slot) == 0;

void after_fork_in_child() {
  for (ThreadSlot& slot : g_thread_slots) slot.owner = 0;
  g_recording = g_allocations = g_started = false;
  use_channel(nullptr);
  t_thread.os_id = 0;
  g_lock.unlock();
}

}  // namespace

int32_t os_thread_id() { return syscall(SYS_gettid); }

// A thread tries for its slot once, so that it does not take it again while it ends.
__attribute__((noinline, cold)) Thread& find_thread() noexcept {
  if (t_thread.os_id) return t_thread;
  t_thread.os_id = os_thread_id();
  ThreadSlot& slot = slot_of_thread(thread_identity());
  if (uintptr_t none = 0; has_slot_key && slot.owner.compare_exchange_strong(none, thread_identity())) {
    slot.thread = &t_thread;
    if (pthread_setspecific(slot_key, &slot)) release_slot(&slot);
  }
  return t_thread;
}

__attribute__((noinline, cold)) void Lock::wait() {
  for (int tries = 0; held_.load(std::memory_order_relaxed) || held_.exchange(true, std::memory_order_acquire); ++tries)
    if (tries > 1000) usleep(20);  // the holder is not running, or is copying a checkpoint
}

void set_clock_offset(int64_t offset_ns) { clock_offset = offset_ns; }

int64_t now_ns() {
  timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1'000'000'000LL + time.tv_nsec + clock_offset;
}

Name intern(std::string_view text) {
  if (text.empty()) return 0;
  if (auto found = names.find(text); found != names.end()) return found->second;
  if (texts.size() >= kMaxNames) {
    note_missing("names", "the job used more than 65,536 distinct modules, regions and shapes; later ones are null");
    return 0;
  }
  texts.emplace_back(text);
  return names[texts.back()] = texts.size() - 1;
}

const std::string& text_of(Name name) { return texts[name]; }

void guard_against_fork() {
  pthread_atfork([] { g_lock.lock(); }, [] { g_lock.unlock(); }, after_fork_in_child);
}

}  // namespace memtrace
