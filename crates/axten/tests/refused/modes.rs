#![allow(unused_mut)]

use axten::accessor::WriteOnlyAccessor;
use axten::prelude::*;

fn writes_through_a_read_only_one(mut a: Accessor<f32, 2>, mut packed: PackedAccessor32<f32, 2>) {
    a[[0, 0]] = 1.0;
    packed[[0, 0]] = 1.0;
}

fn reads_through_a_write_only_one(a: WriteOnlyAccessor<f32, 2>) -> f32 {
    a[[0, 0]]
}

fn copies_a_mutable_one(a: AccessorMut<f32, 2>) {
    let _ = (Clone::clone(&a), Clone::clone(&a.rows()));
}

fn main() {}
