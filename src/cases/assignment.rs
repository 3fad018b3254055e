//! Waiting for a person, under a service level; and subcases, which an escalation can open too.

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::{
    case::{Clocks, End, Limit, Live, Waiting, bad_data},
    session::Session,
};
use crate::{
    config::{Assign, Escalation, Level},
    engine::places,
    model::{CaseId, CaseKind, CaseStatus, RecordKind, Time},
    rules::Span,
};

impl Session<'_> {
    fn after(&self, level: &Level, start: Time, span: Option<Span>) -> Option<Time> {
        let config = &self.office.config;
        Some(span?.after(start, config.calendar(level.calendar.as_ref()), config.timezone))
    }

    /// For an assignment that begins now, or is made ready at `ready`.
    pub fn clocks(&self, level: &Level, ready: Option<Time>) -> Clocks {
        let ready = ready.or(self.after(level, self.now, level.delay)).unwrap_or(self.now);
        let [goal, deadline] = [level.goal, level.deadline].map(|span| self.after(level, ready, span));
        Clocks { ready, goal, deadline, passed: None, next: Some((Limit::Ready, ready)) }
    }

    /// Deals with each limit that has passed. Intervals that passed unseen count as one.
    pub async fn escalate(
        &mut self,
        case: &mut Live,
        Assign { basket, actions, level }: &Assign,
        mut clocks: Clocks,
    ) -> Result<End> {
        while let Some((limit, at)) = clocks.next.filter(|(_, at)| *at <= self.now) {
            let escalation = match limit {
                Limit::Ready => &level.on_ready,
                Limit::Goal => &level.on_goal,
                Limit::Deadline => &level.on_deadline,
                Limit::PassedDeadline => &level.on_passed_deadline,
            };
            let done = match escalation {
                Some(Escalation::Queue(queue) | Escalation::Named(queue)) => {
                    let (row, passed) = (&case.row, limit.to_string());
                    let notice = json!({
                        "case": row.id, "type": row.name, "key": row.progress.key, "step": row.progress.step, "basket": basket,
                        "passed": passed, "at": at, "data": case.body.data,
                    });
                    self.queue(case, queue, RecordKind::Message, &notice).map(|()| format!("; told {queue}"))?
                }
                Some(Escalation::Open(name)) => {
                    format!("; opened {}", self.open_subcase(case, CaseKind::User, name, case.body.data.clone()).await?)
                }
                Some(Escalation::Act(action)) => {
                    case.note(self.now, format!("took {action}, at its {limit}"), None);
                    self.count_level(case, limit >= Limit::Deadline);
                    return Ok(End::Chosen(actions.get(action).context("the action is gone")?.clone()));
                }
                None => String::new(),
            };
            if limit > Limit::Ready || !done.is_empty() {
                case.note(self.now, format!("{limit} reached{done}"), None);
            }
            let again = self
                .after(level, at, level.passed_deadline)
                .filter(|again| *again > self.now || limit == Limit::Deadline);
            let again =
                again.or(self.after(level, self.now, level.passed_deadline)).filter(|_| limit >= Limit::Deadline);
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

    /// It leaves the case before the step that the action leads to.
    pub fn take_action(&mut self, case: &mut Live, action: &str, data: Option<Value>, by: &str) -> Result<()> {
        let (id, status) = (case.row.id, case.row.status);
        let actions = &case
            .assignment()
            .with_context(|| format!("{id} is {status}; an action needs {}", CaseStatus::PendingAssignment))?
            .actions;
        let known = || {
            format!(
                "{id} has no action {action} at {}; choose {}",
                case.row.progress.step,
                Vec::from_iter(actions.keys().cloned()).join(" or ")
            )
        };
        let next = actions.get(action).with_context(known)?.clone();
        if let Some(data) = data {
            let Value::Object(fields) = data else {
                return Err(bad_data("an action's data must be a JSON object").into());
            };
            case.add(fields)?;
        }
        case.note(self.now, format!("took {action}"), Some(by));
        self.count_level(case, false);
        case.go_to(&next, self.now);
        Ok(())
    }

    fn count_level(&mut self, Live { row, .. }: &Live, is_late: bool) {
        if let Waiting::Person(Clocks { goal, deadline, .. }) = row.progress.waiting
            && let Some(limit) = deadline.or(goal)
        {
            self.tx.count_level(format!("{} at {}", row.name, row.progress.step), !is_late && self.now <= limit);
        }
    }

    pub async fn open_subcase(&mut self, parent: &mut Live, kind: CaseKind, name: &str, data: Value) -> Result<CaseId> {
        let by = parent.row.id.to_string();
        parent.row.progress.has_subcases = true;
        if kind == CaseKind::User {
            let (subcase, _) = self.open(name, data, &by, Some(&parent.row)).await?;
            ensure!(
                ![Some(parent.row.id), parent.row.progress.parent].contains(&Some(subcase)),
                "its key is that of {subcase}, which would wait for itself"
            );
            return Ok(subcase);
        }
        let subcase = self.office.others.of(kind)?.open(self.tx, name, json!({ "parameters": data }), &by).await?;
        places::adopt(self.tx, subcase, parent.row.id).await?;
        Ok(subcase)
    }
}
