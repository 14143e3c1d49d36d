// A copy whose source runs along x and whose destination runs along y, both in aligned words of
// `LANES` units. A thread transposes `LANES` rows of `COLUMNS` units in its registers. Its rows are
// one word each, or else lie end to end, as the channels of pixels do.

using Unit = Word<UNIT>;
using Line = Lanes<Unit, LANES>;
using Moved = Word<sizeof(Line)>;

struct Transpose {
    // From one of a thread's words to the next.
    Index src_step, dst_step;
    Index x_len, y_len;
    // A block is `1 << x_bits` threads wide. The lowest `y_bits` of a thread's number run along y, as do the top ones.
    Index x_bits, y_bits;
    Divisor y_blocks;
    // How many of the loops make up y. The others make up x.
    Index inner;
    Nest nest;
};

extern "C" __global__ void transpose(const Unit *__restrict__ src, Unit *dst, const Transpose plan) {
    const u32 across = threadIdx.x >> plan.y_bits, low = threadIdx.x - (across << plan.y_bits);
    Index x = blockIdx.x, y = plan.y_blocks.split(x);
    x = x << plan.x_bits | (across & ((1u << plan.x_bits) - 1));
    y = y * (THREADS >> plan.x_bits) + (across >> plan.x_bits << plan.y_bits) + low;
    if (x >= plan.x_len || y >= plan.y_len) return;
    const Place row = plan.nest.locate(0, plan.inner, y), column = plan.nest.locate(plan.inner, plan.nest.rank, x);

    Line loaded[COLUMNS];
#pragma unroll
    for (int word = 0; word < COLUMNS; word++) {
        loaded[word] =
            bit_cast<Line>(*reinterpret_cast<const Moved *>(src + Offset(row.src + column.src + word * plan.src_step)));
    }
#pragma unroll
    for (int word = 0; word < COLUMNS; word++) {
        Line line;
#pragma unroll
        for (int lane = 0; lane < LANES; lane++) {
            const int at = lane * COLUMNS + word;
            line.values[lane] = loaded[at / LANES].values[at % LANES];
        }
        store(dst + Offset(row.dst + column.dst + word * plan.dst_step), line);
    }
}
