//! The places in a configuration that a scenario can reach.

use std::fmt;

use serde::Serialize;

use crate::model::locked;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
pub enum CoveragePoint {
    /// `section` is such as `cases.loan`.
    Step {
        section: String,
        step: String,
    },
    Branch {
        section: String,
        step: String,
        branch: StepBranch,
    },
    Rule {
        table: String,
        line: u64,
    },
}

/// A way in which a step can end, besides its usual one.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(into = "String")]
pub enum StepBranch {
    LeftOut,
    Action(String),
    Event(String),
    /// A key such as `on_failed`.
    Followed(String),
    Filtered,
    Rejected,
}

/// It costs nothing outside a sandbox.
pub fn reach(point: impl FnOnce() -> CoveragePoint) {
    if let Some(sandbox) = super::current() {
        locked(&sandbox.reached).insert(point());
    }
}

impl CoveragePoint {
    pub fn new(section: String, step: &str, branch: Option<StepBranch>) -> Self {
        match branch {
            None => Self::Step { section, step: step.into() },
            Some(branch) => Self::Branch { section, step: step.into(), branch },
        }
    }
}

impl From<StepBranch> for String {
    fn from(branch: StepBranch) -> Self {
        match branch {
            StepBranch::LeftOut => "when is false".into(),
            StepBranch::Action(name) => format!("action {name}"),
            StepBranch::Event(name) => format!("event {name}"),
            StepBranch::Followed(key) => key,
            StepBranch::Filtered => "a row is left out".into(),
            StepBranch::Rejected => "a row is rejected".into(),
        }
    }
}

impl fmt::Display for CoveragePoint {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Step { section, step } => write!(f, "{section}, {step}"),
            Self::Branch { section, step, branch } => write!(f, "{section}, {step}: {}", String::from(branch.clone())),
            Self::Rule { table, line } => write!(f, "{table}, line {line}"),
        }
    }
}
