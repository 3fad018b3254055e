//! What an operator is shown before a change, and what must still be so when it is made.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{CaseId, DisputeKey, Fingerprint, Intent, Seen, Time, Topic};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    pub intent: Intent,
    /// Names what will be touched, with the exact count: `Requeue 900 records with cause dispute-not-found`.
    pub title: String,
    pub details: Vec<String>,
    pub warnings: Vec<String>,
    /// The records as they stood when the plan was made. One that has changed since is skipped.
    pub records: Vec<Seen>,
    /// It reaches further than what was named, or deletes, so the command line asks first too.
    pub asks: bool,
    /// It closes something, so the console wants a reason.
    pub is_final: bool,
    /// The plan of each of several intents.
    pub parts: Vec<Plan>,
    #[serde(default)]
    pub basis: Basis,
}

/// What a plan goes by, apart from its records.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Basis {
    /// A typed time, such as `08:08` or `10m`, counts from this.
    pub made_at: Time,
    /// If any of these has changed, nothing is done.
    pub versions: Vec<(Subject, Fingerprint)>,
}

/// Something that a plan depends on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Subject {
    Case(CaseId),
    Dispute(DisputeKey),
    /// A section of the configuration, such as `jobs.fix-currency`.
    Definition(String),
    File(PathBuf),
    /// Who has taken it.
    #[serde(skip)]
    Owner(Topic),
}
