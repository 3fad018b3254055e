//! When the work that is going or due should end.

use std::{fmt, str::FromStr, time::Duration};

use chrono::NaiveTime;
use serde::Serialize;

use super::{CaseId, Halt, Misspelt, PartKind, Time, Zone, serde_as_text};

/// The time of day by which work must be done.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct FinishBy(NaiveTime);

impl FinishBy {
    /// For work that became due at `start`.
    pub fn after(self, start: Time, zone: Zone) -> Time {
        start.next_at(self.0, zone)
    }
}

impl FromStr for FinishBy {
    type Err = Misspelt;

    fn from_str(text: &str) -> Result<Self, Misspelt> {
        let clock = if text.trim() == "24:00" { Ok(NaiveTime::MIN) } else { text.trim().parse() };
        clock.map(Self).map_err(|_| Misspelt::new(text, "a time of day such as 06:00"))
    }
}

impl fmt::Display for FinishBy {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(f)
    }
}

serde_as_text!(FinishBy);

/// A run that is going or due, or a queue's backlog.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Outlook {
    pub name: String,
    pub kind: PartKind,
    pub case: Option<CaseId>,
    pub is_going: bool,
    pub starts: Time,
    /// `None` where there is nothing to go by.
    pub ends: Option<Time>,
    pub finish_by: Option<Time>,
    pub is_late: bool,
    /// If it stands still: why, and how long its work would take, as far as is known.
    #[serde(skip)]
    pub halted: Option<(Halt, Duration)>,
    /// What the end is worked out from, or why there is none.
    pub basis: String,
    /// The starts and ends of further runs, where one row stands for several.
    #[serde(skip)]
    pub later: Vec<(Time, Option<Time>)>,
    /// Its schedule runs too often for each run to have a line.
    #[serde(skip)]
    pub is_frequent: bool,
    /// How far ahead its timeline goes.
    #[serde(skip)]
    pub reach: Duration,
}
