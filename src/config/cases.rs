//! The `[cases.NAME]` sections.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer};
use strum::IntoEnumIterator;

use super::{Limit, ServiceLevel};
use crate::{
    model::{CaseKind, Fingerprint, Prefix, QueueName},
    rules::{CalendarSpan, Expression},
};

// A case keeps this as it was written, so it must go on being readable. That is why its expressions and lengths of time
// are refused by validation, which stored steps do not go through.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CaseConfig {
    pub prefix: Prefix,
    #[serde(default, deserialize_with = "unchecked_if_any")]
    pub key: Option<Expression>,
    /// Card numbers in its data are cut before they are stored.
    #[serde(default)]
    pub mask: bool,
    /// The fields of its data that `find` and `erase` know it by. A dot leads into an object.
    #[serde(default)]
    pub search: Vec<String>,
    /// What its cases show in lists and confirmations: for each column's name, an expression over their data.
    #[serde(default)]
    pub columns: BTreeMap<String, Expression>,
    pub steps: CaseSteps,
    /// The section as JSON, and its fingerprint.
    #[serde(skip)]
    pub written: (String, Fingerprint),
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(from = "Vec<CaseStep>")]
#[schemars(with = "Vec<CaseStep>")]
pub struct CaseSteps(pub Vec<CaseStep>);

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
    Run(QueueName),
    Wait(CalendarSpan),
    WaitUntil(Expression),
    WaitFor(Awaited),
    Assign(Box<Assign>),
    Open {
        kind: CaseKind,
        name: String,
        data: Option<Expression>,
        parallel: bool,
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
    pub level: ServiceLevel,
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
    wait: Option<CalendarSpan>,
    #[serde(default, deserialize_with = "unchecked_if_any")]
    wait_until: Option<Expression>,
    wait_for: Option<Awaited>,
    assign: Option<String>,
    actions: Option<BTreeMap<String, String>>,
    service_level: Option<ServiceLevel>,
    open: Option<String>,
    job: Option<String>,
    flow: Option<String>,
    #[serde(default, deserialize_with = "unchecked_if_any")]
    data: Option<Expression>,
    parallel: Option<bool>,
    on_parent_end: Option<OnParentEnd>,
    set: Option<BTreeMap<String, String>>,
    resolve: Option<String>,
}

fn unchecked<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Expression, D::Error> {
    String::deserialize(deserializer).map(|text| Expression::unchecked(&text))
}

fn unchecked_if_any<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Expression>, D::Error> {
    unchecked(deserializer).map(Some)
}

impl TryFrom<WrittenStep> for CaseStep {
    type Error = &'static str;

    fn try_from(mut all: WrittenStep) -> Result<Self, Self::Error> {
        let mut open = |kind, name| Does::Open {
            kind,
            name,
            data: all.data.take(),
            parallel: all.parallel.take().unwrap_or(false),
            on_parent_end: all.on_parent_end.take().unwrap_or_default(),
        };
        let assign = |basket| {
            let actions = all.actions.take().unwrap_or_default();
            let level = all.service_level.take().unwrap_or_default();
            Does::Assign(Assign { basket, actions, level }.into())
        };
        let found = [
            all.run.map(Does::Run),
            all.wait.map(Does::Wait),
            all.wait_until.map(Does::WaitUntil),
            all.wait_for.map(Does::WaitFor),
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
            (Some(does), None, _) => does,
            (None, _, Some(_)) => Does::Jump,
            _ => {
                return Err(
                    "a step has one of run, wait, wait_until, wait_for, assign, open, job, flow, set and resolve",
                );
            }
        };
        let is_for_subcase = all.data.is_some() || all.parallel.is_some() || all.on_parent_end.is_some();
        if all.actions.is_some() || all.service_level.is_some() || is_for_subcase {
            return Err("actions and service_level are for assign, and data, parallel and on_parent_end for a subcase");
        }
        Ok(Self { name: all.name.unwrap_or_default(), when: all.when, next: all.next, on_failed: all.on_failed, does })
    }
}

/// A step without a name is called after what it runs, or else by its number.
impl From<Vec<CaseStep>> for CaseSteps {
    fn from(mut steps: Vec<CaseStep>) -> Self {
        let mut taken: BTreeSet<_> = steps.iter().map(|step| step.name.clone()).collect();
        for (number, step) in (1..).zip(&mut steps).filter(|(_, step)| step.name.is_empty()) {
            let own = match &step.does {
                Does::Run(queue) => queue.to_string(),
                Does::Open { name, .. } => name.clone(),
                _ => String::new(),
            };
            step.name = if taken.insert(own.clone()) { own } else { format!("step-{number}") };
        }
        Self(steps)
    }
}

impl CaseSteps {
    pub fn position(&self, name: &str) -> Option<usize> {
        self.0.iter().position(|step| step.name == name)
    }

    pub fn named(&self, name: &str) -> Option<&CaseStep> {
        self.0.get(self.position(name)?)
    }

    pub fn has_action(&self, action: &str) -> bool {
        self.assignments().any(|assign| assign.actions.contains_key(action))
    }

    pub fn assignments(&self) -> impl Iterator<Item = &Assign> {
        self.0.iter().filter_map(CaseStep::assignment)
    }

    /// The steps that a case can still come to from this one, which is past its `when` if it `has_begun`.
    pub fn after(&self, name: &str, has_begun: bool) -> Vec<&CaseStep> {
        let onward = |position: usize, has_begun: bool| {
            let step = &self.0[position];
            let falls_through = step.falls_through() || (step.when.is_some() && !has_begun);
            let following = (falls_through && position + 1 < self.0.len()).then_some(position + 1);
            step.targets().filter_map(|target| self.position(target)).chain(following)
        };
        let mut ahead = Vec::from_iter(self.position(name).into_iter().flat_map(|start| onward(start, has_begun)));
        let mut reached = BTreeSet::new();
        while let Some(position) = ahead.pop() {
            if reached.insert(position) {
                ahead.extend(onward(position, false));
            }
        }
        reached.into_iter().map(|position| &self.0[position]).collect()
    }

    /// The actions that a case at this step is offered, or may yet be.
    pub fn actions_from(&self, name: &str, has_begun: bool) -> BTreeSet<&str> {
        let steps = self.named(name).into_iter().chain(self.after(name, has_begun));
        steps.filter_map(CaseStep::assignment).flat_map(|assign| assign.actions.keys().map(String::as_str)).collect()
    }
}

impl CaseStep {
    pub fn assignment(&self) -> Option<&Assign> {
        if let Does::Assign(assign) = &self.does { Some(assign) } else { None }
    }

    pub fn expressions(&self) -> impl Iterator<Item = &Expression> {
        let own = match &self.does {
            Does::WaitUntil(only) | Does::WaitFor(Awaited { case: only, .. }) => vec![only],
            Does::Open { data, .. } => data.iter().collect(),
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
            Does::Assign(assign) => assign.level.calendar.is_some(),
            _ => false,
        }
    }

    /// The fields that it adds to the data.
    pub fn gives(&self) -> Vec<&String> {
        match &self.does {
            Does::Run(_) | Does::Open { .. } => vec![&self.name],
            Does::Set(values) => values.keys().collect(),
            _ => Vec::new(),
        }
    }

    /// It queues a record or opens a subcase.
    pub fn has_effect(&self) -> bool {
        matches!(self.does, Does::Run(_) | Does::Open { .. })
    }

    /// The steps that it names.
    pub(super) fn targets(&self) -> impl Iterator<Item = &String> {
        let actions = self.assignment().into_iter().flat_map(|assign| assign.actions.values());
        self.next.iter().chain(&self.on_failed).chain(actions)
    }

    /// Once it is done, the case goes to the following step.
    fn falls_through(&self) -> bool {
        self.next.is_none() && !matches!(self.does, Does::Assign(_) | Does::Resolve(_))
    }

    pub fn in_words(&self) -> String {
        let does = match &self.does {
            Does::Run(queue) => format!("run {queue}"),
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
