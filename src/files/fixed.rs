//! Text in which each value has its own characters of a line.

use std::borrow::Cow;

use super::{
    FileError,
    grid::{CellNote, Grid, GridKind, GridLine},
    layout::SAMPLE_ROWS,
    numbers,
    text::TextReader,
};
use crate::model::{DecimalMark, Field, FileFormat, Position};

/// COBOL punches a number's sign into its last digit.
const PUNCHED: [&str; 2] = ["{ABCDEFGHI", "}JKLMNOPQR"];
const NO_LINE_END: &str =
    "the file has no line end, and is longer than `fixed_width` makes a record; end each record's line";

pub(super) struct Fixed {
    text: TextReader,
    /// From left to right.
    pub columns: Vec<(String, Field)>,
    mark: Option<DecimalMark>,
    allows_short_rows: bool,
    /// Where the last column ends.
    width: usize,
    /// That of a whole record, with any filler.
    length: usize,
}

impl Fixed {
    pub fn open(mut text: TextReader, format: &FileFormat) -> Result<Self, FileError> {
        let mut columns = Vec::from_iter(format.fixed_width.clone());
        columns.sort_by_key(|(_, field)| field.at);
        if columns.iter().any(|(_, field)| matches!(field.at, Position::Number(_))) {
            return Err(text.error("`fixed_width` gives each column its characters, such as \"9-20\""));
        }
        let width = columns.last().map_or(0, |(_, field)| ends(field).1);
        let lines = text.head()?.split(['\r', '\n']).filter(|line| line.is_ascii() && line.len() >= width);
        let lengths = Vec::from_iter(lines.take(SAMPLE_ROWS).map(str::len));
        let usual = lengths.iter().max_by_key(|length| lengths.iter().filter(|other| other == length).count());
        let length = usual.copied().unwrap_or(width);
        Ok(Self { text, columns, mark: format.decimal_mark, allows_short_rows: format.short_rows, width, length })
    }

    /// A line that was padded by bytes is short of a character for each further byte, and its later values shift.
    fn shortfall(&self, line: &str) -> Option<String> {
        let last = ends(&self.columns.last()?.1).0;
        let is_shifted = !characters(line, 1, last - 1).is_ascii() && self.text.encoding() == "UTF-8";
        let count = is_shifted.then(|| line.chars().count())?;
        let remedy = match line.len() == self.length {
            true => "have it padded by characters",
            false if count < self.width && !self.allows_short_rows => {
                "have it padded by characters, or set `short_rows` (--short-rows) if only spaces were cut off its end"
            }
            false => return None,
        };
        Some(format!(
            "the line is short, with {count} of a record's {} characters, as when it is padded by bytes; {remedy}",
            self.length
        ))
    }
}

fn ends(field: &Field) -> (usize, usize) {
    if let Position::Characters(first, last) = field.at { (first, last) } else { (1, 0) }
}

/// With its padding, and as far as the line goes.
pub(super) fn characters(line: &str, first: usize, last: usize) -> &str {
    let offset = |count: usize| match line.is_ascii() {
        true => count.min(line.len()),
        false => line.char_indices().nth(count).map_or(line.len(), |(at, _)| at),
    };
    &line[offset(first - 1)..offset(last)]
}

/// Writes the point that is implied. What is not plain digits and a sign is left for whoever reads it to judge.
pub(super) fn scaled(text: &str, decimals: Option<u8>, mark: Option<DecimalMark>) -> Cow<'_, str> {
    let Some(decimals) = decimals else { return text.into() };
    if let Some((digits, word)) = ["CR", "DR"].iter().find_map(|word| Some((text.strip_suffix(word)?.trim(), word)))
        && digits.ends_with(|last: char| last.is_ascii_digit())
    {
        return match scaled(digits, Some(decimals), mark) {
            Cow::Owned(number) => format!("{number} {word}").into(),
            Cow::Borrowed(_) => text.into(),
        };
    }
    let decimals = usize::from(decimals);
    let punched = PUNCHED.iter().zip([false, true]).find_map(|(letters, is_negative)| {
        let digit = letters.find(text.chars().next_back()?)?;
        Some((format!("{}{digit}", &text[..text.len() - 1]), is_negative))
    });
    let unsigned =
        |sign| text.strip_prefix(sign).or(text.strip_suffix(sign)).map(|digits| (digits.trim().into(), sign == '-'));
    let (digits, is_negative) = punched.or(unsigned('-')).or(unsigned('+')).unwrap_or((text.into(), false));
    if digits.is_empty() || !digits.bytes().all(|byte| byte.is_ascii_digit()) {
        return text.into();
    }
    let digits = format!("{:0>1$}", digits.trim_start_matches('0'), decimals + 1);
    let (whole, fraction) = digits.split_at(digits.len() - decimals);
    let point = if mark == Some(DecimalMark::Comma) { "," } else { "." };
    [if is_negative { "-" } else { "" }, whole, if decimals > 0 { point } else { "" }, fraction].concat().into()
}

impl Grid for Fixed {
    fn next(&mut self) -> Result<Option<GridLine>, FileError> {
        let mut raw = String::new();
        let mut follows_a_gap = false;
        while raw.trim().is_empty() {
            follows_a_gap = !raw.is_empty();
            self.text.start_record();
            if !self.text.read_line(&mut raw)? {
                return Ok(None);
            }
        }
        let text = raw.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']);
        let mut line =
            GridLine { number: self.text.record_line(), raw: Some(text.into()), follows_a_gap, ..GridLine::default() };
        if line.number == 1 && !self.text.has_passed_a_line_end() && text.chars().count() >= 2 * self.width {
            line.fault = Some(NO_LINE_END.into());
        }
        for (name, field @ Field { decimals, .. }) in &self.columns {
            let (first, last) = ends(field);
            let value = characters(text, first, last);
            // Editors drop the spaces at a line's end, but a number is padded on its left.
            let is_number =
                decimals.is_some() || (value.starts_with(['0', ' ']) && value.trim().parse::<f64>().is_ok());
            if is_number && !value.trim().is_empty() && value.chars().count() <= last - first {
                line.fault = Some(format!("the line ends inside {name}, which `fixed_width` puts at {first}-{last}"));
            }
            let value = scaled(value.trim(), *decimals, self.mark);
            if matches!(value, Cow::Owned(_)) && *decimals > Some(0) {
                line.notes.push((line.cells.len(), CellNote::Decimal));
            }
            if *decimals > Some(0) && !value.contains(['.', ',']) && numbers::is_number(&value) {
                line.fault =
                    Some(format!("{name} has `decimals`, so it must be digits and a sign, or have its own point"));
            }
            if decimals.is_some()
                && matches!(value, Cow::Borrowed(text) if !text.is_empty() && !numbers::is_number(text))
            {
                line.notes.push((line.cells.len(), CellNote::NoAmount));
            }
            line.cells.push_field(&value);
        }
        line.fault = self.shortfall(text).or(line.fault);
        Ok(Some(line))
    }

    fn write(&self, line: &GridLine) -> String {
        line.text()
    }

    fn describe(&self) -> String {
        format!("text of fixed width in {}", self.text.encoding())
    }

    fn kind(&self) -> GridKind {
        GridKind::Fixed
    }
}
