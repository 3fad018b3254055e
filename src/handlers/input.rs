//! A record as a handler and its expressions see it.

use std::borrow::Cow;

use serde_json::{Value, json};

use crate::{
    engine::Claimed,
    model::{CaseId, RecordId, RecordKind, Replay, Zone},
    rules::{Calendars, Scope, Shape},
};

#[derive(Clone, Copy)]
pub struct HandlerInput<'a> {
    pub id: RecordId,
    /// The id that receivers see. A replay with the same key has its original's.
    pub known_as: RecordId,
    pub key: Option<&'a str>,
    pub attempt: i64,
    /// JSON text.
    pub payload: &'a str,
    /// It is a Batch Job's, so its row's columns are seen by name too.
    pub has_row: bool,
    /// For a flow's call: what tells it from the other calls of its record, or of a run that has no records.
    pub call: Option<&'a str>,
    /// Version 0.1 may have made this call, so it keeps the form that it had then.
    pub is_legacy: bool,
    /// How often an operator has edited the payload. A call's name covers its input, so a call has 0.
    pub edits: i64,
    pub history: History,
}

/// What became of a record's earlier attempts, charged or not.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum History {
    New,
    Settled,
    /// Its node died during the last.
    Interrupted,
}

impl<'a> From<&'a Claimed> for HandlerInput<'a> {
    fn from(Claimed { ticket, payload, replay, .. }: &'a Claimed) -> Self {
        let (known_as, edits) = match replay {
            Some(Replay::SameKey(original, edits)) if ticket.edits == 0 => (*original, *edits),
            _ => (ticket.id, ticket.edits),
        };
        let history = match ticket {
            _ if ticket.crashes > 0 => History::Interrupted,
            _ if ticket.attempts > 0 || ticket.cause.is_some() || known_as != ticket.id => History::Settled,
            _ => History::New,
        };
        Self {
            key: ticket.key.as_deref(),
            attempt: ticket.attempts + 1,
            has_row: ticket.kind == RecordKind::Tracker,
            known_as,
            edits,
            history,
            ..Self::new(ticket.id, payload)
        }
    }
}

impl<'a> HandlerInput<'a> {
    /// A first attempt, without a key.
    pub fn new(id: RecordId, payload: &'a str) -> Self {
        Self {
            id,
            known_as: id,
            key: None,
            attempt: 1,
            payload,
            has_row: false,
            call: None,
            is_legacy: false,
            edits: 0,
            history: History::New,
        }
    }

    /// The record or else the run that it is kept with. A call's name starts with the id of one of them.
    pub(super) fn owner(&self) -> (Option<RecordId>, Option<CaseId>) {
        let Some(call) = self.call else { return (Some(self.known_as), None) };
        let start = call.split(['.', '_']).next().unwrap_or_default();
        start.parse().map_or_else(|_| (None, start.parse().ok()), |record| (Some(record), None))
    }

    /// The same at every attempt, and no other's.
    pub(super) fn identity(&self) -> String {
        self.call.map_or_else(|| self.known_as.to_string(), Into::into)
    }

    pub(super) fn parsed(&self) -> Value {
        serde_json::from_str(self.payload).unwrap_or_default()
    }

    pub(super) fn scope<'c>(&self, zone: Zone, calendars: &'c Calendars) -> Scope<'c> {
        let payload = self.parsed();
        let row = payload["row"].as_object().filter(|_| self.has_row).cloned().unwrap_or_default();
        let record = json!({ "id": self.known_as.0, "key": self.key, "attempt": self.attempt });
        Scope::owning(payload, zone, calendars).with("record", Cow::Owned(record)).or_fields(Cow::Owned(row))
    }

    /// What its scope has, for a payload of this shape.
    pub(super) fn shape(payload: Shape) -> Shape {
        payload.clone().with("payload", payload).with("record", Shape::of(["id", "key", "attempt"]))
    }
}
