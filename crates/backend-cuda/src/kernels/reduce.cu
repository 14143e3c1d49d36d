// Any reduction of `T` to `Out`, by the `Reducer` that precedes this file.
//
// A block takes some outputs, and `lanes` threads share the terms of each. With few outputs, the
// terms are also cut into parts, one for each `blockIdx.y`, and a second launch joins those.

using Acc = Reducer::Acc;
static_assert(sizeof(Acc) <= 32, "a reducer's Acc takes at most 32 bytes");

struct Reduce {
    Index outputs, terms;
    // How many terms each output has in all, which in the second launch is not `terms`.
    Index count;
    Index lanes_log2;
    // Whether neighbouring threads take neighbouring terms, or neighbouring outputs.
    Index terms_adjacent;
    // How many of the loops are reduced. Their `dst` counts positions. The others lead to the outputs.
    Index reduced;
    Nest nest;
};

// Joins the terms `first`, `first + step` and so on. Three levels keep a float sum's error small.
template <class Term> __device__ inline Acc fold(Index first, Index step, Index end, Term term) {
    Acc total = Reducer::empty();
    while (first < end) {
        Acc run = Reducer::empty();
#pragma unroll 1
        for (int turn = 0; turn < 32 && first < end; turn++, first += 8 * step) {
            Acc terms[8];
            term(terms, first, step, end);
#pragma unroll
            for (int half = 4; half > 0; half /= 2) {
#pragma unroll
                for (int i = 0; i < half; i++) terms[i] = Reducer::combine(terms[i], terms[i + half]);
            }
            run = Reducer::combine(run, terms[0]);
        }
        total = Reducer::combine(total, run);
    }
    return total;
}

// It reads `parts` if there is no `src`, and writes it if there is no `dst`.
extern "C" __global__ void reduce(const T *__restrict__ src, Out *dst, Acc *parts, const Reduce plan) {
    __shared__ Acc shared[THREADS];
    const u32 lanes = 1u << plan.lanes_log2, in_block = THREADS >> plan.lanes_log2;
    const u32 lane = plan.terms_adjacent ? threadIdx.x & (lanes - 1) : threadIdx.x / in_block;
    const u32 own = plan.terms_adjacent ? threadIdx.x >> plan.lanes_log2 : threadIdx.x & (in_block - 1);
    const u32 next_lane = plan.terms_adjacent ? 1 : in_block;
    const Index output = Index(blockIdx.x) * in_block + own;
    const Index first = Index(blockIdx.y) * lanes + lane, step = Index(gridDim.y) * lanes;
    const Index end = output < plan.outputs ? plan.terms : 0;
    const Offsets at = plan.nest.locate(plan.reduced, plan.nest.rank, output < plan.outputs ? output : 0);

    Acc total;
    if (!src) {
        total = fold(first, step, end, [&](Acc *terms, Index first, Index step, Index end) {
#pragma unroll
            for (int i = 0; i < 8; i++, first += step) {
                terms[i] = first < end ? parts[first * plan.outputs + output] : Reducer::empty();
            }
        });
    } else {
        total = fold(first, step, end, [&](Acc *terms, Index first, Index step, Index end) {
            // All the loads start before the first is needed. Those past the end read the first again.
            Offsets places[8];
            T values[8];
#pragma unroll
            for (int i = 0; i < 8; i++) {
                Index term = first + i * step < end ? first + i * step : first;
                const Axis &only = plan.nest.axes[0];
                places[i] = plan.reduced == 1 ? Offsets{Offset(term * only.src), Offset(term)}
                                              : plan.nest.locate(0, plan.reduced, term);
            }
#pragma unroll
            for (int i = 0; i < 8; i++) values[i] = src[at.src + places[i].src];
#pragma unroll
            for (int i = 0; i < 8; i++) {
                terms[i] = first + i * step < end ? Reducer::lift(values[i], places[i].dst) : Reducer::empty();
            }
        });
    }

    for (u32 half = lanes / 2; half > 0; half /= 2) {
        if (lane >= half && lane < 2 * half) shared[threadIdx.x] = total;
        __syncthreads();
        if (lane < half) total = Reducer::combine(total, shared[threadIdx.x + half * next_lane]);
    }
    if (lane > 0 || output >= plan.outputs) return;
    if (dst) dst[at.dst] = cast<Out>(Reducer::finish(total, plan.count));
    else parts[blockIdx.y * plan.outputs + output] = total;
}
