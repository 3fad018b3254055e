//! What is in flight, and what its commands write.

use serde::Serialize;

use super::{CaseId, QueueName, RecordId, Status, Time};

/// A record that a worker has.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct InFlight {
    pub id: RecordId,
    pub queue: QueueName,
    pub node: String,
    pub seconds: i64,
    /// `None` for a case's step, which takes as long as it needs.
    pub timeout_seconds: Option<f64>,
    pub started_at: Time,
    pub attempt: i64,
    pub key: Option<String>,
    pub case: Option<CaseId>,
    /// Its process, statement or request.
    pub doing: String,
    /// The p95 of its queue's running times, lately.
    pub usual_seconds: Option<f64>,
}

impl InFlight {
    /// It has run for ten times as long as is usual, or is near its time-out.
    pub fn is_overdue(&self) -> bool {
        let seconds = self.seconds as f64;
        let is_unusual = self.usual_seconds.is_some_and(|usual| seconds > (usual * 10.0).max(10.0));
        is_unusual || self.timeout_seconds.is_some_and(|timeout| seconds > timeout * 0.8)
    }
}

/// What one attempt's commands have written, masked.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct AttemptOutput {
    #[serde(skip)]
    pub claim: i64,
    pub attempt: i64,
    pub started_at: Time,
    pub doing: String,
    /// How many bytes there have been. `text` is the end of them.
    pub written: i64,
    pub text: String,
}

impl AttemptOutput {
    pub fn is_cut(&self) -> bool {
        self.written > self.text.len() as i64
    }

    /// What follows the first `seen` bytes, as far as it is still kept.
    pub fn after(&self, seen: i64) -> &str {
        let unseen = usize::try_from(self.written - seen).unwrap_or(0);
        &self.text[self.text.ceil_char_boundary(self.text.len().saturating_sub(unseen))..]
    }
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct RecordOutput {
    pub id: RecordId,
    pub status: Status,
    /// It runs, or may do so at any moment.
    #[serde(skip)]
    pub is_live: bool,
    pub running: Option<InFlight>,
    /// Oldest first.
    pub attempts: Vec<AttemptOutput>,
}
