// A copy whose source runs along x and whose destination runs along y, in units of `UNIT` bytes.
// A block reads one tile into shared memory along x, and writes it along y.
//
// The tile is held in bands of `LANES` rows, so a band is one vector for each column. Bands lie an
// odd number of vectors apart, which puts the same column of eight bands in different banks.

using Unit = Word<UNIT>;
constexpr u32 LANES = 16 / UNIT;
constexpr int TURNS = 4;

struct Transpose {
    Index x_len, y_len;
    // The destination's stride along x.
    Index x_stride;
    // How many of the loops make up y. The others lead from one matrix to the next.
    Index inner;
    // Whether 16 bytes that start in a tile are aligned, and stay within the matrix.
    Index wide_loads, wide_stores;
    Divisor columns, rows;
    Divisor x_tiles, y_tiles;
    Nest nest;
};

extern "C" __global__ void transpose(const Unit *__restrict__ src, Unit *dst, const Transpose plan) {
    __shared__ Vector tile[1088];
    Unit *units = reinterpret_cast<Unit *>(tile);
    const u32 columns = plan.columns.value, rows = plan.rows.value, pitch = columns | 1;

    Index matrix = blockIdx.x;
    Index x0 = plan.x_tiles.split(matrix) * columns, y0 = plan.y_tiles.split(matrix) * rows;
    Offsets at = plan.nest.locate(plan.inner, plan.nest.rank, matrix);
    src += at.src + Offset(x0);
    dst += at.dst + Offset(x0 * plan.x_stride + y0);
    const u32 width = plan.x_len - x0 < columns ? plan.x_len - x0 : columns;
    const u32 height = plan.y_len - y0 < rows ? plan.y_len - y0 : rows;
    auto place = [&](u32 x, u32 y) { return (y / LANES * pitch) * LANES + y % LANES * columns + x; };

    // Loads `TURNS` values for each thread, from the tile's `first`. All start before any is needed.
    auto load = [&](auto *into, u32 first) {
        constexpr u32 UNITS = sizeof *into / UNIT;
        using Value = Word<sizeof *into>;
        Value loaded[TURNS];
        int places[TURNS];
#pragma unroll
        for (int turn = 0; turn < TURNS; turn++) {
            Index y = (first + turn * THREADS + threadIdx.x) * UNITS, x = plan.columns.split(y);
            places[turn] = x < width && y < height ? int(place(x, y) / UNITS) : -1;
            if (places[turn] < 0) continue;
            loaded[turn] = *reinterpret_cast<const Value *>(src + plan.nest.locate(0, plan.inner, y0 + y).src + x);
        }
#pragma unroll
        for (int turn = 0; turn < TURNS; turn++) {
            if (places[turn] >= 0) into[places[turn]] = loaded[turn];
        }
    };
    if (plan.wide_loads) {
        load(tile, 0);
    } else {
#pragma unroll 1
        for (u32 first = 0; first < columns * height; first += TURNS * THREADS) load(units, first);
    }
    __syncthreads();

    if (plan.wide_stores) {
        // Eight threads in a row write 128 adjacent bytes.
#pragma unroll 1
        for (u32 vector = threadIdx.x; vector < columns * rows / LANES; vector += THREADS) {
            Index octet = vector / 8, x = plan.columns.split(octet);
            u32 y = (octet * 8 + vector % 8) * LANES;
            if (x >= width || y >= height) continue;
            Vector chunk = {};
#pragma unroll
            for (u32 lane = 0; lane < LANES; lane++) set_lane(chunk, lane, units[place(x, y) + lane * columns]);
            store(dst + Offset(x * plan.x_stride + y), chunk);
        }
    } else {
#pragma unroll 1
        for (u32 unit = threadIdx.x; unit < width * rows; unit += THREADS) {
            Index x = unit, y = plan.rows.split(x);
            if (y < height) dst[Offset(x * plan.x_stride + y)] = units[place(x, y)];
        }
    }
}
