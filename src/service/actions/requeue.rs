//! Cancelling what is left of a requeue, or bringing it forward.

use anyhow::{Result, ensure};

use super::{command::ActionCommand, context::ActionContext};
use crate::{
    config::AfterFailure,
    engine::records::requeues::{self, RequeueChange},
    model::{Done, Intent, Plan, RequeueId, RequeueReceipt, counted},
    service::Service,
};

#[derive(clap::Args)]
struct RequeueArgs {
    id: RequeueId,
}

pub fn commands() -> Vec<ActionCommand> {
    vec![
        ActionCommand::new("requeue", "cancel", |RequeueArgs { id }| Intent::CancelRequeue(id))
            .help("Put the records that it has not yet tried back where it found them", &["12"]),
        ActionCommand::new("requeue", "run-now", |RequeueArgs { id }| Intent::HurryRequeue(id))
            .help("Start a scheduled requeue now", &["12"]),
    ]
}

pub async fn plan(service: &Service, plan: Plan, id: RequeueId, change: RequeueChange) -> Result<Plan> {
    let is_replay = requeues::is_replay(&mut service.db.read().await?, id).await?;
    let (verb, detail) = match change {
        RequeueChange::Cancel if is_replay => ("Cancel", "Those that it has not yet tried are cancelled."),
        RequeueChange::Cancel => ("Cancel", "Those that it has not yet tried go back to where it found them."),
        RequeueChange::Hurry => ("Bring forward", "It starts now. A pace that it has stays."),
    };
    let RequeueReceipt { what, pending, not_before, .. } = requeues::receipt(&mut service.db.read().await?, id).await?;
    ensure!(pending > 0, "requeue {id} has finished");
    ensure!(change == RequeueChange::Cancel || not_before > Some(service.db.now()), "requeue {id} has begun already");
    let title = format!("{verb} requeue {id}, with {} pending", counted(pending, "record"));
    let records = requeues::untried(&mut service.db.read().await?, id).await?;
    Ok(Plan { title, details: vec![what, detail.into()], records, ..plan })
}

pub async fn perform(context: ActionContext<'_>, id: RequeueId, change: RequeueChange) -> Result<Done> {
    let service = context.service;
    let is_replay = requeues::is_replay(&mut service.db.read().await?, id).await?;
    let (command, verb) = match change {
        RequeueChange::Cancel if is_replay => ("requeue cancel", "Cancelled"),
        RequeueChange::Cancel => ("requeue cancel", "Put back"),
        RequeueChange::Hurry => ("requeue run-now", "Brought forward"),
    };
    let untried = requeues::untried(&mut service.db.read().await?, id).await?;
    let mut tx = context.begin().await?;
    let entry = context.log_taking(&mut tx, command, &id.to_string(), &untried).await?;
    tx.commit().await?;
    let waiting = service.config.queues.iter().filter(|(_, queue)| queue.after_failure() == AfterFailure::Wait);
    let waiting = Vec::from_iter(waiting.map(|(name, _)| name.clone()));
    let changed = requeues::change(&service.db, id, change, &waiting).await?;
    context.correct_log(entry, &untried, &changed).await?;
    let changed = changed.len() as i64;
    let message = format!("{verb} {} of requeue {id}", counted(changed, "record"));
    Ok(Done { changed: Some(changed), ..Done::saying(message) })
}
