//! Cancelling records. One that waits is cancelled at once. One that runs is ended by its own worker, which alone knows
//! whether it had finished first, and keeps its key's next record waiting until then.

use std::{collections::HashMap, time::Duration};

use anyhow::Result;
use futures_util::FutureExt;
use tokio::time::sleep;

use super::{Claimed, Ticket, Txn, sharing::Errand};
use crate::{
    model::{RecordId, RecordKind, State, storable},
    store::{Db, rows},
};

const LOOK_EVERY: Duration = Duration::from_millis(500);

pub(super) type Notes = HashMap<RecordId, String>;
/// Which of these records an operator wants ended.
pub(super) type Looks = Errand<Vec<RecordId>, Notes>;

pub fn applies(ticket: &Ticket) -> bool {
    let is_free = matches!(ticket.state, State::Running | State::Held) || ticket.waits_freely();
    is_free && !matches!(ticket.kind, RecordKind::Visa | RecordKind::Step)
}

/// Gives the ids of those that still run.
pub async fn ask(tx: &mut Txn, ids: &[RecordId], signature: &str) -> Result<Vec<RecordId>> {
    let note = storable(&format!("{}{signature}", Ticket::CALLED_OFF));
    let tickets = tx.lock_tickets(Ticket::by_ids(ids.iter().copied())).await?.into_iter().filter(applies);
    let (running, mut waiting): (Vec<_>, Vec<_>) = tickets.partition(|ticket| ticket.state == State::Running);
    for ticket in &mut waiting {
        (ticket.state, ticket.note, ticket.run_at, ticket.after_case) =
            (State::Cancelled, Some(note.clone()), None, None);
    }
    tx.save(waiting).await?;
    tx.execute(rows!(&running, |ticket| { id: ticket.id, note: note }).update("bq_tickets", 1)).await?;
    Ok(running.iter().map(|ticket| ticket.id).collect())
}

/// Returns when an operator wants one of these ended: with the notes that say so, or with none where the work must first
/// let go of SQLite's lock.
pub(super) async fn asked_for(db: &Db, looks: &Looks, records: &[Claimed]) -> Notes {
    let ids = || records.iter().map(|record| record.ticket.id);
    if records.iter().all(|record| matches!(record.ticket.kind, RecordKind::Visa | RecordKind::Step)) {
        return std::future::pending().await;
    }
    // It goes on when the work ends, since a statement that is dropped midway costs its connection.
    let look = |asks| tokio::spawn(called_off(db.clone(), asks)).map(std::result::Result::unwrap_or_default);
    loop {
        sleep(LOOK_EVERY).await;
        let notes = looks.ask(ids().collect(), look).await.unwrap_or_default();
        if !notes.is_empty() || db.called_off().iter().any(|wanted| ids().any(|id| id == *wanted)) {
            return notes;
        }
    }
}

async fn called_off(db: Db, asks: Vec<Vec<RecordId>>) -> Vec<Notes> {
    // The work itself deals with an outage.
    let tickets: Vec<Ticket> =
        async { db.read().await?.all(Ticket::by_ids(asks.concat())).await }.await.unwrap_or_default();
    let asked = tickets.into_iter().filter(Ticket::is_called_off);
    let mut notes: Notes = asked.filter_map(|ticket| Some((ticket.id, ticket.note?))).collect();
    asks.iter().map(|ids| ids.iter().filter_map(|id| notes.remove_entry(id)).collect()).collect()
}

/// For records whose case has ended. One that waits is cancelled; one that runs may finish, and is not tried again.
pub async fn withdraw(tx: &mut Txn, ids: &[RecordId], note: &str) -> Result<()> {
    let tickets = tx.lock_tickets(Ticket::by_ids(ids.iter().copied())).await?;
    let mut waiting =
        Vec::from_iter(tickets.into_iter().filter(|ticket| applies(ticket) && ticket.state != State::Running));
    for ticket in &mut waiting {
        (ticket.state, ticket.note, ticket.run_at) = (State::Cancelled, Some(storable(note)), None);
    }
    tx.save(waiting).await
}
