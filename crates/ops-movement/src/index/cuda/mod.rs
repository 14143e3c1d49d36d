//! A [`Lookup`] on CUDA: the launches of `lookup.cu`.
//!
//! Every pass checks each index that it uses, so it stays in bounds whether or not the host has waited.

use axten_backend_cuda::{Access, ByValue, Grid, IndexFault, Instance, Program, Stream, list_instances, source};
use axten_tensor_core::{DType, Device, Dims, Layout, MAX_RANK, Memory, Result, Tensor, TensorRef, ensure};

use super::lookup::{Lookup, Operand};

static LOOKUP: Program = Program::new("lookup", source!(file "lookup.cu")).parameters(&["PASS", "BYTES", "WIDE"]);

list_instances!(
    [(Pass::Check, 16), (Pass::Read, 1), (Pass::Read, 16), (Pass::Claim, 16), (Pass::Write, 2)]
        .into_iter()
        .flat_map(|(pass, word)| [false, true].map(|wide| instance(pass, word, wide)))
);

fn instance(pass: Pass, word: usize, wide: bool) -> Instance<'static> {
    LOOKUP.instance([pass as i32, word as i32, wide.into()])
}

/// The steps that a thread takes, as in `lookup.cu`.
const EACH: usize = 4;

/// The most loops with 32-bit counters, as in `lookup.cu`. It is low, since a launch copies them all.
const NARROW_RANK: usize = 6;

/// The most that a step moves, with one load and one store.
const WIDEST_WORD: usize = 16;

/// Among up to this many indices, a write looks through the later ones for its like. Among more, they
/// first settle which is the last, in a pass of their own.
const FEW_TURNS: i64 = 32;

#[derive(Clone, Copy)]
enum Pass {
    /// Finds an index out of range. The dense side counts positions.
    Check,
    Read,
    /// Notes, for each element that is written, the last turn of the ordered loop that names it.
    Claim,
    Write,
}

/// The strides of the table and of the dense side count words.
#[derive(Clone, Copy, Default)]
#[repr(C)]
struct Loop {
    len: i64,
    table: i64,
    index: i64,
    dense: i64,
    claim: i64,
}

#[derive(Clone, Copy)]
#[repr(C)]
struct Job {
    table: u64,
    indices: u64,
    dense: u64,
    /// The claims, or for a check the flag that says that it failed; or 0.
    claims: u64,
    steps: i64,
    extent: i64,
    stride: i64,
    index_width: i64,
    /// Which loop stands still in a table that is written, or -1.
    ordered: i64,
    rank: i64,
    /// Whether it counts in 64 bits.
    wide: i64,
    /// Innermost first.
    loops: [Loop; MAX_RANK],
}

impl Job {
    fn new(indices: &TensorRef<'_>, extent: usize, stride: i64, loops: impl Iterator<Item = Loop>) -> Result<Self> {
        let mut job = Self {
            table: 0,
            indices: indices.data_ptr()?.addr().get() as u64,
            dense: 0,
            claims: 0,
            steps: 1,
            extent: extent as i64,
            stride,
            index_width: indices.element_size() as i64,
            ordered: -1,
            rank: 0,
            wide: 0,
            loops: [Loop::default(); _],
        };
        for (slot, each) in job.loops.iter_mut().zip(loops.filter(|each| each.len > 1)) {
            (*slot, job.rank, job.steps) = (each, job.rank + 1, job.steps * each.len);
        }
        let loops = &job.loops[..job.rank as usize];
        let reach =
            |stride: fn(&Loop) -> i64| loops.iter().map(|each| (each.len - 1) * stride(each).abs()).sum::<i64>();
        let table = reach(|each| each.table) + (job.extent - 1) * stride.abs();
        let counts = [
            job.steps,
            table,
            reach(|each| each.index),
            reach(|each| each.dense),
            reach(|each| each.claim) + job.extent,
        ];
        job.wide = (loops.len() > NARROW_RANK || counts.iter().any(|&count| count > i32::MAX.into())).into();
        Ok(job)
    }

    /// The pass before this write, which takes only one step of each loop whose steps share their claims.
    fn claiming(mut self) -> Self {
        for each in self.loops[..self.rank as usize].iter_mut().filter(|each| each.table != 0 && each.claim == 0) {
            (self.steps, each.len) = (self.steps / each.len, 1);
        }
        self
    }

    /// Gives it `len` counters to work in, which start at 0.
    fn lend_counters(&mut self, len: usize, device: &Device) -> Result<Tensor> {
        let dtype = if self.wide != 0 { DType::U64 } else { DType::U32 };
        // SAFETY: `fill` writes every element. It is also part of a graph, and so is done for each launch.
        let counters = unsafe { Tensor::build([len], dtype, device, |mut all| all.fill(0))? };
        self.claims = counters.data_ptr()?.addr().get() as u64;
        Ok(counters)
    }

    /// # Safety
    ///
    /// With indices in range, its pass stays within `uses`, and writes only those that say so.
    unsafe fn launch(&self, pass: Pass, word: usize, device: &Device, uses: &[(Memory<'_>, Access)]) -> Result<()> {
        let (fault, grid) = (IndexFault::of(device)?, Grid::covering((self.steps as usize).div_ceil(EACH))?);
        // SAFETY: these are the kernel's parameters, and only one thread writes each word.
        Stream::current(device)?.enqueue(uses, |_| unsafe {
            instance(pass, word, self.wide != 0).launch(device, grid, &[&fault, &ByValue(*self)])
        })
    }
}

/// Whether all of `indices` are in range. If it may not wait, it says so, and leaves the truth to the
/// next `synchronize`.
pub(super) fn all_in_range(indices: &TensorRef<'_>, extent: usize, may_wait: bool) -> Result<bool> {
    let device = indices.device();
    if indices.is_empty() {
        return Ok(true);
    }
    let positions = Layout::contiguous(indices.shape())?;
    let axes = indices.layout().axes().zip(positions.strides()).rev().filter(|((_, stride), _)| *stride != 0);
    let loops = axes.map(|((len, index), &dense)| Loop {
        len: len as i64,
        index: index as i64,
        dense: dense as i64,
        ..Loop::default()
    });
    let (mut job, read) = (Job::new(indices, extent, 0, loops)?, (indices.memory()?, Access::Read));
    if !may_wait {
        // SAFETY: it only reads the indices.
        return unsafe { job.launch(Pass::Check, WIDEST_WORD, device, &[read]) }.map(|()| true);
    }
    ensure!(
        !Stream::current(device)?.is_capturing()?,
        Device,
        "checking indices waits for {device}, which cannot be done while a graph is being captured; \
         make the call inside `defer_index_checks`"
    );
    let failed = job.lend_counters(1, device)?;
    // SAFETY: it reads the indices, and writes the flag.
    unsafe { job.launch(Pass::Check, WIDEST_WORD, device, &[read, (failed.memory()?, Access::Write)])? };
    Ok(failed.to_bytes()?.iter().all(|&byte| byte == 0))
}

/// # Safety
///
/// As for [`Lookup::run`].
pub(super) unsafe fn run(
    lookup: &Lookup,
    [table, dense]: [Operand<'_>; 2],
    indices: &TensorRef<'_>,
    width: usize,
    writes: bool,
) -> Result<()> {
    // The widest word that the run, both addresses and all strides are multiples of.
    let ((outer, run), device) = (lookup.around_run(), indices.device());
    let strides = outer.iter().flat_map(|each| [each.table, each.dense]).chain([lookup.stride, run as isize]);
    let addresses = WIDEST_WORD | table.first.addr().get() | dense.first.addr().get();
    let word = 1 << strides.fold(addresses, |all, stride| all | (stride.unsigned_abs() * width)).trailing_zeros();
    let in_words = |stride: isize| (stride * width as isize / word as isize) as i64;

    let mut loops = Dims::new();
    loops.push(Loop { len: in_words(run as isize), table: 1, dense: 1, ..Loop::default() });
    // Steps that differ in a loop along which the indices stand still can share a claim.
    let mut claims = lookup.extent;
    for each in outer.iter().rev() {
        let (len, index, is_apart) = (each.len as i64, each.index as i64, writes && each.table != 0 && each.index != 0);
        let claim = if is_apart { claims as i64 } else { 0 };
        loops.push(Loop { len, table: in_words(each.table), index, dense: in_words(each.dense), claim });
        claims *= if is_apart { each.len } else { 1 };
    }
    let mut job = Job::new(indices, lookup.extent, in_words(lookup.stride), loops.iter().copied())?;
    (job.table, job.dense) = (table.first.addr().get() as u64, dense.first.addr().get() as u64);

    let access = |is_written| if is_written { Access::Write } else { Access::Read };
    let read = (indices.memory()?, Access::Read);
    let uses = [read, (table.memory, access(writes)), (dense.memory, access(!writes))];
    let ordered = job.loops[..job.rank as usize].iter().position(|each| writes && each.table == 0);
    job.ordered = ordered.map_or(-1, |nth| nth as i64);
    if ordered.is_none_or(|nth| job.loops[nth].len <= FEW_TURNS) {
        // SAFETY: the caller's promise carries over.
        return unsafe { job.launch(if writes { Pass::Write } else { Pass::Read }, word, device, &uses) };
    }
    let claims = job.lend_counters(claims, device)?;
    // SAFETY: the caller's promise carries over, and there is a claim for each position in each step that is apart.
    unsafe {
        job.claiming().launch(Pass::Claim, WIDEST_WORD, device, &[read, (claims.memory()?, Access::Write)])?;
        job.launch(Pass::Write, word, device, &[uses[0], uses[1], uses[2], (claims.memory()?, Access::Read)])
    }
}
