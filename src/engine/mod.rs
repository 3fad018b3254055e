//! The queue processor and the scheduler. It knows records, lanes and cases, and none of the workloads.
//!
//! A record's [`Ticket`] changes only through [`Txn::save`], which keeps each key's line and the tallies in step.
//! On PostgreSQL a lane's lock is shared by whoever claims or settles, since they never touch the same key, and is
//! exclusive for every other change.

pub mod additions;
pub mod backlog;
pub mod cancel;
mod case_type;
pub mod cases;
mod claim;
mod clock;
mod crew;
mod dispatch;
mod duty;
pub mod early;
mod enqueue;
pub mod erase;
pub mod failures;
pub mod figures;
mod handler;
mod heartbeat;
mod idle;
pub mod keys;
mod lane;
mod line;
pub mod memory;
mod node;
pub mod nodes;
pub mod orders;
pub mod overtaking;
pub mod places;
pub mod prune;
pub mod records;
pub mod reloads;
pub mod requeues;
pub mod runs;
mod scheduler;
pub mod schedules;
pub mod search;
mod settle;
mod sharing;
pub mod stops;
pub mod tallies;
#[cfg(test)]
pub mod testing;
#[cfg(test)]
mod tests;
pub mod throttle;
mod ticket;
mod troubles;
mod turn;
mod txn;
pub mod verify;
pub mod wakings;
mod worker;
mod workloads;

pub use case_type::{CaseRequest, CaseType, CaseTypes, Ending, RecordEdit, Terms};
pub use claim::SUSPECT_CRASHES;
pub use duty::{Duty, DutyState, Kept, USUAL_PAUSE, duty_fn};
pub use enqueue::{Destination, NewRecord, Start};
pub use handler::{CaseDesk, Claimed, Desks, Failure, FlowDesk, Handler, NewCase, Origin, Outcome, Work};
pub use lane::{Lane, Lanes, Policy, QueueSpec};
pub use node::Node;
pub use settle::{CRASHED, MAX_CRASHES};
pub use ticket::{Given, Ticket};
pub use txn::{Stale, Txn, is_our_fault};
pub use workloads::{Workloads, serves};

/// How many records one statement or one transaction takes at most.
pub const BATCH: usize = 500;
