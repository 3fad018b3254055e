//! The names that an expression sees. Numbers come and go as their digits, never as floats.

use std::{any::Any, fmt, rc::Rc};

use rust_decimal::Decimal;
use serde_json::{Map, Number, Value};
use zen_expression::{Variable, variable::DynamicVariable};

use super::strict::ZONE;
use crate::model::Zone;

/// It cannot be kept across an `await`.
pub struct Scope(pub(super) zen_expression::Scope);

impl Scope {
    /// The payload's fields by name, and the whole as `payload`. Dates without an offset are in `zone`.
    pub fn of(payload: &Value, zone: Zone) -> Self {
        let whole = variable(payload);
        let mut scope =
            Self(zen_expression::Scope::new(if whole.is_object() { whole.clone() } else { Variable::Null }));
        scope.0.set_local(Variable::key("payload"), whole);
        scope.with(ZONE, &zone.to_string().into())
    }

    /// It has no names yet.
    pub fn empty(zone: Zone) -> Self {
        let mut scope = zen_expression::Scope::new(Variable::Null);
        scope.set_local(Variable::key(ZONE), Variable::String(zone.name().into()));
        Self(scope)
    }

    pub fn with(mut self, name: &str, value: &Value) -> Self {
        self.0.set_local(Variable::key(name), variable(value));
        self
    }

    /// Adds those fields whose names are not taken.
    pub fn or(self, fields: &Value) -> Self {
        let add = |scope: Self, (name, value): (&String, &Value)| match scope.0.get_str(name) {
            Some(_) => scope,
            None => scope.with(name, value),
        };
        fields.as_object().into_iter().flatten().fold(self, add)
    }
}

fn variable(value: &Value) -> Variable {
    match value {
        Value::Null => Variable::Null,
        Value::Bool(value) => Variable::Bool(*value),
        Value::String(text) => Variable::String(text.as_str().into()),
        Value::Number(number) => {
            let text = number.as_str();
            let exact =
                if text.contains(['e', 'E']) { Decimal::from_scientific(text) } else { Decimal::from_str_exact(text) };
            exact.map_or_else(|_| Variable::Dynamic(Rc::new(LongNumber(number.clone()))), Variable::Number)
        }
        Value::Array(items) => Variable::from_array(items.iter().map(variable).collect()),
        Value::Object(fields) => {
            Variable::from_object(fields.iter().map(|(name, value)| (Variable::key(name), variable(value))).collect())
        }
    }
}

/// An object's fields are sorted, so that the same value is always the same text.
pub(super) fn json(variable: &Variable) -> Value {
    match variable {
        Variable::Null => Value::Null,
        Variable::Bool(value) => (*value).into(),
        Variable::String(text) => text.as_str().into(),
        Variable::Number(number) => number.to_string().parse().map_or(Value::Null, Value::Number),
        Variable::Array(items) => items.borrow().iter().map(json).collect(),
        Variable::Object(fields) => {
            let mut fields: Map<_, _> =
                fields.borrow().iter().map(|(name, value)| (name.as_str().into(), json(value))).collect();
            fields.sort_keys();
            fields.into()
        }
        Variable::Dynamic(other) => other.to_value(),
    }
}

/// It passes through unchanged, and any sum or comparison with it is an error.
struct LongNumber(Number);

impl DynamicVariable for LongNumber {
    fn type_name(&self) -> &'static str {
        "a number of over 28 digits"
    }

    fn as_any(&self) -> &dyn Any {
        self
    }

    fn to_value(&self) -> Value {
        self.0.clone().into()
    }
}

impl fmt::Display for LongNumber {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(f)
    }
}
