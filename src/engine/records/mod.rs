//! Records: adding them, their order per key, and what operators do to them. This file reads them.

pub mod additions;
pub mod awaited;
pub mod backlog;
mod before_requeue;
pub mod bulk;
pub mod cancel;
pub(super) mod enqueue;
pub mod failures;
pub(super) mod line;
pub(super) mod locate;
pub mod outputs;
pub mod overtaking;
pub(super) mod priority;
pub mod replays;
pub mod requeues;
pub mod search;
pub(super) mod ticket;
pub(super) mod transaction;

use std::collections::HashMap;

use self::enqueue::TICKET_WEIGHT;
use super::{Ticket, counters::tallies::Tally};
use crate::{
    model::{Attempt, BatchId, CaseId, JsonSize, Provenance, QueueName, RecordId, State, Time},
    store::{self, Json, Tx, from_row, rows, sql},
};

/// For a check of the books.
pub const IDS: &str = "(SELECT id FROM bq_records)";

/// For a workload to join its own tables to.
pub const VIEW: &str =
    "(SELECT t.id, t.kind, t.state, t.requeue_id, r.page_id FROM bq_tickets t JOIN bq_records r ON r.id = t.id)";

pub struct StoredRecord {
    pub ticket: Ticket,
    pub case: Option<CaseId>,
    pub queued_by: Option<String>,
    pub access_group: Option<String>,
    pub created_at: Time,
    pub batch: Option<BatchId>,
    /// The record that it waits behind.
    pub leader: Option<RecordId>,
    pub came_from: Option<RecordId>,
    pub provenance: Option<Json<Provenance>>,
}

from_row!(StoredRecord { ticket, case, queued_by, access_group, created_at, batch, leader, came_from, provenance });
from_row!(Attempt { attempt, at, node, cause, error });

/// In the order of their ids, and without steps.
pub async fn by_ids(tx: &mut Tx, ids: &[RecordId]) -> store::Result<Vec<StoredRecord>> {
    let select = format!(
        "SELECT {}, r.case_id, r.queued_by, r.access_group, r.created_at, r.page_id,
             CASE WHEN t.state = 'blocked' THEN (SELECT l.id FROM bq_tickets l
                 WHERE l.queue = t.queue AND l.key = t.key AND l.place IS NOT NULL ORDER BY l.place LIMIT 1) END,
             r.came_from, r.provenance
         FROM @rows CROSS JOIN bq_tickets t CROSS JOIN bq_records r WHERE t.id = v.id AND r.id = v.id AND t.kind <> 'step'",
        Ticket::COLUMNS
    );
    let mut records: Vec<StoredRecord> = tx.all(sql!(select).with(rows!(ids, |id| { id: id }))).await?;
    records.sort_by_key(|record| record.ticket.id);
    Ok(records)
}

pub async fn with_payloads(
    tx: &mut Tx,
    ids: impl IntoIterator<Item = RecordId>,
) -> store::Result<Vec<(Ticket, String)>> {
    let select = format!(
        "SELECT {}, r.payload FROM @rows CROSS JOIN bq_tickets t CROSS JOIN bq_records r WHERE t.id = v.id AND r.id = v.id",
        Ticket::COLUMNS
    );
    tx.all(sql!(select).with(rows!(ids, |id| { id: id }))).await
}

pub async fn original_payload(tx: &mut Tx, id: RecordId) -> store::Result<Option<String>> {
    tx.one(sql!("SELECT original_payload FROM bq_records WHERE id = $1", id)).await
}

/// Its lane must be locked, so that it is not claimed meanwhile.
pub async fn edit(tx: &mut Tx, id: RecordId, payload: &str) -> anyhow::Result<()> {
    let size = JsonSize::of(payload);
    size.check()?;
    let update =
        "UPDATE bq_records SET original_payload = coalesce(original_payload, payload), payload = $2 WHERE id = $1";
    tx.execute(sql!(update, id, payload)).await?;
    let update = "UPDATE bq_tickets SET edits = edits + 1, weight = $2 WHERE id = $1";
    tx.execute(sql!(update, id, TICKET_WEIGHT + size.weight())).await?;
    Ok(())
}

/// Its result as JSON, and the records that followed from it.
pub async fn chain(tx: &mut Tx, id: RecordId) -> store::Result<(Option<String>, Vec<RecordId>)> {
    let result = tx.one(sql!("SELECT result FROM bq_tickets WHERE id = $1", id)).await?;
    let mut followers: Vec<RecordId> = tx.all(sql!("SELECT id FROM bq_records WHERE came_from = $1", id)).await?;
    followers.sort();
    Ok((result, followers))
}

/// The running records of these groups, steps among them, each with its case.
pub async fn running(tx: &mut Tx, tallies: &[Tally]) -> store::Result<Vec<(Ticket, Option<CaseId>)>> {
    let tickets = locate::running(tx, tallies).await?;
    Ok(with_origins(tx, tickets).await?.into_iter().map(|(ticket, case, _)| (ticket, case)).collect())
}

/// Each with its case, and the time at which it was queued.
async fn with_origins(tx: &mut Tx, tickets: Vec<Ticket>) -> store::Result<Vec<(Ticket, Option<CaseId>, Time)>> {
    let select = sql!("SELECT r.id, r.case_id, r.created_at FROM @rows CROSS JOIN bq_records r WHERE r.id = v.id");
    let found: Vec<(RecordId, (_, _))> = tx.all(select.with(rows!(&tickets, |ticket| { id: ticket.id }))).await?;
    let mut found = HashMap::<_, _>::from_iter(found);
    Ok(tickets.into_iter().filter_map(|ticket| found.remove(&ticket.id).map(|(case, at)| (ticket, case, at))).collect())
}

/// When the oldest record that a case still has was queued.
pub async fn first_queued(tx: &mut Tx, case: CaseId) -> store::Result<Option<Time>> {
    let select = "SELECT created_at FROM bq_records WHERE case_id BETWEEN $1 AND $1 ORDER BY case_id, id LIMIT 1";
    tx.optional(sql!(select, case)).await
}

/// For each of these keys that has had a record on the queue since then, the latest.
pub async fn since(
    tx: &mut Tx,
    queue: &QueueName,
    keys: &[&str],
    since: Time,
) -> store::Result<Vec<(String, RecordId)>> {
    let select = "SELECT v.key, (SELECT max(r.id + 0) FROM bq_records r WHERE r.key = v.key AND r.created_at > $2
                  AND (SELECT t.queue FROM bq_tickets t WHERE t.id = r.id) = $1) FROM @rows";
    let found: Vec<(String, Option<_>)> =
        tx.all(sql!(select, queue, since).with(rows!(keys, |key| { key: key }))).await?;
    Ok(found.into_iter().filter_map(|(key, id)| Some((key, id?))).collect())
}

/// With each one's result as JSON.
pub async fn with_results(
    tx: &mut Tx,
    ids: impl IntoIterator<Item = RecordId>,
) -> store::Result<Vec<(Ticket, Option<String>)>> {
    let select = format!("SELECT {}, t.result FROM @rows CROSS JOIN bq_tickets t WHERE t.id = v.id", Ticket::COLUMNS);
    tx.all(sql!(select).with(rows!(ids, |id| { id: id }))).await
}

pub async fn attempts(tx: &mut Tx, id: RecordId) -> store::Result<Vec<Attempt>> {
    tx.all(sql!("SELECT attempt, at, node, cause, error FROM bq_attempts WHERE record_id = $1 ORDER BY id", id)).await
}

pub async fn states(tx: &mut Tx, ids: &[RecordId]) -> store::Result<Vec<(RecordId, State)>> {
    let select = sql!("SELECT t.id, t.state FROM @rows CROSS JOIN bq_tickets t WHERE t.id = v.id");
    tx.all(select.with(rows!(ids, |id| { id: id }))).await
}

/// Whether the claim that this ticket was read with still holds.
pub async fn is_still_claimed(tx: &mut Tx, ticket: &Ticket) -> store::Result<bool> {
    tx.exists(sql!("SELECT 1 FROM bq_tickets WHERE id = $1 AND claim = $2", ticket.id, ticket.claim)).await
}

/// Whether any record of this key came in a batch.
pub async fn has_batched_key(tx: &mut Tx, key: &str) -> store::Result<bool> {
    tx.exists(sql!("SELECT 1 FROM bq_records WHERE key = $1 AND page_id + 0 IS NOT NULL LIMIT 1", key)).await
}

/// How many records of a key are unfinished, counting to `max`.
pub async fn line_length(tx: &mut Tx, queue: &QueueName, key: &str, max: usize) -> store::Result<usize> {
    let select = "SELECT id FROM bq_tickets WHERE queue = $1 AND key = $2 AND place IS NOT NULL LIMIT $3";
    Ok(tx.all::<RecordId>(sql!(select, queue, key, max)).await?.len())
}

/// How many of these have a record of their key with a higher rank that is already completed.
pub async fn overtaken(tx: &mut Tx, ids: impl IntoIterator<Item = RecordId>) -> store::Result<i64> {
    let select = "SELECT count(*) FROM @rows CROSS JOIN bq_tickets t WHERE t.id = v.id AND t.rank IS NOT NULL AND EXISTS (
                      SELECT 1 FROM bq_records r WHERE r.key = t.key AND (SELECT 1 FROM bq_tickets later WHERE later.id = r.id
                      AND later.queue || '' = t.queue AND later.state || '' = 'completed' AND later.rank > t.rank) = 1)";
    tx.one(sql!(select).with(rows!(ids, |id| { id: id }))).await
}

/// Those of these that another record has followed from.
pub async fn followed(tx: &mut Tx, ids: impl IntoIterator<Item = RecordId>) -> store::Result<Vec<RecordId>> {
    let select = "SELECT v.id FROM @rows WHERE (SELECT 1 FROM bq_records f WHERE f.came_from = v.id LIMIT 1) = 1";
    tx.all(sql!(select).with(rows!(ids, |id| { id: id }))).await
}

/// The queues that these are in, each with its lanes.
pub async fn lanes(tx: &mut Tx, ids: impl IntoIterator<Item = RecordId>) -> store::Result<Vec<(QueueName, i64)>> {
    let select = "SELECT DISTINCT t.queue, t.lane FROM @rows CROSS JOIN bq_tickets t WHERE t.id = v.id";
    tx.all(sql!(select).with(rows!(ids, |id| { id: id }))).await
}

/// For the first record of each group that waits or runs: its state, when it was queued, and when it last changed.
pub async fn firsts(tx: &mut Tx, tallies: &[Tally]) -> store::Result<Vec<(QueueName, State, Time, Time)>> {
    let groups = locate::groups(tallies, |tally| tally.state.is_waiting() || tally.state == State::Running);
    let tickets = locate::first(tx, &groups, 1).await?;
    let first = |(ticket, _, queued_at): (Ticket, _, _)| (ticket.queue, ticket.state, queued_at, ticket.updated_at);
    Ok(with_origins(tx, tickets).await?.into_iter().map(first).collect())
}

/// How many of a case's first `max` records are in each state.
pub async fn states_in(tx: &mut Tx, case: CaseId, max: i64) -> store::Result<Vec<(State, i64)>> {
    let select = "SELECT t.state, count(*) FROM (SELECT id FROM bq_records WHERE case_id = $1 ORDER BY id LIMIT $2) r
                  CROSS JOIN bq_tickets t WHERE t.id = r.id AND t.kind <> 'step' GROUP BY t.state";
    tx.all(sql!(select, case, max)).await
}

/// The cases that a queue's latest `max` failed records came from, and how many from each.
pub async fn failed_by_case(tx: &mut Tx, queue: &QueueName, max: i64) -> store::Result<Vec<(CaseId, i64)>> {
    let select =
        "SELECT r.case_id, count(*) FROM (SELECT id FROM bq_tickets WHERE queue = $1 AND state = (SELECT 'failed')
                      AND lane = 0 ORDER BY id + 0 DESC LIMIT $2) t
                  CROSS JOIN bq_records r WHERE r.id = t.id AND r.case_id || '' <> '' GROUP BY r.case_id";
    tx.all(sql!(select, queue, max)).await
}

/// The case, the subcase that it waits for, and so on down, each with the record that it waits for.
pub async fn awaited_by(tx: &mut Tx, case: CaseId) -> store::Result<Vec<(CaseId, Option<RecordId>)>> {
    let select = "WITH RECURSIVE down (id, task, awaits) AS (SELECT id, task, awaits FROM bq_cases WHERE id = $1 UNION
        SELECT c.id, c.task, c.awaits FROM down CROSS JOIN bq_cases c WHERE c.id = down.awaits AND c.parent || '' = down.id)
        SELECT id, task FROM down";
    tx.all(sql!(select, case)).await
}

/// Notes the case that has taken each of these as an event.
pub async fn keep_with(tx: &mut Tx, events: &[(RecordId, CaseId)]) -> store::Result<()> {
    tx.execute(rows!(events, |(id, case)| { id: id, kept_by: case }).update("bq_records", 1)).await.map(drop)
}

/// The first records of a queue that have this text in their payloads. It reads the whole queue.
pub async fn mentioning(tx: &mut Tx, queue: &QueueName, text: &str, max: usize) -> store::Result<Vec<RecordId>> {
    let mut select =
        sql!("SELECT r.id FROM bq_tickets t CROSS JOIN bq_records r WHERE t.queue = $1 AND r.id = t.id", queue);
    select.and_contains(&["r.payload"], text);
    select.push_with(" LIMIT ?", max);
    tx.all(select).await
}
