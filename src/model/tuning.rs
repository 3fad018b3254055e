//! Threads and limits that an operator has set for a while.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{CaseId, QueueName, Time, counted};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Tunable {
    Queue(QueueName),
    Job(CaseId),
    #[serde(rename = "access_group")]
    Group(String),
}

impl Tunable {
    /// An access group's tuning is stored as that of a queue with this lane.
    const GROUP_LANE: i64 = -1;

    pub fn of_lane(queue: QueueName, lane: i64) -> Self {
        match lane {
            0 => Self::Queue(queue),
            Self::GROUP_LANE => Self::Group(queue.to_string()),
            _ => Self::Job(CaseId::of_tracker(lane)),
        }
    }

    pub fn lane(&self) -> (QueueName, i64) {
        match self {
            Self::Queue(queue) => (queue.clone(), 0),
            Self::Job(case) => (QueueName::jobs(), case.number),
            Self::Group(name) => (name.as_str().into(), Self::GROUP_LANE),
        }
    }

    /// The command that tunes it, and what that is given.
    pub fn command(&self) -> (&'static str, String) {
        match self {
            Self::Queue(queue) => ("queue tune", queue.to_string()),
            Self::Job(case) => ("case tune", case.to_string()),
            Self::Group(name) => ("access-group tune", name.clone()),
        }
    }
}

impl fmt::Display for Tunable {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Queue(queue) => write!(f, "queue {queue}"),
            Self::Job(case) => case.fmt(f),
            Self::Group(name) => write!(f, "access group {name}"),
        }
    }
}

/// As it was typed.
#[derive(Clone, Debug, Default, PartialEq, clap::Args)]
pub struct TuneForm {
    /// So many threads on each node
    #[arg(long, value_name = "N")]
    pub threads: Option<usize>,
    /// At most N records a second over all nodes; 0 for no limit
    #[arg(long, value_name = "N")]
    pub rate: Option<f64>,
    /// At most N records at once over all nodes; 0 for no limit
    #[arg(long, value_name = "N")]
    pub max_running: Option<usize>,
    /// For so long, such as 1h, or until a time, such as 06:00
    #[arg(long = "for", alias = "until", value_name = "TIME", required_unless_present = "reset")]
    pub period: Option<String>,
    /// Go back to the configured values now
    #[arg(long, conflicts_with_all = ["threads", "rate", "max_running", "period"])]
    pub reset: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Tuning {
    #[serde(flatten)]
    pub of: Tunable,
    pub threads: Option<usize>,
    /// 0 lifts the limit.
    pub rate: Option<f64>,
    /// So does 0 here.
    pub max_running: Option<usize>,
    pub since: Time,
    pub until: Time,
    pub by: String,
    pub reason: Option<String>,
}

impl Tuning {
    /// The limit in force, given the configured one.
    pub fn limit(tuning: Option<&Self>, configured: Option<f64>) -> Option<f64> {
        tuning.and_then(|tuning| tuning.rate).or(configured).filter(|rate| *rate > 0.0)
    }

    /// `8 threads, 50 a second`.
    pub fn in_words(&self) -> String {
        let threads = self.threads.map(|threads| counted(threads as i64, "thread"));
        let rate = self.rate.map(|rate| limit_in_words(Some(rate)));
        let max_running = self.max_running.map(|max| at_once_in_words(Some(max)));
        Vec::from_iter([threads, rate, max_running].into_iter().flatten()).join(", ")
    }
}

pub fn limit_in_words(rate: Option<f64>) -> String {
    rate.filter(|rate| *rate > 0.0).map_or("no rate limit".into(), |rate| format!("{rate} a second"))
}

pub fn at_once_in_words(max: Option<usize>) -> String {
    max.filter(|max| *max > 0).map_or("any number at once".into(), |max| format!("{max} at once"))
}
