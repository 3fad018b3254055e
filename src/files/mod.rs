//! The one reader of users' tables: CSV, JSON arrays and JSON Lines; plain, gzip or zip.
//!
//! It streams, and it blocks. What a file is comes from its content, never from its name.

mod dates;
mod delimited;
mod error;
mod header;
mod holidays;
mod json;
mod keys;
mod layout;
mod numbers;
mod row;
mod table;
#[cfg(test)]
mod tests;
mod text;
mod unpack;
mod watched;
mod written;

pub use error::{FileError, excerpt};
pub use header::{Columns, Others, fold};
pub use holidays::dates;
pub use keys::keys;
pub use row::Row;
pub use table::Table;
pub use watched::Watched;
pub use written::{Spelling, Written};
