//! Waiting for a person, under a service level.

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::{
    case::{Clocks, End, LoadedCase, Obstacle, StoredCase, Waiting, bad_data},
    data::Merge,
    needs::Need,
    session::CaseSession,
};
use crate::{
    config::{Assign, Escalation, Limit, OnParentEnd, ServiceLevel},
    model::{CaseKind, CaseStatus, RecordKind, Time},
};

impl CaseSession<'_> {
    /// Without its calendar, a service level would count nights and holidays.
    fn require_calendar(&self, level: &ServiceLevel) -> Result<()> {
        level.calendar.clone().map_or(Ok(()), |name| Need::Calendar(name).require(&self.context.config))
    }

    /// For an assignment that begins now, or is made ready at `ready`.
    pub fn clocks(&self, level: &ServiceLevel, ready: Option<Time>) -> Result<Clocks> {
        self.require_calendar(level)?;
        let config = &self.context.config;
        let ready = ready.unwrap_or_else(|| level.ready_at(config, self.now));
        let [goal, deadline] = [Limit::Goal, Limit::Deadline].map(|limit| level.reached(config, limit, ready));
        Ok(Clocks { ready, goal, deadline, passed: None, next: Some((Limit::Ready, ready)) })
    }

    /// Deals with each limit that has passed, up to one that a queued event came before. Intervals that passed unseen count as one.
    pub async fn escalate(
        &mut self,
        case: &mut LoadedCase,
        Assign { basket, actions, level }: &Assign,
        mut clocks: Clocks,
    ) -> Result<End> {
        while let Some((limit, at)) = clocks.next.filter(|(_, at)| *at <= self.now) {
            if limit > Limit::Ready && self.first_event(case).await?.is_some_and(|event| event.at <= at) {
                case.row.progress.obstacle = Some(Obstacle::Passing(Obstacle::next_look(at, self.now)));
                break;
            }
            if limit >= Limit::Deadline && level.passed_deadline.is_some() {
                self.require_calendar(level)?;
            }
            let done = match level.escalation(limit) {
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
                    self.count_level(case, (limit < Limit::Deadline).then_some(at));
                    return Ok(End::Chosen(actions.get(action).context("the action is gone")?.clone()));
                }
                None => String::new(),
            };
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
        let StoredCase { id, status, .. } = case.row;
        let refusal = || format!("{id} is {status}; an action needs {}", CaseStatus::PendingAssignment);
        let actions = &case.assignment().with_context(refusal)?.actions;
        let known = || {
            let choices = Vec::from_iter(actions.keys().cloned()).join(" or ");
            format!("{id} has no action {action} at {}; choose {choices}", case.row.progress.step)
        };
        let next = actions.get(action).with_context(known)?.clone();
        let remark = match data {
            Some((Value::Object(fields), merge)) => case.merge(fields, merge)?,
            Some(_) => return Err(bad_data("an action's data must be a JSON object").into()),
            None => String::new(),
        };
        case.note(self.now, format!("took {action}{remark}"), Some(by));
        self.count_level(case, Some(at));
        case.go_to(&next, self.now);
        Ok(())
    }

    fn count_level(&mut self, LoadedCase { row, .. }: &LoadedCase, answered: Option<Time>) {
        if let Waiting::Person(Clocks { goal, deadline, .. }) = row.progress.waiting
            && let Some(limit) = deadline.or(goal)
        {
            let is_met = answered.is_some_and(|at| at <= limit);
            self.tx.count_level(format!("{} at {}", row.name, row.progress.step), is_met);
        }
    }
}
