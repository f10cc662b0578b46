// PyTorch's wheels bring CUDA's headers without the two that belong to nvcc. This one only checks the
// host compiler's version.
#pragma once
