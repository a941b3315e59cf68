// Each warp writes the sum of the squares of its share of `x`.
KERNEL sums_of_squares(float *sums, const float *x, unsigned count) {
    float sum = 0;
#pragma unroll 8
    for (size_t i = thread_number(); i < count; i += gridDim.x * blockDim.x) sum += x[i] * x[i];
    sum = sum_over<32>(sum);
    if (threadIdx.x % 32 == 0) sums[thread_number() / 32] = sum;
}

KERNEL adam(float *weights, float *mean, float *square, const float *gradient, float clip, float rate,
            float unbias, float beta_1, float beta_2, float epsilon, unsigned count) {
    const size_t i = thread_number();
    if (i >= count) return;
    const float clipped = gradient[i] * clip;
    const float first = beta_1 * mean[i] + (1 - beta_1) * clipped;
    const float second = beta_2 * square[i] + (1 - beta_2) * clipped * clipped;
    mean[i] = first;
    square[i] = second;
    weights[i] -= rate * first / (sqrtf(second * unbias) + epsilon);
}
