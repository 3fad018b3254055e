//! A decision table's `if` cell.

use std::{
    cell::OnceCell,
    cmp::Ordering,
    ops::{Bound, RangeBounds},
};

use chrono::NaiveDate;
use regex::{Regex, RegexBuilder};
use rust_decimal::Decimal;
use serde_json::Value;

use crate::{
    files::{Spelling, Written},
    rules::Choices,
};

pub enum Test {
    Any,
    Empty,
    Not(Box<Test>),
    EmptyOr(Box<Test>),
    /// With the choices as numbers, or why they are not.
    OneOf(Choices, Result<Vec<Decimal>, String>),
    Contains(Choices),
    Matches(Regex),
    Numbers((Bound<Decimal>, Bound<Decimal>)),
    Dates((Bound<NaiveDate>, Bound<NaiveDate>)),
}

/// A row's value, read once for all the table's rows.
pub struct Fact<'a> {
    pub value: &'a Value,
    written: Written<'a>,
    lower: OnceCell<String>,
    date: OnceCell<Option<String>>,
    number: OnceCell<Result<Decimal, &'static str>>,
}

impl<'a> Fact<'a> {
    pub fn new(value: &'a Value, written: Option<Written<'a>>) -> Self {
        let other = Written::number(value.as_bool().map_or("", |truth| if truth { "true" } else { "false" }));
        Self {
            value,
            written: written.unwrap_or(other),
            lower: OnceCell::new(),
            date: OnceCell::new(),
            number: OnceCell::new(),
        }
    }

    pub fn text(&self) -> &'a str {
        self.written.text
    }

    fn lower(&self) -> &str {
        self.lower.get_or_init(|| lower(self.text()))
    }

    /// As a cell's dates are kept.
    fn date(&self) -> Option<&str> {
        self.date.get_or_init(|| date(self.written).ok().flatten().map(|date| date.to_string())).as_deref()
    }

    fn number(&self) -> Result<Decimal, &'static str> {
        *self.number.get_or_init(|| number(self.written))
    }
}

/// A line break or a no-break space between two words is a space.
fn lower(text: &str) -> String {
    Vec::from_iter(text.split_whitespace()).join(" ").to_lowercase()
}

fn alternatives(cell: &str) -> Result<Vec<&str>, &'static str> {
    let all = Vec::from_iter(cell.split('|').map(str::trim).filter(|one| !one.is_empty()));
    if all.is_empty() { Err("names no value") } else { Ok(all) }
}

pub fn number(value: Written) -> Result<Decimal, &'static str> {
    Decimal::from_str_exact(&value.decimal()?).map_err(|_| "has over 28 digits")
}

/// A spreadsheet saves a date in its own way. `None` for what was not meant as one.
pub fn date(value: Written) -> Result<Option<NaiveDate>, &'static str> {
    match value.moment() {
        _ if value.text.bytes().all(|byte| byte.is_ascii_digit()) => Ok(None),
        Ok(moment) if moment.time.is_none() => Ok(Some(moment.date)),
        Err(why) if why.starts_with("is ambiguous") => Err(why),
        _ => Ok(None),
    }
}

/// What follows a word of the grammar, in any letter case.
fn after<'a>(cell: &'a str, words: &[&str]) -> Option<&'a str> {
    let rest =
        |word: &&str| Some(cell.split_at_checked(word.len()).filter(|(start, _)| start.eq_ignore_ascii_case(word))?.1);
    words.iter().find_map(rest).map(str::trim)
}

impl Test {
    /// The error continues a sentence about the cell.
    pub fn read(cell: Written) -> Result<Self, String> {
        match after(cell.text.trim(), &["not ", "!=", "<>"]) {
            Some(rest) => Ok(Self::Not(Self::plain(rest, cell.spelling)?.into())),
            None => Self::plain(cell.text.trim(), cell.spelling),
        }
    }

    fn plain(cell: &str, spelling: &Spelling) -> Result<Self, String> {
        Ok(match cell.to_lowercase().as_str() {
            "" | "any" | "-" | "*" => Self::Any,
            "empty" => Self::Empty,
            _ if let Some(rest) = after(cell, &["is ", "==", "="]).filter(|_| after(cell, &["=>", "=<"]).is_none()) => {
                Self::one_of(alternatives(rest)?, spelling)?
            }
            _ if let Some(rest) = after(cell, &["contains "]) => {
                let words = alternatives(rest)?.into_iter().map(|word| after(word, &["contains "]).unwrap_or(word));
                Self::Contains(Choices::exactly(words.map(lower).collect()))
            }
            _ if let Some(pattern) = after(cell, &["matches "]) => {
                let pattern = RegexBuilder::new(pattern).case_insensitive(true).build();
                let last_line = |error: regex::Error| error.to_string().lines().last().unwrap_or_default().to_owned();
                Self::Matches(pattern.map_err(|error| format!("is not a pattern ({})", last_line(error)))?)
            }
            _ if cell.contains("...") && ends(cell).is_some() => return Err("has three dots; a range is 10..20".into()),
            _ if let Some(ends) = ends(cell) => Self::range(ends, spelling)?,
            _ => {
                match alternatives(cell)?.into_iter().partition::<Vec<_>, _>(|one| one.eq_ignore_ascii_case("empty")) {
                    (_, rest) if rest.iter().any(|one| one.eq_ignore_ascii_case("any")) => Self::Any,
                    (empty, rest) if empty.is_empty() => Self::one_of(rest, spelling)?,
                    (_, rest) if rest.is_empty() => Self::Empty,
                    (_, rest) => Self::EmptyOr(Self::one_of(rest, spelling)?.into()),
                }
            }
        })
    }

    fn one_of(choices: Vec<&str>, spelling: &Spelling) -> Result<Self, String> {
        let read = |text| Ok(date(Written { text, spelling })?.map_or_else(|| lower(text), |date| date.to_string()));
        let choices = Choices::exactly(choices.into_iter().map(read).collect::<Result<_, &str>>()?);
        let as_number = |text: &String| number(Written { text, spelling }).map_err(|why| format!("`{text}` {why}"));
        let numbers = choices.all().iter().map(as_number).collect();
        Ok(Self::OneOf(choices, numbers))
    }

    fn range(ends: [Bound<&str>; 2], spelling: &Spelling) -> Result<Self, String> {
        fn read<T: Ord + Copy>(
            ends: [Bound<&str>; 2],
            value: impl Fn(&str) -> Result<T, &'static str>,
        ) -> Result<(Bound<T>, Bound<T>), String> {
            let [low, high] = ends.map(|end| match end {
                Bound::Included(text) => value(text).map(Bound::Included),
                Bound::Excluded(text) => value(text).map(Bound::Excluded),
                Bound::Unbounded => Ok(Bound::Unbounded),
            });
            match (low?, high?) {
                (Bound::Included(low) | Bound::Excluded(low), Bound::Included(high) | Bound::Excluded(high))
                    if low.cmp(&high) == Ordering::Greater =>
                {
                    Err("ends before it starts".into())
                }
                range => Ok(range),
            }
        }
        let is_date = |end: &Bound<&str>| matches!(end, Bound::Included(text) | Bound::Excluded(text) if date(Written { text, spelling }) != Ok(None));
        match ends.iter().any(is_date) {
            true => read(ends, |text| Written { text, spelling }.date()).map(Self::Dates),
            false => read(ends, |text| number(Written { text, spelling })).map(Self::Numbers),
        }
    }

    /// The error continues a sentence about the row's value.
    pub fn holds(&self, fact: &Fact) -> Result<bool, String> {
        Ok(match (self, fact.value) {
            (Self::Any, _) => true,
            (Self::Not(test), _) => !test.holds(fact)?,
            (_, Value::Array(_) | Value::Object(_)) => return Err("is not one value, so it cannot be tested".into()),
            (Self::EmptyOr(test), _) => Self::Empty.holds(fact)? || test.holds(fact)?,
            (Self::Empty, _) => fact.text().trim().is_empty(),
            _ if fact.text().trim().is_empty() => false,
            (Self::OneOf(_, Ok(numbers)), Value::Number(_)) => numbers.contains(&fact.number()?),
            (Self::OneOf(choices, Err(why)), Value::Number(_))
                if !choices.all().iter().any(|one| one.ends_with('*')) =>
            {
                return Err(format!("is a number, and the table's {why}; a range is 10..20"));
            }
            (Self::OneOf(choices, _), Value::Bool(truth)) => {
                choices.all().iter().any(|choice| Written::number(choice).boolean() == Ok(*truth))
            }
            (Self::OneOf(choices, _), _) => {
                choices.names(fact.lower()) || fact.date().is_some_and(|date| choices.is(date))
            }
            (Self::Contains(words), _) => words.is_in(fact.lower()),
            (Self::Matches(pattern), _) => pattern.is_match(fact.text()),
            (Self::Numbers(range), _) => range.contains(&fact.number()?),
            (Self::Dates(range), _) => range.contains(&fact.written.date()?),
        })
    }
}

/// Of `> 5`, `10..20` or `[10..20)`.
fn ends(cell: &str) -> Option<[Bound<&str>; 2]> {
    use Bound::*;
    let beyond = |signs: &[&str]| after(cell, signs);
    let compared = (beyond(&[">=", "=>", "≥"]).map(|end| [Included(end), Unbounded]))
        .or(beyond(&["<=", "=<", "≤"]).map(|end| [Unbounded, Included(end)]))
        .or(beyond(&[">"]).map(|end| [Excluded(end), Unbounded]))
        .or(beyond(&["<"]).map(|end| [Unbounded, Excluded(end)]));
    compared.or_else(|| {
        let (low, high) = cell.split_once("..").filter(|_| cell.contains(|c: char| c.is_ascii_digit()))?;
        let low = low.strip_prefix('(').map_or(Included(low.trim_start_matches('[')), Excluded);
        let high = high.strip_suffix(')').map_or(Included(high.trim_end_matches(']')), Excluded);
        Some([low, high].map(|end| match end.map(str::trim) {
            Included("") | Excluded("") => Unbounded,
            end => end,
        }))
    })
}
