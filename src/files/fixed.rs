//! Text in which each value has its own characters of a line.

use std::borrow::Cow;

use super::{
    FileError,
    grid::{Grid, Line},
    text::Text,
};
use crate::model::{DecimalMark, Field, FileFormat, Position};

/// COBOL punches a number's sign into its last digit.
const PUNCHED: [&str; 2] = ["{ABCDEFGHI", "}JKLMNOPQR"];

pub(super) struct Fixed {
    text: Text,
    /// From left to right.
    pub columns: Vec<(String, Field)>,
    mark: Option<DecimalMark>,
}

impl Fixed {
    pub fn new(text: Text, format: &FileFormat) -> Self {
        let mut columns = Vec::from_iter(format.fixed_width.clone());
        columns.sort_by_key(|(_, field)| field.at);
        Self { text, columns, mark: format.decimal_mark }
    }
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
    let Some(decimals) = decimals.map(usize::from) else { return text.into() };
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
    fn next(&mut self) -> Result<Option<Line>, FileError> {
        let mut raw = String::new();
        while raw.trim().is_empty() {
            raw.clear();
            self.text.start_record();
            if !self.text.read_line(&mut raw)? {
                return Ok(None);
            }
        }
        let text = raw.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']);
        let mut line = Line { number: self.text.record_line(), raw: Some(text.into()), ..Line::default() };
        let width = self
            .columns
            .iter()
            .map(|(_, field)| if let Position::Characters(_, last) = field.at { last } else { 0 })
            .max();
        if line.number == 1
            && !self.text.has_passed_a_line_end()
            && width.is_some_and(|width| text.chars().count() >= 2 * width)
        {
            line.fault = Some(
                "the file has no line end, and is longer than `fixed_width` makes a record; end each record's line"
                    .into(),
            );
        }
        for (name, Field { at, decimals }) in &self.columns {
            let &Position::Characters(first, last) = at else { continue };
            let value = characters(text, first, last);
            // Editors drop the spaces at a line's end, but a number is padded on its left.
            let is_number =
                decimals.is_some() || (value.starts_with(['0', ' ']) && value.trim().parse::<f64>().is_ok());
            if is_number && !value.trim().is_empty() && value.chars().count() <= last - first {
                line.fault = Some(format!("the line ends inside {name}, which `fixed_width` puts at {first}-{last}"));
            }
            line.cells.push_field(&scaled(value.trim(), *decimals, self.mark));
        }
        Ok(Some(line))
    }

    fn write(&self, line: &Line) -> String {
        line.text()
    }

    fn describe(&self) -> String {
        format!("text of fixed width in {}", self.text.encoding())
    }
}
