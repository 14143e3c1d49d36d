//! What a sum allocates. It replaces the global allocator, so it has a process of its own.

#![cfg(feature = "cpu")]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use axten_ops_reduce::SumExt;
use axten_tensor_core::{DType, Result, Tensor};

thread_local! {
    static BYTES: Cell<usize> = const { Cell::new(0) };
}

struct Counting;

// SAFETY: it passes every call on to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        BYTES.set(BYTES.get() + layout.size());
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

/// The bytes that a sum into a destination allocates, once the registries are set up.
fn allocated(x: &Tensor, axes: &[i64]) -> Result<usize> {
    let mut out = x.sum(axes, false)?;
    BYTES.set(0);
    x.sum_into(axes, false, out.view_mut()?)?;
    Ok(BYTES.get())
}

#[test]
fn a_small_sum_into_a_destination_allocates_nothing() -> Result<()> {
    for dtype in DType::ALL {
        let x = Tensor::ones([2, 3, 4, 2, 3, 2], dtype)?.slice(2, .., -2)?;
        assert_eq!(allocated(&x, &[0, 2, 5])?, 0, "{dtype}");
    }
    Ok(())
}

#[test]
fn scratch_does_not_grow_with_the_input() -> Result<()> {
    let x = Tensor::ones([3000], DType::F16)?.broadcast_to([20_000, 3000])?;
    assert!(allocated(&x, &[0])? <= 1 << 20);
    Ok(())
}
