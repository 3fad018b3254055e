//! The rows that a case has rejected.

use serde_json::Value;

use crate::{
    engine::cases,
    files::FileError,
    model::{CaseId, CaseKind, CaseStatus, ERASED, RecordId, Reject, RejectedRow, Time},
    store::{Json, Result, Tx, from_row, rows, sql},
};

pub const SHOWN: usize = 1000;

from_row!(Reject { file, line, reason });

pub fn of_file(error: &FileError) -> Reject {
    let line = error.line.unwrap_or_default().cast_signed();
    Reject::of_row(&error.file, line, &error.reason, error.row.as_deref().unwrap_or_default())
}

/// Each comes with its position among the case's.
pub async fn save(tx: &mut Tx, case: CaseId, rejects: &[(i64, Reject)]) -> Result<()> {
    let rows = rows!(rejects, |(position, reject)| {
        case_id: case, position: position, file: reject.file, line: reject.line, reason: reject.reason,
    });
    tx.execute(rows.insert_into("bq_rejects")).await.map(drop)
}

/// Keeps those before this position.
pub async fn clear(tx: &mut Tx, case: CaseId, from: i64) -> Result<()> {
    tx.execute(sql!("DELETE FROM bq_rejects WHERE case_id = $1 AND position >= $2", case, from)).await.map(drop)
}

pub async fn first(tx: &mut Tx, case: CaseId) -> Result<Vec<Reject>> {
    tx.all(sql!("SELECT file, line, reason FROM bq_rejects WHERE case_id = $1 ORDER BY position LIMIT $2", case, SHOWN))
        .await
}

/// Keeps the rows at these positions whole, as JSON, so that they can be mended without their file.
pub async fn keep_whole(tx: &mut Tx, case: CaseId, rows: &[(i64, String)]) -> Result<()> {
    let rows = rows!(rows, |(position, fields)| { case_id: case, position: position, fields: fields });
    tx.execute(rows.update("bq_rejects", 2)).await.map(drop)
}

/// The first of a case's, or the one at this line. They are not masked.
pub async fn whole(tx: &mut Tx, case: CaseId, line: Option<i64>) -> Result<Vec<RejectedRow>> {
    let mut select =
        sql!("SELECT file, line, reason, mended_as, exported_at, fields FROM bq_rejects WHERE case_id = $1", case);
    line.iter().for_each(|line| select.push_with(" AND line = ?", line));
    select.push_with(" ORDER BY position LIMIT ?", SHOWN);
    let row = |(reject, mended_as, exported_at, fields): (Reject, _, _, Option<Json<Value>>)| RejectedRow {
        case,
        reject,
        mended_as,
        exported_at,
        fields: fields.map(|Json(fields)| fields),
    };
    Ok(tx.all(select).await?.into_iter().map(row).collect())
}

/// False if it has been mended, exported or erased meanwhile. Its record has the row from now on.
pub async fn mark_mended(tx: &mut Tx, case: CaseId, line: i64, record: RecordId) -> Result<bool> {
    let update = "UPDATE bq_rejects SET mended_as = $3, fields = NULL WHERE case_id = $1 AND line = $2
         AND fields IS NOT NULL AND exported_at IS NULL";
    Ok(tx.execute(sql!(update, case, line, record)).await? == 1)
}

/// Of the rows that could still be mended.
pub async fn mark_exported(tx: &mut Tx, case: CaseId) -> Result<()> {
    let update =
        "UPDATE bq_rejects SET exported_at = $2 WHERE case_id = $1 AND fields IS NOT NULL AND exported_at IS NULL";
    tx.execute(sql!(update, case, tx.now())).await.map(drop)
}

pub async fn count_mended(tx: &mut Tx, case: CaseId) -> Result<i64> {
    tx.one(sql!("SELECT count(*) FROM bq_rejects WHERE case_id = $1 AND mended_as IS NOT NULL", case)).await
}

/// Each one's file and line, but for those that have been erased or mended.
pub async fn places(tx: &mut Tx, case: CaseId) -> Result<Vec<(String, i64)>> {
    tx.all(sql!(
        "SELECT file, line FROM bq_rejects WHERE case_id = $1 AND reason <> $2 AND mended_as IS NULL",
        case,
        ERASED
    ))
    .await
}

/// The ingestion cases that have completed since then with rejects of their own, and how many each has.
pub async fn of_ingestions(tx: &mut Tx, since: Time) -> Result<Vec<(CaseId, i64)>> {
    // It steps through the index from case to case, so neither many rejects nor many cases without any cost time.
    let select = format!(
        "WITH RECURSIVE found (id) AS (SELECT min(case_id) FROM bq_rejects
            UNION ALL SELECT (SELECT min(case_id) FROM bq_rejects WHERE case_id > found.id) FROM found WHERE id IS NOT NULL)
        SELECT id, (SELECT max(position) + 1 FROM bq_rejects WHERE case_id = found.id) FROM found
        WHERE (SELECT c.resolved_at FROM {} c WHERE c.id = found.id AND c.kind || '' = $1 AND c.status || '' = $2) > $3",
        cases::VIEW
    );
    tx.all(sql!(select, CaseKind::Ingest, CaseStatus::Completed, since)).await
}
