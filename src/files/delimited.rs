//! Rows of comma-, semicolon-, tab- or bar-separated text.

use std::io::{self, Read};
use std::sync::Arc;

use csv::StringRecord;

use super::header::{Expected, Header};
use super::layout::{self, Layout};
use super::row::Row;
use super::text::Text;
use super::{FileError, Others};
use crate::model::counted;

/// Hands the parser one line at a time. That shows which lines a record came from, and whether its quotes were closed.
struct Lines {
    text: Text,
    /// The text of the record that is being read.
    record: String,
    handed: usize,
    count: usize,
    ended: bool,
}

impl Read for Lines {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.handed == self.record.len() && !self.ended {
            if self.record.is_empty() {
                self.text.start_record();
            }
            self.ended = !self.text.read_line(&mut self.record).map_err(io::Error::other)?;
            match self.record.as_str() {
                "\n" | "\r" | "\r\n" => self.record.clear(),
                _ => self.count += 1,
            }
        }
        let count = (&self.record.as_bytes()[self.handed..]).read(buffer)?;
        self.handed += count;
        Ok(count)
    }
}

struct Records {
    parser: csv::Reader<Lines>,
    cells: StringRecord,
}

impl Records {
    fn new(text: Text, separator: u8) -> Self {
        let lines = Lines { text, record: String::new(), handed: 0, count: 0, ended: false };
        Self { parser: layout::reader(separator).from_reader(lines), cells: StringRecord::new() }
    }

    fn text(&self) -> &Text {
        &self.parser.get_ref().text
    }

    /// Moves to the next record that has something in it.
    fn advance(&mut self) -> Result<bool, FileError> {
        loop {
            let lines = self.parser.get_mut();
            lines.record.clear();
            (lines.handed, lines.count) = (0, 0);
            let found = self.parser.read_record(&mut self.cells).map_err(|error| match error.into_kind() {
                csv::ErrorKind::Io(error) => FileError::from_io(&self.text().file, error),
                _ => self.text().error("the row cannot be read; save the file as CSV again"),
            })?;
            if found && self.has_unclosed_quote() {
                return Err(self
                    .text()
                    .error("unclosed quote; close it, and write a quote inside a value twice (\"\")"));
            }
            if !found || self.cells.iter().any(|cell| !cell.trim().is_empty()) {
                return Ok(found);
            }
        }
    }

    /// The parser forgives a stray quote, and would swallow the rows up to the next one.
    fn has_unclosed_quote(&self) -> bool {
        let lines = self.parser.get_ref();
        let mut rest = lines.record.as_str();
        let mut well_quoted = |cell: &str| {
            let written = format!("\"{}", cell.trim_end_matches(' ').replace('"', "\"\""));
            rest = rest.split_once(&written).map_or("", |(_, after)| after);
            rest.trim_start_matches(' ').starts_with('"')
        };
        lines.ended
            || (lines.count > 1 && !self.cells.iter().filter(|cell| cell.contains(['\n', '\r'])).all(&mut well_quoted))
    }
}

pub(super) struct Delimited {
    records: Records,
    expected: Arc<Expected>,
    header: Arc<Header>,
    written: StringRecord,
    /// The cells that a row must have: up to the last column with a name.
    width: usize,
    /// The positions under no name, where a value would be lost.
    unnamed: Vec<usize>,
    /// The header has a space after every separator, so the rows do too.
    spaced: bool,
    semicolons: bool,
}

impl Delimited {
    pub fn open(mut text: Text, expected: Arc<Expected>) -> Result<Self, FileError> {
        let Layout { separator, titles } = Layout::find(text.ahead()?, &expected);
        let mut records = Records::new(text, separator);
        for _ in 0..=titles {
            if !records.advance()? {
                return Err(FileError::new(&expected.file, None, "the file is empty; it needs at least a header"));
            }
        }
        let written = records.cells.clone();
        if written.as_slice().contains('\0') {
            let reason =
                "this is not text, or is UTF-16 without a byte-order mark; save it as UTF-8 CSV, or set `encoding`";
            return Err(records.text().error(reason));
        }
        let header = expected.header(written.iter());
        (expected.check_complete(&header, written.iter()))
            .and_then(|()| expected.check_names(&header, written.iter()))
            .map_err(|reason| records.text().error(reason))?;
        Ok(Self::new(records, expected, header, written, separator))
    }

    /// A file of one column, the caller's first, whose first `skipped` rows are not values.
    pub fn list(text: Text, expected: Arc<Expected>, separator: u8, skipped: usize) -> Result<Self, FileError> {
        let mut records = Records::new(text, separator);
        for _ in 0..skipped {
            records.advance()?;
        }
        let written = StringRecord::from(expected.known.clone());
        let header = expected.header(written.iter());
        Ok(Self::new(records, expected, header, written, separator))
    }

    fn new(records: Records, expected: Arc<Expected>, header: Header, written: StringRecord, separator: u8) -> Self {
        let (unnamed, named): (Vec<_>, Vec<_>) = (0..written.len()).partition(|&at| written[at].trim().is_empty());
        let width = named.last().map_or(0, |last| last + 1);
        let checked = |&at: &usize| expected.others != Others::Ignore || at >= width;
        Self {
            records,
            header: Arc::new(header),
            width,
            unnamed: unnamed.into_iter().filter(checked).collect(),
            spaced: width > 1 && written.iter().take(width).skip(1).all(|name| name.starts_with(' ')),
            semicolons: separator == b';',
            written,
            expected,
        }
    }

    pub fn next(&mut self) -> Result<Option<Row>, FileError> {
        // Files that were joined end to end repeat their header.
        while self.records.advance()? {
            if self.width == 1 || self.records.cells != self.written {
                return self.row().map(Some);
            }
        }
        Ok(None)
    }

    fn row(&self) -> Result<Row, FileError> {
        let (cells, lines) = (&self.records.cells, self.records.parser.get_ref());
        let line = lines.text.record_line();
        let filled = |at: usize| cells.get(at).is_some_and(|cell| !cell.trim().is_empty());
        if cells.len() < self.width || self.unnamed.iter().copied().chain(self.written.len()..cells.len()).any(filled) {
            let reason = format!(
                "the row has {}, and the header names {}; give each column a name and a value, and quote \
                 a value that holds the separator",
                counted(cells.len() as i64, "value"),
                counted(self.written.iter().filter(|name| !name.trim().is_empty()).count() as i64, "column")
            );
            return Err(FileError::of_row(&self.expected.file, line, reason, &lines.record));
        }
        let cells = if self.spaced {
            cells.iter().map(unspaced).collect()
        } else {
            // The parser's buffer is as large as the largest row so far, and a clone would be too.
            let mut exact = StringRecord::with_capacity(cells.as_slice().len(), cells.len());
            exact.extend(cells);
            exact
        };
        Ok(Row::delimited(self.expected.clone(), self.header.clone(), line, cells, self.semicolons))
    }
}

/// After a space, the parser takes quotes for part of the value.
fn unspaced(cell: &str) -> String {
    let quoted = cell.strip_prefix(" \"").and_then(|rest| rest.strip_suffix('"'));
    quoted.map_or_else(|| cell.strip_prefix(' ').unwrap_or(cell).to_owned(), |inner| inner.replace("\"\"", "\""))
}
