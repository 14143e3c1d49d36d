//! Ops and kernels as a user writes them.

use axten_backend_cpu as _;

mod arity;
mod calls;
#[expect(dead_code, reason = "these tests read none of its counters")]
#[path = "../../../tensor-core/tests/core/mock.rs"]
mod mock;
#[path = "../../../tensor-core/tests/core/support.rs"]
mod support;
