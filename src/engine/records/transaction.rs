//! A write transaction that keeps the books: tallies, throughput and receipts commit with the changes they count.

use std::{
    collections::BTreeMap,
    ops::{Deref, DerefMut},
};

use futures_util::future::BoxFuture;

use super::ticket::StoredTicket;
use crate::{
    engine::{Ticket, cases::signals, counters::ledger::Ledger},
    model::{Priority, QueueName, RecordKind, RequeueId, State},
    store::{self, Db, Lock, Signal, StoreError, Tx, rows, sql},
};

/// SQLite uses `bq_tickets_set_aside` only while its conditions are spelt as they are there.
pub(in crate::engine) const MARK_OVERTAKEN: &str = "UPDATE bq_tickets SET overtaken = 1 WHERE id IN (
    SELECT t.id FROM @rows CROSS JOIN bq_tickets t
    WHERE (t.state = 'failed' OR t.state = 'investigate' OR t.state = 'shelved' OR t.state = 'dismissed'
        OR t.state = 'cancelled')
    AND coalesce(t.place, 0) >= 0 AND t.kind = 'message'
    AND t.queue = v.queue AND t.key = v.key AND t.id < v.id AND t.overtaken = 0)";

/// A record was changed by someone else first; above all, its claim was taken from a node that seemed dead.
#[derive(Debug, thiserror::Error)]
#[error("the record has been taken over by someone else")]
pub struct Stale;

/// The work is not to blame for it: it was taken over, or our database failed for another reason than its values.
pub fn is_our_fault(error: &anyhow::Error) -> bool {
    error.is::<Stale>() || error.downcast_ref::<StoreError>().is_some_and(|error| !error.is_the_values())
}

pub struct EngineTx {
    tx: Tx,
    pub(in crate::engine) ledger: Ledger,
    /// The queue whose worker this is. It goes on to claim, so what it makes ready there needs no signal.
    pub(in crate::engine) settling: Option<QueueName>,
    /// The [turn](Ticket::turn) of each record that it has made ready there.
    pub(in crate::engine) readied: Vec<(i64, i64)>,
    /// Completed, failed again and skipped.
    receipts: BTreeMap<RequeueId, [i64; 3]>,
}

crate::model::proved_once!(EngineTx: Send { tx, ledger, settling, readied, receipts });

impl EngineTx {
    pub async fn begin(db: &Db) -> store::Result<Self> {
        let tx = db.write().await?;
        Ok(Self { tx, ledger: Ledger::default(), settling: None, readied: Vec::new(), receipts: BTreeMap::new() })
    }

    /// Take this before loading the tickets that are to be saved.
    pub async fn lock_lane(&mut self, queue: &QueueName, lane: i64, mode: Lock) -> store::Result<()> {
        self.tx.lock(&format!("lane {lane} {queue}"), mode).await
    }

    /// Writes tickets as they stand, new or changed. Fails with [`Stale`] if one is no longer as it was loaded.
    pub(in crate::engine) async fn write(&mut self, mut tickets: Vec<Ticket>) -> anyhow::Result<()> {
        let now = self.now();
        for ticket in &mut tickets {
            self.ledger.count(ticket);
            if let Some(requeue) = ticket.requeue.take_if(|_| !ticket.state.is_unfinished()) {
                let outcomes = [State::Completed, State::Failed];
                let column = outcomes.iter().position(|state| *state == ticket.state).unwrap_or(outcomes.len());
                self.receipts.entry(requeue).or_default()[column] += 1;
            }
            match ticket.state {
                State::Ready if self.settling.as_ref() != Some(&ticket.queue) => {
                    self.tx.signal(Signal::Ready(ticket.queue.clone()))
                }
                State::Ready => self.readied.push(ticket.turn()),
                State::Delayed => self.tx.signal(Signal::Changed),
                _ => {}
            }
        }
        let new = rows!(tickets.iter().filter(|t| t.stored.is_none()), |t| {
            id: t.id, kind: t.kind, queue: t.queue, lane: t.lane, key: t.key, rank: t.rank, place: t.place(),
            state: t.state, run_at: t.run_at, attempts: t.attempts, cause: t.cause, error: t.error,
            after_case: t.after_case, deadline: t.deadline, weight: t.weight, nice: -t.priority.0,
        });
        let columns = "id, kind, queue, lane, key, rank, place, state, run_at, attempts, cause, error, after_case, deadline, weight, nice";
        let insert = format!(
            "INSERT INTO bq_tickets ({columns}, tries, crashes, updated_at) SELECT {columns}, 0, 0, $1 FROM @rows"
        );
        self.tx.execute(sql!(insert, now).with(new)).await?;

        let changed: Vec<_> = tickets.iter().filter_map(|t| Some((t, t.stored.as_ref()?))).collect();
        let update =
            "UPDATE bq_tickets AS t SET place = v.place, state = v.state, run_at = v.run_at, attempts = v.attempts,
                tries = v.tries, crashes = v.crashes, claim = NULL, reach = NULL, cancel = NULL, cause = v.cause, error = v.error, note = v.note,
                after_case = v.after_case, requeue_id = v.requeue_id, updated_at = $1,
                nice = CASE WHEN v.nice < t.nice OR t.nice = $2 THEN v.nice ELSE t.nice END,
                rejoined = CASE WHEN t.place IS NULL AND v.place IS NOT NULL THEN 1 ELSE t.rejoined END,
                result = CASE WHEN v.claim IS NULL AND v.attempts = t.attempts THEN t.result ELSE v.result END
            FROM @rows WHERE t.id = v.id AND t.state || '' = v.was AND coalesce(t.claim, 0) = coalesce(v.claim, 0)
                AND t.edits = v.edits AND t.updated_at = coalesce(v.read_at, t.updated_at)";
        // A ready record that ran under another's claim may have lost its turn meanwhile, and had it back.
        let is_unclaimed = |stored: &StoredTicket| self.settling.is_some() && stored.state == State::Ready;
        let rows = rows!(&changed, |(t, stored)| {
            id: t.id, was: stored.state, claim: stored.claim, edits: t.edits, place: t.place(), state: t.state, run_at: t.run_at,
            attempts: t.attempts, tries: t.tries, crashes: t.crashes, cause: t.cause, error: t.error, note: t.note,
            after_case: t.after_case, requeue_id: t.requeue, result: t.result.as_ref().map(|result| &result.kept),
            nice: -t.priority.0, read_at: is_unclaimed(stored).then_some(t.updated_at),
        });
        if self.tx.execute(sql!(update, now, -Priority::UNKNOWN.0).with(rows)).await? != changed.len() {
            return Err(Stale.into());
        }
        let is_news = |(t, stored): &&(&Ticket, &StoredTicket)| {
            t.kind == RecordKind::Task && !(t.state.is_unfinished() && stored.state.is_unfinished())
        };
        signals::of_records(&mut self.tx, changed.iter().filter(is_news).map(|(t, _)| t.id).collect()).await?;
        let done_steps: Vec<_> =
            tickets.into_iter().filter(|t| t.kind == RecordKind::Step && !t.state.is_unfinished()).collect();
        Ok(self.erase(&done_steps).await.map(drop)?)
    }

    /// Deletes finished records, which the tallies go on counting as pruned. The lane's lock must be held.
    pub async fn delete(&mut self, tickets: &[Ticket]) -> anyhow::Result<()> {
        tickets.iter().for_each(|ticket| self.ledger.count_pruned(ticket));
        self.mark_overtaken(tickets).await?;
        if self.erase(tickets).await? == tickets.len() { Ok(()) } else { Err(Stale.into()) }
    }

    /// A retry must know that these have gone before an older record of their key, also once they are deleted.
    async fn mark_overtaken(&mut self, deleted: &[Ticket]) -> store::Result<()> {
        let mut latest = BTreeMap::new();
        for ticket in deleted.iter().filter(|t| t.kind == RecordKind::Message && t.state == State::Completed) {
            if let Some(key) = ticket.line() {
                let id = latest.entry((&ticket.queue, key)).or_insert(ticket.id);
                *id = ticket.id.max(*id);
            }
        }
        let latest = rows!(latest, |((queue, key), id)| { id: id, queue: queue, key: key });
        self.tx.execute(sql!(MARK_OVERTAKEN).with(latest)).await.map(drop)
    }

    async fn erase(&mut self, tickets: &[Ticket]) -> store::Result<usize> {
        let mut erased = 0;
        for (table, column) in
            [("bq_attempts", "record_id"), ("bq_outputs", "record_id"), ("bq_records", "id"), ("bq_tickets", "id")]
        {
            let delete = sql!(format!("DELETE FROM {table} WHERE {column} IN (SELECT id FROM @rows)"));
            erased = self.tx.execute(delete.with(rows!(tickets, |ticket| { id: ticket.id }))).await?;
        }
        Ok(erased)
    }

    /// For the reports: an assignment that has a service level was left, in time or not.
    pub fn count_level(&mut self, assignment: String, met: bool) {
        self.ledger.levels.entry(assignment).or_default()[usize::from(!met)] += 1;
    }

    pub async fn roll_back(self) -> store::Result<()> {
        self.tx.roll_back().await
    }

    pub async fn commit(self) -> store::Result<()> {
        self.close_books().await?.commit().await
    }

    pub async fn commit_and_give_way(self) -> store::Result<()> {
        self.close_books().await?.commit_and_give_way().await
    }

    /// The shared rows are written last and in one order, so they are locked briefly and cannot deadlock.
    fn close_books(mut self) -> BoxFuture<'static, store::Result<Tx>> {
        Box::pin(async move {
            for (id, [completed, failed_again, skipped]) in self.receipts {
                let add = "UPDATE bq_bulk_operations SET completed = completed + $2, failed_again = failed_again + $3,
                       skipped = skipped + $4 WHERE id = $1";
                self.tx.execute(sql!(add, id, completed, failed_again, skipped)).await?;
            }
            self.ledger.write(&mut self.tx).await?;
            Ok(self.tx)
        })
    }
}

impl Deref for EngineTx {
    type Target = Tx;

    fn deref(&self) -> &Tx {
        &self.tx
    }
}

impl DerefMut for EngineTx {
    fn deref_mut(&mut self) -> &mut Tx {
        &mut self.tx
    }
}
