//! Cancelling records, running ones too.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use tokio::time::sleep;

use super::{command::ActionCommand, context::ActionContext};
use crate::{
    engine::{
        EngineTx, Ticket,
        records::{self, cancel},
    },
    model::{Done, Intent, Plan, RecordId, RecordKind, State, counted, thousands},
    service::Service,
    store::Db,
};

/// A command has five seconds to end by itself.
const TIMEOUT: Duration = Duration::from_secs(15);
const IF_RUNNING: &str =
    "A running command or statement is ended. What a command or a call has done by then stays done.";
const IF_TASK: &str =
    "A case takes its cancelled record as a failed step, and follows that step's on_failed if it has one.";

#[derive(clap::Args)]
struct CancelArgs {
    #[arg(value_name = "ID", required = true)]
    ids: Vec<RecordId>,
}

pub fn commands() -> Vec<ActionCommand> {
    let about = "Cancel records that wait or run; a running command or statement is ended";
    let command = ActionCommand::new("record", "cancel", |CancelArgs { ids }| Intent::CancelRecords(ids));
    vec![command.help(about, &["1042 --reason INC-2291"])]
}

pub async fn plan(service: &Service, mut plan: Plan, ids: Vec<RecordId>) -> Result<Plan> {
    let mut tx = service.db.read().await?;
    let tickets = Vec::from_iter(records::by_ids(&mut tx, &ids).await?.into_iter().map(|row| row.ticket));
    for id in &ids {
        let ticket = tickets.iter().find(|row| row.id == *id).with_context(|| format!("there is no record {id}"))?;
        ensure!(ticket.kind != RecordKind::Visa, "record {id} is an item of Visa's; hold or dismiss it instead");
        let status = ticket.status();
        ensure!(cancel::applies(ticket), "record {id} is {status}; only one that runs or waits can be cancelled");
    }
    plan.warnings.extend(tickets.iter().any(|ticket| ticket.state == State::Running).then(|| IF_RUNNING.into()));
    plan.warnings.extend(tickets.iter().any(|ticket| ticket.kind == RecordKind::Task).then(|| IF_TASK.into()));
    plan.warnings.extend(service.case_types.describe_giving_up(&mut tx, &ids).await?);
    plan.details.push("Nothing is deleted, and a cancelled record can still be retried.".into());
    drop(tx);
    plan.records = tickets.iter().map(Ticket::seen).collect();
    plan.details.extend(super::choice::named(service, &plan.records).await?);
    Ok(Plan { title: format!("Cancel {}", counted(tickets.len() as i64, "record")), ..plan })
}

pub async fn perform(context: ActionContext<'_>) -> Result<Done> {
    let db = &context.service.db;
    let started = Instant::now();
    let ids = context.plan.record_ids();
    let signature = context.reason.map_or_else(|| context.by.into(), |reason| format!("{}: {reason}", context.by));
    let mut tx = begin(db, &ids).await?;
    let shown = HashMap::<_, _>::from_iter(context.plan.records.iter().map(|seen| (seen.0, *seen)));
    let mut taken = Vec::new();
    for ticket in tx.lock_tickets(Ticket::by_ids(ids.iter().copied())).await? {
        let id = ticket.id;
        ensure!(ticket.edits == shown[&id].3, "nothing was changed: record {id} has been edited since this was shown");
        taken.extend(cancel::applies(&ticket).then_some(shown[&id]));
    }
    cancel::ask(&mut tx, &ids, &signature).await?;
    let target = Vec::from_iter(ids.iter().map(RecordId::to_string)).join(", ");
    let entry = context.log_taking(&mut tx, "record cancel", &target, &taken).await?;
    tx.commit().await?;
    let states = loop {
        let states = records::states(&mut db.read().await?, &ids).await?;
        let running = states.iter().filter(|(_, state)| *state == State::Running).count() as i64;
        if running == 0 {
            break states;
        }
        ensure!(
            started.elapsed() < TIMEOUT,
            "the node of {} has not answered; each is cancelled when it does, or is found dead",
            counted(running, "record")
        );
        sleep(Duration::from_millis(50)).await;
        // Its statement may have taken SQLite's lock since.
        drop(begin(db, &ids).await?);
    };
    let cancelled = Vec::from_iter(states.iter().filter(|(_, state)| *state == State::Cancelled).map(|(id, _)| *id));
    context.correct_log(entry, &taken, &cancelled).await?;
    let changed = cancelled.len() as i64;
    let skipped = ids.len() as i64 - changed;
    let others = if skipped > 0 { format!("; {} had finished first", thousands(skipped)) } else { String::new() };
    let message = format!("Cancelled {}{others}", counted(changed, "record"));
    Ok(Done { changed: Some(changed), skipped: Some(skipped), ..Done::saying(message) })
}

/// On SQLite, one of these records may have the lock for its statement.
async fn begin(db: &Db, ids: &[RecordId]) -> Result<EngineTx> {
    let states = records::states(&mut db.read().await?, ids).await?;
    let _sign =
        db.call_off(Vec::from_iter(states.iter().filter(|(_, state)| *state == State::Running).map(|(id, _)| *id)));
    let tx = EngineTx::begin(db).await;
    db.end_call_off();
    Ok(tx?)
}
