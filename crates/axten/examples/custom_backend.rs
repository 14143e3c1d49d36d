//! A backend of your own, whose buffers are handles with no address, as wgpu's are.
//!
//! Six methods give it views, casts, transfers and tile. One kernel adds `sum`, and `tile_grad` with it.

use std::collections::HashMap;
use std::mem::MaybeUninit;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use axten::ops::SumOp;
use axten::prelude::*;
use axten::{Allocation, Backend, BackendInfo, Buffer, CopyPlan, DTypeSet, Memory, Result, Storage, error, shape};

static INFO: BackendInfo = BackendInfo::new("table", DTypeSet::ALL, |_index| Ok(Box::new(Table::default())));
axten::register_backend!(INFO);

/// A device that keeps all its memory in a table.
#[derive(Clone, Default)]
struct Table(Arc<Mutex<Rows>>);

#[derive(Default)]
struct Rows {
    live: HashMap<u64, Vec<u8>>,
    issued: u64,
}

/// A buffer: an index into its device's table.
struct Handle {
    index: u64,
    table: Table,
}

impl Buffer for Handle {}

impl Drop for Handle {
    fn drop(&mut self) {
        self.table.lock().live.remove(&self.index);
    }
}

impl Table {
    fn lock(&self) -> MutexGuard<'_, Rows> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Rows {
    /// `len` bytes of `memory`, from `start`.
    fn bytes(&mut self, memory: Memory<'_>, start: usize, len: usize) -> Result<&mut [u8]> {
        let row = self.live.get_mut(&memory.buffer::<Handle>()?.index).expect("a row lives as long as its handle");
        Ok(&mut row[start..][..len])
    }

    fn get(&mut self, (memory, dtype): (Memory<'_>, DType), offset: usize) -> Result<Scalar> {
        Scalar::from_bytes(self.bytes(memory, offset * dtype.size(), dtype.size())?, dtype)
    }

    fn set(&mut self, (memory, dtype): (Memory<'_>, DType), offset: usize, value: Scalar) -> Result<()> {
        let width = dtype.size();
        self.bytes(memory, offset * width, width)?.copy_from_slice(&value.cast_to_bytes(dtype)[..width]);
        Ok(())
    }
}

// SAFETY: each row has the bytes asked for, and each method writes just what it is given before it returns.
unsafe impl Backend for Table {
    fn allocate(&self, request: Allocation<'_>) -> Result<Storage> {
        let (mut row, bytes) = (Vec::new(), request.bytes());
        row.try_reserve_exact(bytes).map_err(|_| error!(OutOfMemory, "the table has no room for {bytes} bytes"))?;
        row.resize(bytes, 0);
        let mut rows = self.lock();
        rows.issued += 1;
        let index = rows.issued;
        rows.live.insert(index, row);
        Ok(request.fulfil_zeroed(Handle { index, table: self.clone() }))
    }

    unsafe fn upload(&self, src: &[u8], dst: Memory<'_>, offset: usize) -> Result<()> {
        self.lock().bytes(dst, offset, src.len())?.copy_from_slice(src);
        Ok(())
    }

    unsafe fn download(&self, src: Memory<'_>, offset: usize, dst: &mut [MaybeUninit<u8>]) -> Result<()> {
        dst.write_copy_of_slice(self.lock().bytes(src, offset, dst.len())?);
        Ok(())
    }

    unsafe fn copy(&self, plan: &CopyPlan, width: usize, src: Memory<'_>, dst: Memory<'_>) -> Result<()> {
        let (mut rows, element) = (self.lock(), &mut [0; 16][..width]);
        for (from, to) in plan.offsets() {
            element.copy_from_slice(rows.bytes(src, from * width, width)?);
            rows.bytes(dst, to * width, width)?.copy_from_slice(element);
        }
        Ok(())
    }

    unsafe fn convert(&self, plan: &CopyPlan, src: (Memory<'_>, DType), dst: (Memory<'_>, DType)) -> Result<()> {
        let mut rows = self.lock();
        plan.offsets().try_for_each(|(from, to)| rows.get(src, from).and_then(|value| rows.set(dst, to, value)))
    }

    fn synchronize(&self) -> Result<()> {
        Ok(())
    }
}

/// `out` starts as zeros. Stretched over the summed axes, it shows each term the total that it belongs to.
#[axten::kernel(op = sum, backend = "table", dtypes = [f32])]
fn sum_in_table(x: &TensorRef<'_>, axes: Option<&[i64]>, _keepdims: bool, out: TensorMut<'_>) -> Result<()> {
    let mut kept = x.shape().to_vec();
    match axes {
        Some(axes) => shape::distinct_axes(axes, x.rank())?.iter().for_each(|&axis| kept[axis] = 1),
        None => kept.fill(1),
    }
    let out = out.reshape_view(kept)?;
    let stretched = out.layout().broadcast_to(x.shape())?;
    let (terms, totals) = ((x.memory()?, DType::F32), (out.memory()?, DType::F32));
    let mut rows = x.device().backend_as::<Table>()?.lock();
    for index in 0..x.numel() {
        let (from, to) = (x.layout().offset_of(index)?, stretched.offset_of(index)?);
        let total = rows.get(totals, to)?.cast::<f32>() + rows.get(terms, from)?.cast::<f32>();
        rows.set(totals, to, total.into())?;
    }
    Ok(())
}

/// Shows and checks what the backend can do.
pub fn main() -> Result<()> {
    let device: Device = "table:0".parse()?;
    let x = Tensor::arange(6, DType::F32)?.reshape([2, 3])?.to_device(&device)?;
    let shown: [(_, _, &[u8]); _] = [
        ("x", x.clone(), &[0, 1, 2, 3, 4, 5]),
        ("transposed and flipped", x.transpose(0, 1)?.flip([0])?, &[2, 5, 1, 4, 0, 3]),
        ("cast to i16", x.to_dtype(DType::I16)?, &[0, 1, 2, 3, 4, 5]),
        ("tiled", x.tile([1, 2])?, &[0, 1, 2, 0, 1, 2, 3, 4, 5, 3, 4, 5]),
        ("summed by its own kernel", x.sum([1], false)?, &[3, 12]),
        ("tile's gradient, through that kernel", x.tile_grad([3], [2, 1])?, &[3, 5, 7]),
    ];
    for (what, tensor, expected) in shown {
        println!("{what}, on {}:\n{tensor}\n", tensor.device());
        assert_eq!(tensor.to_dtype(DType::U8)?.to_vec::<u8>()?, expected);
    }
    println!("{}", x.data_ptr().expect_err("a handle has no address"));
    println!("{}", x.to_dtype(DType::I16)?.sum(.., false).expect_err("nothing falls back to the CPU"));

    let live = || device.backend_as::<Table>().map(|table| table.lock().live.len());
    assert_eq!(live()?, 1);
    drop(x);
    assert_eq!(live()?, 0);
    Ok(())
}
