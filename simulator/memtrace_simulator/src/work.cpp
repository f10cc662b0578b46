#include "work.h"

#include <algorithm>

#include "context.h"
#include "machine.h"
#include "nccl_transfers.h"

namespace sim {
namespace {

thread_local bool is_computing = false;

// The parts of an operation's buffer are listed in the order of their addresses.
Buffer whole_of(const std::vector<Transfer>& parts) {
  if (parts.empty()) return {};
  return {parts.front().data, size_t(parts.back().data - parts.front().data) + parts.back().bytes};
}

void move_to(char* data, std::vector<Transfer>& parts) {
  const char* start = whole_of(parts).data;
  for (Transfer& part : parts) part.data = data + (part.data - start);
}

}  // namespace

void count_work(cudaStream_t stream) {
  count_work();
  auto status = cudaStreamCaptureStatusNone;
  if (observer && !is_default_stream(stream)) cudaStreamIsCapturing(stream, &status);
  work.is_captured = status != cudaStreamCaptureStatusNone;
}

void exchange_values(std::vector<Operation>& operations) {
  if (!observer) return;
  for (Operation& op : operations) {
    size_t payload = (op.receives.empty() ? op.sends : op.receives).at(0).bytes;
    if (config().no_peers) payload *= std::max<size_t>(op.receives.size(), 1);
    Exchange exchange{whole_of(op.sends), whole_of(op.receives), op.name != "ncclSendRecv", !config().no_peers,
                      payload <= config().nccl_payload_limit};
    op.values = observer->exchange(exchange);
    move_to(exchange.sent.data, op.sends);
    move_to(exchange.received.data, op.receives);
  }
}

}  // namespace sim

extern "C" {

void simgpu_attach(const sim::Observer* observer) { sim::observer = observer; }
const sim::Work* simgpu_work() { return &sim::work; }
bool simgpu_is_computing() { return sim::is_computing; }
void simgpu_set_computing(bool is_computing) { sim::is_computing = is_computing; }

}  // extern "C"
