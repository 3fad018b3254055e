//! Cases of users' own types, as operators see them. Their text is already masked.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{CaseId, CaseStatus, Time};

/// How a result ends of which only the start was kept. A case takes none such.
pub const CUT_RESULT: &str = "… (cut: a result is kept up to 64 KiB)";

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct UserDetail {
    /// `None` once it is resolved.
    pub step: Option<String>,
    pub outcome: Option<String>,
    pub key: Option<String>,
    pub parent: Option<CaseId>,
    /// When it reached its step.
    pub since: Time,
    pub waits_for: Option<String>,
    /// The end of a timed wait.
    pub until: Option<Time>,
    /// At an assignment: whose it is, what they can do, and its service level.
    pub basket: Option<String>,
    pub actions: Vec<String>,
    pub goal: Option<Time>,
    pub deadline: Option<Time>,
    /// Whether its steps are those that the configuration has now.
    pub steps_are_current: bool,
    /// Only when one case is asked for.
    #[serde(flatten)]
    pub whole: Option<UserStory>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct UserStory {
    pub warning: Option<String>,
    pub data: Value,
    pub path: Vec<Waypoint>,
    pub history: Vec<CaseEvent>,
    /// The latest hundred.
    pub subcases: Vec<Subcase>,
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
    /// When the one that has been there longest came.
    pub oldest: Option<Time>,
}
