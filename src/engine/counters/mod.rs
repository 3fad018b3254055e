//! Counts that commit with the changes that they count.

pub mod figures;
pub mod tallies;
