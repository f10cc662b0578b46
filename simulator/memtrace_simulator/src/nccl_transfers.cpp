// Payloads above the configured limit are dropped: the ranks still meet, but the bytes do not move.
#include "nccl_transfers.h"

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <map>
#include <mutex>
#include <utility>

#include "accounting.h"
#include "machine.h"
#include "memory.h"
#include "work.h"

namespace sim {
namespace {

constexpr size_t kBufferedBytes = 4 * kMiB;  // NCCL_BUFFSIZE. A larger send lasts until it has been received

thread_local int group_depth = 0;
thread_local std::vector<Operation> grouped;

size_t payload_of(size_t bytes) { return bytes <= config().nccl_payload_limit ? bytes : 0; }

template <class T>
void combine_as(const Transfer& transfer, std::string_view payload, int ranks) {
  bool last = transfer.reduction.position == ranks - 1;
  for (size_t at = 0; at + sizeof(T) <= payload.size(); at += sizeof(T)) {
    T& total = *reinterpret_cast<T*>(transfer.data + at);
    T value;
    memcpy(&value, payload.data() + at, sizeof value);
    switch (transfer.reduction.op) {
      case ncclProd: total *= value; break;
      case ncclMax: total = std::max(total, value); break;
      case ncclMin: total = std::min(total, value); break;
      case ncclAvg: total = (total + value) / (last ? ranks : 1); break;
      default: total += value;
    }
  }
}

void deliver(const Transfer& transfer, std::string_view payload, int ranks) {
  if (transfer.reduction.position == 0) return memory::copy(transfer.data, payload.data(), payload.size());
  switch (transfer.reduction.type) {
    case ncclInt8: return combine_as<int8_t>(transfer, payload, ranks);
    case ncclUint8: return combine_as<uint8_t>(transfer, payload, ranks);
    case ncclInt32: return combine_as<int32_t>(transfer, payload, ranks);
    case ncclUint32: return combine_as<uint32_t>(transfer, payload, ranks);
    case ncclInt64: return combine_as<int64_t>(transfer, payload, ranks);
    case ncclUint64: return combine_as<uint64_t>(transfer, payload, ranks);
    case ncclFloat32: return combine_as<float>(transfer, payload, ranks);
    case ncclFloat64: return combine_as<double>(transfer, payload, ranks);
    default: return;  // narrower floats keep rank 0's value
  }
}

Mailbox& mailbox_of(const Operation& op) { return op.algorithm.empty() ? op.comm->pairs : op.comm->collectives; }

// The operations of one communicator in one group. NCCL checks nothing: a rank that is sent too little, or
// something else, waits for ever, and one that is sent too much or another type goes on with wrong data.
struct Launch {
  std::vector<Operation> operations;
  std::vector<queues::Ticket> after;
  bool has_sent = false, is_lost = false;

  bool operator()() {
    if (operations[0].comm->is_aborted) return true;
    if (is_lost || !std::ranges::all_of(after, queues::is_done)) return false;
    if (!std::exchange(has_sent, true)) std::ranges::for_each(operations, send);
    return std::ranges::all_of(operations, [&](Operation& op) { return receive(op); }) &&
           std::ranges::all_of(operations, is_received);
  }

  static void send(const Operation& op) {
    for (const Transfer& t : op.sends)
      mailbox_of(op).send(t.peer, (std::to_string(t.bytes) + op.name + ":").append(t.data, payload_of(t.bytes)));
  }

  bool receive(Operation& op) {
    for (; !op.receives.empty(); op.receives.erase(op.receives.begin())) {
      const Transfer& transfer = op.receives.front();
      auto message = mailbox_of(op).take(transfer.peer);
      if (!message) return false;
      size_t digits, bytes = std::stoull(*message, &digits);
      std::string_view rest = std::string_view(*message).substr(digits);
      if ((is_lost = bytes < transfer.bytes || !rest.starts_with(op.name + ":"))) return false;
      deliver(transfer, rest.substr(op.name.size() + 1, transfer.bytes), op.comm->size);
    }
    return true;
  }

  static bool is_received(const Operation& op) {
    return std::ranges::all_of(op.sends, [&](auto& t) { return t.bytes <= kBufferedBytes || mailbox_of(op).is_all_taken(t.peer); });
  }
};

// With no peers, each is taken to do what this rank does. So an operation that only receives gets what one of its kind and
// size in the same group sends: an all-gather can be a broadcast from each rank. Any other leaves its buffer as it is.
void imitate_peers(std::vector<Operation>& operations) {
  std::map<std::pair<std::string, size_t>, char*> sent;
  for (const Operation& op : operations)
    if (!op.sends.empty()) sent[{op.name, op.sends[0].bytes}] = op.sends[0].data;
  for (Operation& op : operations)
    if (op.sends.empty() && !op.receives.empty())
      if (char* data = sent[{op.name, op.receives[0].bytes}]) op.sends = {{op.comm->rank, data, op.receives[0].bytes}};
}

// Every peer's part is what this rank sends to itself.
void run_alone(const Operation& op) {
  auto own = std::ranges::find(op.sends, op.comm->rank, &Transfer::peer);
  if (own == op.sends.end() || !payload_of(own->bytes * op.receives.size())) return;
  const std::string payload(own->data, own->bytes);
  for (const Transfer& transfer : op.receives) deliver(transfer, payload, op.comm->size);
}

// An algorithm's or a peer's first use allocates buffers, and holds up the host until the other ranks get there too.
ncclResult_t connect(const std::vector<Operation>& operations) {
  std::vector<std::tuple<ncclComm_t, std::string, int>> awaited;
  for (const Operation& op : operations) {
    ncclComm_t comm = op.comm;
    std::map<std::string, std::vector<int>> wanted;
    if (op.algorithm.empty()) {
      for (auto& t : op.sends) wanted[std::to_string(comm->rank) + "to" + std::to_string(t.peer)] = {t.peer};
      for (auto& t : op.receives) wanted[std::to_string(t.peer) + "to" + std::to_string(comm->rank)] = {t.peer};
    } else {
      for (int peer = 0; peer < comm->size; ++peer) wanted[op.algorithm].push_back(peer);
    }
    for (const auto& [name, peers] : wanted) {
      if (peers == std::vector{comm->rank} || comm->connections.count(name)) continue;
      size_t bytes = config().nccl_buffer_bytes;
      if (bytes && !accounting::charge(gpu_of(comm->device), bytes, "nccl", op.name.c_str())) return nccl_out_of_memory(bytes);
      comm->bytes += bytes;
      comm->connections.insert(name);
      for (int peer : peers) {
        Mailbox(comm->name + "-" + name, comm->rank).send(peer, "");
        awaited.emplace_back(comm, name, peer);
      }
    }
  }
  for (const auto& [comm, name, peer] : awaited)
    if (!Mailbox(comm->name + "-" + name, comm->rank).receive(peer)) return nccl_timeout(comm, peer);
  return ncclSuccess;
}

// A communicator's launches run in turn. So do a GPU's collectives, whatever their streams: NCCL does not
// promise that those of two communicators can overlap.
ncclResult_t launch() {
  if (group_depth > 0) return ncclSuccess;
  std::vector<Operation> operations = std::exchange(grouped, {});
  if (config().no_peers) imitate_peers(operations);
  exchange_values(operations);
  if (config().no_peers) return std::ranges::for_each(operations, run_alone), ncclSuccess;
  if (ncclResult_t result = connect(operations)) return result;
  std::map<std::pair<int, std::string>, Launch> launches;
  for (Operation& op : operations) launches[{op.comm->device, op.comm->name}].operations.push_back(std::move(op));
  std::lock_guard guard(immortal<std::mutex>());
  for (auto& [key, each] : launches) {
    ncclComm_t comm = each.operations[0].comm;
    bool is_collective = !each.operations[0].algorithm.empty();
    queues::Ticket& last_collective = immortal<std::map<int, queues::Ticket>>()[comm->device];
    each.after = {comm->last_launch, is_collective ? last_collective : nullptr};
    comm->last_launch = queues::add(each.operations[0].stream, comm->device, each);
    if (is_collective) last_collective = comm->last_launch;
  }
  return ncclSuccess;
}

}  // namespace

ncclResult_t submit(Operation operation) {
  grouped.push_back(std::move(operation));
  return launch();
}

}  // namespace sim

extern "C" {

ncclResult_t ncclGroupStart() { return ++sim::group_depth, ncclSuccess; }

ncclResult_t ncclGroupEnd() {
  if (sim::group_depth == 0) return sim::nccl_fail(ncclInvalidUsage, "ncclGroupEnd: not in a group call");
  --sim::group_depth;
  return sim::launch();
}

}  // extern "C"
