//! Sweeping up what flows no longer need.

use std::{collections::HashSet, sync::Arc};

use anyhow::Result;
use tokio::sync::Mutex;

use super::{journal, library::Library, spill::Spill, upgrade};
use crate::{
    engine::{BATCH, PeriodicTask, TaskState, USUAL_PAUSE, records, task_fn},
    model::{RecordId, State},
    store::{Db, Sql, sql},
};

/// Each table, the columns of its key, and how many rows are deleted at a time.
type Swept = (&'static str, &'static str, usize);
const ROWS: Swept = ("bq_spilled_rows", "spill, part, number", 16);
const JOURNAL: Swept = ("bq_journal", "spill, row_name, step", BATCH * 4);
const WINDOWS: Swept = ("bq_windows", "spill, key, at", BATCH * 4);
const CASES: Swept = ("bq_run_cases", "spill, key", BATCH * 4);

pub fn task(library: Arc<Library>) -> Arc<dyn PeriodicTask> {
    let db = library.groups.own().clone();
    // How far it has come through the journal, where the entries of failed records may lie for long.
    let after = Arc::new(Mutex::default());
    task_fn("sweeping up after flows", USUAL_PAUSE, &db, move |db| sweep(db, library.clone(), after.clone()))
}

async fn sweep(db: Db, library: Arc<Library>, after: Arc<Mutex<String>>) -> Result<TaskState> {
    upgrade::ensure(&library).await?;
    let mut more = delete(&db, WINDOWS, "spill = 0 AND expires_at < $1", db.now().0).await?;
    more |= forget_ended_records(&db, &mut *after.lock().await).await?;
    // A call that was under way when its run was cancelled is answered after its spill has gone.
    more |= delete(&db, JOURNAL, "spill > $1 AND spill NOT IN (SELECT id FROM bq_spills)", 0).await?;
    let spare = sql!("SELECT id FROM bq_spills WHERE case_id IS NULL LIMIT 1");
    let spare: Option<i64> = db.read().await?.optional(spare).await?;
    let Some(spill) = spare else { return Ok(TaskState::asleep_unless(more)) };
    for table in [ROWS, JOURNAL, WINDOWS, CASES] {
        if delete(&db, table, "spill = $1", spill).await? {
            return Ok(TaskState::Busy);
        }
    }
    write(&db, sql!("DELETE FROM bq_spills WHERE id = $1", spill)).await?;
    Ok(TaskState::Busy)
}

/// A record's entries are kept for as long as it can be retried. False if there was nothing to delete.
async fn forget_ended_records(db: &Db, after: &mut String) -> Result<bool> {
    const PAGE: usize = BATCH * 4;
    let mut tx = db.read().await?;
    let page = journal::rows_after(&mut tx, Spill::LIVE, after, PAGE).await?;
    *after = page.get(PAGE - 1).cloned().unwrap_or_default();
    let id = |row: &String| row.split('.').next()?.parse::<RecordId>().ok();
    let states = records::states(&mut tx, &Vec::from_iter(page.iter().filter_map(id))).await?;
    drop(tx);
    let open = states.into_iter().filter(|(_, state)| !matches!(state, State::Completed | State::Skipped));
    let open = HashSet::<_>::from_iter(open.map(|(id, _)| id));
    let ended = page.iter().filter(|row| id(row).is_some_and(|id| !open.contains(&id)));
    let ended = Vec::from_iter(ended.map(String::as_str));
    if !ended.is_empty() {
        let mut tx = db.write().await?;
        journal::forget(&mut tx, Spill::LIVE, &ended).await?;
        tx.commit_and_give_way().await?;
    }
    Ok(!ended.is_empty())
}

/// False if there was nothing to delete.
async fn delete(db: &Db, (table, key, max): Swept, wanted: &str, value: i64) -> Result<bool> {
    let select = |what: &str, max: usize| format!("SELECT {what} FROM {table} WHERE {wanted} LIMIT {max}");
    let found = db.read().await?.exists(sql!(select("spill", 1), value)).await?;
    if found {
        write(db, sql!(format!("DELETE FROM {table} WHERE ({key}) IN ({})", select(key, max)), value)).await?;
    }
    Ok(found)
}

async fn write(db: &Db, statement: Sql) -> Result<()> {
    let mut tx = db.write().await?;
    tx.execute(statement).await?;
    Ok(tx.commit_and_give_way().await?)
}
