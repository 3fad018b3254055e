//! The history of schedules' runs.

use std::collections::BTreeMap;

use crate::{
    model::{CaseStatus, Cause, RecordKind, Run, ScheduleName, State},
    store::{self, DbRow, FromRow, Json, Tx, rows, sql},
};

const COLUMNS: &str = "u.slot, u.fired_at, u.missed, u.requested_by, u.case_id, u.record_id, u.missed_slots, coalesce(c.error, t.error), c.status, t.state, t.cause";
const OUTCOMES: &str = "LEFT JOIN bq_cases c ON c.id = u.case_id LEFT JOIN bq_tickets t ON t.id = u.record_id";

impl FromRow for Run {
    fn from_row(row: &mut DbRow) -> store::Result<Self> {
        let (slot, fired_at, missed, requested_by, case, record) = FromRow::from_row(row)?;
        let Json(missed_slots) = row.take()?;
        let (error, status, state, cause): (_, Option<CaseStatus>, Option<State>, Option<Cause>) =
            FromRow::from_row(row)?;
        let of_record = state.map(|state| state.status(RecordKind::Message, cause.is_some()).to_string());
        let of_none = matches!((&case, &record, missed), (None, None, 1..)).then(|| "Missed".into());
        let status = status.map(|status| status.to_string()).or(of_record).or(of_none);
        Ok(Self { slot, fired_at, missed, missed_slots, requested_by, case, record, error, status })
    }
}

pub async fn latest(
    tx: &mut Tx,
    names: impl Iterator<Item = &ScheduleName>,
) -> store::Result<BTreeMap<ScheduleName, Run>> {
    let select = format!(
        "SELECT u.schedule, {COLUMNS} FROM @rows CROSS JOIN bq_runs u {OUTCOMES} WHERE u.id =
         (SELECT id FROM bq_runs WHERE schedule BETWEEN v.name AND v.name ORDER BY schedule DESC, id DESC LIMIT 1)"
    );
    Ok(tx.all(sql!(select).with(rows!(names, |name| { name: name }))).await?.into_iter().collect())
}

/// Whether the case that the schedule last opened is still open.
pub async fn is_last_case_open(tx: &mut Tx, name: &ScheduleName) -> store::Result<bool> {
    let select = "SELECT 1 FROM bq_cases WHERE resolved_at IS NULL AND id = (SELECT case_id FROM bq_runs
                  WHERE schedule BETWEEN $1 AND $1 AND case_id IS NOT NULL ORDER BY schedule DESC, id DESC LIMIT 1)";
    tx.exists(sql!(select, name)).await
}

/// Newest first.
pub async fn of(tx: &mut Tx, name: &ScheduleName, limit: usize) -> store::Result<Vec<Run>> {
    let select = format!(
        "SELECT {COLUMNS} FROM bq_runs u {OUTCOMES} WHERE u.schedule BETWEEN $1 AND $1 ORDER BY u.schedule DESC, u.id DESC LIMIT $2"
    );
    tx.all(sql!(select, name, limit)).await
}
