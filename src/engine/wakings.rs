//! Notes that something has happened to a case. One commits with what happened, and is deleted only by a transaction
//! that afterwards looks at how things stand, so a case that starts to wait at that very moment misses nothing.

use crate::{
    model::{CaseId, RecordId, Time},
    store::{Result, Signal, Tx, rows, sql},
};

pub async fn of_cases(tx: &mut Tx, cases: Vec<CaseId>) -> Result<()> {
    let now = tx.now();
    if tx.execute(rows!(cases, |case| { case_id: case, at: now }).insert_into("bq_wakings")).await? > 0 {
        tx.signal(Signal::Changed);
    }
    Ok(())
}

pub(super) async fn of_records(tx: &mut Tx, records: Vec<RecordId>) -> Result<()> {
    let insert = "INSERT INTO bq_wakings (case_id, at) SELECT r.case_id, $1 FROM @rows CROSS JOIN bq_records r WHERE r.id = v.id";
    if tx.execute(sql!(insert, tx.now()).with(rows!(records, |id| { id: id }))).await? > 0 {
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
