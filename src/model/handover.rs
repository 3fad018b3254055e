//! What the next shift inherits.

use serde::Serialize;

use super::{Approval, Attention, AuditEntry, InFlight, Note, Outlook, Stop, Time, Tuning};

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Handover {
    /// From when it has the notes and the actions.
    pub since: Time,
    pub at: Time,
    /// Newest first.
    pub notes: Vec<Note>,
    pub alerts: Vec<Attention>,
    pub stopped: Vec<StoppedThing>,
    pub tuned: Vec<Tuning>,
    pub proposed: Vec<Approval>,
    /// The runs and backlogs that are under way, and those that are due and will be late.
    pub going: Vec<Outlook>,
    /// What has been in flight for a minute or more.
    pub running: Vec<InFlight>,
    /// How many things wait for a person.
    pub work: i64,
    /// Newest first.
    pub actions: Vec<AuditEntry>,
    /// How many earlier ones are left out.
    pub more_actions: i64,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct StoppedThing {
    /// `queue pay`, `case BJ-3`.
    pub what: String,
    #[serde(flatten)]
    pub stop: Stop,
}
