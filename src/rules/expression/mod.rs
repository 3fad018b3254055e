//! An expression from the configuration. `docs/expressions.md` describes the language.
//!
//! The parser is zen-expression's. [`tree`] keeps what we allow of its result, and [`eval`] evaluates that.

mod budget;
mod context;
mod date;
mod date_methods;
mod decimal;
mod eval;
mod functions;
mod scope;
#[cfg(test)]
mod tests;
mod tree;
mod value;

use std::{fmt, str::FromStr, sync::Arc};

use serde_json::Value;

pub use self::scope::{Scope, suggestion};
use self::{eval::IfAbsent, tree::Program};
use crate::model::{Priority, serde_as_text};

#[derive(Clone)]
pub struct Expression {
    text: String,
    program: Arc<Program>,
}

crate::model::proved_once!(Expression: Send + Sync { text, program });

#[derive(Debug, thiserror::Error)]
#[error("`{expression}`: {problem}")]
pub struct ExpressionError {
    expression: String,
    problem: String,
    /// The configuration can mend it.
    pub lacks_calendar: bool,
}

impl ExpressionError {
    pub(super) fn new(expression: &str, problem: impl ToString) -> Self {
        Self { expression: expression.into(), problem: problem.to_string(), lacks_calendar: false }
    }
}

impl FromStr for Expression {
    type Err = ExpressionError;

    fn from_str(text: &str) -> Result<Self, ExpressionError> {
        let expression = Self::unchecked(text);
        expression.check().map(|()| expression)
    }
}

serde_as_text!(Expression);

impl Expression {
    /// For text that was stored when it was allowed. If it no longer is, it fails when it is evaluated.
    pub fn unchecked(text: &str) -> Self {
        let text = text.trim();
        Self { text: text.into(), program: Program::of(text).into() }
    }

    pub fn check(&self) -> Result<(), ExpressionError> {
        self.program.root.as_ref().map(drop).map_err(|why| self.error(why))
    }

    pub fn value(&self, scope: &Scope) -> Result<Value, ExpressionError> {
        self.evaluate(scope, IfAbsent::Fail)
    }

    /// As if `?? null` stood after it.
    pub fn value_or_null(&self, scope: &Scope) -> Result<Value, ExpressionError> {
        self.evaluate(scope, IfAbsent::Null)
    }

    fn evaluate(&self, scope: &Scope, if_absent: IfAbsent) -> Result<Value, ExpressionError> {
        let root = self.program.root.as_ref().map_err(|why| self.error(why))?;
        budget::within(|budget| eval::run(root, scope, budget, if_absent)).map_err(|fault| ExpressionError {
            lacks_calendar: matches!(fault, budget::Fault::NoCalendar(_)),
            ..self.error(fault)
        })
    }

    pub fn holds(&self, scope: &Scope) -> Result<bool, ExpressionError> {
        self.value(scope)?.as_bool().ok_or_else(|| self.error("its value is neither true nor false"))
    }

    pub fn priority(&self, scope: &Scope) -> Result<Priority, ExpressionError> {
        let value = self.value(scope)?;
        let priority = value.as_number().and_then(|number| number.as_str().parse().ok());
        let hint = if value.is_string() { ", and this is text; number() reads it" } else { "" };
        priority.ok_or_else(|| self.error(format!("a priority is {}{hint}", Priority::EXPECTED)))
    }

    pub fn error(&self, problem: impl ToString) -> ExpressionError {
        const MAX_SHOWN_BYTES: usize = 500;
        let end = self.text.floor_char_boundary(MAX_SHOWN_BYTES);
        ExpressionError::new(&[&self.text[..end], if end < self.text.len() { "…" } else { "" }].concat(), problem)
    }

    /// Each name that it reads, with the fields that follow it.
    pub fn paths(&self) -> impl Iterator<Item = &[String]> {
        self.program.analysis.paths.iter().map(Vec::as_slice)
    }

    pub fn names(&self) -> &[String] {
        &self.program.analysis.names
    }

    /// The names that it reads without `??`.
    pub fn required_names(&self) -> &[String] {
        &self.program.analysis.required
    }

    pub fn reads(&self, name: &str) -> bool {
        self.names().iter().any(|own| own == name)
    }

    /// Whether it has this name, such as `credit-check`, written so that it is a subtraction.
    pub fn subtracts_in(&self, name: &str) -> bool {
        let is_in_name = |character: char| character.is_alphanumeric() || "_'\".".contains(character);
        let is_bare = |(at, _): (usize, &str)| {
            !self.text[..at].ends_with(['\'', '"'])
                && !self.text[..at].trim_end_matches("payload.").ends_with(is_in_name)
                && !self.text[at + name.len()..].starts_with(|next: char| next != '.' && is_in_name(next))
        };
        let reads = |first: &str| self.paths().any(|path| path == [first] || path == ["payload", first]);
        name.split_once('-').is_some_and(|(first, _)| reads(first)) && self.text.match_indices(name).any(is_bare)
    }

    /// The calendars that it names in so many words.
    pub fn calendars(&self) -> impl Iterator<Item = &String> {
        self.program.analysis.calendars.iter()
    }

    /// Whether it counts on a calendar, also one that the data names.
    pub fn counts_working_days(&self) -> bool {
        self.program.analysis.counts_working_days
    }

    /// The name that it is, if it is no more than that.
    pub fn as_name(&self) -> Option<&String> {
        if let Ok(tree::Tree::Name(name)) = &self.program.root { Some(name) } else { None }
    }

    /// The names that it gives to `number()` as they are.
    pub fn numbers(&self) -> &[String] {
        &self.program.analysis.numbers
    }

    pub fn gives_date(&self) -> bool {
        let makers = ["d", "add", "sub", "startOf", "endOf", "set", "tz"];
        matches!(&self.program.root, Ok(tree::Tree::Call(function, _)) if makers.contains(&function.name()))
    }

    /// Only one with a loop is likely to use much of its budget.
    pub fn has_loop(&self) -> bool {
        self.program.analysis.has_loop
    }

    /// Whether one record can give it different values.
    pub fn varies(&self) -> bool {
        self.program.analysis.reads_clock || self.paths().any(|path| path == ["record", "attempt"])
    }
}

impl fmt::Display for Expression {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl fmt::Debug for Expression {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.text.fmt(f)
    }
}
