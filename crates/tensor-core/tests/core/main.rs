//! The core as its users see it, on the CPU backend and on a mock one.

use axten_backend_cpu as _;

mod casts;
mod devices;
mod mock;
mod print;
mod registries;
mod storage;
mod support;
mod views;
