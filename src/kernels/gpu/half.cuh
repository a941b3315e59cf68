// Scoring in f16.
#include <cuda_fp16.h>

// Eight halves, read or written in one instruction.
struct alignas(16) Eight {
    __half values[8];
};

// Attention over texts that lie end to end, with no padding and no matrix of scores.
//
// A thread takes one token and one head, and keeps the query and the context in registers while it
// walks its text's keys with a running softmax. Neighbouring threads mostly share a text, so they
// read the same key at the same time.
template <int SIZE>
__device__ void attend_half(Eight *context, const Eight *qkv, const unsigned *spans, unsigned tokens, unsigned heads) {
    constexpr int PARTS = SIZE / 8;
    const unsigned token = thread_number() % tokens;
    const size_t width = heads * PARTS, head = thread_number() / tokens * PARTS;
    if (head >= width) return;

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
