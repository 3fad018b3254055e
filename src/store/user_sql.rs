//! Users' statements, whose values come and go as JSON.

use std::time::Duration;

use serde_json::Value;

use super::without_nul;

pub(super) const COMPILE_LIMIT: Duration = Duration::from_secs(30);

#[derive(Clone, Copy)]
pub enum Parameters {
    /// A key and a payload as text, and an id.
    Usual,
    /// So many, of the types that their places call for.
    Own(usize),
}

/// What the database makes of a statement.
#[derive(Clone, Debug, Default)]
pub struct Described {
    pub columns: Vec<String>,
    /// A parameter that has none takes its value's.
    pub(super) types: Vec<Option<ParameterType>>,
}

impl Described {
    /// For a query that no database has seen.
    pub fn of_columns(columns: Vec<String>) -> Self {
        Self { columns, ..Self::default() }
    }
}

#[derive(Clone, Debug)]
pub(super) struct ParameterType {
    /// The database's number for it.
    pub id: u32,
    pub name: String,
    pub is_domain: bool,
    /// It is a date or a time stamp, or an array or a range of them.
    pub has_dates: bool,
}

#[derive(Default)]
pub struct Returned {
    /// It changed or gave a row.
    pub touched: bool,
    pub first: Option<Value>,
}

pub(super) fn as_text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), without_nul)
}
