//! What a user's case stores.

use std::{collections::BTreeSet, sync::Arc};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::{
    config::{Assign, CaseConfig, Does, Step},
    engine::{
        Ending, Failure, MOST_PAYLOAD_BYTES,
        cases::CaseRow,
        places::{Concern, Place},
    },
    model::{CaseEvent, CaseId, CaseStatus, Fingerprint, RecordId, Time, Zone, json_depth, mask_json, storable},
    rules::Scope,
};

/// A loop would otherwise grow without end. The first and the latest half of these are kept.
const MOST_EVENTS: usize = 200;

pub type Row = CaseRow<Progress>;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Progress {
    pub definition: Fingerprint,
    pub key: Option<String>,
    pub parent: Option<CaseId>,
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
    #[serde(default)]
    pub version: i64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Waiting {
    /// To begin its step.
    Turn,
    /// The id is known once the record has been queued.
    Task(Option<RecordId>),
    Time(Time),
    Case(CaseId),
    Person(Clocks),
}

/// An assignment's service level.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Clocks {
    pub ready: Time,
    pub goal: Option<Time>,
    pub deadline: Option<Time>,
    /// The last limit that has been dealt with.
    pub passed: Option<Limit>,
    pub next: Option<(Limit, Time)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::Display)]
#[strum(serialize_all = "snake_case")]
pub enum Limit {
    Ready,
    Goal,
    Deadline,
    PassedDeadline,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Body {
    pub data: Value,
    pub history: Vec<CaseEvent>,
}

/// A case that a transaction has in hand.
pub struct Live {
    pub row: Row,
    pub body: Body,
    pub definition: Arc<CaseConfig>,
    pub is_new: bool,
    /// It has reached a step or ended, which those that wait for it must hear.
    pub has_moved: bool,
    /// The step at which the database has it.
    pub stood: Option<String>,
}

pub fn bad_data(why: impl ToString) -> Failure {
    Failure::new("bad-case-data", why).for_good()
}

/// The reader refuses what is nested over 128 deep, and the case must be read again.
pub fn within_limits(data: &Value) -> Result<(), Failure> {
    match data.to_string().len() > MOST_PAYLOAD_BYTES || json_depth(data) > 100 {
        true => Err(bad_data("the case's data would be over its limit of 1 MiB, or of 100 levels")),
        false => Ok(()),
    }
}

impl Live {
    pub fn step(&self) -> Option<&Step> {
        self.definition.steps.named(&self.row.progress.step)
    }

    /// The assignment at which it waits for a person now.
    pub fn assignment(&self) -> Option<&Assign> {
        match &self.step()?.does {
            Does::Assign(assign) if self.row.status == CaseStatus::PendingAssignment => Some(assign),
            _ => None,
        }
    }

    pub fn scope(&self, zone: Zone) -> Scope {
        let Progress { key, parent, .. } = &self.row.progress;
        Scope::of(&self.body.data, zone).or(&json!({ "case": { "id": self.row.id, "key": key, "parent": parent } }))
    }

    /// After a failure, the data is as it was.
    pub fn add(&mut self, fields: Map<String, Value>) -> Result<(), Failure> {
        let mut data = self.body.data.as_object().cloned().unwrap_or_default();
        data.extend(fields);
        let mut data = Value::from(data);
        if self.definition.mask {
            mask_json(&mut data);
        }
        within_limits(&data)?;
        self.body.data = data;
        self.row.progress.version += 1;
        Ok(())
    }

    pub fn keep_result(&mut self, result: Value) -> Result<(), Failure> {
        self.add(Map::from_iter([(self.row.progress.step.clone(), result)]))
    }

    pub fn note(&mut self, at: Time, event: impl AsRef<str>, by: Option<&str>) {
        let (history, step) = (&mut self.body.history, self.row.progress.step.clone());
        if history.len() >= MOST_EVENTS {
            history.remove(MOST_EVENTS / 2);
            history[MOST_EVENTS / 2 - 1].event = "… and more, which are not kept".into();
        }
        history.push(CaseEvent { at, step, event: storable(event.as_ref()), by: by.map(Into::into) });
    }

    pub fn go_to(&mut self, step: &str, now: Time) {
        let progress = &mut self.row.progress;
        (progress.step, progress.since, progress.waiting) = (step.into(), now, Waiting::Turn);
        progress.version += 1;
        (self.row.status, self.row.error) = (CaseStatus::Active, None);
    }

    pub fn place(&self) -> Place {
        let (Row { status, error, progress, .. }, mut place) = (&self.row, Place::default());
        (place.key, place.parent) = (progress.key.clone(), progress.parent);
        place.step = (!status.is_resolved()).then(|| (progress.step.clone(), progress.since));
        if status.is_resolved() || *status == CaseStatus::Stopped {
            return place;
        }
        match progress.waiting {
            Waiting::Turn => place.wake_at = error.is_none().then_some(progress.since),
            Waiting::Task(record) => place.task = record,
            Waiting::Time(time) => place.wake_at = Some(time),
            Waiting::Case(case) => place.awaits = Some(case),
            Waiting::Person(Clocks { next, passed, goal, deadline, .. }) => {
                place.due = deadline.or(goal);
                place.wake_at = next.map(|(_, time)| time).filter(|_| error.is_none());
                place.concern = passed
                    .filter(|limit| *limit > Limit::Ready)
                    .map(|limit| if limit == Limit::Goal { Concern::Goal } else { Concern::Deadline });
            }
        }
        Place { concern: error.as_ref().map(|_| Concern::Stuck).or(place.concern), ..place }
    }
}

pub fn ending(row: &Row, body: &Body) -> Option<Ending> {
    let mut ending = Ending::of(row, false)?;
    (ending.result["outcome"], ending.result["data"]) = (json!(row.progress.outcome), body.data.clone());
    Some(ending)
}

/// What has come of a look at a case's step.
pub enum End {
    Waits,
    /// With a line for the history.
    Done(String),
    /// Its `when` is false.
    LeftOut,
    /// An action leads to this step.
    Chosen(String),
}
