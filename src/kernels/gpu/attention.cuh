// Attention in f32, forward and backward, over texts that lie end to end.
//
// Eight threads share one token and one head, and each holds every eighth element of its vectors. No
// matrix of weights is kept: the backward pass computes each again from its row's `normaliser`.
#define EACH_PART _Pragma("unroll") for (int i = 0; i < PARTS; i++)

template <int PARTS>
struct Share {
    float parts[PARTS] = {};

    __device__ float dot(const Share &other) const {
        float sum = 0;
        EACH_PART sum += parts[i] * other.parts[i];
        return sum_over<8>(sum);
    }

    __device__ void add(float factor, const Share &other) { EACH_PART parts[i] += factor * other.parts[i]; }

    __device__ void scale(float factor) { EACH_PART parts[i] *= factor; }
};

// This thread's token and head. A matrix has a row of all the heads for each token, and three in `qkv`.
template <int PARTS>
struct Place {
    unsigned token, head, heads, size, lane;

    __device__ Place(unsigned tokens, unsigned heads, unsigned size)
        : token(thread_number() / 8 % tokens), head(thread_number() / 8 / tokens), heads(heads), size(size),
          lane(threadIdx.x % 8) {}

    __device__ size_t of(size_t row) const { return row * heads + head; }

    __device__ Share<PARTS> read(const float *matrix, size_t row) const {
        Share<PARTS> share;
        const float *vector = matrix + of(row) * size + lane;
        EACH_PART if (8 * i + lane < size) share.parts[i] = vector[8 * i];
        return share;
    }

    __device__ void write(float *matrix, size_t row, const Share<PARTS> &share) const {
        float *vector = matrix + of(row) * size + lane;
        EACH_PART if (8 * i + lane < size) vector[8 * i] = share.parts[i];
    }
};

template <int PARTS>
__device__ void attend_forward(float *context, float *normalisers, const float *qkv, const unsigned *spans,
                               unsigned tokens, unsigned heads, unsigned size) {
    const Place<PARTS> at(tokens, heads, size);
    if (at.head >= heads) return;
    Share<PARTS> query = at.read(qkv, 3 * at.token), sums;
    query.scale(rsqrtf(size));
    float top = -INFINITY, total = 0;
    for (unsigned other = spans[2 * at.token], end = spans[2 * at.token + 1]; other < end; other++) {
        const Share<PARTS> key = at.read(qkv, 3 * other + 1), value = at.read(qkv, 3 * other + 2);
        const float score = query.dot(key), higher = fmaxf(top, score);
        const float kept = __expf(top - higher), weight = __expf(score - higher);
        top = higher;
        total = total * kept + weight;
        sums.scale(kept);
        sums.add(weight, value);
    }
    sums.scale(1 / total);
    at.write(context, at.token, sums);
    if (at.lane == 0) normalisers[at.of(at.token)] = top + logf(total);
}

// Gives the gradient of the queries. It leaves in `means` what the gradient of the keys needs too.
template <int PARTS>
__device__ void attend_backward_queries(float *d_qkv, float *means, const float *grad, const float *context,
                                        const float *normalisers, const float *qkv, const unsigned *spans,
                                        unsigned tokens, unsigned heads, unsigned size) {
    const Place<PARTS> at(tokens, heads, size);
    if (at.head >= heads) return;
    const Share<PARTS> query = at.read(qkv, 3 * at.token), own = at.read(grad, at.token);
    const float scale = rsqrtf(size), normaliser = normalisers[at.of(at.token)];
    const float mean = own.dot(at.read(context, at.token));
    Share<PARTS> d_query;
    for (unsigned other = spans[2 * at.token], end = spans[2 * at.token + 1]; other < end; other++) {
        const Share<PARTS> key = at.read(qkv, 3 * other + 1), value = at.read(qkv, 3 * other + 2);
        const float weight = __expf(query.dot(key) * scale - normaliser);
        d_query.add(weight * (own.dot(value) - mean) * scale, key);
    }
    at.write(d_qkv, 3 * at.token, d_query);
    if (at.lane == 0) means[at.of(at.token)] = mean;
}

template <int PARTS>
__device__ void attend_backward_keys(float *d_qkv, const float *means, const float *grad,
                                     const float *normalisers, const float *qkv, const unsigned *spans,
                                     unsigned tokens, unsigned heads, unsigned size) {
    const Place<PARTS> at(tokens, heads, size);
    if (at.head >= heads) return;
    const Share<PARTS> key = at.read(qkv, 3 * at.token + 1), value = at.read(qkv, 3 * at.token + 2);
    const float scale = rsqrtf(size);
    Share<PARTS> d_key, d_value;
    for (unsigned other = spans[2 * at.token], end = spans[2 * at.token + 1]; other < end; other++) {
        const Share<PARTS> query = at.read(qkv, 3 * other), theirs = at.read(grad, other);
        const float normaliser = normalisers[at.of(other)], mean = means[at.of(other)];
        const float weight = __expf(query.dot(key) * scale - normaliser);
        d_value.add(weight, theirs);
        d_key.add(weight * (theirs.dot(value) - mean) * scale, query);
    }
    at.write(d_qkv, 3 * at.token + 1, d_key);
    at.write(d_qkv, 3 * at.token + 2, d_value);
}

#define SHAPE const float *qkv, const unsigned *spans, unsigned tokens, unsigned heads, unsigned size
#define FOR_HEADS_UP_TO(SIZE)                                                                                  \
    KERNEL attend_forward_##SIZE(float *context, float *normalisers, SHAPE) {                                  \
        attend_forward<SIZE / 8>(context, normalisers, qkv, spans, tokens, heads, size);                       \
    }                                                                                                          \
    KERNEL attend_backward_queries_##SIZE(float *d_qkv, float *means, const float *grad, const float *context, \
                                          const float *normalisers, SHAPE) {                                   \
        attend_backward_queries<SIZE / 8>(d_qkv, means, grad, context, normalisers, qkv, spans, tokens, heads, \
                                          size);                                                               \
    }                                                                                                          \
    KERNEL attend_backward_keys_##SIZE(float *d_qkv, const float *means, const float *grad,                    \
                                       const float *normalisers, SHAPE) {                                      \
        attend_backward_keys<SIZE / 8>(d_qkv, means, grad, normalisers, qkv, spans, tokens, heads, size);      \
    }

FOR_HEADS_UP_TO(32)
FOR_HEADS_UP_TO(64)
