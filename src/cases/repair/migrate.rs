//! Giving a case the current steps of its type, so that it repeats no effect and loses none.

use std::{
    collections::{BTreeMap, BTreeSet},
    mem::discriminant,
};

use anyhow::{Context, Result, bail, ensure};

use super::{
    super::{case::LoadedCase, context::UserCases},
    outcome::Changed,
};
use crate::{
    config::{CaseStep, CaseSteps, Does},
    model::{CaseStatus, Time},
};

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

/// The two lists of steps, and what leads from one to the other.
struct Versions<'a> {
    old: &'a CaseSteps,
    new: &'a CaseSteps,
    map: &'a StepMap,
}

impl<'a> Versions<'a> {
    /// Where a case that stands at this old step goes.
    fn place_of(&self, old: &str) -> Option<&'a CaseStep> {
        self.map.get(old).map_or(Some(old), Option::as_deref).and_then(|name| self.new.named(name))
    }

    /// The same, if that is the same step and not merely the place to go on from.
    fn counterpart(&self, old: &CaseStep) -> Option<&'a CaseStep> {
        self.place_of(&old.name).filter(|new| is_same_kind(&old.does, &new.does))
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

/// They queue to the same queue, or open the same subcase.
fn is_same_effect(old: &Does, new: &Does) -> bool {
    match (old, new) {
        (Does::Run { queue, .. }, Does::Run { queue: other, .. }) => queue == other,
        (Does::Open { kind, name, .. }, Does::Open { kind: other, name: too, .. }) => (kind, name) == (other, too),
        _ => false,
    }
}

pub fn migrate(context: &UserCases, changed: &mut Changed, map: &StepMap, now: Time, by: &str) -> Result<()> {
    let old = changed.case.definition.clone();
    let new = context.definition(&changed.case.row.name)?;
    ensure!(changed.case.row.progress.definition != new.written.1, "it has the current steps already");
    let versions = Versions { old: &old.steps, new: &new.steps, map };
    let data = &changed.case.body.data;
    if old.key.as_ref().map(ToString::to_string) != new.key.as_ref().map(ToString::to_string) {
        ensure!(context.key_of(new, data)? == changed.case.row.progress.key, "the current `key` gives it another key");
    }
    let from = old.steps.named(&changed.case.row.progress.step).context("it stands at a step that it does not have")?;
    let to = match versions.place_of(&from.name) {
        _ if changed.case.row.status.is_resolved() => None,
        Some(to) => Some(to),
        None => bail!("the current steps have no {0}; say where it goes, with --step {0}=STEP", from.name),
    };
    let stays = to.is_some_and(|to| is_same_kind(&from.does, &to.does)) && changed.case.has_begun_step();
    if let Some(to) = to {
        let is_at_work = from.has_effect() && changed.case.has_begun_step();
        ensure!(stays || !is_at_work, "it has begun to {}, and {} is no such step", from.in_words(), to.name);
        changed.needs_second_person =
            map.contains_key(&from.name) && new.steps.is_behind_approval(&to.name) && !changed.case.is_approved();
        changed.case.row.progress.done_ahead = compare_effects(&versions, changed, to, stays)?;
    }
    let case = &mut changed.case;
    rename(&versions, case)?;
    case.definition = new.clone();
    case.row.progress.definition = new.written.1.clone();
    case.row.progress.is_strict |= case.task().is_none();
    case.is_repaired = true;
    case.body.last_action = None;
    if new.mask && !old.mask {
        case.set_data(case.body.data.clone())?;
    }
    case.row.progress.version += 1;
    let place = to.filter(|to| to.name != from.name).map(|to| format!(", at {}", to.name)).unwrap_or_default();
    case.note(now, format!("migrated to the current steps{place}"), Some(by));
    match to {
        // Whom a `wait_for` names may have changed, and beginning it again does nothing twice.
        Some(to) if stays && !matches!(to.does, Does::WaitFor(_)) => {
            case.row.progress.step = to.name.clone();
            case.count_again(&context.config, from, now)?;
        }
        Some(to) => {
            let since = case.row.progress.since;
            case.put_at(&to.name, now);
            case.row.progress.since = since;
        }
        None => case.row.progress.step = versions.place_of(&from.name).unwrap_or(&new.steps.0[0]).name.clone(),
    }
    Ok(())
}

/// Refuses a case that would repeat or lose an effect. Gives the steps ahead that it has done, and is to pass.
fn compare_effects(versions: &Versions, changed: &mut Changed, to: &CaseStep, stays: bool) -> Result<BTreeSet<String>> {
    let Versions { old, new, map } = *versions;
    let case = &changed.case;
    let progress = &case.row.progress;
    let ahead = |steps: &CaseSteps, at: &str, has_begun: bool| {
        let later = steps.after(at, has_begun).into_iter().map(|step| step.name.clone());
        BTreeSet::from_iter(later.chain((!has_begun).then(|| at.to_owned())))
    };
    let was_ahead = &ahead(old, &progress.step, case.has_begun_step()) - &progress.done_ahead;
    let is_ahead = ahead(new, &to.name, stays);
    let is_behind = |step: &CaseStep| !is_ahead.contains(&step.name) && ahead(new, &step.name, true).contains(&to.name);
    let known = BTreeSet::from_iter(old.0.iter().filter_map(|step| Some(&versions.counterpart(step)?.name)));
    let added = Vec::from_iter(new.0.iter().filter(|step| step.has_effect() && !known.contains(&step.name)));
    let mut done_ahead = BTreeSet::new();
    for step in old.0.iter().filter(|step| step.has_effect()) {
        let name = &step.name;
        let is_present = *name == progress.step && case.has_begun_step();
        let has_result = case.body.results.as_ref().is_some_and(|results| results.contains(name));
        let has_run = progress.reached.contains(name) && (*name != progress.step || is_present || has_result);
        let is_over = has_run && !was_ahead.contains(name);
        match versions.counterpart(step) {
            Some(same) if is_over && !is_present && is_ahead.contains(&same.name) => {
                ensure!(
                    has_result,
                    "it has tried {name} and has no result of it, and the current steps have that ahead"
                );
                changed
                    .details
                    .push(format!("It has done {name}, and will pass {} without doing it again.", same.name));
                done_ahead.insert(same.name.clone());
            }
            Some(same) if !has_run && was_ahead.contains(name) && same.name != to.name && is_behind(same) => {
                bail!("it has yet to do {name}, which the current steps have before {}", to.name)
            }
            Some(_) => {}
            None => {
                let alike = added.iter().find(|new| is_same_effect(&step.does, &new.does) && !map.contains_key(name));
                match alike {
                    Some(alike) if is_over && is_ahead.contains(&alike.name) => bail!(
                        "it has done {name}, and would do the same at {0}; add --step {name}={0}, or --step {name}= if they are different steps",
                        alike.name
                    ),
                    Some(alike) if has_run => changed.warnings.push(format!(
                        "It has done {name}, which is gone. If that is now {0}, add --step {name}={0}, so that its result is renamed too.",
                        alike.name
                    )),
                    Some(alike) if was_ahead.contains(name) && is_behind(alike) => {
                        bail!("it has yet to do {name}, and the current steps have {} before {}", alike.name, to.name)
                    }
                    None if was_ahead.contains(name) => changed.warnings.push(format!("It will not do {name}, which is gone.")),
                    _ => {}
                }
            }
        }
    }
    for step in new.0.iter().filter(|step| !known.contains(&step.name) && step.name != to.name && is_behind(step)) {
        if step.has_effect() || matches!(step.does, Does::Set(_)) {
            changed.warnings.push(format!("It is past the new step {}, and will not do it.", step.name));
        }
    }
    if changed.case.row.error.is_some() && changed.case.row.status != CaseStatus::Stopped {
        changed.details.push("It needs attention, and its step is looked at again.".into());
    }
    Ok(done_ahead)
}

/// Gives the new names to all that the case knows by a step's name.
fn rename(versions: &Versions, case: &mut LoadedCase) -> Result<()> {
    let new_name = |old: &str| Some(versions.counterpart(versions.old.named(old)?)?.name.clone());
    let moved = case.results().iter().filter_map(|old| Some((old.clone(), new_name(old).filter(|new| new != old)?)));
    let moved = Vec::from_iter(moved);
    if let Some(fields) = case.body.data.as_object_mut() {
        let values = Vec::from_iter(moved.iter().map(|(old, _)| fields.shift_remove(old)));
        for ((old, new), value) in moved.iter().zip(values) {
            ensure!(!fields.contains_key(new), "the result of {old} would replace its field {new}");
            fields.extend(value.map(|value| (new.clone(), value)));
        }
    }
    case.results().retain(|name| moved.iter().all(|(old, _)| old != name));
    case.results().extend(moved.into_iter().map(|(_, new)| new));
    for taken in &mut case.body.taken {
        taken.step = new_name(&taken.step).unwrap_or_default();
    }
    let progress = &mut case.row.progress;
    // Another case may wait for it to have reached a name that is gone.
    let gone = progress.reached.iter().filter(|name| versions.new.named(name).is_none()).cloned();
    progress.reached = progress.reached.iter().filter_map(|name| new_name(name)).chain(gone).collect();
    progress.failed_step = progress.failed_step.take().and_then(|(step, waiting)| Some((new_name(&step)?, waiting)));
    Ok(())
}
