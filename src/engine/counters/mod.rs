//! Counts that commit with the changes that they count, and how long the work took.

pub(super) mod compaction;
pub mod figures;
pub(super) mod floors;
pub(super) mod ledger;
pub mod ranges;
pub mod tallies;
pub mod throughput;
pub mod times;
