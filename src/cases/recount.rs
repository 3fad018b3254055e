//! Counting a wait again, by its calendar as that is now.

use super::{
    case::{Clocks, LoadedCase, Waiting},
    session::CaseSession,
};
use crate::{
    config::{CaseStep, Does, Limit, ServiceLevel},
    model::Time,
};

impl CaseSession<'_> {
    /// What can no longer be counted, as when its calendar is gone, stays as it is.
    pub fn follow_calendar(&self, case: &mut LoadedCase, step: &CaseStep) {
        let config = &self.context.config;
        let start = case.row.progress.counted_from;
        let counted = match (&case.row.progress.waiting, &step.does) {
            (Waiting::Time(_), Does::WaitUntil(time)) => {
                start.and_then(|start| self.time_of(case, time, start).ok()).map(Waiting::Time)
            }
            (Waiting::Person(clocks), Does::Assign(assign)) => config
                .calendar(assign.level.calendar.as_ref())
                .map(|_| Waiting::Person(self.count_again(&assign.level, *clocks, start))),
            _ => None,
        };
        let Some(counted) = counted.filter(|counted| *counted != case.row.progress.waiting) else { return };
        let (what, time) = match counted {
            Waiting::Person(Clocks { deadline: Some(time), .. }) => ("its deadline is", time),
            Waiting::Person(Clocks { goal: Some(time), .. }) => ("its goal is", time),
            Waiting::Person(Clocks { ready: time, .. }) | Waiting::Time(time) => ("it waits until", time),
            _ => return,
        };
        let local = time.local(config.timezone).format("%-d %b %Y %H:%M");
        case.note(self.now, format!("counted again on its calendar: {what} {local}"), None);
        case.row.progress.waiting = counted;
    }

    /// A limit that has been dealt with stays as it was.
    fn count_again(&self, level: &ServiceLevel, mut clocks: Clocks, start: Option<Time>) -> Clocks {
        let Some((next, at)) = clocks.next else { return clocks };
        let reached = |limit, start| level.reached(&self.context.config, limit, start);
        if next == Limit::Ready {
            clocks.ready = start.and_then(|start| reached(Limit::Ready, start)).unwrap_or(clocks.ready);
        }
        if next <= Limit::Goal {
            clocks.goal = reached(Limit::Goal, clocks.ready);
        }
        if next <= Limit::Deadline {
            clocks.deadline = reached(Limit::Deadline, clocks.ready);
        }
        let at = match next {
            Limit::Ready => Some(clocks.ready),
            Limit::Goal => clocks.goal,
            Limit::Deadline => clocks.deadline,
            Limit::PassedDeadline => Some(at),
        };
        Clocks { next: at.map(|at| (next, at)), ..clocks }
    }
}
