//! What a user's case stores.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Not,
    time::Duration,
};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    config::Limit,
    engine::cases::CaseRow,
    model::{Backoff, CaseEvent, CaseId, CaseStatus, Fingerprint, Priority, Provenance, RecordId, Time},
};

pub type StoredCase = CaseRow<CaseProgress>;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct CaseProgress {
    pub definition: Fingerprint,
    pub key: Option<String>,
    pub parent: Option<CaseId>,
    /// The file and line that a flow's run made it of.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub provenance: Option<Provenance>,
    /// How many parents there are above it.
    pub depth: u32,
    pub has_subcases: bool,
    /// The last one, once it is resolved.
    pub step: String,
    pub since: Time,
    pub waiting: Waiting,
    pub reached: BTreeSet<String>,
    pub outcome: Option<String>,
    /// Goes up whenever its step, its stay there or its data changes.
    pub version: i64,
    /// It has done no step with an effect since it was opened or last waited.
    #[serde(skip_serializing_if = "Not::not")]
    pub is_rested: bool,
    #[serde(skip_serializing_if = "Not::not")]
    pub outlives_parent: bool,
    /// Its parent has ended, so it is cancelled at its next wait.
    #[serde(skip_serializing_if = "Not::not")]
    pub is_ending: bool,
    /// When it began its wait, unless that has been hurried.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub counted_from: Option<Time>,
    /// False if it was opened when expressions were lenient, so that its `on_failed` was not written for their errors.
    pub is_strict: bool,
    /// What the last look at its step found in the way.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub obstacle: Option<Obstacle>,
    /// The step that it left by `on_failed`, and what it waited for there, while nothing has followed from that.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failed_step: Option<(String, Waiting)>,
    /// When it learnt of an effect that landed after it had ended.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub late_at: Option<Time>,
    /// Steps ahead that it had done before a migration moved them there. It passes each once.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub done_ahead: BTreeSet<String>,
    /// The steps that it has done and that a migration has taken away, each with its effect.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub removed: BTreeMap<String, String>,
    /// The assignments at which it has told a queue, or opened a subcase, for a limit.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub escalated_at: BTreeSet<String>,
    /// The step that an operator last sent it to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sent_to: Option<String>,
    /// Its parent opened it after an action that needs a second person.
    #[serde(skip_serializing_if = "Not::not")]
    pub is_of_approved: bool,
}

impl CaseProgress {
    /// Whether it waits for an action or an event, and would take one now.
    pub fn takes_actions(&self, status: CaseStatus) -> bool {
        let awaits = matches!(self.waiting, Waiting::Event(_));
        status == if awaits { CaseStatus::PendingWait } else { CaseStatus::PendingAssignment }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Obstacle {
    /// The step's work is done, and its result cannot be kept.
    Result,
    /// One of the step's own expressions has failed.
    Expression,
    /// The step's record was skipped, and it has no `on_skipped`.
    Skipped,
    /// The case that it waits for waits for it in turn.
    Cycle,
    /// It may go away without waking the case, which looks again then.
    Passing(Time),
}

impl Obstacle {
    /// The longer it has lasted, the less often it is looked at.
    pub fn next_look(since: Time, now: Time) -> Time {
        now + Backoff::doubling(Duration::from_secs(1), Duration::from_secs(30)).after_failing_for(now.since(since))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Waiting {
    /// To begin its step.
    #[default]
    Turn,
    /// The id is known once the record has been queued. An ended case has this while that record still runs.
    Task(Option<RecordId>),
    Time(Time),
    Case(CaseId),
    Person(Clocks),
    /// With the time at which it stops waiting, if there is one.
    Event(Option<Time>),
}

impl Waiting {
    /// When the wait ends by itself, or is late.
    pub fn due(&self) -> Option<Time> {
        match self {
            Self::Time(time) => Some(*time),
            Self::Event(until) => *until,
            Self::Person(clocks) => clocks.deadline.or(clocks.goal),
            Self::Turn | Self::Task(_) | Self::Case(_) => None,
        }
    }
}

/// An assignment's service level, and its priority.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Clocks {
    pub ready: Time,
    pub goal: Option<Time>,
    pub deadline: Option<Time>,
    /// The last limit that has been dealt with.
    pub passed: Option<Limit>,
    pub next: Option<(Limit, Time)>,
    /// The last limit that had escalated before a repair put it off. Those up to it do not escalate twice.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub escalated: Option<Limit>,
    #[serde(default, skip_serializing_if = "Priority::is_usual")]
    pub priority: Priority,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct CaseBody {
    pub data: Value,
    pub history: Vec<CaseEvent>,
    /// The fields that are steps' results. A case from before format 6 has no list.
    pub results: Option<BTreeSet<String>>,
    /// The latest events that it has taken.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub taken: Vec<TakenEvent>,
    /// While nothing is known to have followed from it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_action: Option<Box<LastAction>>,
}

/// A person's action, and how the case stood before it.
#[derive(Clone, Serialize, Deserialize)]
pub struct LastAction {
    pub action: String,
    pub by: String,
    pub before: CaseProgress,
    pub results: Option<BTreeSet<String>>,
    /// The old values of the fields that have changed since, and the names of those that are new.
    pub replaced: BTreeMap<String, Value>,
    pub added: BTreeSet<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct TakenEvent {
    /// Of its queue, its action and its payload.
    pub digest: Fingerprint,
    pub record: RecordId,
    pub step: String,
    /// When an operator sent the case back to before it. The same event is new if it is queued after that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub set_aside_at: Option<Time>,
}
