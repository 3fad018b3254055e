//! Schedules as operators see them.

use serde::Serialize;

use super::{Activity, CaseId, RecordId, ScheduleName, Stop, Time};

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Schedule {
    pub name: ScheduleName,
    pub status: Activity,
    pub stopped: Option<Stop>,
    /// `every 4h`, `cron 0 0 * * *`.
    pub timing: String,
    pub in_words: String,
    /// Why it may not fire as its author meant.
    pub warning: Option<String>,
    pub next_run: Option<Time>,
    /// The next few, `next_run` first.
    pub next_runs: Vec<Time>,
    pub last_run: Option<Run>,
    /// Newest first; only when one schedule is asked for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub runs: Option<Vec<Run>>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Run {
    /// `None` for a run at start-up or on request.
    pub slot: Option<Time>,
    pub fired_at: Time,
    /// The earlier slots that this run caught up on.
    pub missed: i64,
    pub requested_by: Option<String>,
    pub case: Option<CaseId>,
    pub record: Option<RecordId>,
    /// The status of its case or record, unless that has been pruned.
    pub status: Option<String>,
    pub error: Option<String>,
}
