//! A file's control totals.

use rust_decimal::Decimal;

use super::{
    error::{excerpt, row_excerpt},
    fixed::{characters, scaled},
    grid::GridLine,
    header::same_name,
    numbers,
    written::{Spelling, WrittenValue},
};
use crate::model::{DecimalMark, Field, FileFormat, Position, Trailer, counted};

pub(super) struct Totals {
    trailer: Trailer,
    rows: i64,
    sums: Vec<StatedSum>,
}

struct StatedSum {
    column: String,
    position: usize,
    stated_in: Field,
    /// With a point and with a comma, for the values that could have either.
    totals: [Option<Decimal>; 2],
    /// The first line whose value is not a number.
    unread: Option<u64>,
}

impl Totals {
    pub fn new(trailer: &Trailer, format: &FileFormat, names: &[String]) -> Result<Self, String> {
        let sum = |(column, field): (&String, &Field)| {
            let position = names.iter().position(|name| same_name(name, column));
            let position =
                position.ok_or_else(|| format!("`trailer` adds up `{column}`, and there is no such column"))?;
            let decimals = field.decimals.or(format.fixed_width.get(&names[position]).and_then(|own| own.decimals));
            let stated_in = Field { decimals, ..*field };
            let totals = [Some(Decimal::ZERO); 2];
            Ok(StatedSum { column: column.clone(), position, stated_in, totals, unread: None })
        };
        let sums = trailer.sum.iter().map(sum).collect::<Result<_, String>>()?;
        Ok(Self { trailer: trailer.clone(), rows: 0, sums })
    }

    pub fn is_trailer(&self, line: &GridLine) -> bool {
        let start = line.raw.as_deref().map_or(line.first(), str::trim_start);
        start.get(..self.trailer.starts.len()).is_some_and(|start| start.eq_ignore_ascii_case(&self.trailer.starts))
    }

    /// Rows that are rejected or filtered out count too, as they did for the sender.
    pub fn add(&mut self, line: &GridLine, spelling: &Spelling, nulls: &[String]) {
        self.rows += 1;
        for sum in &mut self.sums {
            let text = line.cells.get(sum.position).unwrap_or_default().trim();
            match readings(text, spelling) {
                Some(values) => sum.totals = [0, 1].map(|mark| sum.totals[mark]?.checked_add(values[mark])),
                None if text.is_empty() || nulls.iter().any(|null| null == text) => {}
                None => sum.unread = sum.unread.or(Some(line.number)),
            }
        }
    }

    /// Says what was confirmed.
    pub fn check(&self, line: &GridLine, spelling: &Spelling) -> Result<String, String> {
        let stated = |what: &str, field: Field| {
            let text = value(line, field.at).unwrap_or_default().trim();
            let text = scaled(text, field.decimals, spelling.decimal_mark);
            readings(&text, spelling).ok_or_else(|| {
                let row = row_excerpt(&line.text());
                format!("the trailer has `{}` where `trailer` puts {what}; it is: {row}", excerpt(&text))
            })
        };
        let mut confirmed = Vec::new();
        if let Some(field) = self.trailer.count {
            let count = stated("the count", field)?[0] - Decimal::from(self.trailer.also_counts);
            let held = counted(self.rows, "record");
            if count != self.rows.into() {
                return Err(format!("count mismatch: the file holds {held}, and its trailer says {count}"));
            }
            confirmed.push(held);
        }
        for StatedSum { column, stated_in, totals, unread, .. } in &self.sums {
            let said = stated(&format!("the sum of {column}"), *stated_in)?;
            let mark = usize::from(totals[1] == Some(said[1]));
            let total = totals[mark].ok_or_else(|| format!("the sum of {column} is past the limit of 28 digits"))?;
            let said = said[mark];
            if said != total {
                let hint = unread.map(|line| format!("; on line {line} it is not a number")).unwrap_or_default();
                return Err(format!("sum mismatch: {column} adds up to {total}, and the trailer says {said}{hint}"));
            }
            confirmed.push(format!("a sum of {total} in {column}"));
        }
        Ok(if confirmed.is_empty() { "it is there".into() } else { format!("it confirms {}", confirmed.join(" and ")) })
    }
}

fn value(line: &GridLine, at: Position) -> Option<&str> {
    match (at, &line.raw) {
        (Position::Characters(first, last), raw) => {
            Some(characters(raw.as_deref().unwrap_or(line.first()), first, last))
        }
        (Position::Number(number), None) => line.cells.get(number - 1),
        (Position::Number(number), Some(raw)) => {
            let marks: &[char] = if raw.contains([' ', '\t']) { &[' ', '\t'] } else { &[',', ';', '|'] };
            raw.trim_end().split(marks).filter(|word| !word.is_empty()).nth(number - 1)
        }
    }
}

/// Its value if the file's decimal mark is a point, and if it is a comma.
fn readings(text: &str, spelling: &Spelling) -> Option<[Decimal; 2]> {
    let read = |spelling: &Spelling| Decimal::from_str_exact(&WrittenValue { text, spelling }.decimal().ok()?).ok();
    if spelling.decimal_mark.is_some() || numbers::marks(text, spelling.credit).0 != [true; 2] {
        return read(spelling).map(|value| [value; 2]);
    }
    let with = |mark| read(&Spelling { decimal_mark: Some(mark), ..spelling.clone() });
    Some([with(DecimalMark::Point)?, with(DecimalMark::Comma)?])
}
