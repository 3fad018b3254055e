//! The places in a configuration that a scenario can reach.

use std::fmt;

use serde::Serialize;

use crate::model::locked;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
pub enum Point {
    /// `section` is such as `cases.loan`.
    Step {
        section: String,
        step: String,
    },
    Branch {
        section: String,
        step: String,
        branch: Branch,
    },
    Rule {
        table: String,
        line: u64,
    },
}

/// A way in which a step can end, besides its usual one.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(into = "String")]
pub enum Branch {
    LeftOut,
    Action(String),
    Event(String),
    /// A key such as `on_failed`.
    Followed(String),
    Filtered,
    Rejected,
}

/// It costs nothing outside a sandbox.
pub fn reach(point: impl FnOnce() -> Point) {
    if let Some(sandbox) = super::current() {
        locked(&sandbox.reached).insert(point());
    }
}

impl Point {
    pub fn new(section: String, step: &str, branch: Option<Branch>) -> Self {
        match branch {
            None => Self::Step { section, step: step.into() },
            Some(branch) => Self::Branch { section, step: step.into(), branch },
        }
    }
}

impl From<Branch> for String {
    fn from(branch: Branch) -> Self {
        match branch {
            Branch::LeftOut => "when is false".into(),
            Branch::Action(name) => format!("action {name}"),
            Branch::Event(name) => format!("event {name}"),
            Branch::Followed(key) => key,
            Branch::Filtered => "a row is left out".into(),
            Branch::Rejected => "a row is rejected".into(),
        }
    }
}

impl fmt::Display for Point {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Step { section, step } => write!(f, "{section}, {step}"),
            Self::Branch { section, step, branch } => write!(f, "{section}, {step}: {}", String::from(branch.clone())),
            Self::Rule { table, line } => write!(f, "{table}, line {line}"),
        }
    }
}
