//! What flows keep of a customer that is erased.

use super::shelf::Shelf;
use crate::{
    model::{ERASED, RecordId, SearchValue},
    store::{Result, Tx, rows, sql},
};

/// Deletes these records' journal entries, and blanks the rejected rows that have the value. Gives how many of those.
pub async fn erase(tx: &mut Tx, value: &SearchValue, records: &[RecordId]) -> Result<usize> {
    // A row's name is its record's id, alone or before a dot, which a slash follows in order.
    let delete =
        "DELETE FROM bq_memos WHERE shelf = $1 AND row_name IN (SELECT m.row_name FROM @rows CROSS JOIN bq_memos m
                  WHERE m.shelf = $1 AND m.row_name >= v.id AND m.row_name < v.id || '/')";
    tx.execute(sql!(delete, Shelf::LIVE.0).with(rows!(records, |id| { id: id.to_string() }))).await?;
    let blank = |reason: &str| value.is_in(reason).then(|| ERASED.into());
    tx.redact("bq_rejects", &["case_id", "position"], &["reason"], value, blank).await
}
