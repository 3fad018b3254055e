//! Text with `{{ expression }}` in it.

use std::{fmt, str::FromStr};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;

use super::{Expression, ExpressionError, Scope};
use crate::model::serde_as_text;

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

#[derive(Clone, Debug)]
pub struct Template {
    text: String,
    /// Each expression, with the text before it.
    parts: Vec<(String, Expression)>,
    end: String,
}

impl FromStr for Template {
    type Err = ExpressionError;

    fn from_str(text: &str) -> Result<Self, ExpressionError> {
        let mut parts = Vec::new();
        let mut rest = text;
        while let Some((before, inside)) = rest.split_once("{{") {
            // A `}}` may be within the expression's own text or objects.
            let ends = || (0..inside.len()).filter(|at| inside.as_bytes()[*at..].starts_with(b"}}")).take(20);
            let read = |end| inside[..end].parse().map(|expression| (expression, end));
            let unclosed = || Err(ExpressionError::new("{{", "it is not closed by }}"));
            let (expression, end) =
                ends().map(read).find(Result::is_ok).or(ends().next().map(read)).unwrap_or_else(unclosed)?;
            parts.push((before.to_owned(), expression));
            rest = &inside[end + 2..];
        }
        Ok(Self { text: text.into(), parts, end: rest.into() })
    }
}

serde_as_text!(Template);

impl Template {
    pub fn as_str(&self) -> &str {
        &self.text
    }

    pub fn expressions(&self) -> impl Iterator<Item = &Expression> {
        self.parts.iter().map(|(_, expression)| expression)
    }

    /// Its expression, if it has nothing else.
    pub fn only(&self) -> Option<&Expression> {
        match &self.parts[..] {
            [(before, only)] if before.is_empty() && self.end.is_empty() => Some(only),
            _ => None,
        }
    }

    pub fn text(&self, scope: &Scope) -> Result<String, ExpressionError> {
        self.fill(scope, |value, _| if value.contains('\0') { Err("its value has a NUL") } else { Ok(value) })
    }

    /// For a header, a subject or an address.
    pub fn line(&self, scope: &Scope) -> Result<String, ExpressionError> {
        self.fill(scope, |value, _| {
            match value.contains(|character: char| character.is_control() && character != '\t') {
                true => Err("its value has a line break or another control character"),
                false => Ok(value),
            }
        })
    }

    /// No spelling of `..` keeps it from being followed, and an empty segment names another resource.
    pub fn url(&self, scope: &Scope) -> Result<String, ExpressionError> {
        self.fill(scope, |value, before| match value.as_str() {
            "" | "." | ".." if !before.contains('?') => {
                Err("its value is empty or only dots, which would change the URL's path")
            }
            _ => Ok(utf8_percent_encode(&value, RESERVED).to_string()),
        })
    }

    fn fill(
        &self,
        scope: &Scope,
        escape: fn(String, &str) -> Result<String, &'static str>,
    ) -> Result<String, ExpressionError> {
        let mut filled = String::new();
        for (before, expression) in &self.parts {
            filled += before;
            let value = match expression.value(scope)? {
                Value::Null => return Err(expression.error("its value is null; ?? gives a default")),
                Value::String(text) => text,
                other => other.to_string(),
            };
            filled += &escape(value, &filled).map_err(|why| expression.error(why))?;
        }
        Ok(filled + &self.end)
    }
}

impl fmt::Display for Template {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.text)
    }
}
