//! What `check`, `diff`, `verify` and the start of a node look at.

pub(super) mod check;
pub mod diff;
pub mod environment;
pub(super) mod keys;
pub(super) mod limits;
mod offline;
mod rules;
pub(super) mod seals;
mod touched;
pub(super) mod verify;

pub use check::Check;
