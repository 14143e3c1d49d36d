// All the pieces of one output at once, in words of `BYTES`. `mod.rs` is the other half. A thread finds
// the source of one word, and then of others further along one axis, which mostly lie in the same piece.

using Word = axten_words::Word<BYTES>;

constexpr int RANK = 6, INPUTS = 64, SPANS = INPUTS + RANK, BATCH = BYTES < 16 ? 8 : 4;

// It lasts until the next one starts. The constant's `source` is above every input's.
struct Span {
    i32 start, from, step;
    u32 source;
};

struct Axis {
    // Threads cover `covered` of its indices.
    u32 len, covered;
    i32 stride;
    u32 first_span, spans;
};

struct Input {
    const Word *first;
    i32 strides[RANK];
};

struct Job {
    alignas(16) Word value[16 / BYTES];
    Word *out;
    u32 threads, rank;
    // The axis along which a thread takes its turns.
    u32 turning;
    // Innermost first.
    Axis axes[RANK];
    Span spans[SPANS];
    Input inputs[INPUTS];
};

// The span that holds an index, and in `end` where that ends.
__device__ inline Span find(const Job &job, const Axis &axis, i32 at, i32 &end) {
    u32 low = axis.first_span;
    end = axis.len;
#pragma unroll 1
    for (u32 left = axis.spans; left > 1; left -= left / 2) {
        const i32 start = job.spans[low + left / 2].start;
        if (start <= at) low += left / 2;
        else end = start;
    }
    return job.spans[low];
}

extern "C" __global__ void __launch_bounds__(256) pieces(const Job job) {
    u32 rest = blockIdx.x * blockDim.x + threadIdx.x, source = 0;
    if (rest >= job.threads) return;
    const Axis &turning = job.axes[job.turning];
    i32 from[RANK] = {}, at = 0, end;
    Word *out = job.out;
#pragma unroll
    for (u32 nth = 0; nth < RANK; nth++) {
        if (nth >= job.rank) break;
        const Axis &axis = job.axes[nth];
        const i32 index = rest % axis.covered;
        rest /= axis.covered;
        if (nth == job.turning) {
            at = index;
            continue;
        }
        const Span span = find(job, axis, index, end);
        from[nth] = span.from + (index - span.start) * span.step;
        source = max(source, span.source);
        out += index * axis.stride;
    }

    const Word value = job.value[0];
#pragma unroll 1
    while (at < i32(turning.len)) {
        const Span span = find(job, turning, at, end);
        const bool is_value = max(source, span.source) >= INPUTS;
        const Input &input = job.inputs[is_value ? 0 : max(source, span.source)];
        const i32 stride = input.strides[job.turning];
        const Word *first = input.first + (span.from - i64(span.start) * span.step) * stride;
#pragma unroll
        for (int nth = 0; nth < RANK; nth++) first += from[nth] * input.strides[nth];

#pragma unroll 1
        while (at < end) {
            Word words[BATCH];
#pragma unroll
            for (int turn = 0; turn < BATCH; turn++) {
                const u32 index = at + turn * turning.covered;
                words[turn] = index < u32(end) && !is_value ? first[i64(i32(index)) * (span.step * stride)] : value;
            }
#pragma unroll
            for (int turn = 0; turn < BATCH; turn++) {
                if (at >= end) break;
                out[at * turning.stride] = words[turn];
                at += turning.covered;
            }
        }
    }
}
