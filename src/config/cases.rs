//! The `[cases.NAME]` sections.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Assign, CaseStep, Does, Duplicates, period::PeriodSetting, unchecked::unchecked_if_any};
use crate::{
    model::{Fingerprint, Prefix},
    rules::Expression,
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
    /// Whether a key whose case has ended can have another, while that one is kept.
    #[serde(default)]
    pub duplicates: Duplicates,
    /// How long its ended cases and their records are kept, in place of the installation's `retention`.
    #[serde(default, with = "PeriodSetting")]
    pub retention: Option<Duration>,
    pub steps: CaseSteps,
    /// The section as JSON, and its fingerprint.
    #[serde(skip)]
    pub written: (String, Fingerprint),
}

impl CaseConfig {
    /// Every case of the type goes by these as they are today, so they are no part of its steps.
    pub(super) const CURRENT_KEYS: [&str; 4] = ["search", "columns", "duplicates", "retention"];
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(from = "Vec<CaseStep>")]
#[schemars(with = "Vec<CaseStep>")]
pub struct CaseSteps(pub Vec<CaseStep>);

/// A step without a name is called after what it runs, or else by its number.
impl From<Vec<CaseStep>> for CaseSteps {
    fn from(mut steps: Vec<CaseStep>) -> Self {
        let mut taken: BTreeSet<_> = steps.iter().map(|step| step.name.clone()).collect();
        for (number, step) in (1..).zip(&mut steps).filter(|(_, step)| step.name.is_empty()) {
            let own = match &step.does {
                Does::Run { queue, .. } => queue.to_string(),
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
        self.0.iter().filter_map(CaseStep::actions).any(|actions| actions.contains_key(action))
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
        steps.filter_map(CaseStep::actions).flat_map(|actions| actions.keys().map(String::as_str)).collect()
    }

    /// Whether every way to this step leads through an action that needs a second person. The assignment that has such
    /// an action is skipped by its `when` only if that `is_false`.
    pub fn is_behind_approval(&self, name: &str, is_false: impl Fn(&Expression) -> bool) -> bool {
        if self.assignments().all(|assign| assign.approve.is_empty()) {
            return false;
        }
        let mut unapproved = self.clone();
        for step in &mut unapproved.0 {
            if let Does::Assign(assign) = &mut step.does {
                step.when.take_if(|when| !assign.approve.is_empty() && !is_false(when));
                assign.actions.retain(|action, _| !assign.approve.contains(action));
            }
        }
        self.0.first().is_some_and(|first| {
            first.name != name && unapproved.after(&first.name, false).iter().all(|step| step.name != name)
        })
    }
}
