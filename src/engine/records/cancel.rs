//! Cancelling records. One that waits is cancelled at once. One that runs is ended by its own worker, which alone knows
//! whether it had finished first, and keeps its key's next record waiting until then. The request is stored meanwhile,
//! so however that attempt ends, no other starts.

use std::{collections::HashMap, time::Duration};

use anyhow::Result;
use futures_util::FutureExt;
use tokio::time::sleep;

use crate::{
    engine::{Claimed, EngineTx, Ticket, workers::group_commit::GroupCommit},
    model::{RecordId, State, storable},
    store::{self, Db, Tx, rows, sql},
};

const LOOK_EVERY: Duration = Duration::from_millis(500);

pub(in crate::engine) type Notes = HashMap<RecordId, String>;
/// Which of these records an operator wants ended.
pub(in crate::engine) type Looks = GroupCommit<Vec<RecordId>, Notes>;

pub fn applies(ticket: &Ticket) -> bool {
    let is_free = matches!(ticket.state, State::Running | State::Held) || ticket.waits_freely();
    is_free && ticket.kind.can_be_cancelled()
}

/// For an operator, who also wants a running attempt ended.
pub async fn ask(tx: &mut EngineTx, ids: &[RecordId], signature: &str) -> Result<()> {
    withdraw(tx, ids, &format!("{}{signature}", Ticket::CALLED_OFF)).await
}

/// For records whose case has ended. One that waits is cancelled; one that runs may finish, and is not tried again.
pub async fn withdraw(tx: &mut EngineTx, ids: &[RecordId], note: &str) -> Result<()> {
    let note = storable(note);
    let tickets = tx.lock_tickets(Ticket::by_ids(ids.iter().copied())).await?.into_iter().filter(applies);
    let (mut running, mut waiting): (Vec<_>, Vec<_>) = tickets.partition(|ticket| ticket.state == State::Running);
    for ticket in &mut waiting {
        ticket.end_as_cancelled(note.clone());
        ticket.after_case = None;
    }
    tx.save(waiting).await?;
    running.retain(|ticket| !ticket.cancel.as_deref().is_some_and(interrupts));
    Ok(tx.execute(rows!(&running, |ticket| { id: ticket.id, cancel: note }).update("bq_tickets", 1)).await.map(drop)?)
}

fn interrupts(note: &str) -> bool {
    note.starts_with(Ticket::CALLED_OFF)
}

/// The cancels that have been asked for since these were claimed.
pub(in crate::engine) async fn requests(tx: &mut Tx, ids: impl IntoIterator<Item = RecordId>) -> store::Result<Notes> {
    let select = "SELECT t.id, t.cancel FROM @rows CROSS JOIN bq_tickets t WHERE t.id = v.id AND t.cancel IS NOT NULL";
    Ok(tx.all(sql!(select).with(rows!(ids, |id| { id: id }))).await?.into_iter().collect())
}

/// For tickets that are being settled, with their lane locked. Those that have done their work cost no statement.
pub(in crate::engine) async fn heed(tx: &mut Tx, tickets: impl Iterator<Item = &mut Ticket>) -> store::Result<()> {
    let undone = Vec::from_iter(tickets.filter(|ticket| ticket.state.is_waiting() || ticket.state == State::Failed));
    let mut notes = requests(tx, Vec::from_iter(undone.iter().map(|ticket| ticket.id))).await?;
    for ticket in undone {
        ticket.cancel = notes.remove(&ticket.id);
        ticket.heed_cancel();
    }
    Ok(())
}

/// Returns when an operator wants one of these ended: with the notes that say so, or with none where the work must first
/// let go of SQLite's lock.
pub(in crate::engine) async fn asked_for(db: &Db, looks: &Looks, records: &[Claimed]) -> Notes {
    let ids = || records.iter().map(|record| record.ticket.id);
    if !records.iter().any(|record| record.ticket.kind.can_be_cancelled()) {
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
    let mut notes = async { requests(&mut db.read().await?, asks.concat()).await }.await.unwrap_or_default();
    notes.retain(|_, note| interrupts(note));
    asks.iter().map(|ids| ids.iter().filter_map(|id| notes.remove_entry(id)).collect()).collect()
}
