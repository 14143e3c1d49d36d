//! The copy engine.

pub(crate) mod nest;

use axten_tensor_core::CopyPlan;

pub(crate) unsafe fn bytes(src: *const u8, dst: *mut u8, len: usize) {
    unsafe { dst.copy_from_nonoverlapping(src, len) }
}

pub(crate) unsafe fn fill(plan: &CopyPlan, element: &[u8], dst: *mut u8) {
    unsafe { planned(plan, element.len(), element.as_ptr(), true, dst) }
}

pub(crate) unsafe fn planned(plan: &CopyPlan, width: usize, src: *const u8, _frozen: bool, dst: *mut u8) {
    let mut loops: nest::Nest = plan.axes().iter().map(|axis| nest::Axis::in_bytes(axis, width, width)).collect();
    let run = match plan.axes().last() {
        Some(a) if a.src == 1 && a.dst == 1 => {
            loops.pop();
            a.len * width
        }
        _ => width,
    };
    let mut cursor = nest::Cursor::new(&loops, nest::Place::of(plan, (src, width), (dst, width)), 0);
    loop {
        unsafe { bytes(cursor.place().src, cursor.place().dst, run) };
        if !cursor.advance() {
            break;
        }
    }
}
