//! Tile, against a reference that works index by index.

use axten_backend_cpu as _;

mod counts;
#[path = "../../../tensor-core/tests/core/support.rs"]
mod support;
mod values;
