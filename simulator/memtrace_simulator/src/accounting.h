// Who holds how much memory on which GPU, shared by all processes on the machine.
#pragma once
#include <cstddef>
#include <vector>

namespace sim::accounting {

struct Usage {
  int pid;
  size_t bytes;
};

// Books memory to this process; false if the GPU has no room. `kind` (what the memory
// is for) and `call` (the API call responsible) go to the event log.
bool charge(int gpu, size_t bytes, const char* kind, const char* call);
void refund(int gpu, size_t bytes, const char* kind, const char* call);

// The live processes that hold memory on the GPU, by ascending pid.
std::vector<Usage> processes(int gpu);
size_t used(int gpu);  // at most the capacity

void log_event(const char* event, int gpu, size_t bytes, const char* kind, const char* call);

}  // namespace sim::accounting
