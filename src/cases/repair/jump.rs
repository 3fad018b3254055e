//! Sending a case to a step, and taking a person's action back.

use anyhow::{Context, Result, bail, ensure};

use super::{
    super::{
        case::LoadedCase,
        context::UserCases,
        stored::{CaseProgress, LastAction, StoredCase, Waiting},
    },
    outcome::Changed,
};
use crate::{
    engine::{Ticket, cases::places},
    model::{CaseStatus, State, nearest},
    store::Tx,
};

pub async fn go_to(tx: &mut Tx, context: &UserCases, changed: &mut Changed, name: &str, by: &str) -> Result<()> {
    let definition = changed.case.definition.clone();
    let Some(step) = definition.steps.named(name) else {
        let current = context.config.cases.get(&changed.case.row.name);
        let names = definition.steps.0.iter().map(|step| step.name.as_str());
        match nearest(name, names.clone()) {
            _ if current.is_some_and(|current| current.steps.named(name).is_some()) => {
                bail!("only the current steps have {name}, so migrate it first")
            }
            Some(near) => bail!("it has no step {name} (did you mean {near}?)"),
            None => bail!("it has no step {name}; it has {}", Vec::from_iter(names).join(", ")),
        }
    };
    let mut done = changed.case.row.progress.reached.clone();
    if let Some(ticket) = task_at_rest(tx, &changed.case).await? {
        let Ticket { id, state, .. } = ticket;
        if state == State::Completed {
            changed.warnings.push(format!("Record {id} has taken effect, and its result is not kept."));
        } else if context.may_have_had_effect(&ticket) {
            changed.warnings.push(format!("Record {id} is given up, though it may have taken effect."));
        } else {
            changed.details.push(format!("Record {id} has had no effect, and is given up."));
            // An earlier round of a loop may have had one.
            let step = &changed.case.row.progress.step;
            done.retain(|name| name != step || changed.case.has_result(name));
        }
    }
    if let Some(subcase) = changed.case.subcase() {
        let is_working = places::working_subcases(tx, changed.case.row.id).await?.iter().any(|(id, _)| *id == subcase);
        ensure!(!is_working, "its subcase {subcase} is at work; let that end, or stop this case and cancel that");
    }
    let was_resolved = changed.case.row.status.is_resolved();
    if was_resolved {
        reopen(tx, changed).await?;
    }
    let case = &mut changed.case;
    let ahead =
        [step].into_iter().chain(definition.steps.after(name, false).into_iter().filter(|other| other.name != name));
    let progress = &case.row.progress;
    let again = ahead.clone().filter_map(|step| match step.effect() {
        Some(effect) if done.contains(&step.name) || progress.removed.values().any(|had| *had == effect) => {
            Some(format!("{} ({})", step.name, step.in_words()))
        }
        _ => progress.escalated_at.contains(&step.name).then(|| format!("the escalations of {}", step.name)),
    });
    let again = Vec::from_iter(again);
    if again.is_empty() {
        changed.details.push("No effect that it has had would run again.".into());
    } else {
        changed.repeats.push(format!("These have run, and would run again if it comes to them: {}.", again.join("; ")));
    }
    if step.when.as_ref().is_some_and(|when| case.is_false(&context.config, when)) {
        changed.warnings.push(format!("The `when` of {name} is false, so it goes on to the following step."));
    }
    for taken in case.body.taken.iter_mut().filter(|taken| ahead.clone().any(|step| step.name == taken.step)) {
        changed.details.push(format!("The event of record {} counts again if it is sent again.", taken.record));
        taken.set_aside_at = Some(tx.now());
    }
    changed.details.extend((case.row.status == CaseStatus::Stopped).then(|| "It stays stopped.".into()));
    changed.needs_second_person = case.is_behind_approval(&context.config, name);
    changed.leaves_task = true;
    case.note(tx.now(), format!("{} {name}", if was_resolved { "reopened at" } else { "sent to" }), Some(by));
    case.put_at(name, tx.now());
    case.row.progress.done_ahead.clear();
    case.row.progress.sent_to = Some(name.into());
    case.body.last_action = None;
    Ok(())
}

pub async fn undo(tx: &mut Tx, changed: &mut Changed, by: &str) -> Result<()> {
    const INSTEAD: &str = "`batchq case goto` can still send it back";
    let last = changed.case.body.last_action.take();
    let last =
        last.with_context(|| format!("no person has acted on it, or something has followed from that; {INSTEAD}"))?;
    let LastAction { action, by: actor, before, results, replaced, added } = *last;
    if let Some(ticket) = task_at_rest(tx, &changed.case).await? {
        let is_untouched = !ticket.has_been_tried() && ticket.state != State::Completed;
        ensure!(is_untouched, "record {} has followed from {action}, and has been tried; {INSTEAD}", ticket.id);
        changed.details.push(format!("Record {} has not run, and is given up.", ticket.id));
    }
    let StoredCase { id, status, .. } = changed.case.row;
    if status.is_resolved() {
        let subcases = places::subcases(tx, id, i32::MAX as usize).await?;
        if let Some(one) = subcases.iter().find(|one| one.status == CaseStatus::Cancelled || !one.status.is_resolved())
        {
            bail!("its end has reached its subcase {}; {INSTEAD}", one.id);
        }
        reopen(tx, changed).await?;
    }
    let case = &mut changed.case;
    case.note(tx.now(), format!("undid {action}, which {actor} took"), Some(by));
    case.put_at(&before.step, tx.now());
    changed.details.push(format!("It goes back to {}, as it was before {actor} took {action}.", before.step));
    changed.details.push("Nothing has followed from that, so no effect runs again.".into());
    let CaseProgress { version, outlives_parent, is_ending, .. } = case.row.progress;
    case.row.progress = CaseProgress { version, outlives_parent, is_ending, ..before };
    case.body.results = results;
    if let Some(fields) = case.body.data.as_object_mut() {
        fields.retain(|name, _| !added.contains(name));
        fields.extend(replaced);
    }
    changed.leaves_task = true;
    Ok(())
}

/// The record of its step, unless that is running or the case is about to go on from it.
async fn task_at_rest(tx: &mut Tx, case: &LoadedCase) -> Result<Option<Ticket>> {
    let Some(ticket) = tx.optional::<Ticket>(Ticket::by_ids(case.task())).await? else { return Ok(None) };
    let id = ticket.id;
    ensure!(ticket.state != State::Running, "record {id} is running; try again when that has ended");
    let is_held_up = case.row.error.is_some() || case.row.status == CaseStatus::Stopped;
    ensure!(
        ticket.state.is_unfinished() || is_held_up,
        "it has yet to hear that record {id} is {}; a node will tell it",
        ticket.state
    );
    Ok(Some(ticket))
}

/// For a case that has ended. A parent that has gone on does not end it again.
async fn reopen(tx: &mut Tx, changed: &mut Changed) -> Result<()> {
    let StoredCase { id, name, progress, .. } = &mut changed.case.row;
    if let Some((_, (latest, _))) = places::by_keys(tx, name, progress.key.as_deref()).await?.pop() {
        ensure!(latest == *id, "its key has had another case since, {latest}");
    }
    changed
        .details
        .push(format!("It has ended as {}, and is reopened.", progress.outcome.as_deref().unwrap_or_default()));
    if let Some(parent) = progress.parent {
        let parent_case = StoredCase::peek(tx, parent).await?;
        let waits =
            parent_case.is_some_and(|case| !case.status.is_resolved() && case.progress.waiting == Waiting::Case(*id));
        progress.outlives_parent |= !waits;
        progress.is_ending = false;
        changed
            .warnings
            .extend((!waits).then(|| format!("Its parent {parent} has gone on, and will not hear of it again.")));
    }
    Ok(())
}
