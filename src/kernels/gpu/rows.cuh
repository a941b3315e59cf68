// Work on the rows of a matrix. Unless a kernel takes one `count`, a warp takes each row.
#define TAKE_A_ROW                              \
    const size_t row = thread_number() / 32;    \
    if (row >= rows) return;                    \
    const size_t start = row * width
#define EACH_COLUMN for (unsigned column = threadIdx.x % 32; column < width; column += 32)

// The hash of `Dropout::apply`, so that a GPU drops the elements that a CPU would.
__device__ inline float dropout_gain(unsigned place, float rate) {
    unsigned hash = place * 0x9E3779B1u;
    hash = (hash ^ (hash >> 15)) * 0x85EBCA6Bu;
    hash = (hash ^ (hash >> 13)) * 0xC2B2AE35u;
    return (hash >> 16) < unsigned(rate * 65536.0f) ? 0.0f : 1.0f / (1.0f - rate);
}

KERNEL dropout_mask(float *mask, const unsigned *seeds, float rate, unsigned rows, unsigned width) {
    TAKE_A_ROW;
    EACH_COLUMN mask[start + column] = dropout_gain(seeds[row] + column, rate);
}

KERNEL repeat_row(float *y, const float *bias, unsigned rows, unsigned width) {
    TAKE_A_ROW;
    EACH_COLUMN y[start + column] = bias[column];
}

// y = gelu(x + bias). It leaves the sum in `x`.
KERNEL add_gelu(float *y, float *x, const float *bias, unsigned rows, unsigned width) {
    TAKE_A_ROW;
    EACH_COLUMN {
        const float sum = x[start + column] += bias[column];
        y[start + column] = sum * normcdff(sum);
    }
}

KERNEL gelu_backward(float *grad, const float *x, unsigned count) {
    const size_t i = thread_number();
    if (i < count) grad[i] *= normcdff(x[i]) + x[i] * 0.3989423f * expf(-0.5f * x[i] * x[i]);
}

// y = norm(x + dropout(change + bias)). It leaves the standardised sum in `change`.
KERNEL add_norm(float *y, float *change, float *factors, const float *x, const float *bias, const float *scale,
                const float *shift, float epsilon, unsigned seed, float rate, unsigned rows, unsigned width) {
    TAKE_A_ROW;
    float sum = 0, squares = 0;
    EACH_COLUMN {
        const size_t i = start + column;
        change[i] = x[i] + (change[i] + bias[column]) * dropout_gain(seed + unsigned(i), rate);
        sum += change[i];
    }
    const float mean = sum_over<32>(sum) / width;
    EACH_COLUMN squares += (change[start + column] - mean) * (change[start + column] - mean);
    const float factor = rsqrtf(sum_over<32>(squares) / width + epsilon);
    if (threadIdx.x % 32 == 0) factors[row] = factor;
    EACH_COLUMN {
        const size_t i = start + column;
        change[i] = (change[i] - mean) * factor;
        y[i] = change[i] * scale[column] + shift[column];
    }
}

KERNEL add_norm_backward(float *d_x, float *d_change, const float *grad, const float *standardised,
                         const float *factors, const float *scale, unsigned seed, float rate,
                         unsigned rows, unsigned width) {
    TAKE_A_ROW;
    float mean = 0, along = 0;
    EACH_COLUMN {
        const float scaled = grad[start + column] * scale[column];
        mean += scaled;
        along += scaled * standardised[start + column];
    }
    mean = sum_over<32>(mean) / width;
    along = sum_over<32>(along) / width;
    EACH_COLUMN {
        const size_t i = start + column;
        d_x[i] = (grad[i] * scale[column] - mean - standardised[i] * along) * factors[row];
        d_change[i] = d_x[i] * dropout_gain(seed + unsigned(i), rate);
    }
}

// `uses` has a pair for each row of `grad`: the row of the table that it read, and its own number. The
// pairs are sorted, and the first that names a row of the table sums them all, always in one order.
KERNEL select_rows_backward(float *d_table, const float *grad, const unsigned *uses, unsigned rows, unsigned width) {
    const size_t first = thread_number() / width, column = thread_number() % width;
    if (first >= rows || (first > 0 && uses[2 * first - 2] == uses[2 * first])) return;
    float sum = 0;
    for (size_t use = first; use < rows && uses[2 * use] == uses[2 * first]; use++)
        sum += grad[size_t(uses[2 * use + 1]) * width + column];
    d_table[size_t(uses[2 * first]) * width + column] = sum;
}
