// Attention over texts that lie end to end, with no padding and no matrix of scores.
//
// A thread takes one token and one head, and keeps the query and the context in registers while it
// walks its text's keys with a running softmax. Neighbouring threads mostly share a text, so they
// read the same key at the same time.
#include <cuda_fp16.h>

// Eight halves, read or written in one instruction.
struct alignas(16) Eight {
    __half values[8];
};

template <int SIZE>
__device__ void attend(const Eight *qkv, const unsigned *spans, Eight *context, unsigned tokens) {
    constexpr int PARTS = SIZE / 8;
    const unsigned token = blockIdx.x * blockDim.x + threadIdx.x;
    if (token >= tokens) return;
    const size_t width = gridDim.y * PARTS, head = blockIdx.y * PARTS;

    float query[SIZE], sums[SIZE], top = -INFINITY, total = 0;
#pragma unroll
    for (int part = 0; part < PARTS; part++) {
        const Eight own = qkv[token * 3 * width + head + part];
#pragma unroll
        for (int i = 0; i < 8; i++) {
            query[8 * part + i] = __half2float(own.values[i]) * rsqrtf(SIZE);
            sums[8 * part + i] = 0;
        }
    }
    for (unsigned other = spans[2 * token]; other < spans[2 * token + 1]; other++) {
        const Eight *keys = qkv + (other * 3 + 1) * width + head, *values = keys + width;
        float score = 0;
#pragma unroll
        for (int part = 0; part < PARTS; part++) {
            const Eight key = keys[part];
#pragma unroll
            for (int i = 0; i < 8; i++) score += query[8 * part + i] * __half2float(key.values[i]);
        }
        const float higher = fmaxf(top, score);
        const float kept = __expf(top - higher), weight = __expf(score - higher);
        top = higher;
        total = total * kept + weight;
#pragma unroll
        for (int part = 0; part < PARTS; part++) {
            const Eight value = values[part];
#pragma unroll
            for (int i = 0; i < 8; i++)
                sums[8 * part + i] = sums[8 * part + i] * kept + weight * __half2float(value.values[i]);
        }
    }
#pragma unroll
    for (int part = 0; part < PARTS; part++) {
        Eight result;
#pragma unroll
        for (int i = 0; i < 8; i++) result.values[i] = __float2half(sums[8 * part + i] / total);
        context[token * width + head + part] = result;
    }
}

extern "C" __global__ void attend_32(const Eight *qkv, const unsigned *spans, Eight *context, unsigned tokens) {
    attend<32>(qkv, spans, context, tokens);
}

extern "C" __global__ void attend_64(const Eight *qkv, const unsigned *spans, Eight *context, unsigned tokens) {
    attend<64>(qkv, spans, context, tokens);
}
