//! The audit log.

use serde::Serialize;

use super::{AuditId, Period, QueueName, RecordId, State, Status, Time};

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct AuditEntry {
    pub id: AuditId,
    pub at: Time,
    pub user: String,
    pub action: String,
    pub target: String,
    pub reason: Option<String>,
    pub result: String,
    /// How many records it was about, where the log has their ids.
    pub records: Option<i64>,
}

#[derive(Clone, Debug, Default, PartialEq, clap::Args)]
pub struct AuditFilter {
    /// Only entries that hold this text
    #[arg(long)]
    pub search: Option<String>,
    /// Only this user's entries
    #[arg(long)]
    pub user: Option<String>,
    #[command(flatten)]
    pub period: Period,
}

/// One of the records behind an entry.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Touched {
    pub id: RecordId,
    pub was: State,
    /// `None` once it has been pruned.
    pub status: Option<Status>,
    pub queue: Option<QueueName>,
    pub key: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Note {
    pub at: Time,
    pub by: String,
    pub text: String,
}
