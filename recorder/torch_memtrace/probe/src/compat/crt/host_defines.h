// Stands in for nvcc's header of this name: the qualifiers that CUDA's headers use, as host code sees them.
#pragma once
#define CUDARTAPI
#define CUDARTAPI_CDECL
#define __host__
#define __device__
#define __device_builtin__
#define __cudart_builtin__
#define __forceinline__ inline __attribute__((always_inline))
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __builtin_align__(bytes) __align__(bytes)
#define __annotate__(what) __attribute__((what))
#define __CUDA_ARCH_HAS_FEATURE__(feature) 0
