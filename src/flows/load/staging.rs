//! One flow's staging table, and finding the rows in it that the user's table refuses.
//!
//! It is a temporary table beside the user's. Filling it locks nothing, and it goes with its connection, so not even
//! a crash leaves rows behind.

use std::ops::Range;

use anyhow::{Result, bail};

use super::statements::{RowChanges, Stretch};
use super::table::TableDestination;
use crate::config::{TableOperation, Tolerance};
use crate::files::FileError;
use crate::flows::rejects;
use crate::model::{counted, thousands};
use crate::store::{Batch, DbCommand, Tx, sql};

/// Rows that fail together are tried again in parts of this size, and then by halves.
const PART: i64 = 1024;
/// The search for refused rows stops this many after the load is lost: enough to show what is wrong.
const SPARE_REFUSALS: i64 = 100;
const SHOWN_COLUMNS: usize = 20;
const MAY_DELETE: Tolerance = Tolerance::Percent(50.0);

/// The rows that the database has refused.
#[derive(Default)]
pub struct Refusals {
    pub rows: Vec<FileError>,
    pub allowed: i64,
}

impl Refusals {
    fn add(&mut self, file: &str, line: i64, reason: &str, row: &str) -> Result<()> {
        self.rows.push(FileError::of_row(file, line.unsigned_abs(), reason, row));
        if self.rows.len() as i64 > self.allowed.max(0) + SPARE_REFUSALS {
            let count = counted(self.rows.len() as i64, "row");
            let first = rejects::of_file(&self.rows[0]);
            bail!("loading stopped after the database had refused {count}, first {first}");
        }
        Ok(())
    }
}

pub struct Staging {
    name: String,
    pub target: TableDestination,
    /// How many of its rows the database has refused.
    pub refused: i64,
    /// Consecutive rows that set the same columns.
    runs: Vec<(Vec<usize>, Range<i64>)>,
    /// Each with the number of its first row.
    files: Vec<(i64, String)>,
    is_indexed: bool,
}

impl Staging {
    pub async fn create(tx: &mut Tx, number: usize, target: TableDestination) -> Result<Self> {
        let name = format!("batchq_staging_{number}");
        let columns = Vec::from_iter(target.schema.columns.iter().map(|column| &**column));
        tx.perform(DbCommand::CreateStaging { staging: &name, table: &target.schema.table, columns: &columns }).await?;
        Ok(Self { name, target, refused: 0, runs: Vec::new(), files: Vec::new(), is_indexed: false })
    }

    pub async fn add(&mut self, tx: &mut Tx, batch: Batch, refusals: &mut Refusals) -> Result<()> {
        if self.try_to_add(tx, &batch).await?.is_err() {
            for one in batch.singly() {
                if let Err(why) = self.try_to_add(tx, &one).await? {
                    self.refused += 1;
                    let row = Vec::from_iter(one.values().map(|value| value.text().unwrap_or_default())).join(", ");
                    refusals.add(&one.file, one.lines[0], &why, &row)?;
                }
            }
        }
        Ok(())
    }

    async fn try_to_add(&mut self, tx: &mut Tx, batch: &Batch) -> Result<Result<(), String>> {
        let schema = &self.target.schema;
        let names = schema.names(&batch.columns);
        let first = self.runs.last().map_or(1, |(_, rows)| rows.end);
        let end = first + i64::try_from(batch.rows())?;
        // Many savepoints in one transaction slow a whole server down, so there is one only where it may be needed.
        if !batch.columns.iter().any(|column| schema.columns[*column].is_judged_later()) {
            tx.append(&self.name, &names, batch, first).await?;
        } else {
            tx.savepoint().await?;
            let appended = tx.append(&self.name, &names, batch, first).await;
            if let refused @ Err(_) = tx.end_attempt(appended).await? {
                return Ok(refused);
            }
        }
        match self.runs.last_mut() {
            Some((columns, rows)) if *columns == batch.columns => rows.end = end,
            _ => self.runs.push((batch.columns.clone(), first..end)),
        }
        if self.files.last().is_none_or(|(_, file)| *file != batch.file) {
            self.files.push((first, batch.file.clone()));
        }
        Ok(Ok(()))
    }

    /// Applies the staged rows in their order, but for those that the table refuses.
    pub async fn apply(&mut self, tx: &mut Tx, refusals: &mut Refusals) -> Result<RowChanges> {
        let target = &self.target;
        let staging = &self.name;
        if !target.key.is_empty() {
            tx.perform(DbCommand::AnalyzeStaging { staging, key: &target.schema.names(&target.key) }).await?;
        }
        let mut changes = RowChanges { deleted: self.make_room(tx).await?, ..RowChanges::default() };
        let mut waiting = Vec::from_iter(self.runs.iter().rev().map(|(columns, range)| (columns, range.clone())));
        while let Some((columns, range)) = waiting.pop() {
            let stretch = Stretch { target, staging, columns, range: range.clone() };
            let count = stretch.len();
            tx.savepoint().await?;
            let applied = stretch.apply(tx).await;
            match tx.end_attempt(applied).await? {
                Ok(more) => changes += more,
                Err(why) if count == 1 => {
                    self.refused += 1;
                    self.refuse(tx, &stretch, &why, refusals).await?;
                }
                Err(_) => {
                    if !std::mem::replace(&mut self.is_indexed, true) {
                        tx.perform(DbCommand::IndexStagingByRow(staging)).await?;
                    }
                    let size = if count > PART { PART } else { (count + 1) / 2 };
                    let starts = (0..(count + size - 1) / size).rev().map(|part| range.start + part * size);
                    waiting.extend(starts.map(|start| (columns, start..range.end.min(start + size))));
                }
            }
        }
        self.limit_deletes(tx, changes).await.map(|()| changes)
    }

    /// A file that is empty or cut short must not take the table with it.
    async fn limit_deletes(&self, tx: &mut Tx, changes: RowChanges) -> Result<()> {
        let TableDestination { key, operation, may_delete, .. } = &self.target;
        // Without a key every row is deleted, so what counts is how many fewer there are.
        let lost = if key.is_empty() { changes.deleted - changes.inserted } else { changes.deleted };
        if *operation != TableOperation::Replace || lost <= 0 {
            return Ok(());
        }
        let before = self.target.count(tx).await? - changes.inserted + changes.deleted;
        let allowed = may_delete.unwrap_or(MAY_DELETE).of(before);
        if lost > allowed {
            bail!(
                "it would delete {} of the table's {}, and may_delete allows {}; if that is meant, raise may_delete and retry",
                thousands(lost),
                counted(before, "row"),
                thousands(allowed)
            );
        }
        Ok(())
    }

    /// A row whose key comes again is kept and updated, so that nothing which refers to it is deleted with it.
    async fn make_room(&self, tx: &mut Tx) -> Result<i64> {
        let TableDestination { schema, key, operation, .. } = &self.target;
        let staging = &self.name;
        if *operation != TableOperation::Replace {
            return Ok(0);
        } else if key.is_empty() {
            return Ok(tx.execute_script(&format!("DELETE FROM {}", schema.table)).await?);
        }
        tx.perform(DbCommand::IndexStagingByKey { staging, key: &schema.names(key) }).await?;
        let absent = format!("NOT EXISTS (SELECT 1 FROM {staging} s WHERE {})", self.target.same_key());
        Ok(tx.execute_script(&format!("DELETE FROM {} AS t WHERE {absent}", schema.table)).await?)
    }

    async fn refuse(&self, tx: &mut Tx, stretch: &Stretch<'_>, why: &str, refusals: &mut Refusals) -> Result<()> {
        let shown = &stretch.columns[..stretch.columns.len().min(SHOWN_COLUMNS)];
        let text = self.target.schema.list(shown, " || ', ' || ", |name| format!("coalesce(CAST({name} AS TEXT), '')"));
        let select = sql!(format!("SELECT batchq_line, {text} FROM {}", stretch.rows())).verbatim();
        let found: Option<(i64, String)> = tx.optional(select).await?;
        let file = self.files.iter().rfind(|(first, _)| *first <= stretch.range.start);
        let (Some((line, row)), Some((_, file))) = (found, file) else { bail!("{why}") };
        refusals.add(file, line, why, &row)
    }

    pub async fn clear(&mut self, tx: &mut Tx) -> Result<()> {
        self.runs.clear();
        self.files.clear();
        Ok(tx.perform(DbCommand::ClearStaging(&self.name)).await?)
    }
}
