//! What commands and HTTP endpoints are sent, and what they may answer.

use serde::Serialize;
use serde_json::{Value, value::RawValue};

use crate::{
    engine::{Claimed, Failure, Outcome},
    model::RecordId,
};

#[derive(Serialize)]
struct Envelope<'a> {
    id: RecordId,
    key: Option<&'a str>,
    attempt: i64,
    payload: &'a RawValue,
}

/// One line of JSON. The payload's own line breaks can only be spacing.
pub fn envelope(record: &Claimed) -> serde_json::Result<String> {
    let ticket = &record.ticket;
    let payload = serde_json::from_str(&record.payload)?;
    let envelope = Envelope { id: ticket.id, key: ticket.key.as_deref(), attempt: ticket.attempts + 1, payload };
    Ok(serde_json::to_string(&envelope)?.replace(['\n', '\r'], " ") + "\n")
}

/// The outcome of a call that succeeded: Completed, unless its answer says otherwise.
pub fn verdict(answer: &[u8]) -> Outcome {
    let answer: Value = serde_json::from_slice(answer).unwrap_or_default();
    let note = answer["note"].as_str().map(Into::into);
    match answer["status"].as_str().map(str::to_ascii_lowercase).as_deref() {
        Some("skipped") => Outcome::Skipped { note },
        Some("investigate") => Outcome::Investigate { note },
        Some("completed") => Outcome::Completed { note },
        Some("failed") => Outcome::Failed(Failure::new("handler-failed", note.unwrap_or("it answered Failed".into()))),
        _ => Outcome::COMPLETED,
    }
}
