//! Mending a record's payload before a retry. The first payload is kept.

use std::collections::BTreeSet;

use anyhow::{Context, Result, anyhow, ensure};
use serde_json::Value;

use super::{command::ActionCommand, context::ActionContext};
use crate::{
    engine::{
        RecordEdit, Ticket,
        records::{self, bulk::BulkAction},
    },
    model::*,
    service::Service,
    store::Tx,
};

#[derive(clap::Args)]
struct EditArgs {
    id: RecordId,
    #[arg(value_name = "JSON", allow_negative_numbers = true)]
    payload: String,
}

pub fn commands() -> Vec<ActionCommand> {
    let about = "Replace the payload of a failed or held record, keeping the original";
    let command = ActionCommand::new("record", "edit", |EditArgs { id, payload }| Intent::Edit(id, payload, None));
    vec![command.help(about, &[r#"1042 '{"account":42}'"#])]
}

pub async fn plan(
    service: &Service,
    mut plan: Plan,
    id: RecordId,
    payload: String,
    opened: Option<Seen>,
) -> Result<Plan> {
    let mut tx = service.db.read().await?;
    if let Some(opened) = opened {
        let is_as_opened = tx.optional::<Ticket>(Ticket::by_ids([id])).await?.is_some_and(|now| now.is_as(opened));
        ensure!(is_as_opened, "record {id} has changed since the editor was opened; leave it, and press E again");
    }
    let edit = work_out(service, &mut tx, id, &payload).await?;
    for case_type in &service.case_types.0 {
        plan.warnings.extend(case_type.describe_edit(&mut tx, &edit).await?);
    }
    if let Some(case) = edit.case.filter(|_| edit.ticket.kind == RecordKind::Task) {
        plan.needs_second_person = service.user_cases.is_approved(&mut tx, case).await?;
    }
    plan.details.extend(super::choice::named(service, &[edit.ticket.seen()]).await?);
    plan.details.push(format!("It changes {}.", changes(&edit.old, &edit.new)));
    plan.details.extend(old_and_new(&edit.old, &edit.new));
    plan.details.push("The original is kept, and the record still needs a retry.".into());
    Ok(Plan { title: format!("Edit the payload of record {id}"), records: vec![edit.ticket.seen()], ..plan })
}

pub async fn perform(context: ActionContext<'_>, id: RecordId, payload: String) -> Result<Done> {
    let mut tx = context.begin().await?;
    let edit = work_out(context.service, &mut tx, id, &payload).await?;
    // An edit gives the record's requests a new key, so the receiver could act on the same payload twice.
    ensure!(edit.new != edit.old, "nothing was changed: record {id} has that payload already");
    for case_type in &context.service.case_types.0 {
        case_type.apply_edit(&mut tx, &edit, context.by).await?;
    }
    let locked = tx.lock_tickets(Ticket::by_ids([id])).await?.pop();
    let is_as_shown = |ticket: Ticket| context.plan.records.iter().all(|seen| ticket.is_as(*seen));
    ensure!(locked.is_some_and(is_as_shown), "record {id} has changed since this was shown");
    records::edit(&mut tx, id, &edit.new.to_string()).await?;
    let message = format!("Changed {} of record {id}; it still needs a retry", changes(&edit.old, &edit.new));
    Ok(Done { changed: Some(1), ..context.commit(tx, "record edit", &id.to_string(), &message).await? })
}

async fn work_out(service: &Service, tx: &mut Tx, id: RecordId, payload: &str) -> Result<RecordEdit> {
    let found = records::with_payloads(tx, [id]).await?.pop().filter(|(ticket, _)| ticket.kind != RecordKind::Step);
    let (ticket, old) = found.with_context(|| format!("there is no record {id}"))?;
    ensure!(ticket.kind != RecordKind::Visa, "record {id} is an item of Visa's, which cannot be edited");
    let status = ticket.status();
    let can_retry = BulkAction::Retry.applies(&ticket);
    ensure!(can_retry, "record {id} is {status}; only one that has failed or is held can be edited");
    JsonSize::of(payload).check().context("the payload is refused")?;
    let mut new = serde_json::from_str(payload).map_err(|error| anyhow!("the payload is not JSON: {error}"))?;
    let old = parsed_or_text(&old);
    unmask(&mut new, &old)?;
    if service.config.queue(&ticket.queue).mask {
        mask_json(&mut new);
    } else {
        refuse_stray_masks(&new, &old)?;
    }
    let case = records::by_ids(tx, &[id]).await?.pop().and_then(|record| record.case);
    Ok(RecordEdit { ticket, case, old, new })
}

/// Only names, since the audit log outlives the payloads.
fn changes(old: &Value, new: &Value) -> String {
    let (Some(before), Some(after)) = (old.as_object(), new.as_object()) else { return "the whole payload".into() };
    let names =
        BTreeSet::from_iter(before.keys().chain(after.keys()).filter(|name| before.get(*name) != after.get(*name)));
    if names.is_empty() { "nothing".into() } else { storable(&Vec::from_iter(names.into_iter().cloned()).join(", ")) }
}
