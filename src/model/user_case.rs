//! Cases of users' own types, as operators see them. Their text is already masked.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{CaseId, CaseStatus, Priority, Provenance, Time};

/// How a result ends of which only the start was kept. A case takes none such.
pub const CUT_RESULT: &str = "… (cut: a result is kept up to 64 KiB)";

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct UserDetail {
    /// `None` once it is resolved.
    pub step: Option<String>,
    pub outcome: Option<String>,
    pub key: Option<String>,
    pub parent: Option<CaseId>,
    /// The file and line that a flow's run made it of.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub origin: Option<Provenance>,
    /// When it reached its step.
    pub since: Time,
    pub waits_for: Option<String>,
    /// The end of a timed wait.
    pub until: Option<Time>,
    /// At an assignment: whose it is, what they can do, and its service level.
    pub basket: Option<String>,
    /// At an `await`, its events.
    pub actions: Vec<String>,
    /// Those of the actions that need a second person.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub approve: Vec<String>,
    pub goal: Option<Time>,
    pub deadline: Option<Time>,
    pub priority: Priority,
    /// What its type's `columns` give.
    #[serde(skip_serializing_if = "Map::is_empty")]
    pub columns: Map<String, Value>,
    /// Whether its steps are those that the configuration has now.
    pub steps_are_current: bool,
    /// Only when one case is asked for.
    #[serde(flatten)]
    pub whole: Option<UserStory>,
}

/// It is empty for null.
pub fn column_text(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

impl UserDetail {
    /// Each column's name and its value as text.
    pub fn column_texts(&self) -> impl Iterator<Item = (&str, String)> {
        self.columns.iter().map(|(name, value)| (name.as_str(), column_text(value)))
    }

    /// `amount 12.50, currency EUR`.
    pub fn columns_in_words(&self) -> Option<String> {
        let set = self.column_texts().filter(|(_, text)| !text.is_empty());
        set.map(|(name, text)| format!("{name} {text}")).reduce(|all, next| format!("{all}, {next}"))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct UserStory {
    pub warning: Option<String>,
    pub data: Value,
    pub path: Vec<Waypoint>,
    pub history: Vec<CaseEvent>,
    /// The latest hundred.
    pub subcases: Vec<Subcase>,
    /// A person's last action, while `case undo` may be able to take it back.
    pub last_action: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Waypoint {
    pub step: String,
    pub does: String,
    pub reached: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CaseEvent {
    pub at: Time,
    pub step: String,
    pub event: String,
    pub by: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Subcase {
    pub id: CaseId,
    pub name: String,
    pub status: CaseStatus,
}

/// The cases that stand at one step of one type.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct StepCount {
    #[serde(rename = "type")]
    pub name: String,
    pub step: String,
    pub does: String,
    pub cases: i64,
    /// How many of them have older steps than the configuration's.
    pub outdated: i64,
    /// What a person can do there.
    #[serde(skip)]
    pub actions: Vec<String>,
    /// All of its type's steps.
    #[serde(skip)]
    pub others: Vec<String>,
    /// When the one that has been there longest came.
    pub oldest: Option<Time>,
}
