// What NCCL does with the sends and receives that its operations consist of.
#pragma once
#include <string>
#include <vector>

#include "nccl_comm.h"

namespace sim {

// Combines a received payload into the destination.
struct Reduction {
  ncclDataType_t type;
  ncclRedOp_t op;
  int position;  // of this contribution: the first is copied, the rest are combined
};

struct Transfer {
  int peer;
  char* data;
  size_t bytes;
  Reduction reduction = {};
};

struct Operation {
  ncclComm_t comm;
  cudaStream_t stream;
  std::string name;       // ranks whose operations differ in it never finish
  std::string algorithm;  // each has buffers of its own. Empty for sends and receives, whose buffers go by peer
  std::vector<Transfer> sends, receives;
  std::shared_ptr<void> values = {};  // in a dry run, the memory that those point to
};

// Queues the operation on its stream, now or at the end of the open group.
ncclResult_t submit(Operation operation);

}  // namespace sim
