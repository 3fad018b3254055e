//! The history of schedules' runs.

use std::collections::BTreeMap;

use crate::{
    engine::{BATCH, TaskState, counters::times::Times},
    model::{CaseStatus, Cause, HOUR, MINUTE, Measure, QueueName, RecordKind, Run, ScheduleName, State, Time},
    store::{self, Db, DbRow, FromRow, Json, Lock, Tx, rows, sql},
};

const COLUMNS: &str = "u.slot, u.fired_at, u.missed, u.requested_by, u.case_id, u.record_id, u.missed_slots, coalesce(c.error, t.error), c.status, t.state, t.cause";
/// When the work of the run `u` ended, by its case `c` or its ticket `t`; NULL while that goes on.
const ENDED: &str = "CASE WHEN c.resolved_at IS NOT NULL THEN c.resolved_at WHEN c.status = 'Pending-Completion' THEN c.updated_at
    WHEN t.state IN ('completed', 'skipped', 'failed', 'investigate', 'shelved', 'dismissed', 'cancelled') THEN t.updated_at
    WHEN c.id IS NULL AND t.id IS NULL THEN 0 END";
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
        let ended_at = row.take::<Option<Time>>()?.filter(|at| at.0 > 0);
        let seconds = ended_at.map(|at| at.since(fired_at).as_secs_f64());
        Ok(Self { slot, fired_at, missed, missed_slots, requested_by, case, record, error, status, ended_at, seconds })
    }
}

pub async fn latest(
    tx: &mut Tx,
    names: impl Iterator<Item = &ScheduleName>,
) -> store::Result<BTreeMap<ScheduleName, Run>> {
    let select = format!(
        "SELECT u.schedule, {COLUMNS}, coalesce(u.ended_at, {ENDED}) FROM @rows CROSS JOIN bq_runs u {OUTCOMES} WHERE u.id =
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
        "SELECT {COLUMNS}, coalesce(u.ended_at, {ENDED}) FROM bq_runs u {OUTCOMES}
         WHERE u.schedule BETWEEN $1 AND $1 ORDER BY u.schedule DESC, u.id DESC LIMIT $2"
    );
    tx.all(sql!(select, name, limit)).await
}

/// Notes when runs have ended, before a retry or a finalising can change that, and adds their times to the histograms.
pub(in crate::engine) async fn note_ends(db: Db) -> anyhow::Result<TaskState> {
    let select = format!(
        "SELECT u.id, u.schedule, u.fired_at, {ENDED} FROM bq_runs u {OUTCOMES}
         WHERE u.ended_at IS NULL AND {ENDED} IS NOT NULL LIMIT {BATCH}"
    );
    if !db.read().await?.exists(sql!(select.clone())).await? {
        return Ok(TaskState::Asleep);
    }
    let mut tx = db.write().await?;
    tx.lock("ends of runs", Lock::Exclusive).await?;
    let ended: Vec<(i64, ScheduleName, Time, Time)> = tx.all(sql!(select)).await?;
    tx.execute(rows!(&ended, |(id, .., ended_at)| { id: id, ended_at: ended_at }).update("bq_runs", 1)).await?;
    let mut spans = BTreeMap::<Time, Times>::new();
    for (_, schedule, fired_at, ended_at) in ended.iter().filter(|(.., ended_at)| ended_at.0 > 0) {
        // After an upgrade there may be weeks of them.
        let span = ended_at.floor(if tx.now().since(*ended_at) < HOUR { MINUTE } else { HOUR });
        spans
            .entry(span)
            .or_default()
            .entry(&QueueName::of_schedule(schedule), Measure::Run)
            .add(ended_at.since(*fired_at));
    }
    for (at, times) in spans {
        times.store(&mut tx, at).await?;
    }
    tx.commit().await?;
    Ok(TaskState::asleep_unless(ended.len() == BATCH))
}

/// For a demonstration: runs that are over, each with its start and its end.
pub async fn add_past(tx: &mut Tx, name: &ScheduleName, runs: &[(Time, Time)]) -> store::Result<()> {
    for (start, end) in runs {
        let insert = "INSERT INTO bq_runs (schedule, slot, fired_at, missed, ended_at) VALUES ($1, $2, $2, 0, $3)";
        tx.execute(sql!(insert, name, start, end)).await?;
    }
    Ok(())
}
