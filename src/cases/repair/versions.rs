//! Which of a type's current steps is which of a case's old ones.

use std::{collections::BTreeMap, mem::discriminant};

use anyhow::{Context, Result, ensure};

use crate::config::{CaseStep, CaseSteps, Does};

/// From an old step's name to its new one. `None` says that it was removed.
pub type StepMap = BTreeMap<String, Option<String>>;

pub fn step_map(pairs: &[String]) -> Result<StepMap> {
    let mut map = StepMap::new();
    for pair in pairs {
        let (old, new) =
            pair.split_once('=').with_context(|| format!("write a renamed step as OLD=NEW, not as {pair}"))?;
        let new = Some(new.trim().to_owned()).filter(|new| !new.is_empty());
        ensure!(map.insert(old.trim().into(), new).is_none(), "the step {old} is mapped twice");
    }
    Ok(map)
}

#[derive(Clone, Copy)]
pub struct Versions<'a> {
    pub old: &'a CaseSteps,
    pub new: &'a CaseSteps,
    pub map: &'a StepMap,
}

impl<'a> Versions<'a> {
    /// Where a case that stands at this old step goes.
    pub fn place_of(&self, old: &str) -> Option<&'a CaseStep> {
        self.map.get(old).map_or(Some(old), Option::as_deref).and_then(|name| self.new.named(name))
    }

    /// The same, if that is the same step and not merely the place to go on from.
    pub fn counterpart(&self, old: &CaseStep) -> Option<&'a CaseStep> {
        let new = self.place_of(&old.name).filter(|new| is_same_kind(&old.does, &new.does))?;
        let is_other = match self.map.contains_key(&old.name) {
            true => new.name != old.name && self.is_kept(new),
            // Its name has gone to another effect, and its own effect to another name.
            false => {
                new.effect() != old.effect()
                    && self.new.0.iter().any(|one| one.effect() == old.effect() && !self.is_kept(one))
            }
        };
        (!is_other).then_some(new)
    }

    /// The old steps have it too, under that name and with that effect.
    fn is_kept(&self, new: &CaseStep) -> bool {
        let old = self.old.named(&new.name).filter(|old| !self.map.contains_key(&old.name));
        old.is_some_and(|old| is_same_kind(&old.does, &new.does) && old.effect() == new.effect())
    }

    /// The new step that brings back one which an earlier migration took away.
    pub fn returned(&self, name: &str, effect: &str) -> Option<&'a CaseStep> {
        let new = self.place_of(name).filter(|new| new.effect().as_deref() == Some(effect))?;
        self.added().into_iter().find(|added| added.name == new.name)
    }

    /// The new steps that are no old one's counterpart.
    pub fn added(&self) -> Vec<&'a CaseStep> {
        let known = Vec::from_iter(self.old.0.iter().filter_map(|step| Some(&self.counterpart(step)?.name)));
        self.new.0.iter().filter(|step| !known.contains(&&step.name)).collect()
    }
}

fn is_same_kind(old: &Does, new: &Does) -> bool {
    match (old, new) {
        (Does::Wait(_) | Does::WaitUntil(_), Does::Wait(_) | Does::WaitUntil(_)) => true,
        (Does::Open { kind, parallel, .. }, Does::Open { kind: other, parallel: too, .. }) => {
            (kind, parallel) == (other, too)
        }
        _ => discriminant(old) == discriminant(new),
    }
}
