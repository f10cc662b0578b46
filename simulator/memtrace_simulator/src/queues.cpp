#include "queues.h"

#include <algorithm>
#include <condition_variable>
#include <deque>
#include <map>
#include <mutex>
#include <thread>
#include <vector>

#include "context.h"
#include "machine.h"

namespace sim::queues {
namespace {

using namespace std::chrono_literals;

struct Work {
  int device;
  std::function<bool()> attempt;
  Ticket ticket;
};

using Key = std::pair<cudaStream_t, int>;
Key key_of(cudaStream_t stream, int device) { return is_default_stream(stream) ? Key{nullptr, device} : Key{stream, 0}; }

struct State {
  std::mutex mutex;
  std::condition_variable added, finished;
  std::map<Key, std::deque<Work>> queues;  // none is empty
  std::once_flag started;
};
std::atomic<bool> is_busy;

bool advance(State& state) {
  bool has_moved = false;
  for (auto& [key, queue] : state.queues)
    for (; !queue.empty() && queue.front().attempt(); has_moved = true) {
      *queue.front().ticket = true;
      queue.pop_front();
    }
  std::erase_if(state.queues, [](const auto& entry) { return entry.second.empty(); });
  is_busy = !state.queues.empty();
  return has_moved;
}

void act_as_the_gpus() {
  State& state = immortal<State>();
  std::unique_lock lock(state.mutex);
  for (auto pause = 50us;; pause = std::min(2 * pause, 5000us)) {
    state.added.wait(lock, [] { return is_busy.load(); });
    if (advance(state)) {
      state.finished.notify_all();
      pause = 50us;
    }
    if (state.added.wait_for(lock, pause) == std::cv_status::no_timeout) pause = 50us;
  }
}

}  // namespace

Ticket add(cudaStream_t stream, int device, std::function<bool()> attempt) {
  State& state = immortal<State>();
  std::call_once(state.started, [] { std::thread(act_as_the_gpus).detach(); });
  auto ticket = std::make_shared<std::atomic<bool>>(false);
  std::lock_guard guard(state.mutex);
  state.queues[key_of(stream, device)].push_back({device, std::move(attempt), ticket});
  is_busy = true;
  state.added.notify_one();
  return ticket;
}

Ticket last_of(cudaStream_t stream) {
  if (!is_busy) return nullptr;
  State& state = immortal<State>();
  std::lock_guard guard(state.mutex);
  auto found = state.queues.find(key_of(stream, current_device()));
  return found == state.queues.end() ? nullptr : found->second.back().ticket;
}

void run_in_turn(cudaStream_t stream, std::function<void()> work) {
  if (is_done(last_of(stream))) return work();
  add(stream, current_device(), [work = std::move(work)] { return work(), true; });
}

void wait_for(const Ticket& ticket) {
  if (is_done(ticket)) return;
  State& state = immortal<State>();
  std::unique_lock lock(state.mutex);
  state.finished.wait(lock, [&] { return is_done(ticket); });
}

void wait_for_device(int device) {
  if (!is_busy) return;
  State& state = immortal<State>();
  std::vector<Ticket> tickets;
  std::unique_lock lock(state.mutex);
  for (const auto& [key, queue] : state.queues)
    for (const Work& work : queue)
      if (work.device == device) tickets.push_back(work.ticket);
  state.finished.wait(lock, [&] { return std::ranges::all_of(tickets, is_done); });
}

}  // namespace sim::queues
