//! What flows keep of a customer that is erased.

use std::collections::BTreeSet;

use super::spill::Spill;
use crate::{
    model::{CaseId, ERASED, RecordId, SearchValue},
    store::{Result, Tx, rows, sql},
};

/// Deletes these records' journal entries, and blanks the rejected rows that have the value. Gives how many of those,
/// and the cases with a rejected row that has the value as a part of a longer word.
pub async fn erase(tx: &mut Tx, value: &SearchValue, records: &[RecordId]) -> Result<(usize, BTreeSet<CaseId>)> {
    // A row's name is its record's id, alone or before a dot, which a slash follows in order.
    let delete =
        "DELETE FROM bq_journal WHERE spill = $1 AND row_name IN (SELECT m.row_name FROM @rows CROSS JOIN bq_journal m
                  WHERE m.spill = $1 AND m.row_name >= v.id AND m.row_name < v.id || '/')";
    tx.execute(sql!(delete, Spill::LIVE.0).with(rows!(records, |id| { id: id.to_string() }))).await?;
    let mut select = sql!("SELECT case_id, position, reason, fields FROM bq_rejects WHERE true");
    select.and_contains(&["reason", "fields"], value.fragment());
    let mut blanked = Vec::new();
    let mut doubtful = BTreeSet::new();
    tx.for_each(select, |(case, position, reason, fields): (CaseId, i64, String, Option<String>)| {
        if value.is_in(&reason) || fields.is_some_and(|fields| value.is_in(&fields)) {
            blanked.push((case, position));
        } else if value.may_be_in(&reason) {
            doubtful.insert(case);
        }
    })
    .await?;
    let blank = rows!(blanked, |(case, position)| { case_id: case, position: position, reason: ERASED, fields: None::<String> });
    Ok((tx.execute(blank.update("bq_rejects", 2)).await?, doubtful))
}
