//! Cancelling records, running ones too.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use tokio::time::sleep;

use super::action::{Action, Deed, Proposal};
use crate::{
    engine::{Ticket, Txn, cancel, records},
    model::{Done, RecordId, RecordKind, State, counted, thousands},
    service::Service,
    store::Db,
};

/// A command has five seconds to end by itself.
const PATIENCE: Duration = Duration::from_secs(15);

pub struct Cancel(pub Vec<RecordId>);

impl Action for Cancel {
    type Output = Done;

    async fn plan(&self, service: &Service) -> Result<Proposal> {
        let tickets = records::by_ids(&mut service.db.read().await?, &self.0).await?;
        for id in &self.0 {
            let ticket = &tickets
                .iter()
                .find(|row| row.ticket.id == *id)
                .with_context(|| format!("there is no record {id}"))?
                .ticket;
            ensure!(ticket.kind != RecordKind::Visa, "record {id} is an item of Visa's; hold or dismiss it instead");
            let status = ticket.status();
            ensure!(cancel::applies(ticket), "record {id} is {status}; only one that runs or waits can be cancelled");
        }
        let warnings = [
            (
                tickets.iter().any(|row| row.ticket.state == State::Running),
                "A running command or statement is ended. What a command or a call has done by then stays done.",
            ),
            (
                tickets.iter().any(|row| row.ticket.kind == RecordKind::Task),
                "A case takes its cancelled record as a failed step, and follows that step's on_failed if it has one.",
            ),
        ];
        let mut warnings =
            Vec::from_iter(warnings.iter().filter(|(holds, _)| *holds).map(|(_, text)| text.to_string()));
        warnings.extend(service.case_types.describe_giving_up(&mut service.db.read().await?, &self.0).await?);
        let title = format!("Cancel {}", counted(tickets.len() as i64, "record"));
        Ok(Proposal {
            records: tickets.iter().map(|row| row.ticket.seen()).collect(),
            warnings,
            ..Proposal::new(title, ["Nothing is deleted, and a cancelled record can still be retried.".into()])
        })
    }

    async fn perform(&self, service: &Service, deed: &Deed<'_>) -> Result<Done> {
        let (db, started, ids) =
            (&service.db, Instant::now(), Vec::from_iter(deed.proposal.records.iter().map(|seen| seen.0)));
        let signature = deed.reason.map_or_else(|| deed.by.into(), |reason| format!("{}: {reason}", deed.by));
        let mut tx = begin(db, &ids).await?;
        let shown = HashMap::<_, _>::from_iter(deed.proposal.records.iter().map(|seen| (seen.0, seen.3)));
        for ticket in tx.lock_tickets(Ticket::by_ids(ids.iter().copied())).await? {
            let id = ticket.id;
            ensure!(
                ticket.edits == shown[&id],
                "nothing was changed: record {id} has been edited since this was shown"
            );
        }
        cancel::ask(&mut tx, &ids, &signature).await?;
        let target = Vec::from_iter(ids.iter().map(RecordId::to_string)).join(", ");
        deed.commit(tx, "record cancel", &target, &deed.proposal.title).await?;
        let states = loop {
            let states = records::states(&mut db.read().await?, &ids).await?;
            let running = states.iter().filter(|(_, state)| *state == State::Running).count() as i64;
            if running == 0 {
                break states;
            }
            ensure!(
                started.elapsed() < PATIENCE,
                "the node of {} has not answered; each is cancelled when it does, or is found dead",
                counted(running, "record")
            );
            sleep(Duration::from_millis(50)).await;
            // Its statement may have taken SQLite's lock since.
            drop(begin(db, &ids).await?);
        };
        let changed = states.iter().filter(|(_, state)| *state == State::Cancelled).count() as i64;
        let skipped = ids.len() as i64 - changed;
        let others = if skipped > 0 { format!("; {} had finished first", thousands(skipped)) } else { String::new() };
        let message = format!("Cancelled {}{others}", counted(changed, "record"));
        Ok(Done { changed: Some(changed), skipped: Some(skipped), ..Done::saying(message) })
    }
}

/// On SQLite, one of these records may have the lock for its statement.
async fn begin(db: &Db, ids: &[RecordId]) -> Result<Txn> {
    let states = records::states(&mut db.read().await?, ids).await?;
    let _sign =
        db.call_off(Vec::from_iter(states.iter().filter(|(_, state)| *state == State::Running).map(|(id, _)| *id)));
    let tx = Txn::begin(db).await;
    db.end_call_off();
    Ok(tx?)
}
