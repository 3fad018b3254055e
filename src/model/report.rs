//! What happened in a period.

use std::time::Duration;

use rust_decimal::Decimal;
use serde::{Deserialize, Serialize};

use super::{Misspelt, Percentiles, QueueName, Time, Zone};

/// As it was typed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, clap::Args)]
pub struct Period {
    /// From this time: 06:00, yesterday, 2026-12-01, RFC 3339, or so long ago, such as 8h
    #[arg(long, value_name = "TIME")]
    pub since: Option<String>,
    /// Up to this time, which is left out; a date is its first moment
    #[arg(long, value_name = "TIME")]
    pub until: Option<String>,
}

impl Period {
    pub fn bounds(&self, now: Time, zone: Zone) -> Result<[Option<Time>; 2], Misspelt> {
        let read = |text: &Option<String>| text.as_deref().map(|text| Time::typed_past(text, now, zone)).transpose();
        match (read(&self.since)?, read(&self.until)?) {
            (Some(since), Some(until)) if until <= since => {
                Err(Misspelt::new(self.until.as_deref().unwrap_or_default(), "after the start of the period"))
            }
            (since, until) => Ok([since, until]),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Report {
    pub since: Time,
    pub until: Time,
    pub warning: Option<String>,
    /// The items that were saved from Visa.
    pub read: i64,
    #[serde(flatten)]
    pub totals: Figures,
    pub queues: Vec<QueueFigures>,
    pub runs: Vec<RunFigures>,
    pub disputes: Vec<DisputeFigures>,
    pub service_levels: Vec<LevelFigures>,
    pub operators: Vec<OperatorFigures>,
}

/// What became of records. One that fails, is requeued and completes counts in all three.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Figures {
    pub queued: i64,
    /// Completed.
    pub processed: i64,
    pub skipped: i64,
    /// For good.
    pub failed: i64,
    pub requeued: i64,
    /// The change in the number of unfinished records.
    #[serde(skip)]
    pub growth: i64,
}

impl std::ops::AddAssign for Figures {
    fn add_assign(&mut self, more: Self) {
        self.queued += more.queued;
        self.processed += more.processed;
        self.skipped += more.skipped;
        self.failed += more.failed;
        self.requeued += more.requeued;
        self.growth += more.growth;
    }
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct QueueFigures {
    pub queue: QueueName,
    #[serde(flatten)]
    pub figures: Figures,
    pub waiting_time: Option<Percentiles>,
    pub running_time: Option<Percentiles>,
}

/// How long a schedule's runs took.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct RunFigures {
    pub schedule: String,
    #[serde(flatten)]
    pub times: Percentiles,
}

/// Those that were resolved in the period, or are open now.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct DisputeFigures {
    /// `won`, `lost`, another ending, or `open`.
    pub outcome: String,
    pub age: Option<&'static str>,
    pub currency: Option<String>,
    pub count: i64,
    pub amount: String,
    /// How many have no amount that could be added.
    pub without_amount: i64,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct LevelFigures {
    pub assignment: String,
    pub met: i64,
    pub missed: i64,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct OperatorFigures {
    pub user: String,
    pub action: String,
    pub times: i64,
    pub records: i64,
}

impl DisputeFigures {
    pub fn title(&self) -> String {
        self.age.map_or_else(|| self.outcome.clone(), |age| format!("{} {age}", self.outcome))
    }
}

pub fn exact_amount(text: &str) -> Option<Decimal> {
    Decimal::from_str_exact(text.trim()).ok()
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, clap::ValueEnum, strum::Display, strum::EnumIter)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Reach {
    Hour,
    Day,
    Week,
}

impl Reach {
    /// The length of a point, and how many there are.
    pub fn points(self) -> (Duration, u32) {
        let (minutes, count) = match self {
            Self::Hour => (1, 60),
            Self::Day => (24, 60),
            Self::Week => (180, 56),
        };
        (Duration::from_secs(minutes * 60), count)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Graphs {
    pub reach: Reach,
    pub queue: Option<QueueName>,
    /// Oldest first.
    pub points: Vec<Point>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Point {
    pub at: Time,
    pub processed: i64,
    /// At its end.
    pub backlog: i64,
    pub failed: i64,
}
