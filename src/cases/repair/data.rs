//! Editing a case's data.

use anyhow::{Result, bail, ensure};
use serde_json::{Map, Value};

use super::{
    super::{case::LoadedCase, context::UserCases, data::changed_fields, edit::Carried},
    outcome::Changed,
};
use crate::{
    engine::{
        RecordEdit, Ticket,
        records::{self, bulk::BulkAction},
    },
    model::{RESULT_TOO_LONG, State, mask_json, old_and_new, parsed_or_text, refuse_stray_masks, unmask},
    store::Tx,
};

pub async fn edit(
    tx: &mut Tx,
    context: &UserCases,
    changed: &mut Changed,
    fields: Map<String, Value>,
    removed: &[String],
    by: &str,
) -> Result<()> {
    let mut case = changed.case.clone();
    let before = case.body.data.clone();
    let mut all = before.as_object().cloned().unwrap_or_default();
    all.retain(|name, _| !removed.contains(name));
    all.extend(fields);
    let mut data = Value::Object(all);
    unmask(&mut data, &before)?;
    if !case.definition.mask {
        refuse_stray_masks(&data, &before)?;
    }
    case.set_data(data)?;
    let names = changed_fields(&before, &case.body.data);
    ensure!(!names.is_empty(), "its data is so already");
    case.results().retain(|name| !removed.contains(name));
    let lines = old_and_new(&before, &case.body.data);
    case.note(tx.now(), format!("edited {}", lines.join("; ")), Some(by));
    changed.details.extend(lines);
    let added = names.iter().filter(|name| before.get(name).is_none());
    changed.warnings.extend(added.map(|name| format!("It has no field {name}, which is added.")));
    if let Some(step) = changed.case.step() {
        case.count_again(&context.config, step, tx.now())?;
    }
    edit_task(tx, context, &case, changed).await?;
    changed.needs_second_person = changed.case.is_approved(&context.config) || case.is_approved(&context.config);
    let Carried { mut cases, warnings, .. } = Carried::from_case(tx, context, case, &before, by).await?;
    changed.warnings.extend(warnings);
    changed.case = cases.remove(0);
    changed.needs_second_person |= cases.iter().any(|case| case.is_approved(&context.config));
    changed.relatives = cases;
    Ok(())
}

/// The record of its step has the data as its payload, and must not run with the old.
async fn edit_task(tx: &mut Tx, context: &UserCases, case: &LoadedCase, changed: &mut Changed) -> Result<()> {
    let task = case.task().filter(|_| !case.row.status.is_resolved());
    let Some((ticket, old)) = records::with_payloads(tx, task).await?.pop() else { return Ok(()) };
    let Ticket { id, state, .. } = ticket;
    if matches!(state, State::Completed | State::Skipped) || ticket.has_cause(RESULT_TOO_LONG) {
        ensure!(case.row.progress.is_strict || ticket.edits == 0, "it has yet to take in the edit of record {id}");
        changed.warnings.push(match state {
            State::Skipped => format!("Record {id} was skipped. A retry of the case does its step with the new data."),
            _ => format!("Record {id} has run with the old values, and does not run again."),
        });
        return Ok(());
    } else if state == State::Running {
        bail!("record {id} is running with its data; try again when that has ended");
    } else if ticket.has_been_tried() && !BulkAction::Retry.applies(&ticket) {
        bail!("record {id} has been tried with its data, and is to be tried again; hold that first");
    }
    changed.details.push(match ticket.has_been_tried() {
        true => format!("Record {id} takes the new data. It still needs a retry."),
        false => format!("Record {id} has not run yet, and takes the new data."),
    });
    if context.may_have_had_effect(&ticket) {
        changed.repeats.push(format!("Record {id} may have taken effect, and a retry now sends it with a new key."));
    }
    let mut new = case.body.data.clone();
    if context.config.queue(&ticket.queue).mask {
        mask_json(&mut new);
    }
    let edit = RecordEdit { ticket, case: Some(case.row.id), old: parsed_or_text(&old), new };
    changed.edit = Some(edit);
    Ok(())
}
