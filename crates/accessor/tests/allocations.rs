//! Accessors never use the heap.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::hint::black_box;

use axten_accessor::{AccessorExt, AccessorMutExt, lockstep};
use axten_backend_cpu as _;
use axten_tensor_core::{DType, Result, Tensor};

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

#[test]
fn making_and_walking_accessors_allocates_nothing() -> Result<()> {
    let mut x = Tensor::zeros([2; 6], DType::F32)?.transpose(0, -1)?;
    let deep = Tensor::zeros([2; 9], DType::F32)?;
    let before = COUNT.get();
    assert!(before > 0, "the allocator counts");

    black_box((x.accessor::<f32, 6>()?, x.packed_accessor32::<f32, 6>()?, x.view().packed_accessor64::<f32, 6>()?));
    black_box((deep.accessor::<f32, 9>()?, deep.packed_accessor32::<f32, 9>()?));
    black_box(x.packed_accessor32_mut::<f32, 6>()?);
    let (left, right) = x.accessor_mut::<f32, 6>()?.split_at(1, 1)?;
    for rows in left.rows().zip(right.rows()) {
        lockstep(rows)?.for_each(|(left, right)| std::mem::swap(left, right));
    }
    assert_eq!(COUNT.get(), before);
    Ok(())
}
