//! A user's table, as a stream of rows.

use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;

use super::delimited::Delimited;
use super::fixed::Fixed;
use super::frame::{Frame, ListTest};
use super::grid::Grid;
use super::header::Expected;
use super::json::{Json, Place};
use super::text::Text;
use super::unpack::{self, Content};
use super::workbook::Sheet;
use super::{Columns, FileError, Input, Row};
use crate::model::FileFormat;

const NEVER_A_LIST: ListTest = |_, _| Ok(None);

/// Goes on after an error that has a `row`, and ends after any other.
pub struct Table {
    rows: Rows,
    has_ended: bool,
    /// From the outside in.
    packing: Vec<String>,
}

enum Rows {
    Framed(Box<Frame>),
    Json(Box<Json>),
}

impl Table {
    pub fn open(path: &Path, format: &FileFormat, columns: &Columns) -> Result<Self, FileError> {
        Self::of(&Input::at(path), format, columns)
    }

    pub fn of(input: &Input, format: &FileFormat, columns: &Columns) -> Result<Self, FileError> {
        Self::open_with(input, format, columns, NEVER_A_LIST)
    }

    /// A table that is compiled in.
    pub fn embedded(name: &str, text: &'static str, columns: &Columns) -> Result<Self, FileError> {
        let expected = Expected::new(name, &FileFormat::default(), columns);
        let rows = Rows::open(Content::Text(Box::new(text.as_bytes())), expected.into(), NEVER_A_LIST)?;
        Ok(Self { rows, has_ended: false, packing: Vec::new() })
    }

    pub(super) fn open_with(
        input: &Input,
        format: &FileFormat,
        columns: &Columns,
        list: ListTest,
    ) -> Result<Self, FileError> {
        let (content, layers) = unpack::open(input)
            .map_err(|error| FileError::new(&input.name, None, format!("cannot be read: {error}")))?;
        let packing = input.envelope.iter().map(|(how, _)| how.as_str()).chain(layers).map(Into::into).collect();
        Ok(Self {
            rows: Rows::open(content, Expected::new(&input.name, format, columns).into(), list)?,
            has_ended: false,
            packing,
        })
    }

    /// What it has made of the file so far, for people.
    pub fn detected(&self) -> Vec<(&'static str, String)> {
        let packing = (!self.packing.is_empty()).then(|| ("packing", self.packing.join("; ")));
        let rest = match &self.rows {
            Rows::Json(json) => vec![("format", json.describe())],
            Rows::Framed(frame) => {
                [frame.describe(), Vec::from_iter(frame.confirmed.clone().map(|it| ("trailer", it)))].concat()
            }
        };
        packing.into_iter().chain(rest).collect()
    }

    pub fn has_trailer(&self) -> bool {
        matches!(&self.rows, Rows::Framed(frame) if frame.format().trailer.is_some())
    }

    /// How the name of a copy should end.
    pub fn extension(&self) -> &'static str {
        match &self.rows {
            Rows::Json(_) => "jsonl",
            Rows::Framed(frame) if frame.format().fixed_width.is_empty() => "csv",
            Rows::Framed(_) => "txt",
        }
    }

    /// Writes a copy that the same settings read, with only the rows that start on some lines. Gives their number.
    pub fn copy(self, is_wanted: impl Fn(u64) -> bool, out: &mut impl Write) -> io::Result<i64> {
        // The mark overrides `encoding`, and tells a spreadsheet that it is UTF-8.
        out.write_all("\u{feff}".as_bytes())?;
        match self.rows {
            Rows::Framed(frame) => frame.write(is_wanted, out),
            Rows::Json(json) => json.write(is_wanted, out),
        }
    }
}

impl Rows {
    fn open(content: Content, expected: Arc<Expected>, list: ListTest) -> Result<Self, FileError> {
        let (file, format) = (&expected.file, &expected.format);
        let mut names = format.header.clone();
        let grid: Box<dyn Grid> = match content {
            Content::Workbook(workbook) => Box::new(
                Sheet::open(workbook, &expected).map_err(|error| FileError::new(file, None, format!("{error:#}")))?,
            ),
            Content::Text(bytes) => {
                let mut text = Text::new(file.clone(), bytes, format.encoding.as_deref())?;
                if text.head()?.trim_start().starts_with("<?xml ") {
                    return Err(text.error("it is XML; ask for CSV, JSON or .xlsx"));
                }
                let json = Place::at_start_of(text.head()?).filter(|_| format.header.is_empty());
                match json {
                    _ if !format.fixed_width.is_empty() => {
                        let fixed = Fixed::new(text, format);
                        names = fixed.columns.iter().map(|(name, _)| name.clone()).collect();
                        Box::new(fixed)
                    }
                    Some(_) if format.trailer.is_some() => return Err(text.error("it is JSON, which has no `trailer`")),
                    Some(place) => return Ok(Self::Json(Box::new(Json::new(text, place, expected)))),
                    None => Box::new(Delimited::open(text, &expected)?),
                }
            }
        };
        Ok(Self::Framed(Box::new(Frame::open(grid, expected, names, list)?)))
    }
}

impl Iterator for Table {
    type Item = Result<Row, FileError>;

    fn next(&mut self) -> Option<Self::Item> {
        let next = match &mut self.rows {
            _ if self.has_ended => return None,
            Rows::Framed(rows) => rows.next(),
            Rows::Json(rows) => rows.next(),
        };
        self.has_ended = matches!(next, Ok(None) | Err(FileError { row: None, .. }));
        next.transpose()
    }
}
