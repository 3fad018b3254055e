//! When a step's wait ends: as it begins, when its calendar is edited, and after a repair.

use anyhow::Result;

use super::{
    case::LoadedCase,
    needs::Need,
    stored::{Clocks, Waiting},
};
use crate::{
    config::{Assign, CaseStep, Config, Does, Limit},
    model::Time,
    rules::{Expression, ExpressionError},
};

impl LoadedCase {
    /// What a step that waits for a time, an event or a person waits for, if it begins at `start`.
    pub fn timed_wait(&self, config: &Config, step: &CaseStep, start: Time) -> Result<Option<Waiting>> {
        let time_of = |time| self.time_of(config, time, start);
        Ok(Some(match &step.does {
            Does::Wait(span) => Waiting::Time(span.after(start, None, config.timezone)),
            Does::WaitUntil(time) => Waiting::Time(time_of(time)?),
            Does::Await(wait) => Waiting::Event(wait.until.as_ref().map(time_of).transpose()?),
            Does::Assign(assign) => Waiting::Person(self.clocks(config, assign, start, None)?),
            _ => return Ok(None),
        }))
    }

    fn time_of(&self, config: &Config, time: &Expression, start: Time) -> Result<Time, ExpressionError> {
        let value = time.value(&self.scope(config).at(start))?;
        let typed = value.as_str().and_then(|text| Time::typed(text, start, config.timezone).ok());
        typed.ok_or_else(|| time.error("its value is not a time"))
    }

    /// For an assignment that began at `start`. Its delay ends at `ready`, if that is known.
    pub fn clocks(&self, config: &Config, assign: &Assign, start: Time, ready: Option<Time>) -> Result<Clocks> {
        let Assign { level, priority, .. } = assign;
        Need::require_calendar(config, level)?;
        let from = level.from.as_ref().map(|from| self.time_of(config, from, start)).transpose()?;
        let ready = ready.or(level.reached(config, Limit::Ready, from.unwrap_or(start))).unwrap_or(start);
        let origin = from.map_or(ready, |from| level.ready_at(config, from));
        let [goal, deadline] = [Limit::Goal, Limit::Deadline].map(|limit| level.reached(config, limit, origin));
        let priority = priority.as_ref().map(|rule| rule.priority(&self.scope(config).at(start))).transpose()?;
        let next = Some((Limit::Ready, ready));
        Ok(Clocks {
            ready,
            goal,
            deadline,
            passed: None,
            next,
            escalated: None,
            priority: priority.unwrap_or_default(),
        })
    }

    pub fn wait_began(&self) -> Time {
        self.row.progress.counted_from.unwrap_or(self.row.progress.since)
    }

    /// A limit that has been dealt with stays as it was. So does what can no longer be counted, as when its calendar is gone.
    pub fn follow_calendar(&mut self, config: &Config, step: &CaseStep, now: Time) {
        let progress = &self.row.progress;
        let counted = match (&progress.waiting, &step.does) {
            (&Waiting::Person(old @ Clocks { next: Some((next, at)), .. }), Does::Assign(assign)) => {
                let is_fixed = old.passed.is_some() || progress.counted_from.is_none();
                self.clocks(config, assign, self.wait_began(), is_fixed.then_some(old.ready)).ok().map(|new| {
                    let ready = new.ready;
                    let goal = if next <= Limit::Goal { new.goal } else { old.goal };
                    let deadline = if next <= Limit::Deadline { new.deadline } else { old.deadline };
                    let at = [Some(ready), goal, deadline, Some(at)][next as usize];
                    Waiting::Person(Clocks { ready, goal, deadline, next: at.map(|at| (next, at)), ..old })
                })
            }
            (Waiting::Time(_) | Waiting::Event(_), _) => {
                progress.counted_from.and_then(|start| self.timed_wait(config, step, start).ok()?)
            }
            _ => None,
        };
        if let Some(counted) = counted {
            self.change_wait(config, counted, "counted again on its calendar", now);
        }
    }

    /// After its data or its steps have changed, but not what kind of wait it is at. `old` is its step as that was.
    pub fn count_again(&mut self, config: &Config, old: &CaseStep, now: Time) -> Result<()> {
        let Some(step) = self.step().filter(|_| !self.row.status.is_resolved()) else { return Ok(()) };
        let counted = match (&self.row.progress.waiting, &step.does) {
            (&Waiting::Person(before), Does::Assign(assign)) => {
                let mut new = self.clocks(config, assign, self.wait_began(), before.passed.map(|_| before.ready))?;
                let limits =
                    [(Limit::Ready, Some(new.ready)), (Limit::Goal, new.goal), (Limit::Deadline, new.deadline)];
                let limits = limits.into_iter().filter_map(|(limit, at)| Some((limit, at?)));
                let was_passed = |limit| Some(limit) <= before.passed;
                new.passed =
                    limits.clone().rfind(|(limit, at)| was_passed(*limit) && *at <= now).map(|(limit, _)| limit);
                let interval = match before.next {
                    Some((Limit::PassedDeadline, at)) if assign.level.passed_deadline.is_some() => Some(at),
                    _ => assign.level.reached(config, Limit::PassedDeadline, now),
                };
                let mut all = limits.chain(interval.map(|at| (Limit::PassedDeadline, at)));
                new.next = all.find(|(limit, _)| Some(*limit) > new.passed);
                let escalates = |limit| old.assignment().is_some_and(|old| old.level.escalation(limit).is_some());
                let mut escalated = [Limit::Deadline, Limit::Goal].into_iter();
                new.escalated = escalated.find(|limit| was_passed(*limit) && escalates(*limit)).max(before.escalated);
                Some(Waiting::Person(new))
            }
            (Waiting::Time(_) | Waiting::Event(_), _) => self.timed_wait(config, step, self.wait_began())?,
            _ => None,
        };
        if let Some(counted) = counted {
            self.change_wait(config, counted, "counted again", now);
        }
        Ok(())
    }

    fn change_wait(&mut self, config: &Config, counted: Waiting, how: &str, now: Time) {
        let latest = |waiting: &Waiting| match *waiting {
            Waiting::Person(Clocks { deadline: Some(time), .. }) => Some(("its deadline is", time)),
            Waiting::Person(Clocks { goal: Some(time), .. }) => Some(("its goal is", time)),
            Waiting::Person(Clocks { ready: time, .. }) => Some(("it waits until", time)),
            _ => waiting.due().map(|time| ("it waits until", time)),
        };
        if let Some((what, time)) = latest(&counted).filter(|new| Some(*new) != latest(&self.row.progress.waiting)) {
            let local = time.dated(config.timezone);
            self.note(now, format!("{how}: {what} {local}"), None);
        }
        self.row.progress.waiting = counted;
    }
}
