//! A replay is a new record with the payload of one that has completed, which stays as it is.

use std::collections::{BTreeSet, HashMap, HashSet};

use anyhow::Result;

use super::{by_ids, with_payloads};
use crate::{
    engine::{Destination, EngineTx, NewRecord, Start, Ticket, workers::memory},
    model::{CaseId, QueueName, RecordId, RecordKind, Replay, Time},
    store::{self, Json, Tx, rows, sql},
};

/// The weight of the payloads that are copied at once.
const MAX_COPIED: usize = 16 << 20;

/// Queues a replay of each, parked, and gives their tickets.
pub(super) async fn make(tx: &mut EngineTx, mut originals: &[Ticket], same_key: bool, by: &str) -> Result<Vec<Ticket>> {
    let mut ids = Vec::new();
    while !originals.is_empty() {
        let (some, rest) = originals.split_at(memory::fitting(originals.iter().map(|one| one.weight), MAX_COPIED).0);
        originals = rest;
        let wanted = Vec::from_iter(some.iter().map(|one| one.id));
        let payloads = with_payloads(tx, wanted.clone()).await?.into_iter();
        let mut payloads = HashMap::<_, _>::from_iter(payloads.map(|(ticket, payload)| (ticket.id, payload)));
        let stored = by_ids(tx, &wanted).await?;
        for alike in stored.chunk_by(|a, b| (&a.ticket.queue, &a.access_group) == (&b.ticket.queue, &b.access_group)) {
            let to = Destination {
                by: Some(by.into()),
                access_group: alike[0].access_group.clone(),
                ..Destination::new(alike[0].ticket.queue.clone(), RecordKind::Message)
            };
            let replays = alike.iter().map(|original| {
                let Ticket { id, key, kind, edits, priority, .. } = &original.ticket;
                NewRecord {
                    start: Start::Parked,
                    priority: priority.or_usual().if_set(),
                    came_from: Some(*id),
                    replay: Some(if same_key { Replay::SameKey(*id, *edits) } else { Replay::NewKey }),
                    // Any other kind of case counts its records against its rows.
                    case: original.case.filter(|_| *kind == RecordKind::Task),
                    ..NewRecord::new(key.clone(), payloads.remove(id).unwrap_or_default())
                }
            });
            ids.extend(tx.enqueue(&to, replays.collect()).await?);
        }
    }
    Ok(tx.all(Ticket::by_ids(ids)).await?)
}

/// The replays of these that have not been given up: each one's original, its id and its key.
pub async fn of(tx: &mut Tx, originals: &[RecordId]) -> store::Result<Vec<(RecordId, RecordId, Json<Replay>)>> {
    let select = "SELECT v.id, r.id, r.replay FROM @rows CROSS JOIN bq_records r CROSS JOIN bq_tickets t
        WHERE r.came_from = v.id AND r.replay IS NOT NULL AND t.id = r.id AND t.state || '' NOT IN ('dismissed', 'cancelled')";
    tx.all(sql!(select).with(rows!(originals, |id| { id: id }))).await
}

/// Those of these that have been replayed in this way already.
pub async fn repeated(tx: &mut Tx, originals: &[RecordId], same_key: bool) -> store::Result<HashSet<RecordId>> {
    let alike = of(tx, originals).await?.into_iter().filter(|(.., Json(how))| (*how != Replay::NewKey) == same_key);
    Ok(alike.map(|(original, ..)| original).collect())
}

/// Those of these that are replays themselves.
pub async fn among(tx: &mut Tx, ids: &[RecordId]) -> store::Result<HashSet<RecordId>> {
    let select = "SELECT r.id FROM @rows CROSS JOIN bq_records r WHERE r.id = v.id AND r.replay IS NOT NULL";
    Ok(tx.all(sql!(select).with(rows!(ids, |id| { id: id }))).await?.into_iter().collect())
}

/// For each of their keys, the latest record that has had an effect or may have one, apart from replays.
pub async fn latest(tx: &mut Tx, tickets: &[Ticket]) -> store::Result<HashMap<(QueueName, String), Option<RecordId>>> {
    let lines = BTreeSet::from_iter(tickets.iter().filter_map(|ticket| Some((&ticket.queue, ticket.line()?))));
    let select =
        "SELECT v.queue, v.key, (SELECT max(r.id + 0) FROM bq_records r WHERE r.key = v.key AND r.replay IS NULL AND (
            SELECT 1 FROM bq_tickets t WHERE t.id = r.id AND t.queue || '' = v.queue
            AND t.state || '' NOT IN ('skipped', 'dismissed', 'cancelled')) = 1) FROM @rows";
    Ok(tx.all(sql!(select).with(rows!(lines, |(queue, key)| { queue: queue, key: key }))).await?.into_iter().collect())
}

/// The first replays of a case's records: each one's original, its id, when it was ordered and by whom.
pub async fn in_case(
    tx: &mut Tx,
    case: CaseId,
    max: usize,
) -> store::Result<Vec<(RecordId, RecordId, Time, Option<String>)>> {
    let select = "SELECT came_from, id, created_at, queued_by FROM bq_records WHERE case_id BETWEEN $1 AND $1
                  AND replay IS NOT NULL ORDER BY case_id, id LIMIT $2";
    tx.all(sql!(select, case, max)).await
}
