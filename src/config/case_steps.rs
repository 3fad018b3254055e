//! One step of a type of case.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;
use strum::IntoEnumIterator;

use super::{
    Limit, ServiceLevel,
    unchecked::{unchecked, unchecked_if_any},
};
use crate::{
    model::{CaseKind, QueueName},
    rules::{CalendarSpan, Expression},
};

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(try_from = "WrittenStep")]
#[schemars(with = "WrittenStep")]
pub struct CaseStep {
    pub name: String,
    pub when: Option<Expression>,
    pub next: Option<String>,
    pub on_failed: Option<String>,
    pub does: Does,
}

#[derive(Clone, Debug)]
pub enum Does {
    Run {
        queue: QueueName,
        on_skipped: Option<String>,
    },
    Wait(CalendarSpan),
    WaitUntil(Expression),
    WaitFor(Awaited),
    Await(Box<AwaitEvents>),
    Assign(Box<Assign>),
    Open {
        kind: CaseKind,
        name: String,
        data: Option<Expression>,
        parallel: bool,
        /// It may be the case that its key has already, whoever opened that.
        shared: bool,
        on_parent_end: OnParentEnd,
    },
    Set(BTreeMap<String, Expression>),
    Resolve(String),
    /// It has only `next`.
    Jump,
}

/// What becomes of a subcase that is open when its parent ends.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum OnParentEnd {
    /// At its next wait.
    #[default]
    Cancel,
    Finish,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Awaited {
    #[serde(deserialize_with = "unchecked")]
    pub case: Expression,
    pub step: Option<String>,
}

#[derive(Clone, Debug)]
pub struct Assign {
    pub basket: String,
    /// Each with the step that it leads to.
    pub actions: BTreeMap<String, String>,
    /// Those that need a second person.
    pub approve: Vec<String>,
    pub level: ServiceLevel,
    pub priority: Option<Expression>,
}

#[derive(Clone, Debug)]
pub struct AwaitEvents {
    /// Each with the step that it leads to.
    pub events: BTreeMap<String, String>,
    pub until: Option<Expression>,
    pub on_timeout: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct WrittenStep {
    name: Option<String>,
    #[serde(default, deserialize_with = "unchecked_if_any")]
    when: Option<Expression>,
    next: Option<String>,
    on_failed: Option<String>,
    run: Option<QueueName>,
    on_skipped: Option<String>,
    wait: Option<CalendarSpan>,
    #[serde(default, deserialize_with = "unchecked_if_any")]
    wait_until: Option<Expression>,
    wait_for: Option<Awaited>,
    #[serde(rename = "await")]
    events: Option<BTreeMap<String, String>>,
    #[serde(default, deserialize_with = "unchecked_if_any")]
    until: Option<Expression>,
    on_timeout: Option<String>,
    assign: Option<String>,
    actions: Option<BTreeMap<String, String>>,
    approve: Option<Vec<String>>,
    service_level: Option<ServiceLevel>,
    #[serde(default, deserialize_with = "unchecked_if_any")]
    priority: Option<Expression>,
    open: Option<String>,
    job: Option<String>,
    flow: Option<String>,
    #[serde(default, deserialize_with = "unchecked_if_any")]
    data: Option<Expression>,
    parallel: Option<bool>,
    shared: Option<bool>,
    on_parent_end: Option<OnParentEnd>,
    set: Option<BTreeMap<String, String>>,
    resolve: Option<String>,
}

impl TryFrom<WrittenStep> for CaseStep {
    type Error = &'static str;

    fn try_from(mut all: WrittenStep) -> Result<Self, Self::Error> {
        let mut open = |kind, name| Does::Open {
            kind,
            name,
            data: all.data.take(),
            parallel: all.parallel.take().unwrap_or(false),
            shared: all.shared.take_if(|_| kind == CaseKind::User).unwrap_or(false),
            on_parent_end: all.on_parent_end.take().unwrap_or_default(),
        };
        let assign = |basket| {
            let actions = all.actions.take().unwrap_or_default();
            let level = all.service_level.take().unwrap_or_default();
            let approve = all.approve.take().unwrap_or_default();
            Does::Assign(Assign { basket, actions, approve, level, priority: all.priority.take() }.into())
        };
        let awaits = |events| {
            Does::Await(AwaitEvents { events, until: all.until.take(), on_timeout: all.on_timeout.take() }.into())
        };
        let found = [
            all.run.map(|queue| Does::Run { queue, on_skipped: all.on_skipped.take() }),
            all.wait.map(Does::Wait),
            all.wait_until.map(Does::WaitUntil),
            all.wait_for.map(Does::WaitFor),
            all.events.map(awaits),
            all.assign.map(assign),
            all.open.map(|name| open(CaseKind::User, name)),
            all.job.map(|name| open(CaseKind::Job, name)),
            all.flow.map(|name| open(CaseKind::Flow, name)),
            all.set.map(|set| {
                Does::Set(set.into_iter().map(|(name, text)| (name, Expression::unchecked(&text))).collect())
            }),
            all.resolve.map(Does::Resolve),
        ];
        let mut found = found.into_iter().flatten();
        let does = match (found.next(), found.next(), &all.next) {
            (Some(Does::Assign(assign)), ..) if assign.actions.is_empty() => return Err("an assignment needs actions"),
            (Some(Does::Assign(_) | Does::Resolve(_)), _, Some(_)) => {
                return Err("an assignment goes on by its actions, and resolve ends the case, so neither takes next");
            }
            (Some(Does::Await(wait)), ..) if wait.events.is_empty() => return Err("await needs at least one event"),
            (Some(Does::Await(wait)), ..) if wait.on_timeout.is_some() && wait.until.is_none() => {
                return Err("on_timeout needs until");
            }
            (Some(Does::Await(_)), _, Some(_)) => {
                return Err("await goes on by its events or by on_timeout, so it takes no next");
            }
            (Some(does), None, _) => does,
            (None, _, Some(_)) => Does::Jump,
            _ => {
                return Err(
                    "a step has one of run, wait, wait_until, wait_for, await, assign, open, job, flow, set and resolve",
                );
            }
        };
        let is_for_subcase = all.data.is_some() || all.parallel.is_some() || all.on_parent_end.is_some();
        if all.actions.is_some() || all.service_level.is_some() || is_for_subcase {
            return Err("actions and service_level are for assign, and data, parallel and on_parent_end for a subcase");
        }
        let strays = [
            (all.on_skipped.is_some(), "on_skipped is for run"),
            (all.until.is_some() || all.on_timeout.is_some(), "until and on_timeout are for await"),
            (all.approve.is_some(), "approve is for assign"),
            (all.priority.is_some(), "priority is for assign; a run step's record has its queue's"),
            (all.shared.is_some(), "shared is for open"),
        ];
        if let Some((_, why)) = strays.into_iter().find(|(is_stray, _)| *is_stray) {
            return Err(why);
        }
        Ok(Self { name: all.name.unwrap_or_default(), when: all.when, next: all.next, on_failed: all.on_failed, does })
    }
}

impl AwaitEvents {
    /// `lost or won`.
    pub fn in_words(&self) -> String {
        Vec::from_iter(self.events.keys().map(String::as_str)).join(" or ")
    }
}

impl CaseStep {
    pub fn assignment(&self) -> Option<&Assign> {
        if let Does::Assign(assign) = &self.does { Some(assign) } else { None }
    }

    /// An assignment's actions or an `await`'s events, each with the step that it leads to.
    pub fn actions(&self) -> Option<&BTreeMap<String, String>> {
        match &self.does {
            Does::Assign(assign) => Some(&assign.actions),
            Does::Await(wait) => Some(&wait.events),
            _ => None,
        }
    }

    pub fn expressions(&self) -> impl Iterator<Item = &Expression> {
        let own = match &self.does {
            Does::WaitUntil(only) | Does::WaitFor(Awaited { case: only, .. }) => vec![only],
            Does::Open { data, .. } => data.iter().collect(),
            Does::Await(wait) => wait.until.iter().collect(),
            Does::Assign(assign) => assign.level.from.iter().chain(&assign.priority).collect(),
            Does::Set(values) => values.values().collect(),
            _ => Vec::new(),
        };
        self.when.iter().chain(own)
    }

    pub(super) fn spans(&self) -> Vec<CalendarSpan> {
        match &self.does {
            Does::Wait(span) => vec![*span],
            Does::Assign(assign) => Limit::iter().filter_map(|limit| assign.level.span(limit)).collect(),
            _ => Vec::new(),
        }
    }

    /// How long a case waits there depends on a calendar.
    pub fn waits_on_calendar(&self) -> bool {
        match &self.does {
            Does::WaitUntil(time) => time.counts_working_days(),
            Does::Await(wait) => wait.until.as_ref().is_some_and(Expression::counts_working_days),
            Does::Assign(assign) => {
                assign.level.calendar.is_some()
                    || assign.level.from.as_ref().is_some_and(Expression::counts_working_days)
            }
            _ => false,
        }
    }

    /// The fields that it adds to the data.
    pub fn gives(&self) -> Vec<&String> {
        match &self.does {
            Does::Run { .. } | Does::Open { .. } | Does::Await(_) => vec![&self.name],
            Does::Set(values) => values.keys().collect(),
            _ => Vec::new(),
        }
    }

    /// It queues a record or opens a subcase.
    pub fn has_effect(&self) -> bool {
        matches!(self.does, Does::Run { .. } | Does::Open { .. })
    }

    /// What it queues to or opens, which is the same for steps that have the same effect.
    pub fn effect(&self) -> Option<String> {
        match &self.does {
            Does::Run { queue, .. } => Some(format!("queue {queue}")),
            Does::Open { kind: CaseKind::User, name, .. } => Some(format!("case {name}")),
            Does::Open { kind, name, .. } => Some(format!("{kind} {name}")),
            _ => None,
        }
    }

    /// The steps that it names.
    pub(super) fn targets(&self) -> impl Iterator<Item = &String> {
        let own = match &self.does {
            Does::Run { on_skipped, .. } => on_skipped.as_ref(),
            Does::Await(wait) => wait.on_timeout.as_ref(),
            _ => None,
        };
        self.next.iter().chain(&self.on_failed).chain(own).chain(self.actions().into_iter().flat_map(BTreeMap::values))
    }

    /// Once it is done, the case goes to the following step.
    pub(super) fn falls_through(&self) -> bool {
        match &self.does {
            Does::Assign(_) | Does::Resolve(_) => false,
            Does::Await(wait) => wait.until.is_some() && wait.on_timeout.is_none(),
            _ => self.next.is_none(),
        }
    }

    pub fn in_words(&self) -> String {
        let does = match &self.does {
            Does::Run { queue, .. } => format!("run {queue}"),
            Does::Await(wait) => {
                let until = wait.until.as_ref().map(|until| format!(", until {until}")).unwrap_or_default();
                format!("await {}{until}", wait.in_words())
            }
            Does::Wait(span) => format!("wait {span}"),
            Does::WaitUntil(time) => format!("wait until {time}"),
            Does::WaitFor(Awaited { case, .. }) => format!("wait for {case}"),
            Does::Assign(assign) => format!("assign to {}", assign.basket),
            Does::Open { name, parallel, .. } => format!("open {name}{}", if *parallel { " in parallel" } else { "" }),
            Does::Set(values) => format!("set {}", Vec::from_iter(values.keys().map(String::as_str)).join(", ")),
            Does::Resolve(outcome) => format!("resolve as {outcome}"),
            Does::Jump => "go on".into(),
        };
        let next = self.next.iter().map(|next| format!(", then {next}"));
        let when = self.when.iter().map(|when| format!(", when {when}"));
        [does].into_iter().chain(next).chain(when).collect()
    }
}
