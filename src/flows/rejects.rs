//! The rows that a case has rejected.

use crate::{
    engine::cases,
    files::FileError,
    model::{CaseId, CaseKind, CaseStatus, ERASED, Reject, Time},
    store::{Result, Tx, from_row, rows, sql},
};

const SHOWN: usize = 1000;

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

/// Each one's file and line, but for those that have been erased.
pub async fn places(tx: &mut Tx, case: CaseId) -> Result<Vec<(String, i64)>> {
    tx.all(sql!("SELECT file, line FROM bq_rejects WHERE case_id = $1 AND reason <> $2", case, ERASED)).await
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
