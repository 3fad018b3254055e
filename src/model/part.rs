//! The parts of a configuration, and how they feed one another.

use std::fmt;

use serde::Serialize;

use super::{Activity, CaseId, QueueName};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum PartKind {
    Visa,
    Listener,
    Schedule,
    Job,
    Queue,
    Flow,
    Case,
    Table,
    File,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct PartName {
    pub kind: PartKind,
    pub name: String,
}

impl PartKind {
    pub fn named(self, name: impl ToString) -> PartName {
        PartName { kind: self, name: name.to_string() }
    }
}

impl PartName {
    /// A schedule's own queue stands for the schedule.
    pub fn of_queue(queue: &QueueName) -> Self {
        queue.schedule().map_or_else(|| PartKind::Queue.named(queue), |name| PartKind::Schedule.named(name))
    }

    /// The name of its section in the configuration. A table or a file has none.
    pub fn section(&self) -> Option<String> {
        let group = match self.kind {
            PartKind::Visa => "visa",
            PartKind::Listener => "listeners",
            PartKind::Schedule => "schedules",
            PartKind::Job => "jobs",
            PartKind::Queue => "queues",
            PartKind::Flow => "flows",
            PartKind::Case => "cases",
            PartKind::Table | PartKind::File => return None,
        };
        Some(format!("{group}.{}", self.name))
    }
}

impl fmt::Display for PartName {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} {}", self.kind, self.name)
    }
}

/// A part that another feeds.
#[derive(Clone, Debug, PartialEq)]
pub struct MapEdge {
    pub to: PartName,
    /// When it is taken, unless always: `if failed`.
    pub label: Option<&'static str>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct MapPart {
    #[serde(flatten)]
    pub part: PartName,
    #[serde(serialize_with = "names")]
    pub to: Vec<MapEdge>,
    /// Records; or of a listener, a flow or a type of case, its open cases.
    pub waiting: i64,
    pub failed: i64,
    pub status: Option<Activity>,
    pub is_worst: bool,
    /// A job's case, if it has just one that is going or stopped.
    #[serde(skip)]
    pub job: Option<CaseId>,
}

fn names<S: serde::Serializer>(edges: &[MapEdge], serializer: S) -> Result<S::Ok, S::Error> {
    let mut names = Vec::from_iter(edges.iter().map(|edge| &edge.to.name));
    names.dedup();
    serializer.collect_seq(names)
}

/// A section of the configuration, without its secrets.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ShownSection {
    pub name: String,
    pub definition: serde_json::Value,
    /// As TOML.
    #[serde(skip)]
    pub text: String,
}
