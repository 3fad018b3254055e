//! Giving a case the current steps of its type.

use std::collections::BTreeSet;

use anyhow::{Context, Result, bail, ensure};

use super::{
    super::{case::LoadedCase, context::UserCases},
    outcome::Changed,
    route::Route,
    versions::{StepMap, Versions},
};
use crate::{
    config::{CaseSteps, Does},
    model::{CaseStatus, Time},
};

pub fn migrate(context: &UserCases, before: &LoadedCase, map: &StepMap, now: Time, by: &str) -> Result<Changed> {
    let mut changed = Changed::of(before);
    let old = &before.definition;
    let new = context.definition(&before.row.name)?;
    let progress = &before.row.progress;
    ensure!(progress.definition != new.written.1, "it has the current steps already");
    if old.key.as_ref().map(ToString::to_string) != new.key.as_ref().map(ToString::to_string) {
        ensure!(context.key_of(new, &before.body.data)? == progress.key, "the current `key` gives it another key");
    }
    let versions = Versions { old: &old.steps, new: &new.steps, map };
    let from = before.step().context("it stands at a step that it does not have")?;
    let to = match versions.place_of(&from.name) {
        _ if before.row.status.is_resolved() => None,
        Some(to) => Some(to),
        None => bail!("the current steps have no {0}; say where it goes, with --step {0}=STEP", from.name),
    };
    let stays = versions.counterpart(from).is_some() && before.has_begun_step();
    if let Some(to) = to {
        let is_at_work = from.has_effect() && before.has_begun_step();
        ensure!(stays || !is_at_work, "it has begun to {}, and {} is another step", from.in_words(), to.name);
        let Route { done_ahead, warnings, .. } = Route::check(versions, before, to, stays)?;
        changed.case.row.progress.done_ahead = done_ahead;
        changed.warnings = warnings;
        let is_past_approval = || new.steps.is_behind_approval(&to.name, |when| before.is_false(&context.config, when));
        changed.needs_second_person =
            map.contains_key(&from.name) && is_past_approval() && !before.is_approved(&context.config);
        if before.row.error.is_some() && before.row.status != CaseStatus::Stopped {
            changed.details.push("It needs attention, and its step is looked at again.".into());
        }
    }
    for action in approved(&old.steps).difference(&approved(&new.steps)).filter(|action| new.steps.has_action(action)) {
        changed.warnings.push(format!("Its action {action} will no longer need a second person."));
        changed.needs_second_person = true;
    }
    let case = &mut changed.case;
    rename(versions, case)?;
    let removed = old.steps.0.iter().filter(|step| before.has_done(&step.name) && versions.counterpart(step).is_none());
    case.row.progress.removed.extend(removed.filter_map(|step| Some((step.name.clone(), step.effect()?))));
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
            case.put_at(&to.name, now);
            case.row.progress.since = progress.since;
        }
        None => case.row.progress.step = versions.place_of(&from.name).unwrap_or(&new.steps.0[0]).name.clone(),
    }
    Ok(changed)
}

/// The actions that need a second person.
fn approved(steps: &CaseSteps) -> BTreeSet<&String> {
    steps.assignments().flat_map(|assign| &assign.approve).collect()
}

/// Gives the new names to all that the case knows by a step's name.
fn rename(versions: Versions, case: &mut LoadedCase) -> Result<()> {
    let is_back =
        |(name, effect): (&String, &String)| Some((name.clone(), versions.returned(name, effect)?.name.clone()));
    let returned = Vec::from_iter(case.row.progress.removed.iter().filter_map(is_back));
    let new_name = |old: &str| match returned.iter().find(|(name, _)| name == old) {
        Some((_, new)) => Some(new.clone()),
        None => Some(versions.counterpart(versions.old.named(old)?)?.name.clone()),
    };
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
    progress.escalated_at = progress.escalated_at.iter().filter_map(|name| new_name(name)).collect();
    progress.sent_to = progress.sent_to.as_deref().and_then(new_name);
    progress.failed_step = progress.failed_step.take().and_then(|(step, waiting)| Some((new_name(&step)?, waiting)));
    progress.removed.retain(|name, _| returned.iter().all(|(old, _)| old != name));
    Ok(())
}
