//! Deleting old or erased work, and checking what is stored.

pub mod erase;
pub mod prune;
pub mod retention;
pub mod verify;
