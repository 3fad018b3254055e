//! One flow's staging table, and the statements that move its rows into the user's table.
//!
//! It is a temporary table beside the user's. Filling it locks nothing, and it goes with its connection, so not even
//! a crash leaves rows behind.

use std::ops::{AddAssign, Range};

use anyhow::Result;

use super::batch::Batch;
use super::link::Link;
use super::schema::Schema;
use crate::config::Operation;

/// From this many rows on, SQLite's own upsert saves more than counting the table twice costs.
const MANY_ROWS: i64 = 20_000;

#[derive(Clone, Copy, Debug, Default, serde::Serialize, serde::Deserialize)]
pub struct Changes {
    pub inserted: i64,
    /// A key's later rows count as updates.
    pub updated: i64,
    pub deleted: i64,
}

impl AddAssign for Changes {
    fn add_assign(&mut self, other: Self) {
        self.inserted += other.inserted;
        self.updated += other.updated;
        self.deleted += other.deleted;
    }
}

pub struct Staging {
    name: String,
    pub schema: Schema,
    key: Vec<usize>,
    operation: Operation,
    /// Consecutive rows that set the same columns.
    runs: Vec<Run>,
}

struct Run {
    columns: Vec<usize>,
    rows: Range<i64>,
}

impl Staging {
    pub async fn create(
        link: &mut Link,
        number: usize,
        schema: Schema,
        key: Vec<usize>,
        operation: Operation,
    ) -> Result<Self> {
        let (name, table) = (format!("batchq_staging_{number}"), &schema.table);
        let columns = schema.names(&Vec::from_iter(0..schema.columns.len()));
        // Selecting from the table gives the staging table its types, and none of its constraints.
        link.execute(if link.is_sqlite() {
            format!("CREATE TEMP TABLE {name} AS SELECT {columns} FROM {table} LIMIT 0")
        } else {
            format!("CREATE TEMP TABLE {name} ON COMMIT DROP AS SELECT {columns}, 0::bigint AS batchq_row FROM {table} LIMIT 0")
        })
        .await?;
        Ok(Self { name, schema, key, operation, runs: Vec::new() })
    }

    pub async fn add(&mut self, link: &mut Link, batch: Batch) -> Result<()> {
        // Numbered as SQLite numbers them.
        let first = self.runs.last().map_or(1, |run| run.rows.end);
        let end = first + i64::try_from(batch.rows())?;
        link.append(&self.name, &self.schema.names(&batch.columns), &batch, first).await?;
        match self.runs.last_mut() {
            Some(run) if run.columns == batch.columns => run.rows.end = end,
            _ => self.runs.push(Run { rows: first..end, columns: batch.columns }),
        }
        Ok(())
    }

    /// Applies the staged rows in their order.
    pub async fn apply(&self, link: &mut Link) -> Result<Changes> {
        if !link.is_sqlite() && !self.key.is_empty() {
            link.execute(format!("ANALYZE {} ({}, batchq_row)", self.name, self.schema.names(&self.key))).await?;
        }
        let mut changes = Changes::default();
        for run in &self.runs {
            let row = if link.is_sqlite() { "_rowid_" } else { "batchq_row" };
            let rows = format!("{} s WHERE s.{row} BETWEEN {} AND {}", self.name, run.rows.start, run.rows.end - 1);
            if self.operation == Operation::Delete {
                let (table, key) = (&self.schema.table, self.schema.names(&self.key));
                changes.deleted +=
                    link.execute(format!("DELETE FROM {table} WHERE ({key}) IN (SELECT {key} FROM {rows})")).await?;
                continue;
            }
            if self.key.is_empty() {
                changes.inserted += self.insert(link, run, &rows).await?;
                continue;
            }
            let inserted = match self.upsert_natively(link, run, &rows).await? {
                Some(inserted) => inserted,
                None => self.update_then_insert(link, run, row, &rows).await?,
            };
            changes += Changes { inserted, updated: run.rows.end - run.rows.start - inserted, deleted: 0 };
        }
        Ok(changes)
    }

    pub async fn clear(&mut self, link: &mut Link) -> Result<()> {
        self.runs.clear();
        link.execute(format!("{} {}", if link.is_sqlite() { "DELETE FROM" } else { "TRUNCATE" }, self.name)).await?;
        Ok(())
    }

    fn assignments(&self, run: &Run, source: &str) -> String {
        let changing: Vec<usize> = run.columns.iter().copied().filter(|column| !self.key.contains(column)).collect();
        self.schema.list(&changing, ", ", |name| format!("{name} = {source}.{name}"))
    }

    /// Needs no unique index, and lets a file update a few columns of rows that exist. Returns the rows inserted.
    async fn update_then_insert(&self, link: &mut Link, run: &Run, row: &str, rows: &str) -> Result<i64> {
        let (table, staging) = (&self.schema.table, &self.name);
        let key = self.schema.names(&self.key);
        let same_key = self.schema.list(&self.key, " AND ", |name| format!("t.{name} = s.{name}"));
        link.execute(format!(
            "DELETE FROM {staging} WHERE {row} IN (
                 SELECT batchq_row FROM (
                     SELECT s.{row} AS batchq_row, lead(1) OVER (PARTITION BY {key} ORDER BY s.{row}) AS later FROM {rows}
                 ) ranked WHERE later = 1)"
        ))
        .await?;
        let assignments = self.assignments(run, "s");
        if !assignments.is_empty() {
            link.execute(format!("UPDATE {table} AS t SET {assignments} FROM {rows} AND {same_key}")).await?;
        }
        // An INSERT that looked for the keys itself could scan the table for each row, while making it longer.
        link.execute(format!(
            "DELETE FROM {staging} WHERE {row} IN (SELECT s.{row} FROM {table} t, {rows} AND {same_key})"
        ))
        .await?;
        self.insert(link, run, rows).await
    }

    async fn insert(&self, link: &mut Link, run: &Run, rows: &str) -> Result<i64> {
        let (table, columns) = (&self.schema.table, self.schema.names(&run.columns));
        let overriding = if link.is_sqlite() { "" } else { "OVERRIDING SYSTEM VALUE" };
        Ok(link.execute(format!("INSERT INTO {table} ({columns}) {overriding} SELECT {columns} FROM {rows}")).await?)
    }

    /// One pass where `update_then_insert` makes four. `None` where it does not apply.
    async fn upsert_natively(&self, link: &mut Link, run: &Run, rows: &str) -> Result<Option<i64>> {
        let (table, assignments) = (&self.schema.table, self.assignments(run, "excluded"));
        let (key, columns) = (self.schema.names(&self.key), self.schema.names(&run.columns));
        let upsert = format!(
            "INSERT INTO {table} ({columns}) SELECT {columns} FROM {rows} ORDER BY s._rowid_
             ON CONFLICT ({key}) DO UPDATE SET {assignments}"
        );
        let worthwhile =
            link.is_sqlite() && run.rows.end - run.rows.start >= MANY_ROWS && self.schema.suffice(&run.columns);
        // It does not compile without a unique index on the key.
        if !worthwhile || link.execute(format!("EXPLAIN QUERY PLAN {upsert}")).await.is_err() {
            return Ok(None);
        }
        let before = self.count(link).await?;
        link.execute(upsert).await?;
        Ok(Some(self.count(link).await? - before))
    }

    async fn count(&self, link: &mut Link) -> Result<i64> {
        Ok(link.query(format!("SELECT count(*) FROM {}", self.schema.table), &[]).await?.concat().concat().parse()?)
    }
}
