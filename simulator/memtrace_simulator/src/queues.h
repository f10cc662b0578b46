// The work that streams have yet to do. Only NCCL's takes time, so a stream with none pending does the rest at once.
#pragma once
#include <cuda_runtime_api.h>

#include <atomic>
#include <functional>
#include <memory>

namespace sim::queues {

// Stands for a piece of work. Null if that is long done.
using Ticket = std::shared_ptr<std::atomic<bool>>;
inline bool is_done(const Ticket& ticket) { return !ticket || *ticket; }

// Once the stream's earlier work is done, another thread calls `attempt` until it says that it has finished.
Ticket add(cudaStream_t stream, int device, std::function<bool()> attempt);
Ticket last_of(cudaStream_t stream);
void run_in_turn(cudaStream_t stream, std::function<void()> work);

void wait_for(const Ticket& ticket);
void wait_for_device(int device);

}  // namespace sim::queues
