// Any reduction of `T` to `Out`, by the `Reducer` that precedes this file.
//
// A block takes some outputs, and `lanes` threads share the terms of each. With few outputs, the
// terms are also cut into parts, one for each `blockIdx.y`, and a second launch `JOINS` those.
//
// A thread has `DEPTH` loads under way for each of `GROUPS` outputs. A load takes `RUN` adjacent terms,
// or, if it goes `ACROSS`, one term of as many adjacent outputs. The plan counts such a run as one.

using Acc = Reducer::Acc;
static_assert(sizeof(Acc) <= 32, "a reducer's Acc takes at most 32 bytes");

constexpr bool JOINS = axten_joins, ACROSS = axten_across;
constexpr int RUN = axten_run, DEPTH = axten_depth, GROUPS = axten_groups;

using Source = Either<JOINS, Acc, T>;
using Run = Lanes<Source, RUN>;
constexpr int OUTPUTS = ACROSS ? RUN : 1, TERMS = RUN / OUTPUTS;

struct Reduce {
    Index outputs, terms;
    // How many elements each output has in all.
    Index count;
    Index lanes_log2;
    // Whether neighbouring threads take neighbouring terms, or neighbouring outputs.
    Index terms_adjacent;
    // Whether one instruction can load a run. It has no bearing on the result.
    Index is_aligned;
    // From one element of a run to the next, in the output or in positions.
    Index lane_step;
    // How many of the loops are reduced. Their `dst` counts positions. The others lead to the outputs.
    Index reduced;
    Nest nest;
};

template <class V> __device__ inline Acc lift(V value, Index position) {
    if constexpr (JOINS) return value;
    else return Reducer::lift(value, Offset(position));
}

template <int N> __device__ inline Acc combine_all(Acc (&terms)[N]) {
#pragma unroll
    for (int half = N / 2; half > 0; half /= 2) {
#pragma unroll
        for (int nth = 0; nth < half; nth++) terms[nth] = Reducer::combine(terms[nth], terms[nth + half]);
    }
    return terms[0];
}

struct alignas(alignof(Acc) < 4 ? 4 : alignof(Acc)) InWords {
    Acc acc;
};

// Combines the totals of `lanes` threads that are `next` apart into that of the first.
__device__ inline Acc combine_lanes(Acc total, u32 lane, u32 lanes, u32 next) {
    __shared__ Acc shared[THREADS];
    u32 half = lanes / 2;
    if (half * next >= 32) __syncthreads();
#pragma unroll 1
    for (; half * next >= 32; half /= 2) {
        if (lane >= half && lane < 2 * half) shared[threadIdx.x] = total;
        __syncthreads();
        if (lane < half) total = Reducer::combine(total, shared[threadIdx.x + half * next]);
    }
#pragma unroll 1
    for (; half > 0; half /= 2) {
        auto words = bit_cast<Lanes<u32, sizeof(InWords) / 4>>(InWords{total});
#pragma unroll
        for (int nth = 0; nth < sizeof words / 4; nth++)
            words.values[nth] = __shfl_down_sync(~0u, words.values[nth], half * next);
        if (lane < half) total = Reducer::combine(total, bit_cast<InWords>(words).acc);
    }
    return total;
}

struct Totals {
    Acc of[GROUPS][OUTPUTS];

    template <class Visit> __device__ void each(Visit visit) {
#pragma unroll
        for (int nth = 0; nth < GROUPS * OUTPUTS; nth++)
            visit(of[nth / OUTPUTS][nth % OUTPUTS], nth / OUTPUTS, nth % OUTPUTS);
    }

    __device__ Totals() {
        each([](Acc &total, int, int) { total = Reducer::empty(); });
    }
};

// Adds the terms `first`, `first + step` and so on, `DEPTH` of them, of the outputs at `origins`.
template <class Load>
__device__ inline void add_batch(Totals &totals, const Place *origins, Index first, Index step, const Reduce &plan,
                                 Load load) {
    Place places[DEPTH];
#pragma unroll
    for (int nth = 0; nth < DEPTH; nth++) places[nth] = {first + nth * step, 0, 0};
    locate_all(plan.nest.axes, 0, plan.reduced, places);

    const auto exists = [&](int nth) { return nth == 0 || first + nth * step < plan.terms; };
    decltype(load(0)) loaded[GROUPS][DEPTH] = {};
#pragma unroll
    for (int group = 0; group < GROUPS; group++) {
#pragma unroll
        for (int nth = 0; nth < DEPTH; nth++) {
            if (exists(nth)) loaded[group][nth] = load(origins[group].src + places[nth].src);
        }
    }
    totals.each([&](Acc &total, int group, int output) {
        Acc runs[DEPTH];
#pragma unroll
        for (int nth = 0; nth < DEPTH; nth++) {
            const Run run = bit_cast<Run>(loaded[group][nth]);
            Acc terms[TERMS];
            runs[nth] = Reducer::empty();
            if (!exists(nth)) continue;
#pragma unroll
            for (int term = 0; term < TERMS; term++) {
                terms[term] = lift(run.values[output + term], places[nth].dst + term * plan.lane_step);
            }
            runs[nth] = combine_all(terms);
        }
        total = Reducer::combine(total, combine_all(runs));
    });
}

// Stores the results of a run, in as few words as its place allows.
template <int N> __device__ inline void write_results(Out *dst, const Acc (&totals)[N], const Reduce &plan) {
    constexpr int IN_WORD = N * sizeof(Out) > 16 ? 16 / sizeof(Out) : N;
    Lanes<Out, IN_WORD> words[N / IN_WORD];
    const bool is_dense = IN_WORD > 1 && plan.lane_step == 1 && u64(dst) % sizeof words[0] == 0;
#pragma unroll
    for (int nth = 0; nth < N; nth++) {
        const Out result = words[nth / IN_WORD].values[nth % IN_WORD] =
            cast<Out>(Reducer::finish(totals[nth], plan.count));
        if (!is_dense) dst[Offset(nth * plan.lane_step)] = result;
        else if ((nth + 1) % IN_WORD == 0) store(dst + nth + 1 - IN_WORD, words[nth / IN_WORD]);
    }
}

// It writes `parts` if there is no `dst`.
extern "C" __global__ void __launch_bounds__(256)
    reduce(const Source *__restrict__ src, Out *dst, Acc *parts, const Reduce plan) {
    const u32 lanes = 1u << plan.lanes_log2, in_block = THREADS >> plan.lanes_log2;
    const u32 lane = plan.terms_adjacent ? threadIdx.x & (lanes - 1) : threadIdx.x * lanes / THREADS;
    const u32 own = plan.terms_adjacent ? threadIdx.x >> plan.lanes_log2 : threadIdx.x & (in_block - 1);
    const auto output = [&](int group) { return (Index(blockIdx.x) * GROUPS + group) * in_block + own; };

    // A thread with no output of its own works on the first, and drops its result.
    Place origins[GROUPS];
#pragma unroll
    for (int group = 0; group < GROUPS; group++)
        origins[group] = {output(group) < plan.outputs ? output(group) : 0, 0, 0};
    locate_all(plan.nest.axes, plan.reduced, plan.nest.rank, origins);

    // Three levels keep a float sum's error small.
    Totals totals;
    const Index step = Index(gridDim.y) * lanes;
    for (Index first = output(0) < plan.outputs ? Index(blockIdx.y) * lanes + lane : plan.terms; first < plan.terms;) {
        Totals some;
#pragma unroll 1
        for (int turn = 0; turn < 32 && first < plan.terms; turn++, first += DEPTH * step) {
            if (RUN > 1 && plan.is_aligned) {
                using Whole = Either<(RUN > 1), Word<sizeof(Run)>, Run>;
                add_batch(some, origins, first, step, plan,
                          [&](Index at) { return *reinterpret_cast<const Whole *>(src + Offset(at)); });
            } else {
                add_batch(some, origins, first, step, plan,
                          [&](Index at) { return *reinterpret_cast<const Run *>(src + Offset(at)); });
            }
        }
        totals.each([&](Acc &total, int group, int nth) { total = Reducer::combine(total, some.of[group][nth]); });
    }

    if (lanes > 1) {
        totals.each([&](Acc &total, int, int) {
            total = combine_lanes(total, lane, lanes, plan.terms_adjacent ? 1 : in_block);
        });
    }
#pragma unroll
    for (int group = 0; group < GROUPS; group++) {
        if (lane > 0 || output(group) >= plan.outputs) continue;
        if (dst) write_results(dst + Offset(origins[group].dst), totals.of[group], plan);
#pragma unroll
        for (int nth = 0; nth < OUTPUTS; nth++) {
            if (!dst) parts[(blockIdx.y * plan.outputs + output(group)) * OUTPUTS + nth] = totals.of[group][nth];
        }
    }
}
