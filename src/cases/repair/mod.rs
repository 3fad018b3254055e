//! An operator's change to one case or to many.
//!
//! The same code works a change out for its plan and for its performing. It changes a copy of the case in memory, and
//! only a performing goes on to store that.

mod data;
mod jump;
mod migrate;
mod order;
mod outcome;
mod perform;
mod route;
mod trial;
mod versions;

pub use order::CaseOrder;
