//! Records that are to take an action on a case. One whose case has not got there yet sleeps until it has.

use anyhow::Result;

use crate::{
    engine::{EngineTx, Ticket},
    model::{CaseId, QueueName, RecordId, State, Time},
    store::{self, Tx, rows, sql},
};

/// When the event of `r` and `t` happened: when it was queued, or the later time that it was queued for.
const EVENT_TIME: &str =
    "CASE WHEN t.attempts = 0 AND t.note IS NULL AND t.run_at > r.created_at THEN t.run_at ELSE r.created_at END";
const UNFINISHED: &str = "('parked', 'held', 'blocked', 'delayed', 'ready', 'running')";

pub struct Sleeper<'a> {
    pub key: &'a str,
    pub record: RecordId,
    pub since: Time,
    /// The case that can no longer offer its action.
    pub stuck_on: Option<CaseId>,
}

/// Takes these records off the list. Gives since when each has waited, and the case that ended without it.
pub async fn take(
    tx: &mut Tx,
    name: &str,
    records: impl Iterator<Item = (&str, RecordId)>,
) -> store::Result<Vec<(RecordId, (Time, Option<CaseId>))>> {
    let delete = "DELETE FROM bq_early_records WHERE (name, key, record_id) IN (SELECT $1, key, id FROM @rows) RETURNING record_id, since, ended";
    tx.all(sql!(delete, name).with(rows!(records, |(key, id)| { key: key, id: id }))).await
}

pub async fn add(tx: &mut Tx, name: &str, records: &[Sleeper<'_>]) -> store::Result<()> {
    let rows = rows!(records, |one| {
        key: one.key, name: name, record_id: one.record, since: one.since, stuck_on: one.stuck_on,
    });
    tx.execute(rows.insert_into("bq_early_records")).await.map(drop)
}

/// For each type and key whose case has news for its events, or has ended as the case given.
pub async fn wake(tx: &mut EngineTx, cases: impl Iterator<Item = (&str, &str, Option<CaseId>)>) -> Result<()> {
    let update = "UPDATE bq_early_records SET ended = coalesce(ended, v.id), stuck_on = NULL FROM @rows
                  WHERE name = v.of_type AND key = v.wanted RETURNING record_id";
    let ids: Vec<RecordId> =
        tx.all(sql!(update).with(rows!(cases, |(name, key, ended)| { wanted: key, of_type: name, id: ended }))).await?;
    let mut tickets = tx.lock_tickets(Ticket::by_ids(ids)).await?;
    tickets.retain(|ticket| matches!(ticket.state, State::Delayed | State::Blocked | State::Held));
    let now = tx.now();
    tickets.iter_mut().for_each(|ticket| ticket.run_at = Some(now));
    tx.save(tickets).await
}

/// Those that wait in vain: each with its type, its case and its note.
pub async fn stuck(tx: &mut Tx, max: usize) -> store::Result<Vec<(String, RecordId, CaseId, Option<String>)>> {
    let select = format!(
        "SELECT e.name, e.record_id, e.stuck_on, t.note FROM bq_early_records e CROSS JOIN bq_tickets t
         WHERE e.stuck_on > '' AND t.id = e.record_id AND t.state || '' IN {UNFINISHED} LIMIT $1"
    );
    tx.all(sql!(select, max)).await
}

pub async fn event_times(tx: &mut Tx, ids: &[RecordId]) -> store::Result<Vec<(RecordId, Time)>> {
    let select = format!(
        "SELECT t.id, {EVENT_TIME} FROM @rows CROSS JOIN bq_tickets t CROSS JOIN bq_records r WHERE t.id = v.id AND r.id = v.id"
    );
    tx.all(sql!(select).with(rows!(ids, |id| { id: id }))).await
}

/// For each of these keys, its first unfinished record on the queue, with the time of its event.
pub async fn first_events(
    tx: &mut Tx,
    queue: &QueueName,
    keys: &[&str],
) -> store::Result<Vec<(String, RecordId, Time)>> {
    let select = format!(
        "SELECT v.key, t.id, {EVENT_TIME} FROM @rows CROSS JOIN bq_tickets t CROSS JOIN bq_records r
         WHERE r.id = t.id AND t.id = (SELECT l.id FROM bq_tickets l WHERE l.queue = $1 AND l.key = v.key
             AND l.place IS NOT NULL AND l.state || '' IN {UNFINISHED} AND l.after_case IS NULL ORDER BY l.place LIMIT 1)"
    );
    tx.all(sql!(select, queue).with(rows!(keys, |key| { key: key }))).await
}
