//! What is wrong with a file, and where.

use std::fmt::Display;
use std::io;

use crate::model::{mask_cards, mask_row, printable};

/// Enough of a value or a row to recognise it.
const EXCERPT_CHARS: usize = 400;

/// Holds no card number, whatever it was made from.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{file}{}: {reason}", .line.map(|line| format!(", line {line}")).unwrap_or_default())]
pub struct FileError {
    pub file: String,
    pub line: Option<u64>,
    /// The cause and the remedy.
    pub reason: String,
    /// The start of the row, when the fault is that row's alone and reading can go on.
    pub row: Option<String>,
}

impl FileError {
    pub fn new(file: &str, line: Option<u64>, reason: impl Display) -> Self {
        Self { file: file.to_owned(), line, reason: printable(&mask_cards(&reason.to_string())).into(), row: None }
    }

    pub fn of_row(file: &str, line: u64, reason: impl Display, row: &str) -> Self {
        Self { row: Some(row_excerpt(row.trim_end())), ..Self::new(file, Some(line), reason) }
    }

    /// Recovers an error that has passed through a parser as an I/O error.
    pub(super) fn from_io(file: &str, error: io::Error) -> Self {
        error.downcast().unwrap_or_else(|other| Self::new(file, None, other))
    }
}

/// Masks before it shortens, since half a card number would no longer be recognised.
pub fn excerpt(text: &str) -> String {
    printable(&mask_cards(text)).chars().take(EXCERPT_CHARS).collect()
}

/// The same for a whole line, whose fields may run into each other.
pub(super) fn row_excerpt(line: &str) -> String {
    excerpt(&mask_row(line))
}
