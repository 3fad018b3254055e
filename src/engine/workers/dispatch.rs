//! Waking workers, and letting records go when what they waited for has come.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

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
const EARLIEST: Time = Time(i64::MIN);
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
    let mut timers = TimerSearch::default();
    let mut look = async || {
        let mut tx = db.read().await?;
        for tally in tallies::in_state(&mut tx, State::Ready).await? {
            wake(&tally.queue);
        }
        let next = timers.next(&mut tx).await?;
        drop(tx);
        if let Some(from) = next.filter(|next| *next <= db.now()) {
            release_due_from(&db, from).await?;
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

/// Finds the time of the next delayed record. While anything holds a snapshot, PostgreSQL keeps those that have been let
/// go at the start of their index. A search from there is then made only now and then, and the others start near the
/// present.
#[derive(Default)]
struct TimerSearch {
    /// Where the next search starts, and until when that holds.
    shortcut: Option<(Time, Instant)>,
}

impl TimerSearch {
    /// For a transaction that has set a time and is slow to commit.
    const OVERLAP: Duration = Duration::from_secs(2);
    /// The searches from the start take at most one part in so many of the time.
    const SHARE: u32 = 20;

    async fn next(&mut self, tx: &mut Tx) -> store::Result<Option<Time>> {
        let started = Instant::now();
        let shortcut = self.shortcut.filter(|(_, until)| started < *until);
        let next = next_due_from(tx, shortcut.map_or(EARLIEST, |(from, _)| from)).await?;
        let until = shortcut.map_or_else(|| started + started.elapsed() * Self::SHARE, |(_, until)| until);
        let recent = tx.now() - Self::OVERLAP;
        self.shortcut = Some((next.map_or(recent, |next| next.min(recent)), until));
        Ok(next)
    }
}

pub(in crate::engine) async fn next_due(tx: &mut Tx) -> store::Result<Option<Time>> {
    next_due_from(tx, EARLIEST).await
}

async fn next_due_from(tx: &mut Tx, from: Time) -> store::Result<Option<Time>> {
    tx.one(sql!("SELECT min(run_at) FROM bq_tickets WHERE state = 'delayed' AND run_at >= $1", from)).await
}

pub(in crate::engine) async fn release_due(db: &Db) -> Result<usize> {
    release_due_from(db, EARLIEST).await
}

async fn release_due_from(db: &Db, from: Time) -> Result<usize> {
    let select = Ticket::matching("state = 'delayed' AND run_at BETWEEN $1 AND $2 ORDER BY run_at LIMIT $3");
    release(db, sql!(select, from, db.now(), BATCH)).await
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
