//! A user's table, as a stream of rows.

use std::path::Path;
use std::sync::Arc;

use super::delimited::Delimited;
use super::header::Expected;
use super::json::{Json, Place};
use super::text::Text;
use super::{Columns, FileError, Row, unpack};
use crate::model::FileFormat;

/// Goes on after an error that has a `row`, and ends after any other.
pub struct Table {
    rows: Option<Rows>,
}

enum Rows {
    Delimited(Box<Delimited>),
    Json(Box<Json>),
}

impl Table {
    pub fn open(path: &Path, format: &FileFormat, columns: &Columns) -> Result<Self, FileError> {
        Self::open_with(path, format, columns, Delimited::open)
    }

    /// A table that is compiled in.
    pub fn embedded(name: &str, text: &'static str, columns: &Columns) -> Result<Self, FileError> {
        let expected = Expected::new(name, &FileFormat::default(), columns);
        Self::read(Box::new(text.as_bytes()), expected, Delimited::open)
    }

    pub(super) fn open_with(
        path: &Path,
        format: &FileFormat,
        columns: &Columns,
        delimited: fn(Text, Arc<Expected>) -> Result<Delimited, FileError>,
    ) -> Result<Self, FileError> {
        let name = path.display().to_string();
        let bytes =
            unpack::open(path).map_err(|error| FileError::new(&name, None, format!("cannot be read: {error}")))?;
        Self::read(bytes, Expected::new(&name, format, columns), delimited)
    }

    fn read(
        bytes: unpack::Bytes,
        expected: Expected,
        delimited: fn(Text, Arc<Expected>) -> Result<Delimited, FileError>,
    ) -> Result<Self, FileError> {
        let mut text = Text::new(expected.file.clone(), bytes, expected.format.encoding.as_deref())?;
        let rows = match Place::at_start_of(text.ahead()?) {
            Some(place) => Rows::Json(Box::new(Json::new(text, place, Arc::new(expected)))),
            None => Rows::Delimited(Box::new(delimited(text, Arc::new(expected))?)),
        };
        Ok(Self { rows: Some(rows) })
    }
}

impl Iterator for Table {
    type Item = Result<Row, FileError>;

    fn next(&mut self) -> Option<Self::Item> {
        let next = match self.rows.as_mut()? {
            Rows::Delimited(rows) => rows.next(),
            Rows::Json(rows) => rows.next(),
        };
        if matches!(next, Ok(None) | Err(FileError { row: None, .. })) {
            self.rows = None;
        }
        next.transpose()
    }
}
