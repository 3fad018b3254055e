//! Waiting for a person, under a service level.

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::{
    case::{End, LoadedCase, bad_data},
    coverage,
    data::Merge,
    needs::Need,
    session::CaseSession,
    stored::{Clocks, LastAction, StoredCase, Waiting},
};
use crate::{
    config::{Assign, Escalation, Limit, OnParentEnd},
    model::{CaseKind, CaseStatus, RecordKind, Time},
    sandbox::Branch,
};

impl CaseSession<'_> {
    /// Deals with each limit that has passed, up to one that a queued event came before. Intervals that passed unseen count as one.
    pub async fn escalate(
        &mut self,
        case: &mut LoadedCase,
        Assign { basket, actions, level, .. }: &Assign,
        mut clocks: Clocks,
    ) -> Result<End> {
        while let Some((limit, at)) = clocks.next.filter(|(_, at)| *at <= self.now) {
            if limit > Limit::Ready && self.waits_for_answer(case, at).await? {
                break;
            }
            if limit >= Limit::Deadline && level.passed_deadline.is_some() {
                Need::require_calendar(&self.context.config, level)?;
            }
            let is_repeat = limit > Limit::Ready && Some(limit) <= clocks.escalated;
            let escalation = level.escalation(limit).filter(|_| !is_repeat);
            case.body.last_action.take_if(|_| escalation.is_some());
            if escalation.is_some() {
                coverage::reach(&case.row.name, &case.row.progress.step, || coverage::escalated(limit));
            }
            let done = match escalation {
                Some(Escalation::Queue(queue) | Escalation::Named(queue)) => {
                    let row = &case.row;
                    let passed = limit.to_string();
                    let notice = json!({
                        "case": row.id, "type": row.name, "key": row.progress.key, "step": row.progress.step, "basket": basket,
                        "passed": passed, "at": at, "data": case.body.data,
                    });
                    self.queue(case, queue, RecordKind::Message, &notice).map(|()| format!("; told {queue}"))?
                }
                Some(Escalation::Open(name)) => {
                    let subcase = self.open_subcase(case, CaseKind::User, name, None, OnParentEnd::Cancel).await?;
                    format!("; opened {subcase}")
                }
                Some(Escalation::Act(action)) => {
                    case.note(self.now, format!("took {action}, at its {limit}"), None);
                    self.count_level(
                        case.assignment_name(),
                        &case.row.progress.waiting,
                        (limit < Limit::Deadline).then_some(at),
                    );
                    return Ok(End::Chosen(actions.get(action).context("the action is gone")?.clone()));
                }
                None => String::new(),
            };
            let progress = &mut case.row.progress;
            progress.escalated_at.extend((!done.is_empty()).then(|| progress.step.clone()));
            if limit > Limit::Ready || !done.is_empty() {
                case.note(self.now, format!("{limit} reached{done}"), None);
            }
            let interval_from = |start| level.reached(&self.context.config, Limit::PassedDeadline, start);
            let again = interval_from(at).filter(|again| *again > self.now || limit == Limit::Deadline);
            let again = again.or(interval_from(self.now)).filter(|_| limit >= Limit::Deadline);
            let later = [(Limit::Goal, clocks.goal), (Limit::Deadline, clocks.deadline)]
                .into_iter()
                .filter(|(later, _)| *later > limit);
            clocks.next = later.chain([(Limit::PassedDeadline, again)]).find_map(|(limit, at)| Some((limit, at?)));
            clocks.passed = Some(limit);
            case.row.progress.waiting = Waiting::Person(clocks);
        }
        case.row.status = if clocks.passed.is_some() { CaseStatus::PendingAssignment } else { CaseStatus::PendingWait };
        Ok(End::Waits)
    }

    /// It leaves the case before the step that the action leads to. `at` is when the answer was given.
    pub fn take_action(
        &mut self,
        case: &mut LoadedCase,
        action: &str,
        data: Option<(Value, Merge)>,
        at: Time,
        by: &str,
    ) -> Result<()> {
        let assignment = case.assignment_name();
        let answered = case.row.progress.waiting.clone();
        case.answer(action, data, self.now, by)?;
        self.count_level(assignment, &answered, Some(at));
        Ok(())
    }

    /// A person's action comes after whatever has happened to the case before it, and can be undone.
    pub async fn act_for_person(
        &mut self,
        case: &mut LoadedCase,
        action: &str,
        data: Option<Value>,
        by: &str,
    ) -> Result<()> {
        self.require_turn(case).await?;
        let last = LastAction {
            action: action.into(),
            by: by.into(),
            before: case.row.progress.clone(),
            results: case.body.results.clone(),
            replaced: Default::default(),
            added: Default::default(),
        };
        let earlier = case.body.last_action.replace(last.into());
        let taken = self.take_action(case, action, data.map(|data| (data, Merge::Replace)), self.now, by);
        if taken.is_err() {
            case.body.last_action = earlier;
        }
        taken?;
        self.advance(case).await
    }

    fn count_level(&mut self, assignment: String, waiting: &Waiting, answered: Option<Time>) {
        if let Some(limit) = waiting.due().filter(|_| matches!(waiting, Waiting::Person(_))) {
            let is_met = answered.is_some_and(|at| at <= limit);
            self.tx.count_level(assignment, is_met);
        }
    }
}

impl LoadedCase {
    /// As the reports have it.
    fn assignment_name(&self) -> String {
        format!("{} at {}", self.row.name, self.row.progress.step)
    }

    /// Takes an assignment's action, or an `await`'s event. After a failure, the case is as it was.
    pub fn answer(&mut self, action: &str, data: Option<(Value, Merge)>, now: Time, by: &str) -> Result<()> {
        let StoredCase { id, status, .. } = self.row;
        let refusal =
            || format!("{id} is {status}; an action needs {}, or an await step", CaseStatus::PendingAssignment);
        let actions = self.offered().with_context(refusal)?;
        let known = || {
            let choices = Vec::from_iter(actions.keys().cloned()).join(" or ");
            format!("{id} has no action {action} at {}; choose {choices}", self.row.progress.step)
        };
        let next = actions.get(action).with_context(known)?.clone();
        let remark = match data {
            _ if self.assignment().is_none() => {
                let event = json!({ "event": action, "payload": data.map(|(payload, _)| payload) });
                self.keep_result(event, now).map(|()| String::new())?
            }
            Some((Value::Object(fields), merge)) => self.merge(fields, merge)?,
            Some(_) => return Err(bad_data("an action's data must be a JSON object").into()),
            None => String::new(),
        };
        let branch = if self.assignment().is_some() { Branch::Action } else { Branch::Event };
        coverage::reach(&self.row.name, &self.row.progress.step, || Some(branch(action.into())));
        self.note(now, format!("took {action}{remark}"), Some(by));
        self.go_to(&next, now);
        Ok(())
    }
}
