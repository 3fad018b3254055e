//! Users' handlers, and the access groups that they run in.

mod groups;

pub use groups::{AccessGroups, Database};
