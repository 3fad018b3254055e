//! The one reader of users' tables: delimited text, fixed width, workbooks and JSON; plain, gzip, zip or PGP.
//!
//! It streams, and it blocks. What a file is comes from its content, never from its name. Where that is weak
//! evidence, it refuses, and names the setting that would decide.

pub mod certificates;
mod dates;
mod delimited;
mod error;
mod fixed;
mod frame;
mod grid;
mod header;
mod input;
mod json;
mod layout;
mod lists;
mod numbers;
pub mod pgp;
mod row;
mod split;
mod spool;
mod summary;
mod sums;
mod survey;
mod table;
#[cfg(test)]
mod tests;
mod text;
mod times;
mod trailer;
mod unpack;
mod watched;
mod workbook;
mod written;

pub use error::{FileError, excerpt};
pub use header::{Columns, Others, fold};
pub use input::Input;
pub use lists::{dates, keys};
pub use row::FileRow;
pub use spool::{LineSpool, Spool, next_chunk};
pub use survey::ColumnType;
pub use table::FileTable;
pub use unpack::{digest, digest_of_bytes};
pub use watched::Watched;
pub use written::{Spelling, WrittenValue};
