//! Threads and rates that an operator has set for a while.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{CaseId, QueueName, Time, counted};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Tunable {
    Queue(QueueName),
    Job(CaseId),
}

impl Tunable {
    pub fn of_lane(queue: QueueName, lane: i64) -> Self {
        if lane == 0 { Self::Queue(queue) } else { Self::Job(CaseId::of_tracker(lane)) }
    }

    pub fn lane(&self) -> (QueueName, i64) {
        match self {
            Self::Queue(queue) => (queue.clone(), 0),
            Self::Job(case) => (QueueName::jobs(), case.number),
        }
    }

    /// The command that tunes it, and what that is given.
    pub fn command(&self) -> (&'static str, String) {
        match self {
            Self::Queue(queue) => ("queue tune", queue.to_string()),
            Self::Job(case) => ("case tune", case.to_string()),
        }
    }
}

impl fmt::Display for Tunable {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Queue(queue) => write!(f, "queue {queue}"),
            Self::Job(case) => case.fmt(f),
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
    /// For so long, such as 1h, or until a time, such as 06:00
    #[arg(long = "for", alias = "until", value_name = "TIME", required_unless_present = "reset")]
    pub period: Option<String>,
    /// Go back to the configured values now
    #[arg(long, conflicts_with_all = ["threads", "rate", "period"])]
    pub reset: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Tuning {
    #[serde(flatten)]
    pub of: Tunable,
    pub threads: Option<usize>,
    /// 0 lifts the limit.
    pub rate: Option<f64>,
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
        Vec::from_iter(threads.into_iter().chain(self.rate.map(|rate| limit_in_words(Some(rate))))).join(", ")
    }
}

pub fn limit_in_words(rate: Option<f64>) -> String {
    rate.filter(|rate| *rate > 0.0).map_or("no rate limit".into(), |rate| format!("{rate} a second"))
}
