// The passes of the index ops. `mod.rs` is the other half. A thread takes `EACH` steps of the loops, and
// does each stage for all of them, so that their loads are under way together.

using Index = Either<WIDE != 0, u64, u32>;
using Offset = Either<WIDE != 0, i64, i32>;

using Word = axten_words::Word<BYTES>;

enum Pass { CHECK, READ, CLAIM, WRITE };

constexpr int THREADS = 256, EACH = 4;

struct Loop {
    i64 len, table, index, dense, claim;
};

struct Job {
    Word *table;
    const void *indices;
    Word *dense;
    Index *claims;
    i64 steps, extent, stride, index_width, ordered, rank, wide;
    Loop loops[WIDE ? 64 : 6];

    __device__ i64 index(Index at) const {
        return index_width == 4 ? static_cast<const i32 *>(indices)[Offset(at)]
                                : static_cast<const i64 *>(indices)[Offset(at)];
    }

    // The position that an index names, or -1 if it is out of range.
    __device__ Offset position(i64 given) const {
        i64 found = given < 0 ? given + extent : given;
        return u64(found) < u64(extent) ? found : -1;
    }
};

// Strides are signed, and sums of them are held unsigned so that they wrap.
struct Step {
    Index rest, table, index, dense, claim, turn;
    bool is_due;
    i64 given;
    Word word;
};

// Whether no later turn of the ordered loop names the same position.
__device__ inline bool is_last(const Job &job, const Step &step, Offset position) {
    if (job.claims) return job.claims[step.claim + position] == step.turn;
    if (job.ordered < 0) return true;
    const Loop &loop = job.loops[job.ordered];
    for (Index later = 1; later < Index(loop.len) - step.turn; later++) {
        if (job.position(job.index(step.index + later * Index(loop.index))) == position) return false;
    }
    return true;
}

extern "C" __global__ void __launch_bounds__(THREADS) lookup(IndexFault fault, const Job job) {
    Step steps[EACH] = {};
#pragma unroll
    for (int nth = 0; nth < EACH; nth++) {
        const Index number = (Index(blockIdx.x) * EACH + nth) * THREADS + threadIdx.x;
        steps[nth].is_due = number < Index(job.steps);
        steps[nth].rest = steps[nth].is_due ? number : 0;
    }
#pragma unroll 1
    for (int nth = 0; nth < job.rank; nth++) {
        const Loop loop = job.loops[nth];
        const auto advance = [&](Step &step, Index at) {
            step.table += at * Index(loop.table);
            step.index += at * Index(loop.index);
            step.dense += at * Index(loop.dense);
            step.claim += at * Index(loop.claim);
            if (nth == job.ordered) step.turn = at;
        };
        if (nth + 1 == job.rank) {
#pragma unroll
            for (Step &step : steps) advance(step, step.rest);
            break;
        }
#pragma unroll
        for (Step &step : steps) {
            advance(step, step.rest % Index(loop.len));
            step.rest /= Index(loop.len);
        }
    }
#pragma unroll
    for (Step &step : steps) step.given = job.index(step.index);

#pragma unroll
    for (Step &step : steps) {
        const Offset position = job.position(step.given);
        step.table += position * Index(job.stride);
        if (PASS == CHECK && step.is_due && position < 0) {
            if (job.claims) atomicMax(job.claims, Index(1));
            else fault.report(step.given, step.dense, job.extent);
        }
        if (PASS == READ && position >= 0) step.word = job.table[Offset(step.table)];
        if (PASS == CLAIM && step.is_due && position >= 0) atomicMax(job.claims + (step.claim + position), step.turn);
        if (PASS == WRITE) {
            step.word = job.dense[Offset(step.dense)];
            step.is_due = step.is_due && position >= 0 && is_last(job, step, position);
        }
    }
#pragma unroll
    for (const Step &step : steps) {
        if (PASS == READ && step.is_due) job.dense[Offset(step.dense)] = step.word;
        if (PASS == WRITE && step.is_due) job.table[Offset(step.table)] = step.word;
    }
}
