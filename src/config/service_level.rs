//! The service level of an assignment, be it a dispute's or a case's.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::{Display, EnumIter, IntoEnumIterator};

use super::{Config, Problem, require, unchecked::unchecked_if_any};
use crate::{
    model::{QueueName, Time},
    rules::{CalendarSpan, Expression},
};

/// The goal and the deadline count from when the assignment is ready, and the interval from the deadline.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct ServiceLevel {
    /// For a case: the time that its limits count from, in place of its reaching the step.
    #[serde(deserialize_with = "unchecked_if_any")]
    pub from: Option<Expression>,
    pub delay: Option<CalendarSpan>,
    pub goal: Option<CalendarSpan>,
    pub deadline: Option<CalendarSpan>,
    pub passed_deadline: Option<CalendarSpan>,
    pub calendar: Option<String>,
    pub on_ready: Option<Escalation>,
    pub on_goal: Option<Escalation>,
    pub on_deadline: Option<Escalation>,
    pub on_passed_deadline: Option<Escalation>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase", expecting = "a queue's name, { act = ACTION } or { open = TYPE }")]
pub enum Escalation {
    Act(String),
    Open(String),
    Queue(QueueName),
    #[serde(untagged)]
    Named(QueueName),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, Display, EnumIter)]
#[strum(serialize_all = "snake_case")]
pub enum Limit {
    Ready,
    Goal,
    Deadline,
    PassedDeadline,
}

impl Escalation {
    pub fn queue(&self) -> Option<&QueueName> {
        if let Self::Queue(queue) | Self::Named(queue) = self { Some(queue) } else { None }
    }
}

impl ServiceLevel {
    pub fn span(&self, limit: Limit) -> Option<CalendarSpan> {
        match limit {
            Limit::Ready => self.delay,
            Limit::Goal => self.goal,
            Limit::Deadline => self.deadline,
            Limit::PassedDeadline => self.passed_deadline,
        }
    }

    pub fn escalation(&self, limit: Limit) -> Option<&Escalation> {
        match limit {
            Limit::Ready => self.on_ready.as_ref(),
            Limit::Goal => self.on_goal.as_ref(),
            Limit::Deadline => self.on_deadline.as_ref(),
            Limit::PassedDeadline => self.on_passed_deadline.as_ref(),
        }
    }

    pub fn escalations(&self) -> impl Iterator<Item = &Escalation> {
        Limit::iter().filter_map(|limit| self.escalation(limit))
    }

    /// When a limit is reached that counts from `start`, if it is set.
    pub fn reached(&self, config: &Config, limit: Limit, start: Time) -> Option<Time> {
        Some(self.span(limit)?.after(start, config.calendar(self.calendar.as_ref()), config.timezone))
    }

    pub fn ready_at(&self, config: &Config, assigned_at: Time) -> Time {
        self.reached(config, Limit::Ready, assigned_at).unwrap_or(assigned_at)
    }

    /// What was assigned by this time has been ready for `span` by `now`.
    pub fn assigned_by(&self, config: &Config, span: CalendarSpan, now: Time) -> Time {
        let before =
            |end, span: CalendarSpan| span.before(end, config.calendar(self.calendar.as_ref()), config.timezone);
        let ready = before(now, span);
        self.delay.filter(|delay| *delay != CalendarSpan::default()).map_or(ready, |delay| before(ready, delay))
    }

    pub(super) fn validate(&self, config: &Config, section: &[&str]) -> Result<(), Problem> {
        let at = |key| [section, &[key]].concat();
        config.require_calendar(self.calendar.as_ref(), &at("calendar"))?;
        let length = |limit| Some(self.span(limit)?.length(config.calendar(self.calendar.as_ref())));
        let is_ordered = length(Limit::Deadline).is_none_or(|deadline| length(Limit::Goal) <= Some(deadline));
        require(is_ordered, &at("goal"), "the goal must not be after the deadline")?;
        let repeats =
            length(Limit::PassedDeadline).is_none_or(|interval| !interval.is_zero() && self.deadline.is_some());
        require(repeats, &at("passed_deadline"), "passed_deadline needs a deadline, and must be above zero")?;
        for limit in Limit::iter() {
            let Some(escalation) = self.escalation(limit) else { continue };
            let key = format!("on_{limit}");
            let at = [section, &[key.as_str()]].concat();
            require(limit == Limit::Ready || self.span(limit).is_some(), &at, format!("{key} needs {limit}"))?;
            config.require_queue(escalation.queue(), &at)?;
        }
        Ok(())
    }

    /// A dispute keeps no clocks, only when it was assigned and how many of its goal and deadline have passed.
    pub(super) fn validate_for_disputes(&self, config: &Config, name: &str) -> Result<(), Problem> {
        let at = |key| ["service_levels", name, key];
        require(self.goal.or(self.deadline).is_some(), &at("goal"), "set a goal, a deadline or both")?;
        for (key, span) in [("delay", self.delay), ("goal", self.goal), ("deadline", self.deadline)] {
            require(
                !span.is_some_and(CalendarSpan::has_months),
                &at(key),
                "must be in minutes (m), hours, days or weeks",
            )?;
        }
        require(self.passed_deadline.is_none(), &at("passed_deadline"), "is only for a case's step")?;
        require(self.from.is_none(), &at("from"), "is only for a case's step")?;
        require(self.on_ready.is_none(), &at("on_ready"), "is only for a case's step")?;
        for (key, escalation) in [("on_goal", &self.on_goal), ("on_deadline", &self.on_deadline)] {
            require(escalation.as_ref().is_none_or(|one| one.queue().is_some()), &at(key), "must be a queue's name")?;
        }
        self.validate(config, &["service_levels", name])
    }
}
