//! Waking workers, and letting records go when what they waited for has come.

use std::{sync::Arc, time::Duration};

use anyhow::Result;
use tokio::{
    sync::{Notify, broadcast::error::RecvError, watch},
    time::{sleep, timeout},
};

use super::worker::Worker;
use crate::{
    engine::{BATCH, EngineTx, TaskState, Ticket, cluster::task::SLEEP, counters::tallies, records::awaited},
    model::{CaseId, QueueName, State, Time},
    store::{self, Db, Lock, Signal, Sql, Tx, sql},
};

/// Signals can be lost, so ready records are also looked for this often. On SQLite every commit is noticed.
const POLL: Duration = Duration::from_secs(1);
const MIN_PAUSE: Duration = Duration::from_millis(10);

pub(in crate::engine) async fn dispatch(db: Db, workers: watch::Receiver<Vec<Arc<Worker>>>) {
    let wake = |queue: &QueueName| {
        workers.borrow().iter().filter(|worker| worker.name == *queue).for_each(|worker| worker.wake.notify_one())
    };
    let mut signals = db.signals();
    let changed = Notify::new();
    let relay = async {
        loop {
            match signals.recv().await {
                Ok(Signal::Ready(queue)) => wake(&queue),
                Ok(Signal::Changed) | Err(RecvError::Lagged(_)) => changed.notify_one(),
                Err(RecvError::Closed) => return,
            }
        }
    };
    let longest = if db.dialect() == store::Dialect::Sqlite { SLEEP } else { POLL };
    let look = async || {
        let mut tx = db.read().await?;
        for tally in tallies::all(&mut tx).await?.iter().filter(|tally| tally.state == State::Ready) {
            wake(&tally.queue);
        }
        let next = next_due(&mut tx).await?;
        drop(tx);
        if next.is_some_and(|next| next <= db.now()) {
            release_due(&db).await?;
        }
        anyhow::Ok(next.map_or(longest, |next| next.since(db.now()).min(longest)))
    };
    let poll = async {
        loop {
            timeout(look().await.unwrap_or(POLL), changed.notified()).await.ok();
            sleep(MIN_PAUSE).await;
        }
    };
    tokio::join!(relay, poll, db.relay_signals());
}

pub(in crate::engine) async fn next_due(tx: &mut Tx) -> store::Result<Option<Time>> {
    tx.one(sql!("SELECT min(run_at) FROM bq_tickets WHERE state = 'delayed'")).await
}

pub(in crate::engine) async fn release_due(db: &Db) -> Result<usize> {
    let select = Ticket::matching("state = 'delayed' AND run_at <= $1 ORDER BY run_at LIMIT $2");
    release(db, sql!(select, db.now(), BATCH)).await
}

async fn release(db: &Db, select: Sql) -> Result<usize> {
    let mut tx = EngineTx::begin(db).await?;
    let count = tx.release(select).await?;
    tx.commit().await?;
    Ok(count)
}

impl EngineTx {
    /// The tickets that `select` finds, with their lanes locked so that they can be changed and saved.
    pub async fn lock_tickets(&mut self, select: Sql) -> store::Result<Vec<Ticket>> {
        let lane = |ticket: &Ticket| (ticket.queue.clone(), ticket.lane);
        let mut tickets: Vec<Ticket> = self.all(select.clone()).await?;
        if self.db().dialect() == store::Dialect::Postgres && !tickets.is_empty() {
            let lanes: std::collections::BTreeSet<_> = tickets.iter().map(lane).collect();
            for (queue, lane) in &lanes {
                self.lock_lane(queue, *lane, Lock::Exclusive).await?;
            }
            tickets = self.all(select).await?;
            tickets.retain(|ticket| lanes.contains(&lane(ticket)));
        }
        Ok(tickets)
    }

    /// Lets the tickets that `select` finds take their turn.
    pub async fn release(&mut self, select: Sql) -> Result<usize> {
        let mut tickets = self.lock_tickets(select).await?;
        for ticket in &mut tickets {
            // It has been due only since it was let go.
            let was_parked = ticket.state == State::Parked;
            ticket.run_at = ticket.run_at.max(was_parked.then(|| self.now()));
            (ticket.state, ticket.after_case) = (State::Blocked, None);
        }
        let count = tickets.len();
        self.save(tickets).await.map(|()| count)
    }
}

/// Releases the records that waited for a case that is now resolved.
pub(in crate::engine) async fn release_after_cases(db: Db) -> Result<TaskState> {
    let is_waiting = awaited::look(&db).await?;
    let cases = awaited_and_resolved(&mut db.read().await?).await?;
    for case in &cases {
        let select = Ticket::matching("after_case BETWEEN $1 AND $1 ORDER BY after_case, id LIMIT $2");
        release(&db, sql!(select, case, BATCH)).await?;
    }
    Ok(if is_waiting && cases.is_empty() { TaskState::Idle } else { TaskState::asleep_unless(!cases.is_empty()) })
}

pub(in crate::engine) async fn awaited_and_resolved(tx: &mut Tx) -> store::Result<Vec<CaseId>> {
    // Steps from case to case in the index, however many records wait for each.
    let resolved = "WITH RECURSIVE awaited (id) AS (
            SELECT min(after_case) FROM bq_tickets WHERE after_case IS NOT NULL
            UNION ALL
            SELECT (SELECT min(after_case) FROM bq_tickets WHERE after_case > awaited.id) FROM awaited WHERE id IS NOT NULL
        )
        SELECT id FROM awaited WHERE id IS NOT NULL
        AND NOT EXISTS (SELECT 1 FROM bq_cases c WHERE c.id = awaited.id AND c.resolved_at IS NULL)
        AND NOT EXISTS (SELECT 1 FROM bq_awaited_records a WHERE a.case_id = awaited.id)";
    tx.all(sql!(resolved)).await
}
