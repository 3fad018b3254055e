//! What lies ahead of a case and behind it, by its old steps and by the new, and what a migration would repeat or lose.

use std::collections::BTreeSet;

use anyhow::{Result, bail, ensure};

use super::{super::case::LoadedCase, versions::Versions};
use crate::config::{CaseStep, CaseSteps, Does};

pub struct Route<'a> {
    versions: Versions<'a>,
    /// As it is before the migration.
    case: &'a LoadedCase,
    to: &'a CaseStep,
    was_ahead: BTreeSet<String>,
    is_ahead: BTreeSet<String>,
    added: Vec<&'a CaseStep>,
    /// The steps ahead that it has done, and is to pass.
    pub done_ahead: BTreeSet<String>,
    pub warnings: Vec<String>,
}

fn ahead(steps: &CaseSteps, at: &str, has_begun: bool) -> BTreeSet<String> {
    let later = steps.after(at, has_begun).into_iter().map(|step| step.name.clone());
    later.chain((!has_begun).then(|| at.to_owned())).collect()
}

impl<'a> Route<'a> {
    /// The case goes to `to`, where it `stays` in the wait that it has begun, or else begins afresh.
    pub fn check(versions: Versions<'a>, case: &'a LoadedCase, to: &'a CaseStep, stays: bool) -> Result<Self> {
        let progress = &case.row.progress;
        let mut route = Self {
            was_ahead: &ahead(versions.old, &progress.step, case.has_begun_step()) - &progress.done_ahead,
            is_ahead: ahead(versions.new, &to.name, stays),
            added: versions.added(),
            done_ahead: BTreeSet::new(),
            warnings: Vec::new(),
            versions,
            case,
            to,
        };
        for step in &versions.old.0 {
            match (versions.counterpart(step), step.effect()) {
                (Some(same), _) => route.check_kept(step, same)?,
                (None, Some(effect)) => route.check_removed(&step.name, &effect)?,
                (None, None) => {}
            }
        }
        for (name, effect) in &progress.removed {
            route.check_returned(name, effect)?;
        }
        route.check_added()?;
        Ok(route)
    }

    fn leads_here(&self, step: &CaseStep) -> bool {
        ahead(self.versions.new, &step.name, true).contains(&self.to.name)
    }

    fn is_behind(&self, step: &CaseStep) -> bool {
        !self.is_ahead.contains(&step.name) && step.name != self.to.name && self.leads_here(step)
    }

    /// It lies ahead, and not merely because a loop leads back to it.
    fn is_later(&self, step: &CaseStep) -> bool {
        let steps = self.versions.new;
        self.is_ahead.contains(&step.name)
            && (steps.position(&step.name) >= steps.position(&self.to.name) || !self.leads_here(step))
    }

    /// It has done the old step, which would not have come again.
    fn is_over(&self, name: &str) -> bool {
        self.case.has_done(name) && !self.was_ahead.contains(name)
    }

    fn pass(&mut self, name: &str, same: &CaseStep) {
        self.warnings.push(format!("It has done {name}, and will pass {} without doing it again.", same.name));
        self.done_ahead.insert(same.name.clone());
    }

    fn check_kept(&mut self, step: &CaseStep, same: &CaseStep) -> Result<()> {
        let name = &step.name;
        let is_alike = step.effect() == same.effect();
        if *name == self.case.row.progress.step && self.case.has_begun_step() {
            self.warnings.extend(step.effect().filter(|_| !is_alike).map(|effect| {
                format!(
                    "It has begun {name} with {effect}, and a retry stays with that. `case goto` begins {} afresh.",
                    same.name
                )
            }));
        } else if self.is_over(name) && self.is_later(same) {
            let choice = format!("add --step {name}= if it is to do that again");
            match &step.does {
                Does::Run { .. } | Does::Open { .. } => {
                    ensure!(
                        self.case.has_result(name),
                        "it has tried {name} and has no result of it, and that now lies ahead; {choice}"
                    );
                    let is_meant = is_alike || self.versions.map.contains_key(name);
                    ensure!(
                        is_meant,
                        "it has done {name}, which now lies ahead and does otherwise; {choice}, or --step {name}={name} if not"
                    );
                    self.pass(name, same);
                }
                Does::Set(_)
                    if !step.expressions().map(ToString::to_string).eq(same.expressions().map(ToString::to_string)) =>
                {
                    self.warnings.push(format!(
                        "It has done {name}, which has changed and now lies ahead, so it does that again."
                    ));
                }
                Does::Set(_) | Does::Wait(_) | Does::WaitUntil(_) => self.pass(name, same),
                Does::Await(_) | Does::Assign(_) => {
                    bail!("it has had its answer at {name}, and that now lies ahead; {choice}")
                }
                Does::WaitFor(_) | Does::Resolve(_) | Does::Jump => {}
            }
        } else if step.has_effect() && !self.case.has_done(name) && self.was_ahead.contains(name) {
            ensure!(
                !self.is_behind(same),
                "it has yet to do {name}, which the current steps have before {}",
                self.to.name
            );
        }
        Ok(())
    }

    /// The new steps with this effect, unless the operator has said what became of the old one.
    fn alike(&self, name: &str, effect: &str) -> Vec<&'a CaseStep> {
        let is_alike =
            |new: &&CaseStep| new.effect().as_deref() == Some(effect) && !self.versions.map.contains_key(name);
        self.added.iter().copied().filter(is_alike).collect()
    }

    fn refuse_repeat(&self, name: &str, effect: &str) -> Result<()> {
        match self.alike(name, effect).into_iter().find(|new| self.is_ahead.contains(&new.name)) {
            Some(CaseStep { name: new, .. }) => {
                bail!(
                    "it has done {name}, and would do the same at {new}; add --step {name}={new}, or --step {name}= if they are different steps"
                )
            }
            None => Ok(()),
        }
    }

    fn check_removed(&mut self, name: &str, effect: &str) -> Result<()> {
        let alike = self.alike(name, effect);
        if self.is_over(name) {
            self.refuse_repeat(name, effect)?;
            self.warnings.extend(alike.first().map(|CaseStep { name: new, .. }| {
                format!("It has done {name}, which is gone. If that is now {new}, add --step {name}={new}, to rename its result too.")
            }));
        } else if self.was_ahead.contains(name) && alike.iter().all(|new| !self.is_ahead.contains(&new.name)) {
            if let Some(new) = alike.iter().find(|new| self.is_behind(new)) {
                bail!("it has yet to do {name}, and the current steps have {} before {}", new.name, self.to.name);
            }
            self.warnings.push(format!("It will not do {name}, which is gone."));
        }
        Ok(())
    }

    /// For a step that it has done, and that an earlier migration took away.
    fn check_returned(&mut self, name: &str, effect: &str) -> Result<()> {
        match self.versions.returned(name, effect) {
            Some(same) if self.is_later(same) => self.pass(name, same),
            Some(_) => {}
            None => self.refuse_repeat(name, effect)?,
        }
        Ok(())
    }

    fn check_added(&mut self) -> Result<()> {
        for step in self.added.clone() {
            let renamed = self.versions.map.values().flatten().any(|new| *new == step.name);
            if !self.is_behind(step) || renamed {
                continue;
            } else if step.has_effect() || matches!(step.does, Does::Set(_)) {
                self.warnings.push(format!("It is past the new step {}, and will not do it.", step.name));
            }
            let later = Vec::from_iter(
                self.versions.new.0.iter().filter(|one| self.is_ahead.contains(&one.name) || one.name == self.to.name),
            );
            let is_given = |name: &String| {
                self.case.body.data.get(name).is_some() || later.iter().any(|one| one.gives().contains(&name))
            };
            for name in step.gives().into_iter().filter(|name| !is_given(name)) {
                if let Some(reader) = later
                    .iter()
                    .find(|one| one.expressions().any(|expression| expression.required_names().contains(name)))
                {
                    bail!(
                        "{} reads {name}, which a new step behind it gives; if that is a renamed one, add --step OLD={}",
                        reader.name,
                        step.name
                    );
                }
            }
        }
        Ok(())
    }
}
