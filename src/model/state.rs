//! Where a record stands, and what each workload calls that.

use std::str::FromStr;

use serde::{Deserialize, Serialize};
use strum::{Display, EnumIter, EnumString, IntoEnumIterator};

use super::{CaseId, Misspelt, serde_as_text};

/// The engine's own state of a record.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, Display, EnumString, EnumIter,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum State {
    /// Waits for a mark at Visa, for a case to be resolved, or for its turn in a paced requeue or in its tracker.
    Parked,
    /// Held by an operator while it waited. It keeps its place in its key's line.
    Held,
    /// Behind another record with the same key.
    Blocked,
    Delayed,
    Ready,
    Running,
    Completed,
    Skipped,
    Investigate,
    Failed,
    /// Held by an operator after it failed, so it is in nobody's way.
    Shelved,
    Dismissed,
    Cancelled,
}

impl State {
    /// An unfinished record has a place in its key's line.
    pub fn is_unfinished(self) -> bool {
        self <= Self::Running
    }

    /// At most one record of a key is active: the one whose turn it is.
    pub fn is_active(self) -> bool {
        matches!(self, Self::Delayed | Self::Ready | Self::Running)
    }

    /// Unfinished, and neither running nor held.
    pub fn is_waiting(self) -> bool {
        matches!(self, Self::Parked | Self::Blocked | Self::Delayed | Self::Ready)
    }

    pub fn status(self, kind: RecordKind, has_failed: bool) -> Status {
        let tracker = kind == RecordKind::Tracker;
        match self {
            Self::Held | Self::Shelved => Status::Held,
            Self::Completed => Status::Completed,
            Self::Skipped => Status::Skipped,
            Self::Investigate => Status::Investigate,
            Self::Dismissed => Status::Dismissed,
            Self::Cancelled => Status::Cancelled,
            Self::Failed if tracker => Status::Failed,
            Self::Failed => Status::RetryLimitExceeded,
            Self::Parked if tracker => Status::New,
            _ if tracker => Status::Queued,
            Self::Running => Status::InProgress,
            _ if has_failed => Status::Error,
            _ => Status::New,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Display, EnumString)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum RecordKind {
    Visa,
    Tracker,
    Message,
    /// A message whose case waits for its result.
    Task,
    /// The engine's own reminder to move a case on. It is deleted when it is done.
    Step,
}

/// What the engine asks of a kind, so that it need not know the workloads.
impl RecordKind {
    /// The kind whose lane belongs to one case, which lets its retried records in as it has room.
    pub const IN_CASE_LANE: Self = Self::Tracker;

    /// The case whose lane a record of this kind is in, if it is in a case's.
    pub fn lane_owner(self, lane: i64) -> Option<CaseId> {
        (self == Self::IN_CASE_LANE).then(|| CaseId::of_tracker(lane))
    }

    /// An item of Visa's is held or dismissed instead, and a step ends with its case.
    pub fn can_be_cancelled(self) -> bool {
        !matches!(self, Self::Visa | Self::Step)
    }

    /// Its order within its key may be another than that of its id.
    pub fn has_ranks(self) -> bool {
        self == Self::Visa
    }

    /// Its payload is JSON as a user's database wrote it, and PostgreSQL's may hold half a surrogate pair.
    pub fn has_unchecked_json(self) -> bool {
        self == Self::Tracker
    }
}

/// A record's status as operators know it: Visa's execution status, or the tracker's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Display, EnumIter)]
pub enum Status {
    New,
    Queued,
    #[strum(to_string = "In-progress")]
    InProgress,
    Completed,
    Skipped,
    Error,
    #[strum(to_string = "Error - Retry limit exceeded")]
    RetryLimitExceeded,
    Failed,
    Investigate,
    Held,
    Dismissed,
    Cancelled,
}

impl Status {
    /// Whether a filter for this status finds a record with that one. `Failed` finds all that have failed for good.
    pub fn finds(self, other: Self) -> bool {
        self == other || (self, other) == (Self::Failed, Self::RetryLimitExceeded)
    }
}

impl FromStr for Status {
    type Err = Misspelt;

    fn from_str(text: &str) -> Result<Self, Misspelt> {
        let letters = |text: &str| text.to_lowercase().replace(|c: char| !c.is_alphabetic(), "");
        Self::iter().find(|status| letters(&status.to_string()) == letters(text)).ok_or_else(|| {
            let expected = "a status: New, Queued, In-progress, Completed, Skipped, Error, \
                            'Error - Retry limit exceeded', Failed, Investigate, Held, Dismissed or Cancelled";
            Misspelt::new(text, expected)
        })
    }
}

serde_as_text!(Status);
