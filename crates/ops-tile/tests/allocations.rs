//! How often small calls use the heap.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::hint::black_box;

use axten_backend_cpu as _;
use axten_ops_tile::{TileExt, TileOp};
use axten_tensor_core::{Attrs, DType, Result, Tensor};

thread_local! {
    static COUNT: Cell<usize> = const { Cell::new(0) };
}

struct Counting;

// SAFETY: it hands every request to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        COUNT.set(COUNT.get() + 1);
        // SAFETY: the caller's promise is the same.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: as above.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

/// The allocations of a second call, since the first may prepare.
fn allocations<T>(mut call: impl FnMut() -> Result<T>) -> Result<usize> {
    call()?;
    let before = COUNT.get();
    black_box(call()?);
    Ok(COUNT.get() - before)
}

#[test]
fn views_up_to_rank_6_allocate_nothing() -> Result<()> {
    let mut x = Tensor::zeros([2, 3, 2, 3, 2, 3], DType::F32)?;
    let counts = [
        allocations(|| x.clone().permute([5, 4, 3, 2, 1, 0])?.transpose(0, -1)?.flip([0, 1, 2, 3, 4, 5]))?,
        allocations(|| x.narrow(1, 1, 2)?.slice(3, .., -2)?.split_at(0, 1))?,
        allocations(|| x.select(0, 1)?.unsqueeze(0)?.broadcast_to([4, 3, 2, 3, 2, 3]))?,
        allocations(|| x.flip([0])?.reshape([2, -1, 1, 2, 3, 3])?.squeeze(2))?,
        allocations(|| x.as_strided([2; 6], [1; 6], 1))?,
        allocations(|| x.view_mut()?.flip([0])?.as_strided([2; 6], [1, 2, 4, 8, 16, 32], 0).map(drop))?,
    ];
    assert_eq!(counts, [0; _]);
    Ok(())
}

#[test]
fn a_small_prepared_tile_into_allocates_nothing() -> Result<()> {
    for (shape, repeats) in [(vec![2, 3], vec![2i64, 2]), (vec![2; 6], vec![2; 6])] {
        let (x, in_tensor) = (Tensor::ones(&shape, DType::F32)?, Tensor::from_slice(&repeats, [repeats.len()])?);
        let (mut out, mut typed, mut by_name) = (x.tile(&repeats)?, TileOp::prepare(), TileOp::op().prepare());
        let (plain, held) = (Attrs::new().with("repeats", &repeats[..]), Attrs::new().with("repeats", &in_tensor));
        let counts = [
            allocations(|| typed.call_into(&x, &repeats, out.view_mut()?))?,
            allocations(|| typed.call_into(&x, &in_tensor, out.view_mut()?))?,
            allocations(|| by_name.call_into(&[&x], &plain, &mut [out.view_mut()?.into()]))?,
            allocations(|| by_name.call_into(&[&x], &held, &mut [out.view_mut()?.into()]))?,
        ];
        assert_eq!(counts, [0; _], "{shape:?}");
    }
    Ok(())
}

#[test]
fn a_tiny_tile_allocates_once() -> Result<()> {
    let x = Tensor::ones([2, 3], DType::F32)?;
    assert_eq!(allocations(|| x.tile([2, 2]))?, 1);
    Ok(())
}
