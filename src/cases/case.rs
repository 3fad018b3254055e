//! A user's case as a transaction has it in hand.

use std::{
    borrow::Cow,
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use serde_json::json;

use super::stored::{CaseBody, CaseProgress, Clocks, Obstacle, StoredCase, Waiting};
use crate::{
    config::{Assign, Awaited, CaseConfig, CaseStep, Config, Does, Limit},
    engine::{
        Failure,
        cases::places::{CasePlace, Concern},
    },
    model::{CaseEvent, CaseId, CaseStatus, Fingerprint, RecordId, Time, storable},
    rules::{Expression, Scope},
};

/// A loop would otherwise grow without end. The first and the latest half of these are kept.
pub const MAX_EVENTS: usize = 200;

/// An unfinished record that is to take an action.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct QueuedEvent {
    pub at: Time,
    pub record: RecordId,
    pub action: String,
}

/// A case that a transaction has in hand.
#[derive(Clone)]
pub struct LoadedCase {
    pub row: StoredCase,
    pub body: CaseBody,
    pub definition: Arc<CaseConfig>,
    pub is_new: bool,
    /// It has reached a step or ended, which those that wait for it must hear.
    pub has_moved: bool,
    /// The step at which the database has it, and the version of that step.
    pub stood: Option<(String, Fingerprint)>,
    /// The database has it at a step that takes actions or events now.
    pub was_offering: bool,
    /// An operator has changed its steps, or its place in them.
    pub is_repaired: bool,
    /// The weight that its data has gained, and that its session has yet to count.
    pub growth: usize,
}

/// Only a person can say how the step is to end, so `on_failed` is not followed.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Undecided(pub String);

pub fn bad_data(why: impl ToString) -> Failure {
    Failure::new("bad-case-data", why).for_good()
}

impl LoadedCase {
    pub fn stored(row: StoredCase, mut body: CaseBody, definition: Arc<CaseConfig>) -> Self {
        if body.results.is_none() {
            let fields = body.data.as_object().into_iter().flat_map(|fields| fields.keys());
            let may_be_result = |name: &&String| row.progress.parent.is_some() || row.progress.reached.contains(*name);
            body.results = Some(fields.filter(may_be_result).cloned().collect());
        }
        let stood = (!row.status.is_resolved()).then(|| (row.progress.step.clone(), row.progress.definition.clone()));
        let was_offering = row.progress.takes_actions(row.status);
        Self {
            row,
            body,
            definition,
            is_new: false,
            has_moved: false,
            stood,
            was_offering,
            is_repaired: false,
            growth: 0,
        }
    }

    pub fn step(&self) -> Option<&CaseStep> {
        self.definition.steps.named(&self.row.progress.step)
    }

    /// The assignment at which it waits for a person now.
    pub fn assignment(&self) -> Option<&Assign> {
        self.step()?.assignment().filter(|_| self.row.status == CaseStatus::PendingAssignment)
    }

    /// The actions or the events that it takes now, each with the step that it leads to.
    pub fn offered(&self) -> Option<&BTreeMap<String, String>> {
        self.step()?.actions().filter(|_| self.row.progress.takes_actions(self.row.status))
    }

    /// Whether, with the data that it has, it comes to this step only through an action that needs a second person.
    pub fn is_behind_approval(&self, config: &Config, step: &str) -> bool {
        self.row.progress.is_of_approved
            || self.definition.steps.is_behind_approval(step, |when| self.is_false(config, when))
    }

    /// The same, for its present step.
    pub fn is_approved(&self, config: &Config) -> bool {
        self.is_behind_approval(config, &self.row.progress.step)
    }

    /// An error is not false.
    pub fn is_false(&self, config: &Config, when: &Expression) -> bool {
        when.holds(&self.scope(config)).is_ok_and(|holds| !holds)
    }

    pub fn task(&self) -> Option<RecordId> {
        if let Waiting::Task(record) = self.row.progress.waiting { record } else { None }
    }

    /// The subcase that its step has opened and waits for.
    pub fn subcase(&self) -> Option<CaseId> {
        match (&self.row.progress.waiting, &self.step()?.does) {
            (Waiting::Case(subcase), Does::Open { .. }) => Some(*subcase),
            _ => None,
        }
    }

    /// It waits for a time, a person or someone else's case, and not for work of its own.
    pub fn is_at_a_wait(&self) -> bool {
        !matches!(self.row.progress.waiting, Waiting::Turn | Waiting::Task(_)) && self.subcase().is_none()
    }

    pub fn has_result(&self, step: &str) -> bool {
        self.body.results.as_ref().is_some_and(|results| results.contains(step))
    }

    /// Whether it has done this step, or has its work under way.
    pub fn has_done(&self, step: &str) -> bool {
        let progress = &self.row.progress;
        let is_before_it = step == progress.step && !self.has_begun_step() && !self.row.status.is_resolved();
        progress.reached.contains(step) && (!is_before_it || self.has_result(step))
    }

    pub fn has_begun_step(&self) -> bool {
        self.row.progress.waiting != Waiting::Turn
    }

    /// The actions that it offers, or may yet.
    pub fn actions_ahead(&self) -> BTreeSet<&str> {
        self.definition.steps.actions_from(&self.row.progress.step, self.has_begun_step())
    }

    /// Whether an event that waits for it might now be taken, or never.
    pub fn has_news_for_events(&self) -> bool {
        let steps = &self.definition.steps;
        if self.row.status.is_resolved() {
            return self.has_moved;
        } else if self.is_repaired {
            return true;
        } else if self.offered().is_some() {
            return self.has_moved || !self.was_offering;
        } else if !self.has_moved
            || self.row.progress.key.is_none()
            || steps.0.iter().all(|step| step.actions().is_none())
        {
            return false;
        }
        let before = self.stood.as_ref().map(|(step, _)| step).or(steps.0.first().map(|first| &first.name));
        before.is_some_and(|before| steps.actions_from(before, false) != self.actions_ahead())
    }

    /// The cases that its data names for its `wait_for` steps. `None` if it has no such step.
    pub fn will_await(&self, config: &Config) -> Option<Vec<CaseId>> {
        let awaited = self.definition.steps.0.iter().filter_map(|step| match &step.does {
            Does::WaitFor(Awaited { case, .. }) => Some(case),
            _ => None,
        });
        let mut awaited = awaited.peekable();
        awaited.peek()?;
        let scope = self.scope(config);
        let ids = awaited.filter_map(|case| case.value(&scope).ok()?.as_str()?.parse().ok());
        Some(if self.row.status.is_resolved() { Vec::new() } else { ids.collect() })
    }

    pub fn scope<'a>(&'a self, config: &'a Config) -> Scope<'a> {
        let CaseProgress { key, parent, .. } = &self.row.progress;
        let own = json!({ "id": self.row.id, "key": key, "parent": parent });
        Scope::of(&self.body.data, config.timezone, &config.calendars).or("case", Cow::Owned(own))
    }

    pub fn note(&mut self, at: Time, event: impl AsRef<str>, by: Option<&str>) {
        let history = &mut self.body.history;
        let step = self.row.progress.step.clone();
        if history.len() >= MAX_EVENTS {
            history.remove(MAX_EVENTS / 2);
            history[MAX_EVENTS / 2 - 1].event = "… and more, which are not kept".into();
        }
        history.push(CaseEvent { at, step, event: storable(event.as_ref()), by: by.map(Into::into) });
    }

    pub fn go_to(&mut self, step: &str, now: Time) {
        let progress = &mut self.row.progress;
        progress.step = step.into();
        progress.since = now;
        progress.waiting = Waiting::Turn;
        progress.obstacle = None;
        progress.counted_from = None;
        progress.version += 1;
        (self.row.status, self.row.error) = (CaseStatus::Active, None);
    }

    /// For an operator, who sends it to a step afresh. A stopped case stays so, and one that has ended is open again.
    pub fn put_at(&mut self, step: &str, now: Time) {
        let StoredCase { status, error, .. } = self.row.clone();
        self.go_to(step, now);
        if status == CaseStatus::Stopped {
            (self.row.status, self.row.error) = (status, error);
        }
        self.row.resolved_at = None;
        let progress = &mut self.row.progress;
        (progress.outcome, progress.late_at, progress.failed_step) = (None, None, None);
        self.is_repaired = true;
    }

    pub fn place(&self) -> CasePlace {
        let StoredCase { status, error, progress, .. } = &self.row;
        let mut place = CasePlace {
            key: progress.key.clone(),
            parent: progress.parent,
            outlives_parent: progress.outlives_parent,
            task: self.task(),
            ..CasePlace::default()
        };
        if status.is_resolved() {
            return CasePlace { concern: progress.late_at.map(|_| Concern::Late), due: progress.late_at, ..place };
        }
        place.step = Some((progress.step.clone(), progress.since));
        match progress.waiting {
            Waiting::Case(case) => place.awaits = Some(case),
            Waiting::Task(_) => {}
            _ if *status == CaseStatus::Stopped => {}
            Waiting::Turn => place.wake_at = error.is_none().then_some(progress.since),
            Waiting::Time(time) => place.wake_at = Some(time),
            Waiting::Event(until) => (place.awaits_event, place.wake_at) = (true, until.filter(|_| error.is_none())),
            Waiting::Person(Clocks { next, passed, goal, deadline, priority, .. }) => {
                place.priority = priority;
                place.due = deadline.or(goal);
                place.wake_at = next.map(|(_, time)| time).filter(|_| error.is_none());
                place.concern = passed
                    .filter(|limit| *limit > Limit::Ready)
                    .map(|limit| if limit == Limit::Goal { Concern::Goal } else { Concern::Deadline });
            }
        }
        match progress.obstacle {
            _ if *status == CaseStatus::Stopped => return place,
            Some(Obstacle::Passing(time)) => place.wake_at = Some(time),
            Some(Obstacle::Cycle) => place.concern = Some(Concern::Cycle),
            Some(Obstacle::Result | Obstacle::Expression | Obstacle::Skipped) | None => {}
        }
        CasePlace { concern: error.as_ref().map(|_| Concern::Stuck).or(place.concern), ..place }
    }
}

/// What has come of a look at a case's step.
pub enum End {
    Waits,
    /// With a line for the history, and the step to go to in place of its `next`.
    Done(String, Option<String>),
    /// Its `when` is false.
    LeftOut,
    /// An action leads to this step.
    Chosen(String),
}

impl End {
    pub fn done(event: impl Into<String>) -> Self {
        Self::Done(event.into(), None)
    }
}
