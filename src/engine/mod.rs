//! The queue processor and the scheduler. It knows records, lanes and cases, and none of the workloads.
//!
//! A record's [`Ticket`] changes only through [`EngineTx::save`], which keeps each key's line and the tallies in step.
//! On PostgreSQL a lane's lock is shared by whoever claims or settles, since they never touch the same key, and is
//! exclusive for every other change.

pub mod cases;
pub mod cluster;
pub mod counters;
pub mod limits;
pub mod maintenance;
pub mod records;
pub mod schedules;
#[cfg(test)]
pub mod testing;
#[cfg(test)]
mod tests;
pub mod workers;

pub use cases::case_type::{CaseRequest, CaseType, CaseTypes, Ending, RecordEdit};
pub use cluster::node::RunningNode;
pub use cluster::stepped::SteppedNode;
pub use cluster::task::{PeriodicTask, TaskMemory, TaskState, USUAL_PAUSE, task_fn};
pub use cluster::workloads::{Workloads, serves};
pub use records::enqueue::{Destination, NewRecord, Start};
pub use records::priority::PriorityRule;
pub use records::ticket::{Given, Ticket};
pub use records::transaction::{EngineTx, Stale, is_our_fault};
pub use workers::claim::SUSPECT_CRASHES;
pub use workers::handler::{Apis, CaseApi, Claimed, Failure, FlowApi, Handler, NewCase, Origin, Outcome, Work};
pub use workers::lane::{Lane, Lanes, Policy, QueueSpec};
pub use workers::settle::MAX_CRASHES;
pub use workers::transcript::{Transcript, TranscriptPipe};

/// How many records one statement or one transaction takes at most.
pub const BATCH: usize = 500;
