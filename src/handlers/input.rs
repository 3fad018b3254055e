//! A record as a handler and its expressions see it.

use serde_json::json;

use crate::{
    engine::Claimed,
    model::{RecordId, RecordKind, Zone},
    rules::{Scope, Shape},
};

#[derive(Clone, Copy)]
pub struct Input<'a> {
    pub id: RecordId,
    pub key: Option<&'a str>,
    pub attempt: i64,
    /// JSON text.
    pub payload: &'a str,
    /// It is a Batch Job's, so its row's columns are seen by name too.
    pub has_row: bool,
    /// For a flow's call: what tells it from the other calls of its record, or of a run that has no records.
    pub call: Option<&'a str>,
}

impl<'a> From<&'a Claimed> for Input<'a> {
    fn from(Claimed { ticket, payload, .. }: &'a Claimed) -> Self {
        let has_row = ticket.kind == RecordKind::Tracker;
        Self { id: ticket.id, key: ticket.key.as_deref(), attempt: ticket.attempts + 1, payload, has_row, call: None }
    }
}

impl<'a> Input<'a> {
    /// A first attempt, without a key.
    pub fn new(id: RecordId, payload: &'a str) -> Self {
        Self { id, key: None, attempt: 1, payload, has_row: false, call: None }
    }

    /// The same at every attempt, and no other's.
    pub(super) fn identity(&self) -> String {
        self.call.map_or_else(|| self.id.to_string(), Into::into)
    }

    pub(super) fn scope(&self, zone: Zone) -> Scope {
        let payload = serde_json::from_str(self.payload).unwrap_or_default();
        let record = json!({ "id": self.id.0, "key": self.key, "attempt": self.attempt });
        let scope = Scope::of(&payload, zone).with("record", &record);
        if self.has_row { scope.or(&payload["row"]) } else { scope }
    }

    /// What its scope has, for a payload of this shape.
    pub(super) fn shape(payload: Shape) -> Shape {
        payload.with("payload", Shape::UNKNOWN).with("record", Shape::of(["id", "key", "attempt"]))
    }
}
