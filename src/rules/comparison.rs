//! One of a condition's alternatives, and how a value is compared with it.

use std::{
    ops::{Bound, RangeBounds},
    sync::Arc,
};

use chrono::NaiveDate;
use rust_decimal::Decimal;

use super::{
    fact::{Fact, FactKind, as_date, as_number, normalize},
    pattern::Pattern,
};
use crate::files::{Spelling, WrittenValue};

/// Its text is normalized. Each error of making one continues a sentence about the cell.
#[derive(Clone, Debug)]
pub(super) enum Comparison {
    Empty,
    Equals { text: String, number: Option<Decimal>, date: Option<NaiveDate> },
    StartsWith(String),
    Contains(String),
    Matches(Arc<Pattern>),
    Numbers((Bound<Decimal>, Bound<Decimal>)),
    Dates((Bound<NaiveDate>, Bound<NaiveDate>)),
}

impl Comparison {
    /// `GB`, `44*`, or whatever stands in quotes.
    pub fn value(text: &str, spelling: &Spelling) -> Self {
        match (unquote(text), text.strip_suffix('*')) {
            (None, Some(start)) if !start.trim().is_empty() => {
                let gap = if start.ends_with(char::is_whitespace) { " " } else { "" };
                Self::StartsWith(normalize(start) + gap)
            }
            (quoted, _) => Self::equals(WrittenValue { text: quoted.unwrap_or(text), spelling }),
        }
    }

    pub fn equals(value: WrittenValue) -> Self {
        if value.text.trim().is_empty() {
            return Self::Empty;
        }
        Self::Equals { text: normalize(value.text), number: as_number(value).ok(), date: as_date(value).ok().flatten() }
    }

    pub fn contains(text: &str) -> Result<Self, String> {
        let stem = text.strip_suffix('*').filter(|stem| stem.ends_with(char::is_alphanumeric));
        match normalize(unquote(text).or(stem).unwrap_or(text)) {
            words if words.is_empty() => Err("names no value".into()),
            words => Ok(Self::Contains(words)),
        }
    }

    pub fn matches(pattern: &str) -> Result<Self, String> {
        Ok(Self::Matches(Pattern::new(pattern)?.into()))
    }

    /// `> 5`, `10..20` or `[10..20)`. `None` for text of another form.
    pub fn range(text: &str, spelling: &Spelling) -> Result<Option<Self>, String> {
        let Some(ends) = ends(text) else { return Ok(None) };
        if text.contains("...") {
            return Err("has three dots; a range is 10..20".into());
        }
        let is_date = |end: &Bound<&str>| match end {
            Bound::Included(text) | Bound::Excluded(text) => as_date(WrittenValue { text, spelling }) != Ok(None),
            Bound::Unbounded => false,
        };
        Ok(Some(match ends.iter().any(is_date) {
            true => Self::Dates(bounds(ends, |text| WrittenValue { text, spelling }.date())?),
            false => Self::Numbers(bounds(ends, |text| limit(text, spelling))?),
        }))
    }

    /// The error continues a sentence about the value.
    pub fn holds(&self, fact: &Fact) -> Result<bool, String> {
        let is_blank = fact.as_str().trim().is_empty();
        Ok(match (self, fact.kind) {
            (_, FactKind::Nested) => return Err("is not one value, so it cannot be tested".into()),
            (Self::Empty, _) => is_blank,
            _ if is_blank => false,
            (Self::Equals { number: Some(number), .. }, FactKind::Number | FactKind::Numeric) => {
                *number == fact.number()?
            }
            (Self::Equals { text, .. }, FactKind::Number) if text.contains(|c: char| c.is_ascii_digit()) => {
                return Err(format!("is a number, and `{text}` is not one; a range is 10..20"));
            }
            (Self::Equals { text, .. }, FactKind::Bool(truth)) => WrittenValue::number(text).boolean() == Ok(truth),
            (Self::Equals { text, .. }, _) if let Ok(truth) = text.parse::<bool>() => {
                fact.written.boolean() == Ok(truth)
            }
            (Self::Equals { text, date, .. }, _) => {
                text == fact.normalized() || (date.is_some() && *date == fact.date())
            }
            (Self::StartsWith(start), _) => fact.normalized().starts_with(start),
            (Self::Contains(words), _) => fact.normalized().contains(words),
            (Self::Matches(pattern), _) => pattern.is_in(fact)?,
            (Self::Numbers(range), _) => range.contains(&fact.number()?),
            (Self::Dates(range), _) => range.contains(&fact.written.date()?),
        })
    }
}

/// What stands between one pair of quotes, be they a word processor's.
pub(super) fn unquote(text: &str) -> Option<&str> {
    [('"', '"'), ('\'', '\''), ('“', '”'), ('‘', '’')]
        .into_iter()
        .find_map(|(open, close)| text.strip_prefix(open)?.strip_suffix(close).filter(|inside| !inside.contains(close)))
}

/// What follows a word of the grammar, in any letter case.
pub(super) fn after<'a>(text: &'a str, words: &[&str]) -> Option<&'a str> {
    words.iter().find_map(|word| {
        let (start, rest) = text.split_at_checked(word.len())?;
        let is_whole = !word.ends_with(char::is_alphabetic) || rest.starts_with(char::is_whitespace);
        (is_whole && start.eq_ignore_ascii_case(word)).then(|| rest.trim())
    })
}

fn ends(text: &str) -> Option<[Bound<&str>; 2]> {
    use Bound::*;
    let beyond = |signs: &[&str]| after(text, signs);
    let compared = (beyond(&[">=", "=>", "≥"]).map(|end| [Included(end), Unbounded]))
        .or(beyond(&["<=", "=<", "≤"]).map(|end| [Unbounded, Included(end)]))
        .or(beyond(&[">"]).map(|end| [Excluded(end), Unbounded]))
        .or(beyond(&["<"]).map(|end| [Unbounded, Excluded(end)]));
    compared.or_else(|| {
        let (low, high) = text.split_once("..").filter(|_| text.contains(|c: char| c.is_ascii_digit()))?;
        let low = low.strip_prefix('(').map_or(Included(low.trim_start_matches('[')), Excluded);
        let high = high.strip_suffix(')').map_or(Included(high.trim_end_matches(']')), Excluded);
        Some([low, high].map(|end| match end.map(str::trim) {
            Included("") | Excluded("") => Unbounded,
            end => end,
        }))
    })
}

/// Whoever writes the limit `1.000` or `2.500` is likely to mean thousands, whatever separates their columns.
fn limit(text: &str, spelling: &Spelling) -> Result<Decimal, &'static str> {
    let points_may_group = spelling.points_may_group || text.ends_with("00");
    as_number(WrittenValue { text, spelling: &Spelling { points_may_group, ..spelling.clone() } })
}

fn bounds<T: Ord + Copy>(
    ends: [Bound<&str>; 2],
    read: impl Fn(&str) -> Result<T, &'static str>,
) -> Result<(Bound<T>, Bound<T>), &'static str> {
    let [low, high] = ends.map(|end| match end {
        Bound::Included(text) => read(text).map(Bound::Included),
        Bound::Excluded(text) => read(text).map(Bound::Excluded),
        Bound::Unbounded => Ok(Bound::Unbounded),
    });
    match (low?, high?) {
        (Bound::Included(low) | Bound::Excluded(low), Bound::Included(high) | Bound::Excluded(high)) if low > high => {
            Err("ends before it starts")
        }
        range => Ok(range),
    }
}
