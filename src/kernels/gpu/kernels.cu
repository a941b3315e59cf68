// All the kernels, which `build.rs` compiles into one module. Each is launched on a flat grid.
#define KERNEL extern "C" __global__ void

__device__ inline size_t thread_number() { return size_t(blockIdx.x) * blockDim.x + threadIdx.x; }

// The sum of `x` over an aligned group of this many threads of a warp.
template <unsigned THREADS>
__device__ inline float sum_over(float x) {
    const unsigned group = (0xffffffffu >> (32 - THREADS)) << (threadIdx.x % 32 / THREADS * THREADS);
#pragma unroll
    for (unsigned step = THREADS / 2; step > 0; step /= 2) x += __shfl_xor_sync(group, x, step);
    return x;
}

#include "rows.cuh"

#include "adam.cuh"
#include "attention.cuh"
#include "half.cuh"
