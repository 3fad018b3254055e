//! A value during an evaluation. It borrows from the JSON that it came from, or else from the evaluation's arena.

use std::cmp::Ordering;

use regex::Regex;
use rust_decimal::Decimal;
use serde_json::{Map, Number, Value};

use super::{
    budget::{Budget, Fault, Result},
    date::Date,
    decimal,
};

#[derive(Clone, Copy)]
pub enum Operand<'a> {
    Null,
    Bool(bool),
    Number(Decimal),
    /// It passes through unchanged, and any sum or comparison with it is an error.
    LongNumber(&'a Number),
    Text(&'a str),
    Date(&'a Date),
    List(ListValue<'a>),
    Object(ObjectValue<'a>),
    /// A regular expression that was compiled beforehand.
    Pattern(&'a Regex),
}

#[derive(Clone, Copy)]
pub enum ListValue<'a> {
    Json(&'a [Value]),
    Made(&'a [Operand<'a>]),
}

#[derive(Clone, Copy)]
pub enum ObjectValue<'a> {
    Json(&'a Map<String, Value>),
    /// Sorted by name.
    Made(&'a [(&'a str, Operand<'a>)]),
}

impl<'a> ListValue<'a> {
    pub fn len(self) -> usize {
        match self {
            Self::Json(items) => items.len(),
            Self::Made(items) => items.len(),
        }
    }

    pub fn get(self, at: usize) -> Option<Operand<'a>> {
        match self {
            Self::Json(items) => items.get(at).map(Operand::of),
            Self::Made(items) => items.get(at).copied(),
        }
    }

    pub fn items(self) -> impl Iterator<Item = Operand<'a>> {
        (0..self.len()).filter_map(move |at| self.get(at))
    }
}

impl<'a> ObjectValue<'a> {
    pub fn get(self, name: &str) -> Option<Operand<'a>> {
        match self {
            Self::Json(fields) => fields.get(name).map(Operand::of),
            Self::Made(fields) => fields.binary_search_by_key(&name, |(own, _)| own).ok().map(|at| fields[at].1),
        }
    }

    /// Sorted by name, so that the same value is always the same text.
    pub fn fields(self) -> Vec<(&'a str, Operand<'a>)> {
        let mut fields = match self {
            Self::Json(fields) => Vec::from_iter(fields.iter().map(|(name, value)| (&**name, Operand::of(value)))),
            Self::Made(fields) => fields.to_vec(),
        };
        fields.sort_by_key(|(name, _)| *name);
        fields
    }
}

impl<'a> Operand<'a> {
    pub fn of(value: &'a Value) -> Self {
        match value {
            Value::Null => Self::Null,
            Value::Bool(value) => Self::Bool(*value),
            Value::String(text) => Self::Text(text),
            Value::Number(number) => decimal::parse(number.as_str()).map_or(Self::LongNumber(number), Self::Number),
            Value::Array(items) => Self::List(ListValue::Json(items)),
            Value::Object(fields) => Self::Object(ObjectValue::Json(fields)),
        }
    }

    /// A list may hold one value many times, so each copy is paid for.
    pub fn json(self, budget: &mut Budget) -> Result<Value> {
        budget.allocate(size_of::<Value>())?;
        Ok(match self {
            Self::Null => Value::Null,
            Self::Bool(value) => value.into(),
            Self::Number(number) => Value::Number(decimal::json(number)?),
            Self::LongNumber(number) => budget.allocate(number.as_str().len()).map(|()| number.clone().into())?,
            Self::Text(text) => budget.allocate(text.len()).map(|()| text.into())?,
            Self::Date(date) => date.to_string().into(),
            Self::Pattern(pattern) => pattern.as_str().into(),
            Self::List(list) => list.items().map(|item| item.json(budget)).collect::<Result<_>>()?,
            Self::Object(object) => {
                let field = |(name, value): (&str, Self)| {
                    budget.allocate(size_of::<String>() + name.len())?;
                    Ok((name.to_owned(), value.json(budget)?))
                };
                Value::Object(object.fields().into_iter().map(field).collect::<Result<_>>()?)
            }
        })
    }

    /// For an error. The value itself may be a secret.
    pub fn in_words(self) -> &'static str {
        match self {
            Self::Null => "null",
            Self::Bool(_) => "true or false",
            Self::Number(_) => "a number",
            Self::LongNumber(_) => "a number of over 28 digits",
            Self::Text(_) | Self::Pattern(_) => "text",
            Self::Date(_) => "a date",
            Self::List(_) => "a list",
            Self::Object(_) => "an object",
        }
    }

    pub fn is_not(self, wanted: &str) -> Fault {
        let advice = match (self, wanted) {
            (Self::Text(_), "a number") => "; number() converts text",
            (Self::Number(_), "text") => "; string() converts a number",
            (Self::Null, _) => "; ?? gives a default",
            _ => "",
        };
        format!("{wanted} is needed, and this is {}{advice}", self.in_words()).into()
    }

    pub fn boolean(self) -> Result<bool> {
        if let Self::Bool(value) = self { Ok(value) } else { Err(self.is_not("true or false")) }
    }

    pub fn number(self) -> Result<Decimal> {
        if let Self::Number(number) = self { Ok(number) } else { Err(self.is_not("a number")) }
    }

    pub fn integer(self) -> Result<i64> {
        let number = self.number()?;
        let whole = i64::try_from(number).ok().filter(|_| number.is_integer());
        whole.ok_or_else(|| "a whole number of up to 18 digits is needed".into())
    }

    pub fn list(self) -> Result<ListValue<'a>> {
        if let Self::List(list) = self { Ok(list) } else { Err(self.is_not("a list")) }
    }

    pub fn object(self) -> Result<ObjectValue<'a>> {
        if let Self::Object(object) = self { Ok(object) } else { Err(self.is_not("an object")) }
    }

    pub fn equals(self, other: Self, budget: &mut Budget) -> Result<bool> {
        Ok(match (self, other) {
            (Self::Null, other) | (other, Self::Null) => matches!(other, Self::Null),
            (Self::Bool(one), Self::Bool(other)) => one == other,
            (Self::Text(one), Self::Text(other)) => {
                one.len() == other.len() && budget.read(one).map(|()| one == other)?
            }
            (Self::List(one), Self::List(other)) => {
                one.len() == other.len() && Self::are_equal(one.items().zip(other.items()), budget)?
            }
            (Self::Object(one), Self::Object(other)) => {
                let [one, other] = [one.fields(), other.fields()];
                budget.step(one.len() + other.len())?;
                let pairs = one.iter().zip(&other);
                let names = pairs.clone().map(|(one, other)| (Self::Text(one.0), Self::Text(other.0)));
                one.len() == other.len()
                    && Self::are_equal(names.chain(pairs.map(|(one, other)| (one.1, other.1))), budget)?
            }
            _ => self.order(other, budget)?.is_eq(),
        })
    }

    fn are_equal(pairs: impl Iterator<Item = (Self, Self)>, budget: &mut Budget) -> Result<bool> {
        for (one, other) in pairs {
            budget.step(1)?;
            if !one.equals(other, budget)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Text beside a date is a date in the same zone.
    pub fn order(self, other: Self, budget: &mut Budget) -> Result<Ordering> {
        match (self, other) {
            (Self::Number(one), Self::Number(other)) => Ok(one.cmp(&other)),
            (Self::Date(one), Self::Date(other)) => Ok(one.instant().cmp(&other.instant())),
            (Self::Date(date), Self::Text(text)) => {
                budget.step(Date::STEPS)?;
                Ok(date.instant().cmp(&Date::parse(text, date.zone)?.instant()))
            }
            (Self::Text(_), Self::Date(_)) => other.order(self, budget).map(Ordering::reverse),
            _ => {
                let advice = match (self, other) {
                    (Self::Null, _) | (_, Self::Null) => "; ?? gives a default",
                    (Self::Text(_), Self::Text(_)) => " by size; number() and d() convert text",
                    (Self::Text(_), Self::Number(_)) | (Self::Number(_), Self::Text(_)) => {
                        "; number() and string() convert one to the other"
                    }
                    _ => "",
                };
                Err(format!("cannot compare {} with {}{advice}", self.in_words(), other.in_words()).into())
            }
        }
    }
}
