// NCCL sends from the shadows and receives into them, in its own time.
#pragma once
#include "observer.h"

namespace values {

std::shared_ptr<void> prepare_exchange(sim::Exchange& exchange);

}  // namespace values
