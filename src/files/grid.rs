//! Rows of cells, before any of them is known for a title, a header or a trailer.

use csv::StringRecord;

use super::FileError;

pub(super) trait Grid: Send {
    /// The next row that has something in it.
    fn next(&mut self) -> Result<Option<Line>, FileError>;

    /// As text that the same settings would read, without a line end.
    fn write(&self, line: &Line) -> String;

    /// What it is, in words.
    fn describe(&self) -> String;

    /// Whether a row may leave out the empty cells at its end.
    fn is_ragged(&self) -> bool {
        false
    }

    /// Semicolons come from places that write a thousand as 1.000.
    fn has_semicolons(&self) -> bool {
        false
    }
}

#[derive(Default)]
pub(super) struct Line {
    pub number: u64,
    pub cells: StringRecord,
    /// It starts with a byte-order mark, as the header of a file that was joined on does.
    pub has_mark: bool,
    /// The header is repeated after it.
    pub ends_a_part: bool,
    /// Its text, where its cells do not say all of it.
    pub raw: Option<String>,
    /// Why it cannot be a row of data.
    pub fault: Option<String>,
}

impl Line {
    pub fn values(&self) -> impl Iterator<Item = &str> {
        self.cells.iter().map(str::trim).filter(|cell| !cell.is_empty())
    }

    pub fn first(&self) -> &str {
        self.values().next().unwrap_or_default()
    }

    pub fn is_blank(&self) -> bool {
        self.first().is_empty() && self.raw.is_none()
    }

    /// Up to its last cell that is not empty.
    pub fn width(&self) -> usize {
        self.cells.len() - self.cells.iter().rev().take_while(|cell| cell.trim().is_empty()).count()
    }

    /// For a message.
    pub fn text(&self) -> String {
        self.raw.clone().unwrap_or_else(|| Vec::from_iter(&self.cells).join(", "))
    }
}
