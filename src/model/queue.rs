//! Queues, listeners and nodes as operators see them.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{NodeConfig, NodeId, OffHours, Percentiles, QueueName, Speed, Switch, Time, Tuning};

/// Who stopped something, when and why.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Stop {
    pub by: String,
    pub at: Time,
    pub reason: Option<String>,
    /// By `stop --all`.
    pub with_all: bool,
}

impl Stop {
    /// `ops2: INC-2291`.
    pub fn signature(&self) -> String {
        self.reason.as_ref().map_or_else(|| self.by.clone(), |reason| format!("{}: {reason}", self.by))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, strum::Display)]
pub enum Activity {
    Active,
    Stopped,
    #[serde(rename = "Off-hours")]
    #[strum(to_string = "Off-hours")]
    OffHours,
    /// Its breaker is open, or the service that it calls has asked for a wait.
    Paused,
    /// No live node runs it.
    Unserved,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Queue {
    pub name: QueueName,
    pub status: Activity,
    pub stopped: Option<Stop>,
    /// The end of its off hours or its pause, or its breaker's next probe.
    pub resumes_at: Option<Time>,
    pub waiting: i64,
    pub running: i64,
    pub held: i64,
    pub failed: i64,
    /// Pruned records are included.
    pub completed: i64,
    /// Since when its oldest waiting record has waited.
    pub oldest: Option<Time>,
    /// Records finished per second, lately.
    pub rate: f64,
    /// Records finished in each of the last five-second spans, oldest first.
    pub recent: Vec<i64>,
    pub seconds_to_drain: Option<i64>,
    /// When the records that are due should be done, counting open hours only.
    pub drains_at: Option<Time>,
    /// Since when its oldest running record has run.
    pub running_since: Option<Time>,
    /// In this hour and the last.
    pub waiting_time: Option<Percentiles>,
    pub running_time: Option<Percentiles>,
    /// The limit that its next record waits for, in the words of that record.
    pub waits: Option<String>,
    /// Until then, `settings` has an operator's values.
    pub tuned_until: Option<Time>,
    pub tuning: Option<Tuning>,
    #[serde(skip)]
    pub speed: Speed,
    /// The unfinished records, but for those that are held or wait for a time.
    #[serde(skip)]
    pub due: i64,
    pub nodes: i64,
    /// `None` for a queue that has records and is no longer configured.
    pub settings: Option<QueueSettings>,
}

impl Queue {
    /// Since when a record has run, where that is far longer than usual and nothing finishes meanwhile.
    pub fn hangs_since(&self, now: Time) -> Option<Time> {
        let usual = self.running_time.map(Percentiles::p95);
        let limit = usual.map_or(Duration::from_secs(60), |usual| (usual * 10).max(Duration::from_secs(15)));
        self.running_since.filter(|since| now.since(*since) >= limit && self.rate == 0.0)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct QueueSettings {
    pub threads: usize,
    pub max_attempts: u32,
    pub retry_delay: String,
    pub timeout: String,
    pub off_hours: Option<OffHours>,
    pub rate: Option<f64>,
    pub max_running: Option<usize>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Listener {
    pub name: String,
    pub kind: String,
    /// Its folder, or wherever else it listens.
    pub source: String,
    pub queue: Option<QueueName>,
    pub status: Activity,
    pub stopped: Option<Stop>,
    /// Why the last look at its source failed.
    pub error: Option<String>,
    /// How many records it has queued, or cases it has opened.
    pub received: i64,
    pub last_at: Option<Time>,
    /// By `expect_by`: when something must have come.
    pub expected_by: Option<Time>,
    /// The requests that it has turned away.
    pub refused: i64,
    pub last_refusal: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Node {
    pub id: NodeId,
    /// Its host and process id.
    pub name: String,
    pub types: Vec<String>,
    pub version: String,
    pub alive: bool,
    pub started_at: Time,
    pub heartbeat_at: Time,
    #[serde(skip)]
    pub queues: Vec<QueueName>,
    /// The schedules and listeners that it runs, as `schedule NAME` and `listener NAME`.
    #[serde(skip)]
    pub tasks: Vec<String>,
    #[serde(skip)]
    pub host: String,
    /// The fingerprint of its configuration.
    #[serde(serialize_with = "fingerprint_of")]
    pub config: NodeConfig,
    pub troubles: Vec<Trouble>,
}

fn fingerprint_of<S: serde::Serializer>(config: &NodeConfig, serializer: S) -> Result<S::Ok, S::Error> {
    config.fingerprint.serialize(serializer)
}

impl Node {
    pub fn runs(&self, switch: &Switch) -> bool {
        self.alive && self.tasks.contains(&switch.to_string())
    }

    pub fn serves(&self, queue: &QueueName) -> bool {
        self.alive && self.queues.contains(queue)
    }
}

/// Something of a node's own that keeps failing, through no fault of a record's.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Trouble {
    pub what: String,
    pub error: String,
    pub since: Time,
    pub last_seen: Time,
}

/// How the error of a node that cannot read a flow's decision table starts.
pub const REFUSED_TABLE: &str = "a decision table of flow";

impl Trouble {
    /// Such a one has a rule of its own.
    pub fn is_refused_table(&self) -> bool {
        self.error.starts_with(REFUSED_TABLE)
    }
}
