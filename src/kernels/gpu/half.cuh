// Scoring in f16.
#include <cuda_fp16.h>

// Eight halves, read or written in one instruction.
struct alignas(16) Eight {
    __half values[8];
};

// Attention over texts that lie end to end, with no padding and no matrix of scores.
//
// A block takes one head of consecutive tokens. It brings the keys and values of their texts into shared
// memory a tile at a time, and converts each only once. A thread keeps one token's query and context in
// registers, and goes through its own text's part of each tile with a running softmax.
template <int SIZE>
__device__ void attend_half(Eight *context, const Eight *qkv, const unsigned *spans, unsigned tokens, unsigned heads) {
    constexpr unsigned PARTS = SIZE / 8, TILE = 64;
    __shared__ alignas(16) float tile[TILE][2 * SIZE];
    const unsigned blocks = gridDim.x / heads, first = blockIdx.x % blocks * blockDim.x;
    const unsigned last = min(first + blockDim.x, tokens) - 1, token = min(first + threadIdx.x, last);
    const size_t width = heads * PARTS, head = blockIdx.x / blocks * PARTS;

    float query[SIZE], sums[SIZE] = {}, top = -INFINITY, total = 0;
#pragma unroll
    for (int part = 0; part < PARTS; part++) {
        const Eight own = qkv[token * 3 * width + head + part];
#pragma unroll
        for (int i = 0; i < 8; i++) query[8 * part + i] = __half2float(own.values[i]) * rsqrtf(SIZE);
    }
    // The threads past the last token only help to fill the tiles.
    const bool has_token = first + threadIdx.x == token;
    const unsigned own_start = spans[2 * token], own_end = has_token ? spans[2 * token + 1] : 0;
    for (unsigned start = spans[2 * first], stop = spans[2 * last + 1]; start < stop; start += TILE) {
        const unsigned end = min(start + TILE, stop);
        __syncthreads();
        for (unsigned place = threadIdx.x; place < (end - start) * 2 * PARTS; place += blockDim.x) {
            const unsigned row = place / (2 * PARTS), part = place % (2 * PARTS);
            const Eight eight = qkv[((start + row) * 3 + 1 + part / PARTS) * width + head + part % PARTS];
#pragma unroll
            for (int i = 0; i < 8; i++) tile[row][8 * part + i] = __half2float(eight.values[i]);
        }
        __syncthreads();
        for (unsigned other = max(start, own_start); other < min(end, own_end); other++) {
            const float *key = tile[other - start], *value = key + SIZE;
            float score = 0;
#pragma unroll
            for (int i = 0; i < SIZE; i++) score += query[i] * key[i];
            if (score > top) {
                const float kept = __expf(top - score);
                top = score;
                total *= kept;
#pragma unroll
                for (int i = 0; i < SIZE; i++) sums[i] *= kept;
            }
            const float weight = __expf(score - top);
            total += weight;
#pragma unroll
            for (int i = 0; i < SIZE; i++) sums[i] += weight * value[i];
        }
    }
    if (!has_token) return;
#pragma unroll
    for (int part = 0; part < PARTS; part++) {
        Eight result;
#pragma unroll
        for (int i = 0; i < 8; i++) result.values[i] = __float2half(sums[8 * part + i] / total);
        context[token * width + head + part] = result;
    }
}

KERNEL attend_half_32(Eight *context, const Eight *qkv, const unsigned *spans, unsigned tokens, unsigned heads, unsigned) {
    attend_half<32>(context, qkv, spans, tokens, heads);
}

KERNEL attend_half_64(Eight *context, const Eight *qkv, const unsigned *spans, unsigned tokens, unsigned heads, unsigned) {
    attend_half<64>(context, qkv, spans, tokens, heads);
}

KERNEL add_half_bias(__half *x, const __half *bias, unsigned has_gelu, unsigned rows, unsigned width) {
    TAKE_A_ROW;
#pragma unroll 4
    EACH_COLUMN {
        const float sum = __half2float(x[start + column]) + __half2float(bias[column]);
        x[start + column] = __float2half(has_gelu ? sum * normcdff(sum) : sum);
    }
}
