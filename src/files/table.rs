//! A user's table, as a stream of rows.

use std::collections::HashSet;
use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;

use super::delimited::Delimited;
use super::fixed::Fixed;
use super::frame::Frame;
use super::grid::{Grid, MAX_COLUMNS};
use super::header::Expected;
use super::json::{JsonPosition, JsonRows};
use super::survey::{ColumnType, Survey};
use super::text::TextReader;
use super::unpack::{self, Unpacked};
use super::workbook::Sheet;
use super::{Columns, FileError, FileRow, Input, Spelling};
use crate::model::{DecimalMark, FileFormat};

type RowTest = Box<dyn Fn(&FileRow) -> bool + Send>;

/// Goes on after an error that has a `row`, and ends after any other.
pub struct FileTable {
    input: Input,
    expected: Arc<Expected>,
    rows: RowReader,
    has_ended: bool,
    /// From the outside in.
    packing: Vec<String>,
    survey: Survey,
    is_judged: Option<RowTest>,
    /// Set once the whole file has been surveyed.
    settled: Option<Arc<Spelling>>,
}

enum RowReader {
    Framed(Box<Frame>),
    Json(Box<JsonRows>),
}

impl FileTable {
    pub fn open(path: &Path, format: &FileFormat, columns: &Columns) -> Result<Self, FileError> {
        Self::of(&Input::at(path), format, columns)
    }

    pub fn of(input: &Input, format: &FileFormat, columns: &Columns) -> Result<Self, FileError> {
        Self::open_with(input, Expected::new(&input.name, format, columns))
    }

    /// Keeps every column. The header is the row with the most cells that `is_heading` knows.
    pub fn headed(path: &Path, format: &FileFormat, is_heading: fn(&str) -> bool) -> Result<Self, FileError> {
        let input = Input::at(path);
        let mut expected = Expected::new(&input.name, format, &Columns::ANY);
        expected.is_heading = is_heading;
        Self::open_with(&input, expected)
    }

    /// A table that is compiled in.
    pub fn embedded(name: &str, text: &'static str, columns: &Columns) -> Result<Self, FileError> {
        Self::of(&Input::embedded(name, text), &FileFormat::default(), columns)
    }

    pub(super) fn open_with(input: &Input, expected: Expected) -> Result<Self, FileError> {
        let input = input.rereadable().map_err(|error| unreadable(input, &error))?;
        let expected = Arc::new(expected);
        let (rows, packing) = RowReader::open(&input, expected.clone())?;
        let survey = Survey::default();
        Ok(Self { input, expected, rows, packing, has_ended: false, survey, is_judged: None, settled: None })
    }

    /// Has these columns judged whole, as the rows pass. A contradiction ends the table with an error, so a caller
    /// whose rows take effect before the end also needs [`FileTable::settled`].
    pub fn typed(self, types: Vec<(String, ColumnType)>) -> Self {
        Self { survey: Survey::of(types), ..self }
    }

    /// The other rows say nothing of their columns.
    pub fn judging_only(self, is_judged: impl Fn(&FileRow) -> bool + Send + 'static) -> Self {
        Self { is_judged: Some(Box::new(is_judged)), ..self }
    }

    /// Judges the typed columns before the first row, by reading the whole file. Every row then has one spelling.
    pub fn settled(mut self) -> Result<Self, FileError> {
        if !self.survey.is_empty() {
            self.settle()?;
        }
        Ok(self)
    }

    fn settle(&mut self) -> Result<(), FileError> {
        let mut survey = self.survey.clone();
        self.each_row(|row| if self.judges(row) { survey.add(row) } else { Ok(()) })?;
        self.settled = survey.spelling()?.map(Arc::new);
        Ok(())
    }

    fn judges(&self, row: &FileRow) -> bool {
        self.is_judged.as_ref().is_none_or(|is_judged| is_judged(row))
    }

    fn judged(&mut self, mut row: FileRow) -> Result<FileRow, FileError> {
        if self.settled.is_none() && !self.survey.is_empty() && self.judges(&row) {
            self.survey.add(&row)?;
            // Most files have no such cell, and are read only once.
            if self.survey.has_ambiguity() {
                self.settle()?;
            }
        }
        row.settled.clone_from(&self.settled);
        row.check_notes(|name| self.survey.is_decimal(name), || self.judges(&row))?;
        Ok(row)
    }

    /// The names that its rows have. JSON is read through to find them, and each later object then has them all.
    pub fn columns(&mut self) -> Result<Vec<String>, FileError> {
        if let RowReader::Framed(frame) = &self.rows {
            return Ok(frame.header.names.iter().flatten().cloned().collect());
        }
        let mut columns = Vec::new();
        let mut seen = HashSet::new();
        self.each_row(|row| {
            for name in row.header.names.iter().flatten() {
                if !seen.contains(name) {
                    seen.insert(name.clone());
                    columns.push(name.clone());
                }
            }
            if columns.len() > MAX_COLUMNS {
                let reason = format!("its objects are past the limit of {MAX_COLUMNS} different keys");
                return Err(FileError::new(&row.header.expected.file, Some(row.line()), reason));
            }
            Ok(())
        })?;
        Ok(self.assume_columns(columns))
    }

    /// The same, for a caller that knows them.
    pub fn assume_columns(&mut self, columns: Vec<String>) -> Vec<String> {
        if let RowReader::Json(json) = &mut self.rows {
            json.columns.clone_from(&columns);
        }
        columns
    }

    /// Those of its columns that have no name in the file, such as `column_3`.
    pub fn nameless(&self) -> Vec<String> {
        let RowReader::Framed(frame) = &self.rows else { return Vec::new() };
        frame.header.nameless.iter().map(|at| frame.header.written[*at].clone()).collect()
    }

    /// What it has made of the file so far, for people.
    pub fn detected(&self) -> Vec<(&'static str, String)> {
        let mut facts = Vec::from_iter((!self.packing.is_empty()).then(|| ("packing", self.packing.join("; "))));
        match &self.rows {
            RowReader::Json(json) => facts.push(("format", json.describe())),
            RowReader::Framed(frame) => facts.extend(frame.describe()),
        }
        if let Some(spelling) = &self.settled {
            facts.extend(spelling.decimal_mark.map(|mark| ("decimal", mark.to_string())));
            facts.extend(spelling.date_order.map(|order| ("dates", order.to_string())));
        }
        facts
    }

    pub fn is_json(&self) -> bool {
        matches!(self.rows, RowReader::Json(_))
    }

    pub fn has_trailer(&self) -> bool {
        matches!(&self.rows, RowReader::Framed(frame) if frame.format().trailer.is_some())
    }

    /// How the name of a copy should end.
    pub fn extension(&self) -> &'static str {
        match &self.rows {
            RowReader::Json(_) => "jsonl",
            RowReader::Framed(frame) if frame.format().fixed_width.is_empty() => "csv",
            RowReader::Framed(_) => "txt",
        }
    }

    /// Writes a copy that the same settings read, with only the rows that start on some lines. Gives their number.
    pub fn copy(self, is_wanted: impl Fn(u64) -> bool, out: &mut impl Write) -> io::Result<i64> {
        // The mark overrides `encoding`, and tells a spreadsheet that it is UTF-8.
        out.write_all("\u{feff}".as_bytes())?;
        let has_commas = self.settled.is_some_and(|spelling| spelling.decimal_mark == Some(DecimalMark::Comma));
        match self.rows {
            RowReader::Framed(frame) => {
                let numbers = self.survey.numbers().filter(|_| has_commas && frame.header.assumes_point);
                let grouped = Vec::from_iter(numbers.filter_map(|name| frame.header.position(name)));
                frame.write(is_wanted, &grouped, out)
            }
            RowReader::Json(json) => json.write(is_wanted, out),
        }
    }

    /// Reads it anew, and passes over the rows that are rejected.
    fn each_row(&self, mut see: impl FnMut(&FileRow) -> Result<(), FileError>) -> Result<(), FileError> {
        let (mut rows, _) = RowReader::open(&self.input, self.expected.clone())?;
        loop {
            match rows.next() {
                Ok(Some(row)) => see(&row)?,
                Err(FileError { row: Some(_), .. }) => {}
                end => return end.map(drop),
            }
        }
    }
}

fn unreadable(input: &Input, error: &io::Error) -> FileError {
    FileError::new(&input.name, None, format!("cannot be read: {error}"))
}

/// Such as XML, or the HTML that some programs call a workbook.
fn is_markup(head: &str) -> bool {
    let head = head.trim_start();
    head.starts_with("<?xml ") || (head.starts_with('<') && head.contains("</")) || head.starts_with("MIME-Version:")
}

impl RowReader {
    fn next(&mut self) -> Result<Option<FileRow>, FileError> {
        match self {
            Self::Framed(rows) => rows.next(),
            Self::Json(rows) => rows.next(),
        }
    }

    /// Also names the packing.
    fn open(input: &Input, expected: Arc<Expected>) -> Result<(Self, Vec<String>), FileError> {
        let (content, layers) = unpack::open(input).map_err(|error| unreadable(input, &error))?;
        let packing = input.envelope.iter().map(|(how, _)| how.as_str()).chain(layers).map(Into::into);
        Ok((Self::of(content, expected)?, packing.collect()))
    }

    fn of(content: Unpacked, expected: Arc<Expected>) -> Result<Self, FileError> {
        let Expected { file, format, .. } = &*expected;
        let mut names = format.header.clone();
        let grid: Box<dyn Grid> = match content {
            Unpacked::Workbook(workbook) => Box::new(
                Sheet::open(workbook, &expected).map_err(|error| FileError::new(file, None, format!("{error:#}")))?,
            ),
            Unpacked::Text(bytes) => {
                let mut text = TextReader::new(file.clone(), bytes, format.encoding.as_deref())?;
                if is_markup(text.head()?) {
                    return Err(text.error("it is XML or HTML, whatever its name; save it as CSV, JSON or .xlsx"));
                }
                let json = JsonPosition::at_start_of(text.head()?).filter(|_| format.header.is_empty());
                match json {
                    _ if !format.fixed_width.is_empty() => {
                        let fixed = Fixed::open(text, format)?;
                        names = fixed.columns.iter().map(|(name, _)| name.clone()).collect();
                        Box::new(fixed)
                    }
                    Some(_) if format.trailer.is_some() => return Err(text.error("it is JSON, which has no `trailer`")),
                    Some(place) => return Ok(Self::Json(Box::new(JsonRows::new(text, place, expected)))),
                    None => Box::new(Delimited::open(text, &expected)?),
                }
            }
        };
        Ok(Self::Framed(Box::new(Frame::open(grid, expected, names)?)))
    }
}

impl Iterator for FileTable {
    type Item = Result<FileRow, FileError>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.has_ended {
            return None;
        }
        let next = self.rows.next().and_then(|row| row.map(|row| self.judged(row)).transpose());
        self.has_ended = matches!(next, Ok(None) | Err(FileError { row: None, .. }));
        next.transpose()
    }
}
