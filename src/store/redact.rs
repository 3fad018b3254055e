//! Taking a customer's value out of the words that are kept for good.

use std::collections::BTreeSet;

use super::{Result, Tx, rows, sql};
use crate::model::{Author, SearchValue};

impl Tx {
    /// In the rows that meet the condition, of a table with an `id`. Gives how many it has changed.
    /// It reads the whole table.
    pub async fn redact(
        &mut self,
        table: &str,
        condition: &str,
        columns: &[(&str, Author)],
        value: &SearchValue,
    ) -> Result<usize> {
        let mut changed = BTreeSet::new();
        for (column, author) in columns {
            let mut select = sql!(format!("SELECT id, {column} FROM {table} WHERE {condition}"));
            select.and_contains(&[column], value.fragment());
            let mut edits = Vec::new();
            self.for_each(select, |(id, text): (i64, String)| {
                edits.extend(value.redact(&text, *author).map(|text| (id, text)))
            })
            .await?;
            let update = sql!(format!("UPDATE {table} AS t SET {column} = v.redacted FROM @rows WHERE t.id = v.id"));
            self.execute(update.with(rows!(&edits, |(id, text)| { id: id, redacted: text }))).await?;
            changed.extend(edits.into_iter().map(|(id, _)| id));
        }
        Ok(changed.len())
    }
}
