//! What keeps a key's records in order after one has failed: it holds the key, or a retry finds that it was overtaken.

use std::collections::{BTreeSet, HashMap, HashSet};

use anyhow::Result;

use crate::{
    engine::{BATCH, EngineTx, TaskState, Ticket},
    model::{QueueName, RecordId, RecordKind},
    store::{self, Db, Tx, rows, sql},
};

/// Counting stops at this many failed records, and at [`MAX_WAITING`] behind them, so that looking stays free.
const MAX_HOLDERS: usize = 1000;
pub const MAX_WAITING: i64 = 10_000;

const HOLDS: &str = "place >= 0 AND state IN ('failed', 'shelved')";

/// How many records of the queue wait behind one that has failed.
pub async fn waiting_in(tx: &mut Tx, queue: &QueueName) -> store::Result<i64> {
    tx.one(sql!(count_behind(&first_holders()), queue, MAX_HOLDERS, MAX_WAITING)).await
}

/// Queue `$1`, and no more than `$2`.
pub(in crate::engine) fn first_holders() -> String {
    format!("SELECT queue, key, place FROM bq_tickets WHERE queue = $1 AND {HOLDS} ORDER BY queue, id LIMIT $2")
}

/// The same, behind this one.
pub async fn waiting_behind(tx: &mut Tx, id: RecordId) -> store::Result<i64> {
    let holder = format!("SELECT queue, key, place FROM bq_tickets WHERE id = $1 AND {HOLDS} LIMIT $2");
    tx.one(sql!(count_behind(&holder), id, 1_i64, MAX_WAITING)).await
}

fn count_behind(holders: &str) -> String {
    format!(
        "SELECT count(*) FROM (SELECT 1 FROM ({holders}) AS h CROSS JOIN bq_tickets t WHERE t.queue = h.queue
         AND t.key = h.key AND t.place > h.place AND t.state || '' = 'blocked' LIMIT $3) AS behind"
    )
}

/// Those of these that would take effect after a later record of their key. A schedule's run is overtaken only by
/// another for its slot, and the other kinds have rules of their own.
pub async fn overtaken(tx: &mut Tx, tickets: &[Ticket]) -> store::Result<HashSet<RecordId>> {
    let left_line = tickets
        .iter()
        .filter(|ticket| ticket.kind == RecordKind::Message && !ticket.queue.is_schedule() && ticket.place().is_none());
    let left_line = Vec::from_iter(left_line.filter_map(|ticket| Some((ticket, ticket.line()?))));
    let lines = BTreeSet::from_iter(left_line.iter().map(|(ticket, key)| (&ticket.queue, *key)));
    let latest = "SELECT v.queue, v.key, (SELECT max(r.id + 0) FROM bq_records r WHERE r.key = v.key AND (
            SELECT 1 FROM bq_tickets t WHERE t.id = r.id AND t.queue || '' = v.queue
            AND t.state || '' IN ('completed', 'investigate', 'running')) = 1) FROM @rows";
    let latest = sql!(latest).with(rows!(lines, |(queue, key)| { queue: queue, key: key }));
    let latest = HashMap::<(QueueName, String), Option<RecordId>>::from_iter(tx.all(latest).await?);
    let marked = "SELECT t.id FROM @rows CROSS JOIN bq_tickets t WHERE t.id = v.id AND t.overtaken = 1";
    let marked: Vec<RecordId> = tx.all(sql!(marked).with(rows!(&left_line, |(ticket, _)| { id: ticket.id }))).await?;
    let passed = left_line.iter().filter(|(ticket, key)| {
        latest.get(&(ticket.queue.clone(), (*key).to_owned())).is_some_and(|latest| *latest > Some(ticket.id))
    });
    Ok(passed.map(|(ticket, _)| ticket.id).chain(marked).chain(run_again(tx, tickets).await?).collect())
}

/// The schedules' runs whose slots have been given another run, by `schedule run --for`.
async fn run_again(tx: &mut Tx, tickets: &[Ticket]) -> store::Result<Vec<RecordId>> {
    let runs = tickets.iter().filter(|ticket| ticket.queue.is_schedule());
    let select = "SELECT r.id FROM @rows CROSS JOIN bq_records r WHERE r.id = v.id AND (
        SELECT 1 FROM bq_records l WHERE l.key = r.key AND l.id + 0 > r.id AND l.payload = r.payload AND (
            SELECT 1 FROM bq_tickets t WHERE t.id = l.id AND t.queue || '' = v.queue AND t.lane + 0 = v.lane
            AND t.state || '' NOT IN ('failed', 'shelved', 'dismissed', 'cancelled')) = 1 LIMIT 1) = 1";
    tx.all(sql!(select).with(rows!(runs, |run| { id: run.id, queue: run.queue, lane: run.lane }))).await
}

/// Lets the failed records of queues that now have `after_failure = "continue"` out of their keys' lines.
pub(in crate::engine) async fn free_keys(db: Db, queues: Vec<QueueName>) -> Result<TaskState> {
    let select = format!(
        "SELECT {} FROM @rows CROSS JOIN bq_tickets t WHERE t.queue = v.wanted AND {HOLDS} LIMIT $1",
        Ticket::COLUMNS
    );
    let holders = sql!(select, BATCH).with(rows!(&queues, |queue| { wanted: queue }));
    if queues.is_empty() || db.read().await?.all::<Ticket>(holders.clone()).await?.is_empty() {
        return Ok(TaskState::Asleep);
    }
    let mut tx = EngineTx::begin(&db).await?;
    let mut tickets = tx.lock_tickets(holders).await?;
    tickets.iter_mut().for_each(|ticket| ticket.holds_key = false);
    tx.save(tickets).await?;
    tx.commit().await?;
    Ok(TaskState::Busy)
}
