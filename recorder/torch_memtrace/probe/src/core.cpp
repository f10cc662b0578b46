#include "core.h"

#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <chrono>
#include <condition_variable>
#include <deque>
#include <set>
#include <unordered_map>
#include <utility>

namespace memtrace {

Lock g_lock;
std::atomic<bool> g_recording, g_allocations, g_started, g_failed;
int32_t g_step;

namespace {

constexpr size_t kMaxNames = 1 << 16;
constexpr size_t kMaxNotes = 30'000;
// A model may make thousands of large allocations a second, and each write has a fixed cost.
constexpr auto kShortestPause = std::chrono::milliseconds(15);

int64_t clock_offset;

// Here and elsewhere state is never destroyed, because tensors are still freed during exit.
auto& texts = *new std::deque<std::string>(1);
auto& names = *new std::unordered_map<std::string_view, Name>;
auto& notes = *new std::vector<Note>;
auto& already_missing = *new std::set<std::string>;
auto* work_arrived = new std::condition_variable_any;
Urgency wanted = Urgency::None;

void after_fork_in_child() {
  g_recording = g_allocations = g_started = false;
  work_arrived = new std::condition_variable_any;  // the parent's writer is waiting on the old one
  t_thread.os_id = 0;
  g_lock.unlock();
}

}  // namespace

int32_t os_thread_id() { return syscall(SYS_gettid); }

void Lock::wait() {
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

bool room_for_notes(size_t count) { return notes.size() + count <= kMaxNotes; }

void note(const char* table, std::vector<Value> values) {
  if (room_for_notes(1))
    notes.push_back({table, std::move(values)});
  else
    note_missing(table, "rows were dropped because the writer fell behind");
  if (notes.size() >= kMaxNotes / 8) wake_writer(Urgency::Now);
}

void note_missing(const char* what, const char* why) {
  if (already_missing.insert(what).second) notes.push_back({"missing", {std::string(what), std::string(why)}});
}

std::vector<Note> take_notes() { return std::exchange(notes, {}); }

void reset_notes() {
  notes.clear();
  already_missing.clear();
}

void wake_writer(Urgency urgency) {
  if (urgency <= wanted) return;
  wanted = urgency;
  work_arrived->notify_one();
}

void wait_for_work(std::unique_lock<Lock>& held, double seconds) {
  using Clock = std::chrono::steady_clock;
  static Clock::time_point last_woken;
  if (seconds > 0) {
    work_arrived->wait_for(held, std::chrono::duration<double>(seconds), [] { return wanted != Urgency::None; });
    work_arrived->wait_until(held, last_woken + kShortestPause, [] { return wanted == Urgency::Now; });
  }
  last_woken = Clock::now();
  wanted = Urgency::None;
}

void guard_against_fork() {
  pthread_atfork([] { g_lock.lock(); }, [] { g_lock.unlock(); }, after_fork_in_child);
}

}  // namespace memtrace
