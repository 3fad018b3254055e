//! Nodes: what each runs, and how they watch one another.

pub(super) mod clock;
pub(super) mod heartbeat;
pub(super) mod idle;
pub mod keys;
pub mod log;
pub(super) mod node;
pub mod nodes;
pub mod reloads;
pub(super) mod stepped;
pub mod stops;
pub(super) mod supervisor;
pub(super) mod task;
pub(super) mod troubles;
pub mod tunings;
pub(super) mod workloads;
