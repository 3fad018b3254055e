//! One record of a table, and its values as text, ids, dates and numbers.

use std::fmt::Display;
use std::sync::Arc;

use chrono::NaiveDate;
use csv::StringRecord;
use serde_json::{Map, Value};

use super::error::excerpt;
use super::grid::{CellNote, GridLine};
use super::header::Header;
use super::numbers::CurrencyMark;
use super::{FileError, Spelling, WrittenValue};
use crate::model::JsonSize;

pub struct FileRow {
    pub(super) header: Arc<Header>,
    line: u64,
    cells: StringRecord,
    /// Empty unless it is from JSON.
    values: Vec<Value>,
    notes: Vec<(usize, CellNote)>,
    /// What its columns have settled, in place of the header's.
    pub(super) settled: Option<Arc<Spelling>>,
}

/// A value that is present: not an empty CSV cell, a JSON null or one of `nulls`.
#[derive(Clone, Copy)]
pub struct FileCell<'a> {
    pub(super) row: &'a FileRow,
    position: usize,
    /// As written, padding included.
    pub text: &'a str,
}

impl FileRow {
    pub(super) fn of_cells(header: Arc<Header>, line: GridLine) -> Self {
        Self { header, line: line.number, cells: line.cells, values: Vec::new(), notes: line.notes, settled: None }
    }

    pub(super) fn json(header: Arc<Header>, line: u64, values: Vec<Value>) -> Self {
        let mut cells = StringRecord::new();
        for value in &values {
            match value {
                Value::Null => cells.push_field(""),
                Value::String(text) => cells.push_field(text),
                other => cells.push_field(&other.to_string()),
            }
        }
        Self { header, line, cells, values, notes: Vec::new(), settled: None }
    }

    pub(super) fn has_own_points(&self) -> bool {
        self.notes.iter().any(|(_, note)| *note == CellNote::Decimal)
    }

    /// Rejects a row for a cell that is not what it seems, unless nothing reads that cell.
    pub(super) fn check_notes(
        &self,
        is_decimal: impl Fn(&str) -> bool,
        is_kept: impl Fn() -> bool,
    ) -> Result<(), FileError> {
        for &(position, note) in &self.notes {
            let text = self.cells.get(position).unwrap_or_default();
            let name = self.header.names.get(position).and_then(Option::as_deref);
            let Some((name, objection)) = name.zip(note.objection(text)) else { continue };
            let is_harmless = match note {
                CellNote::Cut => is_decimal(name),
                CellNote::Error => self.is_null(text),
                // A record of another type, which a filter leaves out, has other fields in these places.
                CellNote::NoAmount => self.is_null(text) || !is_kept(),
                _ => self.header.nameless.contains(&position) && note == CellNote::Merged,
            };
            if !is_harmless && !self.header.expected.is_ignored(name) {
                return Err(self.error(format!("{name} {objection}")));
            }
        }
        Ok(())
    }

    /// The line on which the row starts.
    pub fn line(&self) -> u64 {
        self.line
    }

    /// Whether the file has the `index`th of the required and optional columns, be it empty in this row.
    pub fn has(&self, index: usize) -> bool {
        self.header.positions.get(index).is_some_and(Option::is_some)
    }

    /// The value of the `index`th of the required and optional columns.
    pub fn cell(&self, index: usize) -> Option<FileCell<'_>> {
        self.cell_at((*self.header.positions.get(index)?)?)
    }

    pub(super) fn cell_at(&self, position: usize) -> Option<FileCell<'_>> {
        let text = self.cells.get(position)?;
        let present = !text.is_empty() || self.values.get(position).is_some_and(Value::is_string);
        (present && !self.is_null(text)).then_some(FileCell { row: self, position, text })
    }

    fn is_null(&self, text: &str) -> bool {
        self.header.expected.format.is_null(text)
    }

    /// The file's columns that are not read.
    pub fn passed_over(&self) -> impl Iterator<Item = &String> {
        self.header.passed_over()
    }

    fn filled(&self, column: &str) -> Option<FileCell<'_>> {
        let position = self.header.names.iter().position(|name| name.as_deref() == Some(column))?;
        self.cell_at(position).filter(|cell| !cell.text.trim().is_empty())
    }

    /// The trimmed value; `None` when it is absent or blank.
    pub fn get(&self, column: &str) -> Option<&str> {
        self.filled(column).map(|cell| cell.text.trim())
    }

    pub fn id(&self, column: &str) -> Result<Option<&str>, FileError> {
        self.filled(column).map(|cell| cell.read(WrittenValue::id)).transpose()
    }

    pub fn date(&self, column: &str) -> Result<Option<NaiveDate>, FileError> {
        self.filled(column).map(|cell| cell.read(WrittenValue::date)).transpose()
    }

    pub fn decimal(&self, column: &str) -> Result<Option<String>, FileError> {
        self.filled(column).map(|cell| Ok(cell.read(WrittenValue::decimal)?.into_owned())).transpose()
    }

    /// Every column that is read, be it empty. JSON values keep their types; CSV values are text.
    pub fn to_object(&self) -> Map<String, Value> {
        self.object_with(|position| self.values.get(position).cloned())
    }

    pub fn into_object(mut self) -> Map<String, Value> {
        let mut values = std::mem::take(&mut self.values);
        self.object_with(|position| values.get_mut(position).map(Value::take))
    }

    fn object_with(&self, mut typed: impl FnMut(usize) -> Option<Value>) -> Map<String, Value> {
        let columns = self.header.names.iter().zip(&self.cells).enumerate();
        let entry = |(position, (name, text)): (usize, (&Option<String>, &str))| {
            let name = name.clone()?;
            Some((name, if self.is_null(text) { Value::Null } else { typed(position).unwrap_or_else(|| text.into()) }))
        };
        columns.filter_map(entry).collect()
    }

    /// That of its object.
    pub fn weight(&self) -> usize {
        let names: usize = self.header.names.iter().flatten().map(String::len).sum();
        let nested = self.values.iter().zip(&self.cells).filter(|(value, _)| value.is_array() || value.is_object());
        let nested: usize = nested.map(|(_, json)| JsonSize::of(json).weight()).sum();
        JsonSize::of_fields(self.cells.len(), names + self.cells.as_slice().len()).weight() + nested
    }

    pub fn spelling(&self) -> &Spelling {
        self.settled.as_deref().unwrap_or(&self.header.spelling)
    }

    /// A fault of this row alone.
    pub fn error(&self, message: impl Display) -> FileError {
        // A card number that a workbook has cut is no longer recognised as one.
        let shown = |(at, text)| if self.notes.contains(&(at, CellNote::Cut)) { "****" } else { text };
        let row = Vec::from_iter(self.cells.iter().enumerate().map(shown)).join(", ");
        FileError::of_row(&self.header.expected.file, self.line, message, &row)
    }
}

impl<'a> FileCell<'a> {
    pub(super) fn is_json_number(self) -> bool {
        self.row.values.get(self.position).is_some_and(Value::is_number)
    }

    /// Whether the reader wrote its decimal mark.
    pub(super) fn is_own_number(self) -> bool {
        self.row.notes.contains(&(self.position, CellNote::Decimal))
    }

    /// The one that a workbook's format shows.
    pub(super) fn currency(self) -> Option<CurrencyMark> {
        self.row.notes.iter().find_map(|(at, note)| match note {
            CellNote::Money(unit) if *at == self.position => Some(*unit),
            _ => None,
        })
    }

    /// The error of `read` continues a sentence that names the column and the value.
    pub fn read<T, E: Display>(self, read: impl FnOnce(WrittenValue<'a>) -> Result<T, E>) -> Result<T, FileError> {
        let written = match self.is_json_number() {
            true => WrittenValue::number(self.text),
            false => WrittenValue { text: self.text, spelling: self.row.spelling() },
        };
        read(written).map_err(|predicate| {
            let column = self.row.header.names.get(self.position).and_then(Option::as_deref).unwrap_or_default();
            self.row.error(format!("{column} `{}` {predicate}", excerpt(self.text.trim())))
        })
    }
}
