//! A decision table's `then` cell.

use std::sync::Arc;

use regex::Captures;
use serde_json::Value;

use crate::{
    files::{ColumnType, WrittenValue},
    flows::row::{FlowRow, Sight},
    rules::{Condition, DecisionRow, Expression, ExpressionError, Pattern, Template, as_date, as_number},
};

pub type DecisionRule = DecisionRow<Vec<Arc<Then>>>;

/// A row's pattern with the most groups, and its column.
pub fn pattern(tests: &[Arc<Condition>]) -> Option<(usize, &Pattern)> {
    let patterns = tests.iter().enumerate().rev().filter_map(|(column, test)| Some((column, test.pattern()?)));
    patterns.max_by_key(|(_, pattern)| pattern.groups())
}

pub enum Then {
    Value(Value),
    /// Text in which `$1` stands for what its row's pattern has found.
    Found(String),
    Computed(Template),
}

/// What a column holds. Its cells must all agree, so that one code which looks like a number is still text.
#[derive(Clone, Copy, PartialEq)]
pub enum Holds {
    Numbers,
    Dates,
    Truths,
    Text,
}

impl Holds {
    /// `None` for a cell that says nothing of its column.
    pub fn of(cell: WrittenValue) -> Option<Self> {
        let text = cell.text;
        let is_code = text.replace("E+", "").replace("E-", "").contains(char::is_alphabetic)
            || text.starts_with('+')
            || (text.starts_with('0') && text[1..].starts_with(|c: char| c.is_ascii_digit()));
        Some(match as_number(cell) {
            _ if text.is_empty() || text.contains("{{") => return None,
            _ if ["true", "false"].iter().any(|word| text.eq_ignore_ascii_case(word)) => Self::Truths,
            _ if as_date(cell) != Ok(None) => Self::Dates,
            Ok(_) if !is_code => Self::Numbers,
            Err(why) if why.starts_with("is ambiguous") => Self::Numbers,
            _ => Self::Text,
        })
    }

    pub fn column_type(self) -> Option<ColumnType> {
        match self {
            Self::Numbers => Some(ColumnType::Decimal),
            Self::Dates => Some(ColumnType::Date),
            Self::Truths | Self::Text => None,
        }
    }
}

/// Each `$1` to `$9` in the text, as its place and its number. `$10` and `$2.50` are money.
fn groups(text: &str) -> impl Iterator<Item = (usize, usize)> {
    text.match_indices('$').filter_map(|(at, _)| match text.as_bytes()[at + 1..] {
        [_, b'0'..=b'9', ..] | [_, b'.' | b',', b'0'..=b'9', ..] => None,
        [digit @ b'1'..=b'9', ..] => Some((at, usize::from(digit - b'0'))),
        _ => None,
    })
}

impl Then {
    /// `found` is how many groups its row's pattern has, if there is one. The error continues a sentence about the cell.
    pub fn read(cell: WrittenValue, holds: Holds, found: Option<usize>) -> Result<Self, String> {
        let text = cell.text;
        Ok(match (holds, groups(text).map(|(_, group)| group).max().zip(found)) {
            _ if text.is_empty() => Self::Value(Value::Null),
            _ if text.contains("{{") => Self::Computed(text.parse().map_err(|error| format!("is refused: {error}"))?),
            (_, Some((wanted, found))) if wanted > found => {
                return Err(format!("names ${wanted}, and its row's pattern has no such group in brackets"));
            }
            (_, Some(_)) => Self::Found(text.into()),
            (Holds::Numbers, _) => Self::Value(cell.decimal()?.parse().map_or(Value::Null, Value::Number)),
            (Holds::Dates, _) => Self::Value(cell.iso()?.into()),
            (Holds::Truths, _) => Self::Value(cell.boolean()?.into()),
            (Holds::Text, _) => Self::Value(text.into()),
        })
    }

    pub fn expressions(&self) -> impl Iterator<Item = &Expression> {
        (if let Self::Computed(template) = self { Some(template.expressions()) } else { None }).into_iter().flatten()
    }

    pub fn needs_groups(&self) -> bool {
        matches!(self, Self::Found(_))
    }

    pub fn value(&self, sight: Sight, item: &FlowRow, found: Option<&Captures>) -> Result<Value, ExpressionError> {
        match self {
            Self::Value(value) => Ok(value.clone()),
            Self::Computed(template) if let Some(only) = template.only() => sight.value(only, item),
            Self::Computed(template) => template.text(&sight.scope(template.expressions(), item)).map(Into::into),
            Self::Found(text) => {
                let mut filled = String::new();
                let mut from = 0;
                for (at, group) in groups(text) {
                    filled += &text[from..at];
                    filled += found.and_then(|found| found.get(group)).map_or("", |part| part.as_str());
                    from = at + 2;
                }
                Ok((filled + &text[from..]).into())
            }
        }
    }
}
