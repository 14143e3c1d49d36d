//! The tasks that measure axten.
//!
//! Nothing is timed in this process. It hands cases to [runners](runner::Runner), one after
//! another, so that no library shares the machine with another's threads or memory.

mod chart;
pub mod compare;
pub mod footprint;
pub mod llama;
mod machine;
mod markdown;
pub mod peers;
pub mod random;
mod report;
mod runner;
pub mod single;
pub mod sweep;
mod timing;
