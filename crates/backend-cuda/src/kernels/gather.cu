// Any copy or fill, in units of `UNIT` bytes. The destination is rows without gaps, cut into aligned
// chunks of `LANES` units. A thread works out once where the lanes of a chunk come from. It then
// gathers that chunk in each of its turns, and stores it at each of its repeats.

using Unit = Word<UNIT>;
using Chunk = Lanes<Unit, LANES>;

// The turns whose loads are under way together.
constexpr int BATCH = sizeof(Chunk) < 16 ? 8 : 4;

// What each aligned 16 bytes of a fill become.
struct alignas(16) Pattern {
    Word<sizeof(Chunk)> chunks[16 / sizeof(Chunk)];
};

struct Gather {
    Index threads;
    Index row_len;
    // How many of the loops run within a row.
    Index inner;
    Divisor chunks_in_row;
    Turns turns;
    // How far a turn moves on each side, and within the row.
    Index src_step, dst_step, row_step;
    // The part of the source that is whole aligned words.
    Index words_start, words_len;
    // Whether the destination is too large to be of use in the cache.
    Index streams;
    Index repeats;
    Index repeat_offsets[16];
    Nest nest;
};

// A load costs the same at any width, so four bytes are picked out of as few aligned words as hold them.
constexpr bool PICKS = UNIT == 1 && LANES == 4;
using Picked = Either<PICKS, u32, Unit>;

struct Picker {
    Index words[LANES] = {};
    int count = 0;
    // Selectors: of a byte in each pair of words, and of the pair.
    u32 bytes = 0, pairs = 0;

    __device__ Picker(const Unit *src, const Place *lanes) {
#pragma unroll
        for (int lane = 0; lane < LANES; lane++) {
            const u32 byte = PICKS ? (u64(src) + lanes[lane].src) % 4 : 0;
            int slot = count;
#pragma unroll
            for (int nth = 0; nth < lane; nth++)
                slot = PICKS && nth < count && words[nth] == lanes[lane].src - byte ? nth : slot;
#pragma unroll
            for (int nth = 0; nth <= lane; nth++)
                words[nth] = nth == slot || nth == lane ? lanes[lane].src - byte : words[nth];
            count += slot == count;
            bytes |= (slot % 2 * 4 + byte) << 4 * lane;
            pairs |= (slot / 2 * 4 + lane) << 4 * lane;
        }
    }

    template <class Loaded> __device__ auto pick(Loaded loaded) const {
        const auto &from = loaded.values;
        if constexpr (!same<Loaded, Chunk>)
            return __byte_perm(__byte_perm(from[0], from[1], bytes), __byte_perm(from[2], from[3], bytes), pairs);
        else return loaded;
    }
};

// With no `src` it fills.
extern "C" __global__ void gather(const Unit *__restrict__ src, Unit *dst, const __grid_constant__ Pattern pattern,
                                  const Gather plan) {
    Index row = Index(blockIdx.x) * THREADS + threadIdx.x;
    if (row >= plan.threads) return;
    const Index turns = plan.turns.of(row), chunk_in_row = plan.chunks_in_row.split(row);
    const Place origin = plan.nest.locate(plan.inner, plan.nest.rank, row);
    dst += Offset(origin.dst);
    const Offset start = Offset(chunk_in_row * LANES) - Offset(u64(dst) / UNIT % LANES);
    dst += start;

    // A lane that lies before the row is found from its place in the next turn.
    Place lanes[LANES];
#pragma unroll
    for (int lane = 0; lane < LANES; lane++) {
        const Index is_early = LANES > 1 && start + lane < 0;
        lanes[lane] = {Index(start + lane) + is_early * plan.row_step, origin.src - is_early * plan.src_step, 0};
    }
    locate_all(plan.nest.axes, 0, plan.inner, lanes);

    const auto filling = [&] { return bit_cast<Chunk>(pattern.chunks[u64(dst) % 16 / sizeof(Chunk)]); };
    const auto load = [&](Index turn, int lane) { return src[Offset(lanes[lane].src + turn * plan.src_step)]; };
    const auto target = [&](Index turn, Index repeat) {
        return dst + Offset(turn * plan.dst_step + plan.repeat_offsets[repeat]);
    };
    const auto is_inside = [&](Index turn, int lane) { return start + lane + turn * plan.row_step < plan.row_len; };

    const auto is_whole = [&](Index turn) {
        bool in_words = true;
#pragma unroll
        for (const Place &lane : lanes) in_words &= lane.src + turn * plan.src_step - plan.words_start < plan.words_len;
        return is_inside(turn, 0) && is_inside(turn, LANES - 1) && (!PICKS || !src || in_words);
    };

    // Only the first and the last turns can hang over the ends of the row, or of the source.
    Index first = 0, end = turns;
#pragma unroll 1
    while (LANES > 1 && first < end) {
        const bool is_first = !is_whole(first);
        if (!is_first && is_whole(end - 1)) break;
        const Index turn = is_first ? first++ : --end;
        Chunk chunk = filling();
#pragma unroll
        for (int lane = 0; lane < LANES; lane++) {
            if (src && is_inside(turn, lane)) chunk.values[lane] = load(turn, lane);
        }
#pragma unroll 1
        for (Index repeat = 0; repeat < plan.repeats; repeat++) {
#pragma unroll
            for (int lane = 0; lane < LANES; lane++) {
                if (is_inside(turn, lane)) target(turn, repeat)[lane] = chunk.values[lane];
            }
        }
    }

    if (!src) {
        for (const Chunk chunk = filling(); first < end; first++) store(target(first, 0), chunk);
        return;
    }
    const Picker picker(src, lanes);
#pragma unroll 1
    for (; first < end; first += BATCH) {
        Lanes<Picked, LANES> loaded[BATCH] = {};
#pragma unroll
        for (int turn = 0; turn < BATCH; turn++) {
#pragma unroll
            for (int lane = 0; lane < LANES; lane++) {
                const auto *word =
                    reinterpret_cast<const Picked *>(src + Offset(picker.words[lane] + (first + turn) * plan.src_step));
                if (first + turn < end && lane < picker.count) loaded[turn].values[lane] = *word;
            }
        }
#pragma unroll 1
        for (Index repeat = 0; repeat < plan.repeats; repeat++) {
#pragma unroll
            for (int turn = 0; turn < BATCH; turn++) {
                if (first + turn < end) store(target(first + turn, repeat), picker.pick(loaded[turn]), plan.streams);
            }
        }
    }
}
