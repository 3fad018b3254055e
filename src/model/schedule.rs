//! Schedules as operators see them.

use serde::Serialize;

use super::{Activity, CaseId, RecordId, ScheduleName, Stop, Time, Zone};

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
    /// The first hundred of them.
    pub missed_slots: Vec<Time>,
    pub requested_by: Option<String>,
    pub case: Option<CaseId>,
    pub record: Option<RecordId>,
    /// The status of its case or record, unless that has been pruned.
    pub status: Option<String>,
    pub error: Option<String>,
    /// When its work first ended.
    pub ended_at: Option<Time>,
    pub seconds: Option<f64>,
}

impl Run {
    pub fn is_going(&self) -> bool {
        self.ended_at.is_none() && self.status.is_some() && (self.case.is_some() || self.record.is_some())
    }

    /// It did its work, as far as is known. One that failed or was cancelled says nothing of how long that takes.
    pub fn has_worked(&self) -> bool {
        self.status.as_deref().is_none_or(|status| status.contains("Complet"))
    }
}

/// What a run knows of itself.
pub fn run_payload(schedule: &ScheduleName, slot: Time, zone: Zone) -> serde_json::Value {
    serde_json::json!({ "schedule": schedule, "slot": slot, "date": slot.local(zone).date_naive() })
}
