//! Counts that commit with the changes that they count, and how long the work took.

pub mod figures;
pub mod tallies;
pub mod times;
