//! [`tile`], its gradient, and the three sources of repeat counts.
//!
//! It depends on the core, the macros and `axten-ops-reduce`. Tile is a copy between two layouts,
//! so it runs on every backend with no kernel of that backend's.

mod forward;
mod grad;
mod repeats;

pub use forward::{TileExt, TileOp, tile, tile_into};
pub use grad::{TileGradExt, TileGradOp, tile_grad, tile_grad_into};
pub use repeats::Repeats;
