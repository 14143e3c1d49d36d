// Any copy or fill, in units of `UNIT` bytes. The destination is rows without gaps, cut at each
// multiple of 16 bytes. A thread gathers one such chunk, and stores it at each of its repeats.

using Unit = Word<UNIT>;
constexpr int LANES = 16 / UNIT;

struct Gather {
    Index threads;
    Index row_len;
    // How many of the loops run within a row: 2 or more.
    Index inner;
    Divisor chunks_in_row;
    Index repeats;
    Index repeat_offsets[16];
    Nest nest;
};

// 16 adjacent bytes, `before` and `after` units from the ends of their run, by the widest loads that stay in it.
__device__ inline Vector load_run(const Unit *src, Index before, Index after) {
    if (u64(src) % 16 == 0) return *reinterpret_cast<const Vector *>(src);
    Vector chunk = {};
    if (UNIT < 4 && before >= 3 && after >= 4) {
        u32 skew = u64(src) % 4;
        const u32 *words = reinterpret_cast<const u32 *>(reinterpret_cast<const u8 *>(src) - skew);
#pragma unroll
        for (int word = 0; word < 4; word++) {
            chunk.words[word] = __funnelshift_r(words[word], words[word + 1], 8 * skew);
        }
    } else {
#pragma unroll
        for (int lane = 0; lane < LANES; lane++) set_lane(chunk, lane, src[lane]);
    }
    return chunk;
}

// Counts through the `DEPTH` innermost loops from step `x` of the first and `y` of the second, with no division.
template <int DEPTH> __device__ inline Vector load_counting(const Unit *src, const Axis *axes, Index x, Index y) {
    Index next_y = axes[1].src - (axes[0].len.value - 1) * axes[0].src;
    Index next_z = axes[2].src - axes[1].len.value * axes[1].src + next_y;
    Index at = 0;
    Vector chunk = {};
#pragma unroll
    for (int lane = 0; lane < LANES; lane++) {
        set_lane(chunk, lane, src[Offset(at)]);
        bool x_ends = ++x == axes[0].len.value;
        y += x_ends;
        bool y_ends = DEPTH > 2 && y == axes[1].len.value;
        at += y_ends ? next_z : x_ends ? next_y : axes[0].src;
        x = x_ends ? 0 : x;
        y = y_ends ? 0 : y;
    }
    return chunk;
}

// The lanes from `first` to before `end`, each found on its own.
__device__ inline Vector load_each(const Unit *row, const Gather &plan, Index start, int first, int end) {
    Vector chunk = {};
#pragma unroll
    for (int lane = 0; lane < LANES; lane++) {
        if (lane >= first && lane < end) set_lane(chunk, lane, row[plan.nest.locate(0, plan.inner, start + lane).src]);
    }
    return chunk;
}

__device__ inline Vector load(const Unit *row, const Gather &plan, Index start, int first, int end) {
    if (LANES > 1 && end - first == LANES) {
        const Axis *axes = plan.nest.axes;
        Index rest = start, x = axes[0].len.split(rest), y = axes[1].len.split(rest);
        const Unit *src = row + Offset(x * axes[0].src + y * axes[1].src) + plan.nest.locate(2, plan.inner, rest).src;
        // Where runs are short, a warp would take both ways, and counting alone is quicker.
        Index run = axes[0].len.value;
        bool in_run = x + LANES <= run && (run >= 8 * LANES || run % LANES == 0);
        if (in_run && axes[0].src == 1) return load_run(src, x, run - x - LANES);
        if (in_run && axes[0].src == 0) {
            Vector chunk = {};
#pragma unroll
            for (int lane = 0; lane < LANES; lane++) set_lane(chunk, lane, *src);
            return chunk;
        }
        if (plan.inner == 2) return load_counting<2>(src, axes, x, y);
        Index planes_left = axes[2].len.value - axes[2].len.split(rest);
        if ((planes_left * axes[1].len.value - y) * run - x >= LANES) return load_counting<3>(src, axes, x, y);
    }
    return load_each(row, plan, start, first, end);
}

// With no `src` it fills, and `pattern` is what each aligned 16 bytes become.
extern "C" __global__ void gather(const Unit *__restrict__ src, Unit *dst, const Vector pattern, const Gather plan) {
    Index row = Index(blockIdx.x) * THREADS + threadIdx.x;
    if (row >= plan.threads) return;
    Index chunk_in_row = plan.chunks_in_row.split(row);
    Offsets at = plan.nest.locate(plan.inner, plan.nest.rank, row);
    dst += at.dst;

    Offset start = Offset(chunk_in_row * LANES) - Offset(u64(dst) / UNIT % LANES), left = Offset(plan.row_len) - start;
    if (left <= 0) return;
    int first = LANES > 1 && start < 0 ? -start : 0, end = LANES > 1 && left < LANES ? left : LANES;
    Vector chunk = src ? load(src + at.src, plan, start, first, end) : pattern;

    dst += start;
    if (end - first == LANES) {
#pragma unroll 1
        for (Index repeat = 0; repeat < plan.repeats; repeat++) {
            store(dst + Offset(plan.repeat_offsets[repeat]), chunk);
        }
    } else {
#pragma unroll 1
        for (Index repeat = 0; repeat < plan.repeats; repeat++) {
            Unit *to = dst + Offset(plan.repeat_offsets[repeat]);
#pragma unroll
            for (int lane = 0; lane < LANES; lane++) {
                if (lane >= first && lane < end) to[lane] = get_lane<Unit>(chunk, lane);
            }
        }
    }
}
