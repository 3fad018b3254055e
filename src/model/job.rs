//! Batch Job cases: their parameters and their trackers.

use serde::{Deserialize, Serialize};

use super::{FileFormat, Halt, OffHours, Speed, Time, Tuning};

/// Parameters as an operator types them. What is left out keeps its default, or its value when a case is changed.
#[derive(Clone, Debug, Default, PartialEq, clap::Args)]
pub struct JobForm {
    /// How many records may be Queued at once [default: 100]
    #[arg(long, value_name = "N")]
    pub records: Option<u32>,
    /// One of the job's parameters
    #[arg(long, value_name = "NAME=VALUE")]
    pub set: Vec<String>,
    /// A file of keys, which narrows the job's select or stands in for it
    #[arg(long, value_name = "FILE")]
    pub source: Option<std::path::PathBuf>,
    /// Handle the records in the job's own run, not through the jobs queue
    #[arg(long, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    pub immediate: Option<bool>,
    /// The access group that gives the job its database and environment
    #[arg(long, value_name = "G")]
    pub access_group: Option<String>,
    /// When no work starts, such as 06:00-22:00; or none
    #[arg(long, value_name = "FROM-UNTIL")]
    pub off_hours: Option<String>,
    /// when-done, a time, or never
    #[arg(long, value_name = "WHEN")]
    pub auto_complete: Option<String>,
    /// Days to keep Completed tracker rows after auto-complete
    #[arg(long, value_name = "N")]
    pub keep_days: Option<u32>,
    /// At most this many records a second; 0 for no limit
    #[arg(long, value_name = "N")]
    pub rate: Option<f64>,
    /// Stop the case when this many records have failed; 0 for never
    #[arg(long, value_name = "N")]
    pub max_failures: Option<u32>,
    #[command(flatten)]
    pub format: FileFormat,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct JobParameters {
    pub records: u32,
    pub source: Option<String>,
    pub immediate: bool,
    pub access_group: Option<String>,
    pub off_hours: Option<OffHours>,
    pub auto_complete: Option<AutoComplete>,
    pub keep_days: u32,
    pub rate: Option<f64>,
    pub max_failures: Option<u32>,
    /// The values of the job's own `parameters`.
    pub set: serde_json::Map<String, serde_json::Value>,
}

impl JobParameters {
    /// `set`, as the console's form has it: `day=2026-12-24; region=eu`.
    pub fn written(&self) -> String {
        let pair = |(name, value): (_, &serde_json::Value)| {
            format!("{name}={}", value.as_str().map_or_else(|| value.to_string(), Into::into))
        };
        self.set.iter().map(pair).collect::<Vec<_>>().join("; ")
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
pub enum AutoComplete {
    #[serde(rename = "when-done")]
    #[strum(to_string = "when-done")]
    WhenDone,
    #[serde(untagged)]
    #[strum(to_string = "{0}")]
    At(Time),
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct JobDetail {
    pub parameters: JobParameters,
    pub tracker: Tracker,
    /// Keys that are selected and not yet in the tracker, and retried rows that are not yet Queued.
    pub remaining: i64,
    /// When the work should be done, counting open hours only.
    pub forecast: Option<Time>,
    /// Why it stopped itself, or what it left undone.
    pub note: Option<String>,
    pub tuning: Option<Tuning>,
    /// Since when it has been at the work that it has left.
    #[serde(skip)]
    pub working_since: Option<Time>,
    /// The records that the forecast is for, and how fast it does them.
    #[serde(skip)]
    pub left: i64,
    #[serde(skip)]
    pub speed: Speed,
    #[serde(skip)]
    pub halt: Option<Halt>,
}

/// Deleted rows are included.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct Tracker {
    pub queued: i64,
    pub completed: i64,
    pub skipped: i64,
    pub failed: i64,
    pub investigate: i64,
    #[serde(skip_serializing_if = "is_zero")]
    pub held: i64,
    #[serde(skip_serializing_if = "is_zero")]
    pub dismissed: i64,
    #[serde(skip_serializing_if = "is_zero")]
    pub cancelled: i64,
}

fn is_zero(count: &i64) -> bool {
    *count == 0
}

impl Tracker {
    /// Every row that is no longer Queued.
    pub fn done(&self) -> i64 {
        self.completed + self.skipped + self.failed + self.investigate + self.held + self.dismissed + self.cancelled
    }
}

/// What the form for a new Batch Job can offer.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct JobChoices {
    pub jobs: Vec<String>,
    /// Of the jobs that have any.
    pub parameters: Vec<(String, Vec<String>)>,
    pub access_groups: Vec<String>,
}

/// The field of the form that a refusal is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JobField {
    Job,
    Set,
    Records,
    Source,
    AccessGroup,
    OffHours,
    AutoComplete,
    Rate,
}
