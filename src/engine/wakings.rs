//! Notes that something has happened to a case. One commits with what happened, and is deleted only by a transaction
//! that afterwards looks at how things stand, so a case that starts to wait at that very moment misses nothing.

use crate::{
    model::{CaseId, RecordId, Time},
    store::{Result, Rows, Signal, Tx, rows, sql},
};

pub(super) async fn of_case(tx: &mut Tx, case: CaseId) -> Result<()> {
    add(tx, "v.id FROM @rows", rows!([case], |id| { id: id })).await
}

pub(super) async fn of_records(tx: &mut Tx, records: Vec<RecordId>) -> Result<()> {
    add(tx, "r.case_id FROM @rows CROSS JOIN bq_records r WHERE r.id = v.id", rows!(records, |id| { id: id })).await
}

/// For those that wait for any of these.
pub async fn of_waiters(tx: &mut Tx, awaited: Vec<CaseId>) -> Result<()> {
    add(tx, "c.id FROM @rows CROSS JOIN bq_cases c WHERE c.awaits = v.id", rows!(awaited, |id| { id: id })).await
}

/// For the cases that wait for a time at these steps, each of which has its type's name before it.
pub async fn of_timers(tx: &mut Tx, steps: Vec<(String, String)>) -> Result<()> {
    let cases = "c.id FROM @rows CROSS JOIN bq_cases c
                 WHERE c.name = v.name AND c.step = v.step AND c.step IS NOT NULL AND c.wake_at + 0 IS NOT NULL";
    add(tx, cases, rows!(steps, |(name, step)| { name: name, step: step })).await
}

async fn add(tx: &mut Tx, cases: &str, rows: Rows) -> Result<()> {
    if tx.execute(sql!(format!("INSERT INTO bq_wakings (at, case_id) SELECT $1, {cases}"), tx.now()).with(rows)).await?
        > 0
    {
        tx.signal(Signal::Changed);
    }
    Ok(())
}

pub async fn oldest(tx: &mut Tx) -> Result<Option<(CaseId, Time)>> {
    tx.optional(sql!("SELECT case_id, at FROM bq_wakings ORDER BY id LIMIT 1")).await
}

pub async fn take(tx: &mut Tx, most: usize) -> Result<Vec<CaseId>> {
    tx.all(sql!(
        "DELETE FROM bq_wakings WHERE id IN (SELECT id FROM bq_wakings ORDER BY id LIMIT $1) RETURNING case_id",
        most
    ))
    .await
}
