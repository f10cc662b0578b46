// cuDNN's handles, which take GPU memory outside the allocator.
#include <cudnn.h>

#include "cuda_calls.h"

namespace memtrace {

Coverage watch_cudnn_handles() { return MEASURE("library", cudnnCreate); }

}  // namespace memtrace
