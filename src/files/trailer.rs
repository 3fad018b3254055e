//! A file's control totals, and last rows that only look like data.

use rust_decimal::Decimal;

use super::{
    error::excerpt,
    fixed::{characters, scaled},
    grid::Line,
    header::fold,
    written::{Spelling, Written},
};
use crate::model::{Field, FileFormat, Position, Trailer, counted};

/// Folded, as a trailer or a row of totals starts.
const ENDINGS: [&str; 18] = [
    "trl",
    "tlr",
    "trlr",
    "trailer",
    "footer",
    "eof",
    "end",
    "endoffile",
    "total",
    "totals",
    "grandtotal",
    "subtotal",
    "sum",
    "count",
    "recordcount",
    "summe",
    "gesamt",
    "totale",
];

pub(super) struct Totals {
    trailer: Trailer,
    rows: i64,
    sums: Vec<Sum>,
}

struct Sum {
    column: String,
    position: usize,
    stated_in: Field,
    total: Option<Decimal>,
    /// The first line whose value is not a number.
    unread: Option<u64>,
}

impl Totals {
    pub fn new(trailer: &Trailer, format: &FileFormat, names: &[String]) -> Result<Self, String> {
        let sum = |(column, field): (&String, &Field)| {
            let position = names.iter().position(|name| fold(name) == fold(column));
            let position =
                position.ok_or_else(|| format!("`trailer` adds up `{column}`, and there is no such column"))?;
            let decimals = field.decimals.or(format.fixed_width.get(&names[position]).and_then(|own| own.decimals));
            let stated_in = Field { decimals, ..*field };
            Ok(Sum { column: column.clone(), position, stated_in, total: Some(Decimal::ZERO), unread: None })
        };
        Ok(Self {
            trailer: trailer.clone(),
            rows: 0,
            sums: trailer.sum.iter().map(sum).collect::<Result<_, String>>()?,
        })
    }

    pub fn is_trailer(&self, line: &Line) -> bool {
        let start = line.raw.as_deref().map_or(line.first(), str::trim_start);
        start.get(..self.trailer.starts.len()).is_some_and(|start| start.eq_ignore_ascii_case(&self.trailer.starts))
    }

    /// Rows that are rejected or filtered out count too, as they did for the sender.
    pub fn add(&mut self, line: &Line, spelling: &Spelling, nulls: &[String]) {
        self.rows += 1;
        for sum in &mut self.sums {
            let text = line.cells.get(sum.position).unwrap_or_default().trim();
            match number(text, spelling) {
                Some(value) => sum.total = sum.total.and_then(|total| total.checked_add(value)),
                None if text.is_empty() || nulls.iter().any(|null| null == text) => {}
                None => sum.unread = sum.unread.or(Some(line.number)),
            }
        }
    }

    /// Says what was confirmed.
    pub fn check(&self, line: &Line, spelling: &Spelling) -> Result<String, String> {
        let stated = |what: &str, field: Field| {
            let text = value(line, field.at).unwrap_or_default().trim();
            let text = scaled(text, field.decimals, spelling.decimal_mark);
            number(&text, spelling).ok_or_else(|| {
                format!(
                    "the trailer has `{}` where `trailer` puts {what}; it is: {}",
                    excerpt(&text),
                    excerpt(&line.text())
                )
            })
        };
        let (held, mut confirmed) = (counted(self.rows, "record"), Vec::new());
        if let Some(field) = self.trailer.count {
            let count = stated("the count", field)? - Decimal::from(self.trailer.also_counts);
            if count != self.rows.into() {
                return Err(format!("count mismatch: the file holds {held}, and its trailer says {count}"));
            }
            confirmed.push(held);
        }
        for Sum { column, stated_in, total, unread, .. } in &self.sums {
            let total = total.ok_or_else(|| format!("the sum of {column} is past the limit of 28 digits"))?;
            let said = stated(&format!("the sum of {column}"), *stated_in)?;
            if said != total {
                let hint = unread.map(|line| format!("; on line {line} it is not a number")).unwrap_or_default();
                return Err(format!("sum mismatch: {column} adds up to {total}, and the trailer says {said}{hint}"));
            }
            confirmed.push(format!("a sum of {total} in {column}"));
        }
        Ok(if confirmed.is_empty() { "it is there".into() } else { format!("it confirms {}", confirmed.join(" and ")) })
    }
}

fn value(line: &Line, at: Position) -> Option<&str> {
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

fn number(text: &str, spelling: &Spelling) -> Option<Decimal> {
    Decimal::from_str_exact(&Written { text, spelling }.decimal().ok()?).ok()
}

/// What the first cells of the rows so far were like.
#[derive(Default)]
pub(super) struct Starts {
    rows: u64,
    /// Rows that started as a total does, were empty there, had the `D` of a detail record, or any one letter.
    ending: u64,
    blank: u64,
    detail: u64,
    lettered: u64,
}

impl Starts {
    pub fn is_empty(&self) -> bool {
        self.rows == 0
    }

    pub fn note(&mut self, line: &Line) {
        let first = line.cells.get(0).unwrap_or_default().trim();
        self.rows += 1;
        self.ending += u64::from(self.rows <= 1000 && is_ending(line));
        self.blank += u64::from(first.is_empty());
        self.detail += u64::from(first == "D");
        self.lettered += u64::from(first.len() == 1 && first.as_bytes()[0].is_ascii_alphabetic());
    }

    /// Whether a last row is unlike those before it in the way that a total is.
    pub fn is_total(&self, last: &Line) -> bool {
        let has_numbers = last.values().skip(1).all(Written::looks_typed) || last.raw.is_some();
        let lacks_a_start =
            last.cells.get(0).is_some_and(|first| first.trim().is_empty()) && Written::looks_typed(last.first());
        let stands_out = self.detail == self.rows || (self.lettered == 0 && has_numbers);
        let is_marked = matches!(last.first(), "T" | "Z") && stands_out && self.rows > 0;
        let says_so = ["trl", "trailer", "total", "grandtotal"].contains(&fold(last.first()).as_str());
        let has_numbers = has_numbers || (says_so && last.values().any(Written::looks_typed));
        is_marked
            || (has_numbers
                && ((is_ending(last) && self.ending == 0) || (lacks_a_start && self.blank == 0 && self.rows > 1)))
    }
}

fn is_ending(line: &Line) -> bool {
    let start = line.raw.as_deref().unwrap_or(line.first()).trim_start_matches(['#', '*', '-', ' ']);
    let words = &start[..start.find(|c: char| !c.is_alphabetic() && c != ' ').unwrap_or(start.len())];
    let words = if line.raw.is_some() { words.split("  ").next().unwrap_or_default() } else { words };
    let is_total_of = words.to_lowercase().starts_with("total ") && line.values().count() < line.cells.len().max(3);
    ENDINGS.contains(&fold(words).as_str())
        || is_total_of
        || line.raw.as_ref().is_some_and(|raw| raw.starts_with("99999"))
}
