//! Notes that something has happened to a case. One commits with what happened, and is deleted only by a transaction
//! that has seen it and then looks at how things stand, so a case that starts to wait at that very moment misses nothing.

use crate::{
    engine::counters::floors::Floor,
    model::{CaseId, RecordId, Time},
    store::{Db, Result, Rows, Signal, Tx, rows, sql},
};

const FLOOR: Floor = Floor("bq_case_signals");
/// Walking over fewer costs less than raising the floor.
const MIN_DELETED: usize = 1000;

pub(super) async fn of_case(tx: &mut Tx, case: CaseId) -> Result<()> {
    add(tx, "v.id FROM @rows", rows!([case], |id| { id: id })).await
}

pub(in crate::engine) async fn of_records(tx: &mut Tx, records: Vec<RecordId>) -> Result<()> {
    add(tx, "r.case_id FROM @rows CROSS JOIN bq_records r WHERE r.id = v.id", rows!(records, |id| { id: id })).await
}

/// For those that wait for any of these.
pub async fn of_waiters(tx: &mut Tx, awaited: Vec<CaseId>) -> Result<()> {
    add(tx, "c.id FROM @rows CROSS JOIN bq_cases c WHERE c.awaits = v.id", rows!(awaited, |id| { id: id })).await
}

/// For the cases that wait for a time, among the next `max` at this step that were opened after `position`. Gives
/// the position to go on from, unless there were none.
pub async fn of_timers(tx: &mut Tx, name: &str, step: &str, position: i64, max: usize) -> Result<Option<i64>> {
    let select = "SELECT position, id, wake_at FROM bq_cases WHERE name = $1 AND step = $2 AND step IS NOT NULL
                  AND position > $3 ORDER BY position LIMIT $4";
    let cases: Vec<(i64, CaseId, Option<Time>)> = tx.all(sql!(select, name, step, position, max)).await?;
    let timed = cases.iter().filter(|(.., wake_at)| wake_at.is_some());
    add(tx, "v.id FROM @rows", rows!(timed, |(_, id, _)| { id: id })).await?;
    Ok(cases.last().map(|(position, ..)| *position))
}

async fn add(tx: &mut Tx, cases: &str, rows: Rows) -> Result<()> {
    let insert = format!("INSERT INTO bq_case_signals (at, case_id) SELECT $1, {cases}");
    if tx.execute(sql!(insert, tx.now()).with(rows)).await? > 0 {
        tx.signal(Signal::Changed);
    }
    Ok(())
}

pub async fn oldest(tx: &mut Tx) -> Result<Option<(CaseId, Time)>> {
    Ok(first(tx, 1).await?.pop().map(|(_, signal)| signal))
}

/// The oldest, each with its number.
pub async fn first(tx: &mut Tx, max: usize) -> Result<Vec<(i64, (CaseId, Time))>> {
    let select =
        format!("SELECT id, case_id, at FROM bq_case_signals WHERE id >= {} ORDER BY id LIMIT $1", FLOOR.in_sql());
    tx.all(sql!(select, max)).await
}

pub async fn delete(tx: &mut Tx, numbers: Vec<i64>) -> Result<()> {
    let delete = sql!("DELETE FROM bq_case_signals WHERE id IN (SELECT id FROM @rows)");
    tx.execute(delete.with(rows!(numbers, |id| { id: id }))).await.map(drop)
}

pub(in crate::engine) async fn raise_floor(db: &Db) -> Result<()> {
    if FLOOR.height(db).await? < MIN_DELETED {
        return Ok(());
    }
    let mut tx = db.write().await?;
    let Some(last) = FLOOR.last_finished(&mut tx).await? else { return Ok(()) };
    FLOOR.raise(&mut tx, last).await?;
    tx.commit().await
}
