//! The value that a `Condition` is tried on.

use std::cell::OnceCell;

use chrono::NaiveDate;
use rust_decimal::Decimal;
use serde_json::Value;

use crate::files::{Spelling, WrittenValue};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum FactKind {
    /// Null is blank text.
    Text,
    Number,
    /// Text that is compared with a number by its value.
    Numeric,
    Bool(bool),
    Nested,
}

/// Each reading of it is made once, however many conditions ask for it.
pub struct Fact<'a> {
    pub(super) kind: FactKind,
    pub(super) written: WrittenValue<'a>,
    normalized: OnceCell<String>,
    date: OnceCell<Option<NaiveDate>>,
    number: OnceCell<Result<Decimal, &'static str>>,
}

impl<'a> Fact<'a> {
    pub fn text(written: WrittenValue<'a>) -> Self {
        Self::new(FactKind::Text, written)
    }

    /// Text that comes from no file.
    pub fn name(text: &'a str) -> Self {
        Self::text(WrittenValue::number(text))
    }

    /// `spelling` is how its source writes dates and numbers in text.
    pub fn of(value: &'a Value, spelling: &'a Spelling) -> Self {
        match value {
            Value::Null => Self::name(""),
            Value::String(text) => Self::text(WrittenValue { text, spelling }),
            Value::Number(number) => Self::new(FactKind::Number, WrittenValue::number(number.as_str())),
            Value::Bool(true) => Self::new(FactKind::Bool(true), WrittenValue::number("true")),
            Value::Bool(false) => Self::new(FactKind::Bool(false), WrittenValue::number("false")),
            Value::Array(_) | Value::Object(_) => Self::new(FactKind::Nested, WrittenValue::number("")),
        }
    }

    /// For a column whose other cells compare numbers. Text that is no number stays text.
    pub fn among_numbers(mut self) -> Self {
        if self.kind == FactKind::Text && self.number().is_ok() {
            self.kind = FactKind::Numeric;
        }
        self
    }

    fn new(kind: FactKind, written: WrittenValue<'a>) -> Self {
        Self { kind, written, normalized: OnceCell::new(), date: OnceCell::new(), number: OnceCell::new() }
    }

    pub fn as_str(&self) -> &'a str {
        self.written.text
    }

    pub(super) fn normalized(&self) -> &str {
        self.normalized.get_or_init(|| normalize(self.as_str()))
    }

    pub(super) fn date(&self) -> Option<NaiveDate> {
        *self.date.get_or_init(|| as_date(self.written).ok().flatten())
    }

    pub(super) fn number(&self) -> Result<Decimal, &'static str> {
        *self.number.get_or_init(|| as_number(self.written))
    }
}

/// In lower case, with one space for each line break, no-break space or run of spaces between two words.
pub(super) fn normalize(text: &str) -> String {
    if text.bytes().all(|byte| byte.is_ascii_graphic()) {
        return text.to_ascii_lowercase();
    }
    // Lower case has two sigmas, and upper case one.
    Vec::from_iter(text.split_whitespace()).join(" ").to_lowercase().replace('ς', "σ")
}

pub fn as_number(value: WrittenValue) -> Result<Decimal, &'static str> {
    Decimal::from_str_exact(&value.decimal()?).map_err(|_| "has over 28 digits")
}

/// A spreadsheet saves a date in its own way. `None` for what was not meant as one.
pub fn as_date(value: WrittenValue) -> Result<Option<NaiveDate>, &'static str> {
    match value.moment() {
        _ if value.text.bytes().all(|byte| byte.is_ascii_digit()) => Ok(None),
        Ok(moment) if moment.time.is_none() => Ok(Some(moment.date)),
        Err(why) if why.starts_with("is ambiguous") => Err(why),
        _ => Ok(None),
    }
}
