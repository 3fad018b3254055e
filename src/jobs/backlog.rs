//! A case's keys. Each is stored once, which is what keeps a selection from giving a key that the tracker has.
//!
//! The caller holds the case's lock, and saves the case.

use std::collections::HashSet;

use anyhow::Result;

use super::{
    case::{Backlog, JobCase, KeySource, payload},
    keys::{CHUNK, CHUNK_BYTES, JobKeys, Key},
};
use crate::{
    engine::{Destination, EngineTx, NewRecord},
    model::{CaseId, QueueName, RecordKind, Time},
    store::{self, Tx, rows, sql},
};

const INSERT: &str =
    "INSERT INTO bq_job_keys (job, key, position, selected) SELECT $1, key, position * $2, selected FROM @rows";

/// Gives how many of the keys were new. They go to the end of the backlog, or wait outside it if `sign` is negative.
async fn insert(
    tx: &mut Tx,
    case: &mut JobCase,
    keys: &[Key],
    sign: i64,
    condition: &str,
    done_by: Option<Time>,
) -> store::Result<i64> {
    let mut seen = HashSet::new();
    let distinct = keys.iter().filter(|(key, _)| seen.insert(key)).zip(case.progress.backlog.end + 1..);
    let rows = rows!(distinct, |((key, row), position)| { key: key, position: position, selected: row });
    case.progress.backlog.end += keys.len() as i64;
    Ok(tx.execute(sql!(format!("{INSERT} {condition}"), case.id.number, sign, done_by).with(rows)).await? as i64)
}

const IF_NEW: &str = "WHERE true ON CONFLICT DO NOTHING";

/// Gives a draft the keys of this source file, or none.
pub async fn replace_source(tx: &mut Tx, case: &mut JobCase, source: Option<JobKeys>) -> Result<()> {
    tx.execute(sql!("DELETE FROM bq_job_keys WHERE job = $1", case.id.number)).await?;
    case.progress.backlog = Backlog::default();
    let sign = if case.progress.origin == KeySource::Source { 1 } else { -1 };
    for keys in source.map(JobKeys::chunks).transpose()?.into_iter().flatten() {
        case.progress.backlog.remaining += insert(tx, case, &keys?, sign, IF_NEW, None).await? * sign.max(0);
    }
    Ok(())
}

/// For a draft whose source file comes to narrow a select, or to stand in for one.
pub async fn turn_source(tx: &mut Tx, case: &mut JobCase) -> Result<()> {
    let keys = tx.execute(sql!("UPDATE bq_job_keys SET position = -position WHERE job = $1", case.id.number)).await?;
    case.progress.backlog.remaining = if case.progress.origin == KeySource::Source { keys as i64 } else { 0 };
    Ok(())
}

/// Adds the selected keys that are not in the tracker, or were `done_by` then; and are in the source file if there is one.
pub async fn add(tx: &mut Tx, case: &mut JobCase, keys: &[Key], done_by: Option<Time>) -> store::Result<()> {
    let if_wanted = format!(
        "WHERE coalesce((SELECT coalesce(k.position < 0 OR k.done_at <= $3, false) FROM bq_job_keys k WHERE k.job = $1 AND k.key = v.key), {})
         ON CONFLICT (job, key) DO UPDATE SET position = excluded.position, selected = excluded.selected, done_at = NULL",
        case.progress.origin != KeySource::Both
    );
    let condition = if case.progress.origin == KeySource::Both || done_by.is_some() { &if_wanted } else { IF_NEW };
    case.progress.backlog.remaining += insert(tx, case, keys, 1, condition, done_by).await?;
    Ok(())
}

/// For a job that repeats. It needs no lock.
pub async fn note_done(tx: &mut Tx, case: CaseId, keys: impl Iterator<Item = &str>) -> store::Result<()> {
    let now = tx.now();
    tx.execute(rows!(keys, |key| { key: key, job: case.number, done_at: now }).update("bq_job_keys", 2)).await.map(drop)
}

/// Takes a chunk off the end of the backlog. False once it is empty.
pub async fn shorten(tx: &mut Tx, case: &mut JobCase) -> store::Result<bool> {
    let backlog = &mut case.progress.backlog;
    let last = "SELECT max(position) FROM bq_job_keys WHERE job = $1 AND position > $2 AND position <= $3";
    let last: Option<i64> = tx.one(sql!(last, case.id.number, backlog.cursor, backlog.end)).await?;
    backlog.end = backlog.cursor.max(last.unwrap_or(0) - CHUNK as i64);
    let remove = match case.progress.origin {
        KeySource::Both => "UPDATE bq_job_keys SET position = -position",
        KeySource::Select | KeySource::Source => "DELETE FROM bq_job_keys",
    };
    let remove = format!("{remove} WHERE job = $1 AND position > $2 AND position <= $3");
    backlog.remaining -= tx.execute(sql!(remove, case.id.number, backlog.end, last)).await? as i64;
    Ok(last.is_some())
}

/// Moves the next keys into the tracker: `room` of them, or a chunk.
pub async fn top_up(tx: &mut EngineTx, case: &mut JobCase, room: i64) -> Result<()> {
    let backlog = &mut case.progress.backlog;
    let wanted = room.min(CHUNK as i64);
    // Their lengths come first, so that no row is read for which there is no room.
    let next = "SELECT position, key, selected FROM bq_job_keys WHERE job = $1 AND position > $2 AND position <= (
            SELECT max(position) FROM (
                SELECT position, sum(bytes) OVER (ORDER BY position) - bytes AS earlier FROM (
                    SELECT position, coalesce(octet_length(selected), 0) AS bytes FROM bq_job_keys
                    WHERE job = $1 AND position > $2 ORDER BY position LIMIT $3
                ) AS measured
            ) AS summed WHERE earlier < $4
        ) ORDER BY position";
    let keys: Vec<(i64, Key)> = tx.all(sql!(next, case.id.number, backlog.cursor, wanted, CHUNK_BYTES)).await?;
    backlog.cursor = keys.last().map_or(backlog.cursor, |(position, _)| *position);
    backlog.remaining -= if keys.is_empty() { wanted } else { keys.len() as i64 };
    let to = Destination {
        lane: case.id.number,
        case: Some(case.id),
        by: Some(case.created_by.clone()),
        ..Destination::new(QueueName::jobs(), RecordKind::Tracker)
    };
    let records = keys.into_iter().map(|(_, (key, row))| {
        let payload = payload(&case.name, Some(case.id), &case.progress.parameters, row.as_deref());
        NewRecord::new(Some(key), payload)
    });
    tx.enqueue(&to, records.collect()).await.map(drop)
}

/// Deletes a chunk of a resolved case's keys. False once there is none left.
pub async fn forget(tx: &mut Tx, job: i64) -> store::Result<bool> {
    let delete = "DELETE FROM bq_job_keys WHERE job = $1 AND position <= (SELECT max(position) FROM (
                      SELECT position FROM bq_job_keys WHERE job = $1 ORDER BY position LIMIT $2) AS chunk)";
    Ok(tx.execute(sql!(delete, job, CHUNK)).await? > 0)
}
