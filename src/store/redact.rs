//! Taking a customer's value out of the words that are kept for good.

use super::{Cell, Result, Tx, sql};
use crate::model::SearchValue;

impl Tx {
    /// Edits these columns wherever they may have the value, and gives how many rows that changed. It reads the whole table.
    pub async fn redact(
        &mut self,
        table: &str,
        key: &[&str],
        columns: &[&str],
        value: &SearchValue,
        edit: impl Fn(&str) -> Option<String> + Sync,
    ) -> Result<usize> {
        let mut select = sql!(format!("SELECT {}, {} FROM {table} WHERE true", key.join(", "), columns.join(", ")));
        select.and_contains(columns, value.fragment());
        let mut updates = Vec::new();
        self.each_row(select, &mut |mut row| {
            let cells = row.rest()?;
            let (mut update, mut assignments) = (sql!(format!("UPDATE {table} SET ")), Vec::new());
            for (column, cell) in columns.iter().zip(&cells[key.len()..]) {
                if let Cell::Text(Some(text)) = cell
                    && let Some(edited) = edit(text)
                {
                    assignments.push(format!("{column} = {}", update.parameter(edited)));
                }
            }
            let is_row = Vec::from_iter(
                key.iter().zip(&cells).map(|(column, cell)| format!("{column} = {}", update.parameter(cell))),
            );
            update.push(&format!("{} WHERE {}", assignments.join(", "), is_row.join(" AND ")));
            updates.extend((!assignments.is_empty()).then_some(update));
            Ok(())
        })
        .await?;
        let count = updates.len();
        for update in updates {
            self.execute(update).await?;
        }
        Ok(count)
    }
}
