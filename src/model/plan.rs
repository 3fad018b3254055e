//! What an operator is shown before a change, and what must still be so when it is made.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{
    CaseId, DisputeKey, Fingerprint, Guarded, Intent, RecordId, Seen, SeenCase, Status, Subject, Time, Tunable,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    pub intent: Intent,
    /// Names what will be touched, with the exact count: `Requeue 900 records with cause dispute-not-found`.
    pub title: String,
    pub details: Vec<String>,
    pub warnings: Vec<String>,
    /// The records as they stood when the plan was made. One that has changed since is skipped.
    pub records: Vec<Seen>,
    /// The same, for a change to users' cases.
    #[serde(default)]
    pub cases: Vec<SeenCase>,
    /// How many other cases matched, and cannot be changed.
    #[serde(default)]
    pub left: usize,
    /// A case's own steps say so, whatever `[access]` does.
    #[serde(default)]
    pub needs_second_person: bool,
    /// For running records now: how many of them wait for their requeue to start. Only those can need approval.
    pub in_requeue: Option<usize>,
    /// It reaches further than what was named, or deletes, so the command line asks first too.
    pub asks: bool,
    /// It closes something, so the console wants a reason.
    pub is_final: bool,
    /// The plan of each of several intents.
    pub parts: Vec<Plan>,
    #[serde(default)]
    pub basis: Basis,
}

impl Plan {
    /// An empty plan, for the action to fill in.
    pub fn new(intent: Intent, made_at: Time) -> Self {
        Self {
            intent,
            title: String::new(),
            details: Vec::new(),
            warnings: Vec::new(),
            records: Vec::new(),
            cases: Vec::new(),
            left: 0,
            needs_second_person: false,
            in_requeue: None,
            asks: false,
            is_final: false,
            parts: Vec::new(),
            basis: Basis { made_at, ..Basis::default() },
        }
    }

    pub fn record_ids(&self) -> Vec<RecordId> {
        self.records.iter().map(|seen| seen.0).collect()
    }

    /// What it does that `[access] approve` can name, and to how many records if it is about records.
    pub fn guarded(&self) -> Vec<(Guarded, Option<usize>)> {
        if matches!(self.intent, Intent::ChangeCases(..)) && self.cases.is_empty() {
            return Vec::new();
        }
        let own = self.intent.guarded(self.in_requeue.unwrap_or(self.records.len()), self.is_final);
        own.into_iter().chain(self.parts.iter().flat_map(Self::guarded)).collect()
    }

    pub fn does(&self, what: Guarded) -> bool {
        self.guarded().iter().any(|(guarded, _)| *guarded == what)
    }
}

/// What a plan goes by, apart from its records.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Basis {
    /// A typed time, such as `08:08` or `10m`, counts from this.
    pub made_at: Time,
    /// If any of these has changed, nothing is done.
    pub versions: Vec<(Dependency, Fingerprint)>,
    /// How many lines of history an erasure would change. If there are more by then, nothing is done.
    pub history_lines: Option<usize>,
}

/// Something that a plan depends on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Dependency {
    Case(CaseId),
    /// How many of a job's rows have these statuses.
    TrackerRows(CaseId, Vec<Status>),
    Dispute(DisputeKey),
    /// A section of the configuration, such as `jobs.fix-currency`.
    Definition(String),
    File(PathBuf),
    /// How it is tuned.
    Tuning(Tunable),
    /// Who has taken it.
    #[serde(skip)]
    Owner(Subject),
}
