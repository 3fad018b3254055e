//! A requeue after it was ordered: its receipt, and cancelling or bringing forward what is left of it.

use std::collections::HashMap;

use anyhow::{Context, Result};

use super::{before_requeue::BeforeRequeue, bulk, replays};
use crate::{
    engine::{BATCH, EngineTx, Ticket},
    model::{AuditId, Cause, QueueName, RecordId, RequeueId, RequeueReceipt, Seen, State},
    store::{self, Db, Lock, Tx, audit, from_row, rows, sql},
};

from_row!(RequeueReceipt { id, by, at, what, total, pending, completed, failed_again, skipped, not_before, rate });

const SELECT: &str = "SELECT id, ordered_by, at, what, total, total - completed - failed_again - skipped - passed_over,
    completed, failed_again, skipped + passed_over, not_before, rate FROM bq_bulk_operations WHERE action IN ('retry', 'replay')";

/// Newest first.
pub async fn receipts(tx: &mut Tx, limit: usize) -> store::Result<Vec<RequeueReceipt>> {
    tx.all(sql!(format!("{SELECT} ORDER BY id DESC LIMIT $1"), limit)).await
}

pub async fn receipt(tx: &mut Tx, id: RequeueId) -> Result<RequeueReceipt> {
    let receipt = tx.optional(sql!(format!("{SELECT} AND id = $1"), id)).await?;
    receipt.with_context(|| format!("there is no requeue {id}; `batchq requeues` shows the requeues"))
}

async fn audit_entry(tx: &mut Tx, id: RequeueId) -> store::Result<Option<AuditId>> {
    tx.one(sql!("SELECT audit_entry FROM bq_bulk_operations WHERE id = $1", id)).await
}

pub async fn is_replay(tx: &mut Tx, id: RequeueId) -> store::Result<bool> {
    tx.exists(sql!("SELECT 1 FROM bq_bulk_operations WHERE id = $1 AND action = 'replay'", id)).await
}

/// A part of its records, as a cancel would leave them. `None` after the last part.
async fn members(tx: &mut Tx, id: RequeueId, entry: AuditId, part: usize) -> store::Result<Option<Vec<Seen>>> {
    let Some(records) = audit::records(tx, entry, part).await? else { return Ok(None) };
    if !is_replay(tx, id).await? {
        return Ok(Some(records));
    }
    let replays = replays::of(tx, &Vec::from_iter(records.iter().map(|seen| seen.0))).await?;
    Ok(Some(replays.into_iter().map(|(_, replay, _)| Seen(replay, State::Cancelled, 0, 0)).collect()))
}

/// Those of its records that it has not yet tried.
pub async fn untried(tx: &mut Tx, id: RequeueId) -> store::Result<Vec<Seen>> {
    let mut untried = Vec::new();
    let Some(entry) = audit_entry(tx, id).await? else { return Ok(untried) };
    for part in 0.. {
        let Some(records) = members(tx, id, entry, part).await? else { break };
        let tickets: Vec<Ticket> = tx.all(Ticket::by_ids(records.iter().map(|seen| seen.0))).await?;
        untried.extend(tickets.iter().filter(|ticket| ticket.requeue == Some(id)).map(Ticket::seen));
    }
    Ok(untried)
}

#[derive(Clone, Copy, PartialEq)]
pub enum RequeueChange {
    /// Its records go back to where it found them.
    Cancel,
    Hurry,
}

/// Changes the records that it has not yet tried, and gives their ids. It can be cut off and repeated.
/// In the `waiting` queues, a failure holds its key.
pub async fn change(db: &Db, id: RequeueId, change: RequeueChange, waiting: &[QueueName]) -> Result<Vec<RecordId>> {
    while bulk::carry_on(db, id).await? > 0 {}
    let entry = audit_entry(&mut db.read().await?, id).await?;
    let entry = entry.context("an earlier release ordered it, and kept no list of its records; hold them instead")?;
    let mut changed = Vec::new();
    for part in 0.. {
        let Some(records) = members(&mut db.read().await?, id, entry, part).await? else { break };
        for records in records.chunks(BATCH) {
            changed.extend(change_some(db, id, change, waiting, records).await?);
        }
    }
    if change == RequeueChange::Hurry {
        let mut tx = db.write().await?;
        tx.execute(sql!("UPDATE bq_bulk_operations SET not_before = NULL WHERE id = $1", id)).await?;
        tx.signal(store::Signal::Changed);
        tx.commit().await?;
    }
    Ok(changed)
}

async fn change_some(
    db: &Db,
    id: RequeueId,
    change: RequeueChange,
    waiting: &[QueueName],
    records: &[Seen],
) -> Result<Vec<RecordId>> {
    let mut tx = EngineTx::begin(db).await?;
    let before = HashMap::<_, _>::from_iter(records.iter().map(|seen| (seen.0, *seen)));
    tx.lock(&format!("order {id}"), Lock::Exclusive).await?;
    let mut tickets = tx.lock_tickets(Ticket::by_ids(before.keys().copied())).await?;
    tickets.retain(|ticket| {
        ticket.requeue == Some(id) && ticket.state.is_waiting() && ticket.attempts == before[&ticket.id].2
    });
    let changed = Vec::from_iter(tickets.iter().map(|ticket| ticket.id));
    let mut kept = BeforeRequeue::read(&mut tx, &tickets).await?;
    if change == RequeueChange::Hurry {
        for ticket in &mut tickets {
            let own_time = kept.remove(&ticket.id).and_then(|kept| kept.own_time);
            ticket.run_at = ticket.run_at.min(own_time.max(Some(tx.now())));
            ticket.state = if ticket.state == State::Delayed { State::Blocked } else { ticket.state };
        }
    } else {
        let last = "SELECT a.record_id, a.cause, a.error FROM @rows CROSS JOIN bq_attempts a
            WHERE a.id = (SELECT max(id + 0) FROM bq_attempts WHERE record_id = v.id)";
        let last: Vec<(RecordId, (Cause, String))> =
            tx.all(sql!(last).with(rows!(&tickets, |ticket| { id: ticket.id }))).await?;
        let mut last = HashMap::<_, _>::from_iter(last);
        let note = format!("requeue {id} was cancelled");
        for ticket in &mut tickets {
            let kept = kept.remove(&ticket.id).unwrap_or_default();
            ticket.state = before[&ticket.id].1;
            ticket.requeue = None;
            ticket.run_at = kept.own_time;
            // Its key's later records have waited for it, and go on doing so.
            ticket.holds_key = waiting.contains(&ticket.queue);
            let unknown = || (ticket.state == State::Failed).then(|| ("requeue-cancelled".into(), note.clone()));
            (ticket.cause, ticket.error) = last.remove(&ticket.id).or_else(unknown).unzip();
            ticket.note = Some(match kept.note {
                Some(own) => own,
                None if ticket.state == State::Cancelled => format!("{}({note})", Ticket::CALLED_OFF),
                None => note.clone(),
            });
        }
        tx.execute(sql!("UPDATE bq_bulk_operations SET skipped = skipped + $2 WHERE id = $1", id, changed.len()))
            .await?;
    }
    tx.save(tickets).await?;
    tx.commit().await?;
    Ok(changed)
}
