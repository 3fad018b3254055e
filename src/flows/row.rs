//! A row on its way through a flow, and what its expressions see.

use std::borrow::Cow;

use serde_json::{Map, Value, json};

use super::{
    growth::{Growth, TooHeavy},
    spill::Spill,
};
use crate::{
    config::IfNone,
    engine::{Failure, Origin},
    files::{Spelling, WrittenValue, excerpt, fold},
    model::{Zone, nearest},
    rules::{Calendars, Expression, ExpressionError, Scope},
};

pub type Row = Map<String, Value>;

/// The names that every expression has, where the row has no field of that name.
pub const SURROUNDINGS: [&str; 4] = ["payload", "record", "parameters", "run"];

#[derive(Clone)]
pub struct FlowRow {
    /// Its place in its chunk.
    pub at: usize,
    pub fields: Row,
    /// The texts that steps have made, and that may be read as numbers or dates. The source's spelling is not theirs.
    made: Vec<String>,
}

impl FlowRow {
    pub fn new(at: usize, fields: Row) -> Self {
        Self { at, fields, made: Vec::new() }
    }

    /// Text that a step has only copied or cut from the row is still the source's.
    pub fn add(&mut self, added: AddedFields, spelling: &Spelling) {
        for text in added.iter().filter(|_| spelling.decides()).filter_map(|(_, value)| value.as_str()) {
            let is_in_source = |own: &str| own.contains(text) && !self.is_made(own);
            let may_be_read =
                text.contains(['.', ',', '/', '-']) || text.starts_with(|first: char| first.is_ascii_digit());
            if may_be_read && !self.fields.values().filter_map(Value::as_str).any(is_in_source) {
                self.made.push(text.into());
            }
        }
        self.fields.extend(added);
    }

    fn is_made(&self, text: &str) -> bool {
        self.made.iter().any(|made| made == text)
    }
}

pub type AddedFields = Vec<(String, Value)>;

/// What a step does with a row: it goes on with more fields, is left out, or is rejected.
pub type Fate = Result<Option<AddedFields>, Failure>;

pub fn rejected(why: impl ToString) -> Failure {
    Failure::new("row-rejected", why).for_good()
}

/// `predicate` continues a sentence that names the field and its value.
pub fn bad_value(field: &str, value: &Value, predicate: impl std::fmt::Display) -> Failure {
    let text = value.as_str().map_or_else(|| value.to_string(), |text| text.trim().into());
    rejected(format!("{field} `{}` {predicate}", excerpt(&text)))
}

/// The same for a value of this row. No setting of the source's helps with text that a step has made.
pub fn unreadable(item: &FlowRow, field: &str, value: &Value, predicate: &str) -> Failure {
    const MADE_AMBIGUOUS: &str =
        "is ambiguous, and a step made it; give a number, as by number(), or a date such as 2026-03-24";
    match value.as_str().is_some_and(|text| item.is_made(text)) && predicate.starts_with("is ambiguous") {
        true => bad_value(field, value, MADE_AMBIGUOUS),
        false => bad_value(field, value, predicate),
    }
}

pub fn without_match(if_none: IfNone, why: &str) -> Fate {
    match if_none {
        IfNone::Null => Ok(Some(AddedFields::new())),
        IfNone::Skip => Ok(None),
        IfNone::Reject => Err(rejected(why)),
    }
}

/// A row's field by a name that may differ in letter case, spaces and underscores, as a column's may.
pub fn loosely<'a>(row: &'a Row, name: &str) -> Option<(&'a String, &'a Value)> {
    row.get_key_value(name).or_else(|| {
        let folded = fold(name);
        row.iter().find(|(own, _)| fold(own) == folded)
    })
}

/// The start of a sentence about a field that the row lacks.
pub fn no_field(row: &Row, name: &str) -> String {
    let hint = nearest(name, row.keys().map(String::as_str)).map(|near| format!(" (the nearest is {near})"));
    format!("the row has no field {name}{}", hint.unwrap_or_default())
}

/// What the rows of one chunk share.
#[derive(Default)]
pub struct RowContext {
    /// The part of the plan at which they enter.
    pub entry: usize,
    pub parameters: Row,
    /// Its `id` and `date`.
    pub run: Value,
    pub spelling: Spelling,
    /// One for each row, unless nothing needs them.
    pub origins: Vec<Origin>,
    pub spill: Spill,
    /// Which attempt at a batch run this is.
    pub attempt: Option<i64>,
    pub is_dry: bool,
    /// The rows go only as far as the first step that has an effect.
    pub is_screening: bool,
    pub growth: Growth,
}

impl RowContext {
    /// Counts what a step gives a row.
    pub fn grow(&self, fate: Fate) -> Result<Fate, TooHeavy> {
        if let Ok(Some(added)) = &fate {
            self.growth.add(added)?;
        }
        Ok(fate)
    }

    /// False in a batch run.
    pub fn is_live(&self) -> bool {
        self.spill == Spill::LIVE
    }
}

#[derive(Clone, Copy)]
pub struct Sight<'a> {
    pub context: &'a RowContext,
    pub zone: Zone,
    pub calendars: &'a Calendars,
}

impl<'a> Sight<'a> {
    pub fn value(self, expression: &Expression, item: &FlowRow) -> Result<Value, ExpressionError> {
        self.check_numbers(expression, item)?;
        expression.value(&self.scope([expression], item))
    }

    pub fn holds(self, expression: &Expression, item: &FlowRow) -> Result<bool, ExpressionError> {
        self.check_numbers(expression, item)?;
        expression.holds(&self.scope([expression], item))
    }

    /// `number()` takes every point for a decimal one, and the source may mean a thousand by it.
    fn check_numbers(self, expression: &Expression, item: &FlowRow) -> Result<(), ExpressionError> {
        let may_be_grouped = |name: &&String| {
            let written = item.fields.get(*name).and_then(|value| self.written(item, value));
            written.is_some_and(WrittenValue::may_have_grouping_point)
        };
        expression.numbers().iter().find(may_be_grouped).map_or(Ok(()), |name| {
            Err(expression.error(format!("the point in {name} may mark a thousand; make it a decimal in `types`")))
        })
    }

    /// Only what they read is copied.
    pub fn scope<'e, 'i>(self, expressions: impl IntoIterator<Item = &'e Expression>, item: &'i FlowRow) -> Scope<'i>
    where
        'a: 'i,
    {
        let RowContext { parameters, run, origins, .. } = self.context;
        let add = |scope: Scope<'i>, name: &String| match name.as_str() {
            "parameters" => scope.or("parameters", Cow::Owned(parameters.clone().into())),
            "record"
                if let Some(Origin { id, key, attempt, .. }) =
                    origins.get(item.at).filter(|_| self.context.is_live()) =>
            {
                scope.or("record", Cow::Owned(json!({ "id": id, "key": key, "attempt": attempt })))
            }
            _ => scope,
        };
        let scope = Scope::of_row(&item.fields, self.zone, self.calendars)
            .or_fields(Cow::Borrowed(parameters))
            .or("run", Cow::Borrowed(run));
        expressions.into_iter().flat_map(Expression::names).fold(scope, add)
    }

    /// How a value of this row is written.
    pub fn spelling(self, item: &FlowRow, value: &Value) -> &'a Spelling {
        let source = &self.context.spelling;
        if value.as_str().is_some_and(|text| item.is_made(text)) { source.of_other_text() } else { source }
    }

    /// `None` for what is neither text nor a number.
    pub fn written<'v>(self, item: &FlowRow, value: &'v Value) -> Option<WrittenValue<'v>>
    where
        'a: 'v,
    {
        match value {
            Value::String(text) => Some(WrittenValue { text, spelling: self.spelling(item, value) }),
            Value::Number(number) => Some(WrittenValue::number(number.as_str())),
            _ => None,
        }
    }
}
