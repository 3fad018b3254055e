//! Batch Job cases and their trackers.
//!
//! A case's select fills its backlog, the backlog tops its tracker up, and the tracker is the case's lane of the jobs
//! queue. On PostgreSQL, whoever settles records never waits for the case's row, so its holder may wait for the lane.

mod actions;
mod backlog;
mod case;
mod case_type;
mod create;
mod dry_run;
mod keys;
mod lanes;
mod pace;
mod prepare;
mod resume;
mod selection;
mod sweep;
#[cfg(test)]
mod tests;
mod upkeep;
mod view;

pub use case::{JobCase, TrackerCounts, differs, missing_group};
pub use case_type::BatchJobs;
pub use create::{change, create};
pub use dry_run::{count, count_of_case, dry_run};
pub use pace::{hours, pacing};
pub use prepare::{Prepared, prepare, prepare_change};
pub use upkeep::admit_retried;
