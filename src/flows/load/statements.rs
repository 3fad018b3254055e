//! The statements that move some staged rows into the user's table.

use std::ops::{AddAssign, Range};

use super::{link::Link, schema::Schema};
use crate::{
    config::{Operation, Tolerance},
    store::{Result, StoreError},
};

/// From this many rows on, a short cut saves more than finding out whether it applies costs.
const MANY_ROWS: i64 = 20_000;
pub const KEY_IS_THERE: &str = "a row with this key already, and the flow only inserts";

/// Whether the table `$1` has a unique index, checked at once, on some of the columns in the JSON list `$2`.
const KEY_IS_UNIQUE: &str = "SELECT 'yes' FROM pg_index
    WHERE indrelid = $1::regclass AND indisunique AND indimmediate AND indisvalid AND indpred IS NULL
    AND indkey::int2[] <@ ARRAY(SELECT attnum FROM pg_attribute WHERE attrelid = indrelid AND $2::jsonb ? attname::text)";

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

/// A user's table, and what a load does to it.
#[derive(Clone)]
pub struct Target {
    pub schema: Schema,
    pub key: Vec<usize>,
    pub operation: Operation,
    /// Each row says whether it is upserted or deleted.
    pub is_delta: bool,
    pub may_delete: Option<Tolerance>,
}

impl Target {
    /// For the table as `t`, and the rows as `s`.
    pub fn same_key(&self) -> String {
        self.schema.list(&self.key, " AND ", |name| format!("t.{name} = s.{name}"))
    }

    pub fn assignments(&self, columns: &[usize], source: &str) -> String {
        let changing = Vec::from_iter(columns.iter().copied().filter(|column| !self.key.contains(column)));
        self.schema.list(&changing, ", ", |name| format!("{name} = {source}.{name}"))
    }
}

/// Consecutive staged rows that set the same columns.
pub(super) struct Stretch<'a> {
    pub target: &'a Target,
    pub staging: &'a str,
    pub columns: &'a [usize],
    pub range: Range<i64>,
    /// The column that numbers them.
    pub row: &'static str,
}

impl Stretch<'_> {
    /// What follows `FROM`. More conditions can follow it.
    pub fn rows(&self) -> String {
        format!("{} s WHERE s.{} BETWEEN {} AND {}", self.staging, self.row, self.range.start, self.range.end - 1)
    }

    /// It uses the rows up.
    pub async fn apply(&self, link: &mut Link) -> Result<Changes> {
        let (Target { key, operation, is_delta, .. }, mut changes) = (self.target, Changes::default());
        let mut left = self.range.end - self.range.start;
        match operation {
            Operation::Delete => return Ok(Changes { deleted: self.delete(link, "").await?, ..changes }),
            _ if key.is_empty() => return Ok(Changes { inserted: self.insert(link).await?, ..changes }),
            Operation::Insert => {
                self.require_new_keys(link).await?;
                return Ok(Changes { inserted: self.insert(link).await?, ..changes });
            }
            // A key's deletes undo what came before them, so only what follows its last one is left to upsert.
            _ if *is_delta => {
                changes.deleted = self.delete(link, "AND s.batchq_line < 0").await?;
                left -= self.drop_where(link, "min(s.batchq_line)", "DESC", "< 0").await?;
            }
            _ => {}
        }
        let short_cut =
            if link.is_sqlite() { self.upsert_natively(link).await? } else { self.insert_if_new(link).await? };
        changes.inserted = match short_cut {
            Some(inserted) => inserted,
            None => self.update_then_insert(link).await?,
        };
        Ok(Changes { updated: left - changes.inserted, ..changes })
    }

    async fn delete(&self, link: &mut Link, condition: &str) -> Result<i64> {
        let (Target { schema, key, .. }, rows) = (self.target, self.rows());
        let (table, key) = (&schema.table, schema.names(key));
        link.execute(format!("DELETE FROM {table} WHERE ({key}) IN (SELECT {key} FROM {rows} {condition})")).await
    }

    /// Drops the staged rows for which a function over their key's rows meets a condition.
    async fn drop_where(&self, link: &mut Link, function: &str, order: &str, condition: &str) -> Result<i64> {
        let (Self { staging, row, .. }, key, rows) = (self, self.target.schema.names(&self.target.key), self.rows());
        link.execute(format!(
            "DELETE FROM {staging} WHERE {row} IN (SELECT batchq_row FROM (
                 SELECT s.{row} AS batchq_row, {function} OVER (PARTITION BY {key} ORDER BY s.{row} {order}) AS found FROM {rows}
             ) ranked WHERE found {condition})"
        ))
        .await
    }

    /// The key needs no unique index.
    async fn require_new_keys(&self, link: &mut Link) -> Result<()> {
        let (Target { schema, key, .. }, rows, same_key) = (self.target, self.rows(), self.target.same_key());
        let (table, key) = (&schema.table, schema.names(key));
        let select = format!(
            "SELECT 'yes' WHERE (SELECT count(*) FROM {table} t, {rows} AND {same_key}) > 0
             OR (SELECT count(*) FROM (SELECT DISTINCT {key} FROM {rows}) AS keys) < {}",
            self.range.end - self.range.start
        );
        if link.query(select, &[]).await?.is_empty() {
            Ok(())
        } else {
            Err(StoreError::Unexpected(KEY_IS_THERE.into()))
        }
    }

    /// Needs no unique index, and lets a file update a few columns of rows that exist. Returns the rows inserted.
    async fn update_then_insert(&self, link: &mut Link) -> Result<i64> {
        let (Self { staging, row, target, .. }, rows) = (self, self.rows());
        let (table, same_key, assignments) =
            (&target.schema.table, target.same_key(), target.assignments(self.columns, "s"));
        self.drop_where(link, "lead(1)", "", "= 1").await?;
        let update = format!("UPDATE {table} AS t SET {assignments} FROM {rows} AND {same_key}");
        if !assignments.is_empty() {
            link.execute(update).await?;
        }
        // An INSERT that looked for the keys itself could scan the table for each row, while making it longer.
        link.execute(format!(
            "DELETE FROM {staging} WHERE {row} IN (SELECT s.{row} FROM {table} t, {rows} AND {same_key})"
        ))
        .await?;
        self.insert(link).await
    }

    async fn insert(&self, link: &mut Link) -> Result<i64> {
        let (table, columns, rows) = (&self.target.schema.table, self.target.schema.names(self.columns), self.rows());
        let overriding = if link.is_sqlite() { "" } else { "OVERRIDING SYSTEM VALUE" };
        link.execute(format!("INSERT INTO {table} ({columns}) {overriding} SELECT {columns} FROM {rows}")).await
    }

    /// Where no key is there yet, and a unique index will show one that comes twice, nothing needs sorting or updating.
    async fn insert_if_new(&self, link: &mut Link) -> Result<Option<i64>> {
        let (Target { schema, key, .. }, rows, same_key) = (self.target, self.rows(), self.target.same_key());
        if self.range.end - self.range.start < MANY_ROWS {
            return Ok(None);
        }
        let names = serde_json::Value::from_iter(key.iter().map(|at| schema.columns[*at].name.as_str())).to_string();
        let is_there = format!("SELECT 'yes' FROM {} t, {rows} AND {same_key} LIMIT 1", schema.table);
        if link.query(KEY_IS_UNIQUE.into(), &[&schema.table, &names]).await?.is_empty()
            || !link.query(is_there, &[]).await?.is_empty()
        {
            return Ok(None);
        }
        link.begin_attempt().await?;
        let inserted = self.insert(link).await;
        Ok(link.end_attempt(inserted).await?.ok())
    }

    /// One pass where `update_then_insert` makes four. `None` where it does not apply.
    async fn upsert_natively(&self, link: &mut Link) -> Result<Option<i64>> {
        let (Target { schema, key, .. }, assignments) =
            (self.target, self.target.assignments(self.columns, "excluded"));
        let (table, key, columns, rows) = (&schema.table, schema.names(key), schema.names(self.columns), self.rows());
        let upsert = format!(
            "INSERT INTO {table} ({columns}) SELECT {columns} FROM {rows} ORDER BY s._rowid_
             ON CONFLICT ({key}) DO UPDATE SET {assignments}"
        );
        let worthwhile = self.range.end - self.range.start >= MANY_ROWS && schema.suffice(self.columns);
        // It does not compile without a unique index on the key.
        if !worthwhile || link.execute(format!("EXPLAIN QUERY PLAN {upsert}")).await.is_err() {
            return Ok(None);
        }
        let before = self.count(link).await?;
        link.execute(upsert).await?;
        Ok(Some(self.count(link).await? - before))
    }

    async fn count(&self, link: &mut Link) -> Result<i64> {
        let count =
            link.query(format!("SELECT count(*) FROM {}", self.target.schema.table), &[]).await?.concat().concat();
        count.parse().map_err(|_| StoreError::Refused(format!("the table's count is {count}")))
    }
}
