//! The statements that change a user's table, and moving staged rows into it with them.

use std::ops::{AddAssign, Range};

use super::table::{Schema, TableDestination};
use crate::{
    config::TableOperation,
    store::{DbQuestion, Result, StoreError, Tx, quoted, sql},
};

/// From this many rows on, a short cut saves more than finding out whether it applies costs.
const MANY_ROWS: i64 = 20_000;
pub const KEY_IS_THERE: &str = "a row with this key already, and the flow only inserts";

#[derive(Clone, Copy, Debug, Default, serde::Serialize, serde::Deserialize)]
pub struct RowChanges {
    pub inserted: i64,
    /// A key's later rows count as updates.
    pub updated: i64,
    pub deleted: i64,
}

impl AddAssign for RowChanges {
    fn add_assign(&mut self, other: Self) {
        self.inserted += other.inserted;
        self.updated += other.updated;
        self.deleted += other.deleted;
    }
}

/// In these statements the table is `t`. `rows` is what follows `FROM`: a table `s`, and a `WHERE` with a condition.
impl TableDestination {
    pub fn same_key(&self) -> String {
        self.schema.list(&self.key, " AND ", |name| format!("t.{name} = s.{name}"))
    }

    pub fn insert(&self, columns: &[usize], rows: &str) -> String {
        let Schema { table, spec, .. } = &self.schema;
        let columns = self.schema.names(columns);
        format!("INSERT INTO {table} ({columns}) {} SELECT {columns} FROM {rows}", spec.overriding)
    }

    /// `None` if the rows have only their key.
    pub fn update(&self, columns: &[usize], rows: &str) -> Option<String> {
        let set = Vec::from_iter(self.changing(columns).iter().map(|name| format!("{name} = s.{name}"))).join(", ");
        let table = &self.schema.table;
        (!set.is_empty()).then(|| format!("UPDATE {table} AS t SET {set} FROM {rows} AND {}", self.same_key()))
    }

    pub fn delete(&self, rows: &str) -> String {
        let key = self.schema.names(&self.key);
        format!("DELETE FROM {} WHERE ({key}) IN (SELECT {key} FROM {rows})", self.schema.table)
    }

    /// Pairs each of the rows with those of the table that have its key.
    fn joined(&self, rows: &str) -> String {
        format!("{} t, {rows} AND {}", self.schema.table, self.same_key())
    }

    /// The quoted names of those that are not in the key.
    fn changing(&self, columns: &[usize]) -> Vec<String> {
        columns.iter().filter(|at| !self.key.contains(at)).map(|at| quoted(&self.schema.columns[*at].name)).collect()
    }

    pub(super) async fn count(&self, tx: &mut Tx) -> Result<i64> {
        tx.one(sql!(format!("SELECT count(*) FROM {}", self.schema.table)).verbatim()).await
    }
}

/// Consecutive staged rows that set the same columns.
pub(super) struct Stretch<'a> {
    pub target: &'a TableDestination,
    pub staging: &'a str,
    pub columns: &'a [usize],
    pub range: Range<i64>,
}

impl Stretch<'_> {
    pub fn len(&self) -> i64 {
        self.range.end - self.range.start
    }

    /// What follows `FROM`. More conditions can follow it.
    pub fn rows(&self) -> String {
        let row = self.target.schema.spec.staging_row;
        format!("{} s WHERE s.{row} BETWEEN {} AND {}", self.staging, self.range.start, self.range.end - 1)
    }

    /// It uses the rows up.
    pub async fn apply(&self, tx: &mut Tx) -> Result<RowChanges> {
        let TableDestination { key, operation, operation_column, .. } = self.target;
        let mut changes = RowChanges::default();
        let mut left = self.len();
        match operation {
            TableOperation::Delete => return Ok(RowChanges { deleted: self.delete(tx, "").await?, ..changes }),
            _ if key.is_empty() => return Ok(RowChanges { inserted: self.insert(tx).await?, ..changes }),
            TableOperation::Insert => {
                self.require_new_keys(tx).await?;
                return Ok(RowChanges { inserted: self.insert(tx).await?, ..changes });
            }
            // A key's deletes undo what came before them, so only what follows its last one is left to upsert.
            _ if operation_column.is_some() => {
                changes.deleted = self.delete(tx, "AND s.batchq_line < 0").await?;
                left -= self.drop_where(tx, "min(s.batchq_line)", "DESC", "< 0").await?;
            }
            _ => {}
        }
        changes.inserted = self.upsert(tx).await?;
        Ok(RowChanges { updated: left - changes.inserted, ..changes })
    }

    async fn delete(&self, tx: &mut Tx, condition: &str) -> Result<i64> {
        tx.execute_script(&self.target.delete(&format!("{} {condition}", self.rows()))).await
    }

    async fn insert(&self, tx: &mut Tx) -> Result<i64> {
        tx.execute_script(&self.target.insert(self.columns, &self.rows())).await
    }

    /// Drops the staged rows for which a function over their key's rows meets a condition.
    async fn drop_where(&self, tx: &mut Tx, function: &str, order: &str, condition: &str) -> Result<i64> {
        let row = self.target.schema.spec.staging_row;
        let key = self.target.schema.names(&self.target.key);
        let ranked = format!(
            "SELECT s.{row} AS batchq_row, {function} OVER (PARTITION BY {key} ORDER BY s.{row} {order}) AS found FROM {}",
            self.rows()
        );
        let dropped = format!("SELECT batchq_row FROM ({ranked}) ranked WHERE found {condition}");
        tx.execute_script(&format!("DELETE FROM {} WHERE {row} IN ({dropped})", self.staging)).await
    }

    /// The key needs no unique index.
    async fn require_new_keys(&self, tx: &mut Tx) -> Result<()> {
        let rows = self.rows();
        let key = self.target.schema.names(&self.target.key);
        let select = format!(
            "SELECT 1 WHERE (SELECT count(*) FROM {}) > 0
             OR (SELECT count(*) FROM (SELECT DISTINCT {key} FROM {rows}) AS keys) < {}",
            self.target.joined(&rows),
            self.len()
        );
        if tx.exists(sql!(select).verbatim()).await? {
            Err(StoreError::Unexpected(KEY_IS_THERE.into()))
        } else {
            Ok(())
        }
    }

    /// Needs no unique index, and lets a file update a few columns of rows that exist. Returns the rows inserted.
    async fn upsert(&self, tx: &mut Tx) -> Result<i64> {
        if self.len() >= MANY_ROWS {
            if let Some(inserted) = self.upsert_natively(tx).await? {
                return Ok(inserted);
            }
            if let Some(inserted) = self.insert_if_new(tx).await? {
                return Ok(inserted);
            }
        }
        self.drop_where(tx, "lead(1)", "", "= 1").await?;
        if let Some(update) = self.target.update(self.columns, &self.rows()) {
            tx.script(&update).await?;
        }
        // An INSERT that looked for the keys itself could scan the table for each row, while making it longer.
        let row = self.target.schema.spec.staging_row;
        let updated = format!("SELECT s.{row} FROM {}", self.target.joined(&self.rows()));
        tx.script(&format!("DELETE FROM {} WHERE {row} IN ({updated})", self.staging)).await?;
        self.insert(tx).await
    }

    /// One pass in place of four. `None` where it does not apply.
    async fn upsert_natively(&self, tx: &mut Tx) -> Result<Option<i64>> {
        let TableDestination { schema, key, .. } = self.target;
        if !schema.suffice(self.columns) {
            return Ok(None);
        }
        let insert = self.target.insert(self.columns, &self.rows());
        let changing = self.target.changing(self.columns);
        let Some(upsert) = tx.native_upsert(&insert, &schema.names(key), &changing).await? else { return Ok(None) };
        let before = self.target.count(tx).await?;
        tx.script(&upsert).await?;
        Ok(Some(self.target.count(tx).await? - before))
    }

    /// Where no key is there yet, and a unique index will show one that comes twice, nothing needs sorting or updating.
    async fn insert_if_new(&self, tx: &mut Tx) -> Result<Option<i64>> {
        let TableDestination { schema, key, .. } = self.target;
        let key = Vec::from_iter(key.iter().map(|at| schema.columns[*at].name.as_str()));
        let is_there = sql!(format!("SELECT 1 FROM {} LIMIT 1", self.target.joined(&self.rows()))).verbatim();
        if !tx.ask(DbQuestion::HasUniqueKey { table: &schema.table, key: &key }).await? || tx.exists(is_there).await? {
            return Ok(None);
        }
        tx.savepoint().await?;
        let inserted = self.insert(tx).await;
        Ok(tx.end_attempt(inserted).await?.ok())
    }
}
