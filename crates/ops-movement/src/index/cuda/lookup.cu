// The passes of the index ops. Each thread takes one step of the loops. `mod.rs` is the other half.

using Index = Either<WIDE != 0, u64, u32>;

struct alignas(16) Vector {
    u32 words[4];
};

using Word = Either<BYTES == 1, u8, Either<BYTES == 2, u16, Either<BYTES == 4, u32, Either<BYTES == 8, u64, Vector>>>>;

enum Pass : i64 { CHECK, READ, CLAIM, WRITE };

struct Loop {
    i64 len, table, index, dense, claim;
};

struct Job {
    Word *table;
    const void *indices;
    Word *dense;
    Index *claims;
    Pass pass;
    i64 steps, extent, stride, index_width, ordered, rank, wide;
    Loop loops[WIDE ? 64 : 6];

    __device__ i64 index(i64 at) const {
        return index_width == 4 ? static_cast<const i32 *>(indices)[at] : static_cast<const i64 *>(indices)[at];
    }

    // The position that an index names, or -1 if it is out of range.
    __device__ i64 position(i64 at) const {
        i64 given = index(at), found = given < 0 ? given + extent : given;
        return u64(found) < u64(extent) ? found : -1;
    }
};

extern "C" __global__ void lookup(IndexFault fault, const Job job) {
    if (thread_index() >= job.steps) return;
    Index rest = Index(thread_index()), turn = 0;
    i64 table = 0, index = 0, dense = 0, claim = 0;
#pragma unroll 1
    for (int nth = 0; nth < job.rank; nth++) {
        const Loop &loop = job.loops[nth];
        Index outer = nth + 1 < job.rank ? rest / Index(loop.len) : 0, at = rest - outer * Index(loop.len);
        rest = outer;
        table += i64(at) * loop.table;
        index += i64(at) * loop.index;
        dense += i64(at) * loop.dense;
        claim += i64(at) * loop.claim;
        if (nth == job.ordered) turn = at;
    }
    i64 position = job.position(index);
    if (position < 0) {
        if (job.pass == READ) job.dense[dense] = Word();
        else if (job.pass == CHECK && job.claims) atomicMax(job.claims, Index(1));
        else if (job.pass == CHECK) fault.report(job.index(index), dense, job.extent);
        return;
    }
    table += position * job.stride;
    if (job.pass == READ) {
        job.dense[dense] = job.table[table];
    } else if (job.pass == CLAIM) {
        atomicMax(job.claims + claim + position, turn);
    } else if (job.pass == WRITE) {
        if (job.claims) {
            if (job.claims[claim + position] != turn) return;
        } else if (job.ordered >= 0) {
            const Loop &loop = job.loops[job.ordered];
            for (i64 later = 1; later < loop.len - i64(turn); later++) {
                if (job.position(index + later * loop.index) == position) return;
            }
        }
        job.table[table] = job.dense[dense];
    }
}
