//! Rows of a JSON array or of JSON Lines.

use std::{
    collections::HashSet,
    fmt,
    io::{self, Write},
    sync::Arc,
};

use serde::{
    Deserialize, Deserializer,
    de::{Error, MapAccess, Visitor},
};
use serde_json::{Map, Value, value::RawValue};

use super::header::{Expected, Header};
use super::row::FileRow;
use super::text::TextReader;
use super::{FileError, excerpt};
use crate::model::check_structure;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum JsonPosition {
    Lines,
    BeforeArray,
    InArray,
}

impl JsonPosition {
    /// Where a reader of this text starts, if it is JSON. A title such as `[Internal]` or `[2026-03-24] export` is not.
    pub fn at_start_of(head: &str) -> Option<Self> {
        let (mark, rest) = head.trim_start().split_at_checked(1)?;
        let line = rest.split(['\r', '\n']).next().unwrap_or_default();
        let rest = rest.trim_start();
        let first = rest.split([',', ']', ' ', '\r', '\n']).next().unwrap_or_default();
        let is_number = first.parse::<serde_json::Number>().is_ok()
            && line.split_once(']').is_none_or(|(_, after)| after.trim().is_empty());
        match mark {
            "{" => Some(Self::Lines),
            "[" if rest.is_empty() || rest.starts_with(['{', '[', ']', '"']) || is_number => Some(Self::BeforeArray),
            _ => None,
        }
    }
}

pub(super) struct JsonRows {
    text: TextReader,
    place: JsonPosition,
    expected: Arc<Expected>,
    /// The last object's keys and their header, which the next object is likely to share.
    last: Option<(Vec<String>, Arc<Header>)>,
    /// An object that leaves out one of these has it as null.
    pub columns: Vec<String>,
}

impl JsonRows {
    pub fn new(text: TextReader, place: JsonPosition, expected: Arc<Expected>) -> Self {
        Self { text, place, expected, last: None, columns: Vec::new() }
    }

    pub fn next(&mut self) -> Result<Option<FileRow>, FileError> {
        let is_line = self.place == JsonPosition::Lines;
        let next = if is_line { self.next_line()? } else { self.next_element()? };
        let Some(text) = next else { return Ok(None) };
        if is_line && text.trim() == "{" {
            let reason = "an object is spread over lines; write an array of objects, or one object a line";
            return Err(self.text.error(reason));
        }
        check_structure(&text).map_err(|excess| self.reject(excess.to_string(), &text))?;
        match parse(&text) {
            Ok(value) => self.row(value).map(Some),
            Err(error) if is_line => Err(self.reject(invalid(&error), &text)),
            Err(error) => Err(self.text.error(invalid(&error))),
        }
    }

    pub fn describe(&self) -> String {
        let form = if self.place == JsonPosition::Lines { "JSON Lines" } else { "a JSON array" };
        format!("{form} in {}", self.text.encoding())
    }

    /// Writes only some of its rows, as JSON Lines, and gives their number.
    pub fn write(mut self, is_wanted: impl Fn(u64) -> bool, out: &mut impl Write) -> io::Result<i64> {
        let mut count = 0;
        let mut last = None;
        loop {
            let next = match self.place {
                JsonPosition::Lines => self.next_line(),
                _ => self.next_element().map(|text| text.map(|text| on_one_line(&text))),
            };
            let Some(text) = next.map_err(io::Error::other)? else { return Ok(count) };
            let line = self.text.record_line();
            if is_wanted(line) && last.replace(line) == Some(line) {
                let reason = format!("several rows start on line {line}, so they cannot be told apart");
                return Err(io::Error::other(reason));
            } else if is_wanted(line) {
                writeln!(out, "{}", text.trim())?;
                count += 1;
            }
        }
    }

    fn next_line(&mut self) -> Result<Option<String>, FileError> {
        let mut line = String::new();
        while line.trim().is_empty() {
            self.text.start_record();
            if !self.text.read_line(&mut line)? {
                return Ok(None);
            }
            line.drain(..line.len() - line.trim_start_matches('\u{feff}').len());
        }
        Ok(Some(line))
    }

    fn next_element(&mut self) -> Result<Option<String>, FileError> {
        let first = self.place == JsonPosition::BeforeArray;
        if first {
            self.peek()?;
            self.text.skip(1)?;
            self.place = JsonPosition::InArray;
        }
        match self.peek()? {
            Some(b',') if !first => self.text.skip(1)?,
            Some(b']') => {}
            Some(_) if first => {}
            Some(_) => return Err(self.text.error("not valid JSON: a comma is missing before this")),
            None => {
                return Err(self.text.error("the JSON array is not closed, so the file is truncated; send it again"));
            }
        }
        match self.peek()? {
            Some(b']') => {
                self.text.skip(1)?;
                self.peek()?.map_or(Ok(None), |_| Err(self.text.error("text follows the JSON array; remove it")))
            }
            Some(b'-' | b'0'..=b'9') => self.number().map(|number| Some(number.to_string())),
            _ => {
                let raw = Box::<RawValue>::deserialize(&mut serde_json::Deserializer::from_reader(&mut self.text));
                raw.map(|raw| Some(Box::<str>::from(raw).into())).map_err(|error| match error.is_io() {
                    true => FileError::from_io(&self.text.file, error.into()),
                    false => self.text.error(invalid(&error)),
                })
            }
        }
    }

    /// The parser finds the end of a number by taking the comma after it.
    fn number(&mut self) -> Result<Value, FileError> {
        let mut digits = Vec::new();
        while let Some(&byte @ (b'0'..=b'9' | b'-' | b'+' | b'.' | b'e' | b'E')) = self.text.ahead()?.first() {
            digits.push(byte);
            self.text.skip(1)?;
        }
        serde_json::from_slice(&digits).map_err(|error| self.text.error(invalid(&error)))
    }

    /// The next character that is not white space, where a record then starts.
    fn peek(&mut self) -> Result<Option<u8>, FileError> {
        loop {
            self.text.start_record();
            match self.text.ahead()?.first().copied() {
                Some(byte) if byte.is_ascii_whitespace() => self.text.skip(1)?,
                other => return Ok(other),
            }
        }
    }

    fn row(&mut self, value: Value) -> Result<FileRow, FileError> {
        let object = match (value, &self.expected.known[..]) {
            (Value::Object(object), _) => object,
            (value @ (Value::String(_) | Value::Number(_)), [only]) => Map::from_iter([(only.clone(), value)]),
            (other, _) => return Err(self.reject("a record must be a JSON object".into(), &other.to_string())),
        };
        let keys = || object.keys().map(String::as_str);
        let header = match &self.last {
            Some((last, header)) if last.iter().eq(keys()) => header.clone(),
            _ => {
                let own = Header::new(&self.expected, keys(), None);
                let present = HashSet::<_>::from_iter(own.names.iter().flatten());
                let absent = self.columns.iter().filter(|name| !present.contains(name)).map(String::as_str);
                let header = Arc::new(Header::new(&self.expected, keys().chain(absent), None));
                header.check_names("").map_err(|reason| self.text.error(reason))?;
                let reject = |reason| self.reject(reason, &Value::Object(object.clone()).to_string());
                header.check_complete().map_err(reject)?;
                self.last = Some((object.keys().cloned().collect(), header.clone()));
                header
            }
        };
        let values = object.into_values().chain(std::iter::repeat(Value::Null)).take(header.names.len()).collect();
        Ok(FileRow::json(header, self.text.record_line(), values))
    }

    fn reject(&self, reason: String, row: &str) -> FileError {
        FileError::of_row(&self.text.file, self.text.record_line(), reason, row)
    }
}

fn parse(text: &str) -> serde_json::Result<Value> {
    match text.trim_start().starts_with('{') {
        true => serde_json::from_str(text).map(|JsonObject(fields)| fields.into()),
        false => serde_json::from_str(text),
    }
}

/// Line breaks in JSON can only be spacing.
fn on_one_line(text: &str) -> String {
    let value = check_structure(text).ok().and_then(|()| parse(text).ok());
    value.map_or_else(|| text.replace(['\r', '\n'], " "), |value| value.to_string())
}

/// The parser's own would keep only the last value of a key that comes twice.
#[derive(Default)]
struct JsonObject(Map<String, Value>);

impl<'de> Deserialize<'de> for JsonObject {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

impl<'de> Visitor<'de> for JsonObject {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut fields: A) -> Result<Self, A::Error> {
        while let Some((key, value)) = fields.next_entry::<String, Value>()? {
            if self.0.contains_key(&key) {
                return Err(Error::custom(format!("the key `{}` comes twice", excerpt(&key))));
            }
            self.0.insert(key, value);
        }
        Ok(self)
    }
}

/// The parser counts lines from the start of the record, which would mislead.
fn invalid(error: &serde_json::Error) -> String {
    let message = error.to_string();
    let cause = message.split(" at line ").next().unwrap_or_default();
    format!("not valid JSON ({cause}); mend this record, or send the file again if it is truncated")
}
