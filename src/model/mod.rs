//! Plain types and pure rules. Time is passed in.

mod file_format;

pub use file_format::*;
