//! What `check`, `verify` and the start of a node look at.

pub(super) mod check;
pub mod environment;
pub(super) mod keys;
pub(super) mod limits;
pub(super) mod seals;
pub(super) mod verify;
