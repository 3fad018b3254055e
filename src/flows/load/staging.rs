//! One flow's staging table, and finding the rows in it that the user's table refuses.
//!
//! It is a temporary table beside the user's. Filling it locks nothing, and it goes with its connection, so not even
//! a crash leaves rows behind.

use std::ops::Range;

use anyhow::{Result, bail};

use super::batch::Batch;
use super::link::Link;
use super::statements::{Changes, Stretch, Target};
use crate::config::{Operation, Tolerance};
use crate::files::FileError;
use crate::flows::rejects;
use crate::model::{counted, thousands};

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
            let (count, first) = (counted(self.rows.len() as i64, "row"), rejects::of_file(&self.rows[0]));
            bail!("loading stopped after the database had refused {count}, first {first}");
        }
        Ok(())
    }
}

pub struct Staging {
    name: String,
    pub target: Target,
    /// How many of its rows the database has refused.
    pub refused: i64,
    /// Consecutive rows that set the same columns.
    runs: Vec<(Vec<usize>, Range<i64>)>,
    /// Each with the number of its first row.
    files: Vec<(i64, String)>,
    is_indexed: bool,
}

impl Staging {
    pub async fn create(link: &mut Link, number: usize, target: Target) -> Result<Self> {
        let (name, schema) = (format!("batchq_staging_{number}"), &target.schema);
        let column = |at: usize| match (schema.names(&[at]), link.is_sqlite()) {
            (name, true) => name,
            (name, false) => format!("CAST({name} AS {}) AS {name}", schema.columns[at].staged_as),
        };
        let (table, columns) = (&schema.table, Vec::from_iter((0..schema.columns.len()).map(column)).join(", "));
        // Selecting from the table gives the staging table its types, and none of its constraints.
        link.execute(if link.is_sqlite() {
            format!("CREATE TEMP TABLE {name} AS SELECT {columns}, 0 AS batchq_line FROM {table} LIMIT 0")
        } else {
            format!("CREATE TEMP TABLE {name} ON COMMIT DROP AS SELECT {columns}, 0::bigint AS batchq_row, 0::bigint AS batchq_line FROM {table} LIMIT 0")
        })
        .await?;
        Ok(Self { name, target, refused: 0, runs: Vec::new(), files: Vec::new(), is_indexed: link.is_sqlite() })
    }

    pub async fn add(&mut self, link: &mut Link, batch: Batch, refusals: &mut Refusals) -> Result<()> {
        if self.try_to_add(link, &batch).await?.is_err() {
            for one in batch.singly() {
                if let Err(why) = self.try_to_add(link, &one).await? {
                    self.refused += 1;
                    refusals.add(
                        &one.file,
                        one.lines[0],
                        &why,
                        &Vec::from_iter(one.values().map(|value| value.text().unwrap_or_default())).join(", "),
                    )?;
                }
            }
        }
        Ok(())
    }

    async fn try_to_add(&mut self, link: &mut Link, batch: &Batch) -> Result<Result<(), String>> {
        // Numbered as SQLite numbers them.
        let (schema, first) = (&self.target.schema, self.runs.last().map_or(1, |(_, rows)| rows.end));
        let (end, names) = (first + i64::try_from(batch.rows())?, schema.names(&batch.columns));
        // Many savepoints in one transaction slow a whole server down, so there is one only where it may be needed.
        if link.is_sqlite() || !batch.columns.iter().any(|column| schema.columns[*column].is_judged_later()) {
            link.append(&self.name, &names, batch, first).await?;
        } else {
            link.begin_attempt().await?;
            let appended = link.append(&self.name, &names, batch, first).await;
            if let refused @ Err(_) = link.end_attempt(appended).await? {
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
    pub async fn apply(&mut self, link: &mut Link, refusals: &mut Refusals) -> Result<Changes> {
        let (target, staging) = (&self.target, &self.name);
        if !link.is_sqlite() && !target.key.is_empty() {
            link.execute(format!("ANALYZE {staging} ({}, batchq_row)", target.schema.names(&target.key))).await?;
        }
        let row = if link.is_sqlite() { "_rowid_" } else { "batchq_row" };
        let mut changes = Changes { deleted: self.make_room(link).await?, ..Changes::default() };
        let mut waiting = Vec::from_iter(self.runs.iter().rev().map(|(columns, range)| (columns, range.clone())));
        while let Some((columns, range)) = waiting.pop() {
            let (stretch, count) =
                (Stretch { target, staging, columns, range: range.clone(), row }, range.end - range.start);
            link.begin_attempt().await?;
            let applied = stretch.apply(link).await;
            match link.end_attempt(applied).await? {
                Ok(more) => changes += more,
                Err(why) if count == 1 => {
                    self.refused += 1;
                    self.refuse(link, &stretch, &why, refusals).await?;
                }
                Err(_) => {
                    if !std::mem::replace(&mut self.is_indexed, true) {
                        link.execute(format!("CREATE INDEX ON {staging} (batchq_row)")).await?;
                    }
                    let size = if count > PART { PART } else { (count + 1) / 2 };
                    let starts = (0..(count + size - 1) / size).rev().map(|part| range.start + part * size);
                    waiting.extend(starts.map(|start| (columns, start..range.end.min(start + size))));
                }
            }
        }
        self.limit_deletes(link, changes).await.map(|()| changes)
    }

    /// A file that is empty or cut short must not take the table with it.
    async fn limit_deletes(&self, link: &mut Link, changes: Changes) -> Result<()> {
        let Target { schema, key, operation, may_delete, .. } = &self.target;
        // Without a key every row is deleted, so what counts is how many fewer there are.
        let lost = if key.is_empty() { changes.deleted - changes.inserted } else { changes.deleted };
        if *operation != Operation::Replace || lost <= 0 {
            return Ok(());
        }
        let left = link.query(format!("SELECT CAST(count(*) AS TEXT) FROM {}", schema.table), &[]).await?;
        let before = left.concat().concat().parse::<i64>()? - changes.inserted + changes.deleted;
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
    async fn make_room(&self, link: &mut Link) -> Result<i64> {
        let (Target { schema, key, operation, .. }, staging) = (&self.target, &self.name);
        if *operation != Operation::Replace {
            return Ok(0);
        } else if key.is_empty() {
            return Ok(link.execute(format!("DELETE FROM {}", schema.table)).await?);
        } else if link.is_sqlite() {
            link.execute(format!("CREATE INDEX {staging}_by_key ON {staging} ({})", schema.names(key))).await?;
        }
        let absent = format!("NOT EXISTS (SELECT 1 FROM {staging} s WHERE {})", self.target.same_key());
        Ok(link.execute(format!("DELETE FROM {} AS t WHERE {absent}", schema.table)).await?)
    }

    async fn refuse(&self, link: &mut Link, stretch: &Stretch<'_>, why: &str, refusals: &mut Refusals) -> Result<()> {
        let shown = &stretch.columns[..stretch.columns.len().min(SHOWN_COLUMNS)];
        let text = self.target.schema.list(shown, " || ', ' || ", |name| format!("coalesce(CAST({name} AS TEXT), '')"));
        let found = link
            .query(format!("SELECT CAST(batchq_line AS TEXT), {text} FROM {}", stretch.rows()), &[])
            .await?
            .concat();
        let ([line, row], Some((_, file))) =
            (&found[..], self.files.iter().rfind(|(first, _)| *first <= stretch.range.start))
        else {
            bail!("{why}");
        };
        refusals.add(file, line.parse()?, why, row)
    }

    pub async fn clear(&mut self, link: &mut Link) -> Result<()> {
        self.runs.clear();
        self.files.clear();
        link.execute(format!("{} {}", if link.is_sqlite() { "DELETE FROM" } else { "TRUNCATE" }, self.name)).await?;
        Ok(())
    }
}
