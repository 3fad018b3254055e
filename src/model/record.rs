//! Records as operators see them. Their text is already masked.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    CaseId, Cause, InFlight, Note, Priority, Provenance, QueueName, RecordId, RecordKind, RequeueId, Sid, State,
    Status, Time,
};

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Record {
    pub id: RecordId,
    pub kind: RecordKind,
    pub queue: QueueName,
    pub case: Option<CaseId>,
    pub key: Option<String>,
    pub status: Status,
    #[serde(skip)]
    pub state: State,
    /// Why an unfinished record is not running, in plain words.
    pub waiting: Option<String>,
    pub priority: Priority,
    pub attempts: i64,
    /// How often an operator has edited its payload.
    pub edits: i64,
    pub cause: Option<Cause>,
    pub error: Option<String>,
    pub note: Option<String>,
    pub sid: Option<Sid>,
    pub marked_as_read: Option<Mark>,
    pub page: Option<i64>,
    pub deadline: Option<Time>,
    pub queued_by: Option<String>,
    pub access_group: Option<String>,
    pub created_at: Time,
    pub updated_at: Time,
}

/// A record, with its state, its attempts and its edits at some moment.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Seen(pub RecordId, pub State, pub i64, #[serde(default)] pub i64);

impl Seen {
    /// Whether nobody has dealt with the record or edited it since it was `shown`.
    pub fn is_as(self, shown: Self) -> bool {
        let Self(_, state, attempts, edits) = self;
        let Self(_, was, ..) = shown;
        let stands = state == was || (state.is_waiting() && was.is_waiting());
        stands && Self(shown.0, was, attempts, edits) == shown
    }
}

impl Record {
    /// The service has the last word on one that was cancelled.
    pub fn can_be_retried(&self) -> bool {
        use State::*;
        matches!(self.state, Failed | Investigate | Held | Shelved | Dismissed | Cancelled)
    }

    pub fn seen(&self) -> Seen {
        Seen(self.id, self.state, self.attempts, self.edits)
    }
}

/// How the receiver is to know a record that is a replay of another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Replay {
    NewKey,
    /// As this record, which had been edited so often.
    SameKey(RecordId, i64),
}

/// Whether Visa has been told that we read an item.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display, strum::EnumString)]
pub enum Mark {
    No,
    Yes,
    Failed,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct RecordDetail {
    #[serde(flatten)]
    pub record: Record,
    pub payload: Value,
    /// What it was before an operator edited it.
    pub original_payload: Option<Value>,
    /// What its handler last gave.
    pub result: Value,
    /// The record that it is a replay of, or whose `on_completed` or `on_failed` queued it; and those that follow it so.
    pub came_from: Option<RecordId>,
    pub followed_by: Vec<RecordId>,
    /// The file and line, mail, request or message that it was made of.
    pub origin: Option<Provenance>,
    pub running: Option<InFlight>,
    /// How the output of the attempt that is running ends.
    #[serde(skip)]
    pub last_output: Vec<String>,
    /// The attempts that failed and the crashes, oldest first, across requeues.
    pub failed_attempts: Vec<Attempt>,
    pub notes: Vec<Note>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Attempt {
    /// `None` for a crash, which is not charged as an attempt.
    pub attempt: Option<i64>,
    pub at: Time,
    pub node: String,
    pub cause: Cause,
    pub error: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, clap::Args)]
pub struct RecordFilter {
    /// Only this queue's records
    #[arg(long)]
    pub queue: Option<QueueName>,
    /// Only this case's records
    #[arg(long)]
    pub case: Option<CaseId>,
    /// Only records with this key; a Visa record's key is its Visa case number
    #[arg(long)]
    pub key: Option<String>,
    /// Only records with this status
    #[arg(long)]
    pub status: Option<Status>,
    /// Only records whose last failure had this cause
    #[arg(long)]
    pub cause: Option<Cause>,
    /// Only those of the cause that have this error, as `failures --cause` lists it
    #[arg(long, value_name = "TEXT", requires = "cause")]
    pub error: Option<String>,
    /// Only records that have failed for good
    #[arg(long)]
    pub failed: bool,
    /// Only records with this text in their key, queue, case, cause, error or note
    #[arg(long)]
    pub search: Option<String>,
    /// Only records that were queued at this time or later.
    #[arg(skip)]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub since: Option<Time>,
    /// Only records that were queued before this time.
    #[arg(skip)]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub until: Option<Time>,
}

/// The records that have failed for good with one cause.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct FailureGroup {
    pub cause: Cause,
    pub count: i64,
    pub queues: Vec<QueueName>,
    pub first_seen: Time,
    pub last_seen: Time,
    pub growing: bool,
    pub nearest_deadline: Option<Time>,
    pub example: String,
}

/// The failed records of one cause whose errors read alike.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ErrorGroup {
    pub cause: Cause,
    pub count: i64,
    /// A `#` stands for a number or an id that differs among them.
    pub error: String,
    pub example: String,
}

/// What has become of the records of one requeue.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct RequeueReceipt {
    pub id: RequeueId,
    pub by: String,
    pub at: Time,
    pub what: String,
    /// How many were confirmed: the sum of the four counts below.
    pub total: i64,
    pub pending: i64,
    pub completed: i64,
    pub failed_again: i64,
    pub skipped: i64,
    pub not_before: Option<Time>,
    pub rate: Option<f64>,
}
