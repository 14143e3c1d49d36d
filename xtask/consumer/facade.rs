//! The program, on the facade.

mod program;

use axten::prelude::*;
use axten::{Result, kernel, op};
use program::main;
