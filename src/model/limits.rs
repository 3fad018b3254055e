//! How fast, and how many at once, a queue or an access group may work.

use serde::{Deserialize, Serialize};

use super::{Time, Tuning};

pub const MAX_RUNNING: usize = 1_000_000;

/// Over all nodes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Limits {
    /// A second.
    pub rate: Option<f64>,
    pub max_running: Option<usize>,
}

/// Which of them something waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LimitKind {
    Rate,
    MaxRunning,
}

impl Limits {
    pub const NONE: Self = Self { rate: None, max_running: None };

    pub fn under(self, tuning: Option<&Tuning>) -> Self {
        let max_running = tuning.and_then(|tuning| tuning.max_running).or(self.max_running).filter(|max| *max > 0);
        Self { rate: Tuning::limit(tuning, self.rate), max_running }
    }
}

/// An access group's limits, and their use.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct GroupUse {
    pub name: String,
    /// With any tuning.
    #[serde(flatten)]
    pub limits: Limits,
    /// It is counted only under a `max_running`.
    pub running: Option<usize>,
    /// The queues, and `(calls)`, that its limits are holding back.
    pub waiting: Vec<String>,
    pub tuned_until: Option<Time>,
    pub tuning: Option<Tuning>,
}
