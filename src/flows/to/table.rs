//! Fitting rows to a table, and writing a few of them. A field goes to the column of its name.

use std::{borrow::Cow, collections::HashMap, sync::Arc, time::Duration};

use anyhow::Result;
use serde_json::{Value, json};

use crate::{
    config::TableOperation,
    engine::Failure,
    files::WrittenValue,
    flows::{
        load::{KEY_IS_THERE, LoadColumn, TableDestination},
        row::{FlowRow, Row, Sight, loosely, rejected, unreadable},
    },
    store::{self, DbCommand, Json, StoreError, Tx, sql},
};

/// A row as a table takes it.
pub struct TableRow {
    /// The columns that it sets, in their order, each with null, text, or a number where it has no type.
    pub values: Vec<(usize, Value)>,
    pub deletes: bool,
    /// In a batch run: its file and its line.
    pub place: Option<(Arc<str>, i64)>,
}

impl TableRow {
    pub fn columns(&self) -> impl Iterator<Item = usize> {
        self.values.iter().map(|(column, _)| *column)
    }
}

impl TableDestination {
    pub fn fit<'a>(
        &'a self,
        sight: Sight<'a>,
        items: &'a [&FlowRow],
    ) -> impl Iterator<Item = Result<TableRow, Failure>> {
        // A chunk's rows nearly always have the same fields in the same order.
        let mut last = Vec::<(&str, Option<usize>)>::new();
        let mut columns = HashMap::new();
        items.iter().map(move |item| {
            let mut values = vec![None; self.schema.columns.len()];
            for (at, (name, value)) in item.fields.iter().enumerate() {
                if last.get(at).is_none_or(|(known, _)| known != name) {
                    last.truncate(at);
                    last.push((name, *columns.entry(name).or_insert_with(|| self.column_of(name))));
                }
                last[at].1.inspect(|column| values[*column] = Some(value));
            }
            let deletes = self.deletes(&item.fields)?;
            let mut cells = Vec::with_capacity(values.len());
            for (at, value) in values.into_iter().enumerate() {
                let is_key = self.key.contains(&at);
                if is_key || (value.is_some() && !deletes) {
                    let value = value.unwrap_or(&Value::Null);
                    cells.push((at, cell(&self.schema.columns[at], is_key, sight, item, value)?));
                }
            }
            match cells.is_empty() {
                true => Err(rejected(format!("none of its fields is a column of {}", self.schema.table))),
                false => Ok(TableRow { values: cells, deletes, place: None }),
            }
        })
    }

    pub fn deletes(&self, row: &Row) -> Result<bool, Failure> {
        let Some(column) = &self.operation_column else { return Ok(self.operation == TableOperation::Delete) };
        match loosely(row, &column.name).map_or(&Value::Null, |(_, value)| value) {
            Value::Null => column.is_delete(""),
            Value::String(text) => column.is_delete(text),
            other => column.is_delete(&other.to_string()),
        }
        .map_err(rejected)
    }

    /// As it is kept in a spill.
    pub fn named(&self, TableRow { values, deletes, place }: TableRow) -> Value {
        let named = Vec::from_iter(values.into_iter().map(|(at, text)| (&self.schema.columns[at].name, text)));
        json!([named, deletes, place])
    }

    /// Undoes [`TableDestination::named`], for the table as it is now.
    pub fn numbered(&self, row: Value) -> Result<TableRow> {
        let (named, deletes, place): (Vec<(String, _)>, _, _) = serde_json::from_value(row)?;
        let mut values =
            named.into_iter().map(|(name, text)| Ok((self.schema.find(&name)?, text))).collect::<Result<Vec<_>>>()?;
        values.sort_unstable_by_key(|(column, _)| *column);
        Ok(TableRow { values, deletes, place })
    }

    /// For a few rows, in a transaction that has other work too.
    pub async fn write(&self, tx: &mut Tx, rows: &[TableRow], limit: Duration) -> store::Result<()> {
        if self.operation == TableOperation::Replace {
            return Err(StoreError::Refused("its rows can be replaced only by a whole run".into()));
        }
        tx.limit_statements(limit).await?;
        tx.perform(DbCommand::SetZone(self.zone)).await?;
        if !self.key.is_empty() {
            tx.perform(DbCommand::LockTable(&self.schema.table)).await?;
        }
        for alike in rows.chunk_by(|a, b| a.deletes == b.deletes && a.columns().eq(b.columns())) {
            let values: Vec<Vec<_>> =
                self.latest(alike).map(|cells| cells.values.iter().map(|(_, text)| text).collect()).collect();
            for statement in self.statements(&Vec::from_iter(alike[0].columns()), alike[0].deletes) {
                let changed = tx.execute(sql!(statement, Json(&values)).verbatim()).await?;
                if self.operation == TableOperation::Insert && !self.key.is_empty() && changed < alike.len() {
                    return Err(StoreError::Unexpected(KEY_IS_THERE.into()));
                }
            }
        }
        tx.lift_limit().await
    }

    /// Each key's last row.
    fn latest<'a>(&'a self, rows: &'a [TableRow]) -> impl Iterator<Item = &'a TableRow> {
        let key =
            |cells: &'a TableRow| Vec::from_iter(cells.values.iter().filter(|(column, _)| self.key.contains(column)));
        let last: HashMap<_, _> = rows.iter().enumerate().map(|(at, cells)| (key(cells), at)).collect();
        let is_last =
            move |(at, cells): &(usize, &'a TableRow)| self.key.is_empty() || last.get(&key(cells)) == Some(at);
        rows.iter().enumerate().filter(is_last).map(|(_, cells)| cells)
    }

    /// In each, `$1` is the rows as a JSON array of arrays. As in a load, the key needs no unique index.
    fn statements(&self, columns: &[usize], deletes: bool) -> Vec<String> {
        let described = Vec::from_iter(columns.iter().map(|at| &*self.schema.columns[*at]));
        let rows = format!("({}) AS s WHERE 1 = 1", self.database.db.driver().rows_from_json(&described));
        let insert_new = || {
            let new =
                format!("{rows} AND NOT EXISTS (SELECT 1 FROM {} t WHERE {})", self.schema.table, self.same_key());
            self.insert(columns, &new)
        };
        match self.operation {
            _ if deletes => vec![self.delete(&rows)],
            _ if self.key.is_empty() => vec![self.insert(columns, &rows)],
            TableOperation::Insert => vec![insert_new()],
            _ => self.update(columns, &rows).into_iter().chain([insert_new()]).collect(),
        }
    }
}

fn cell(column: &LoadColumn, is_key: bool, sight: Sight, item: &FlowRow, value: &Value) -> Result<Value, Failure> {
    let own: Cow<str> = match value {
        Value::Null | Value::String(_) | Value::Number(_) => "".into(),
        Value::Bool(truth) if column.holds_flags() => if *truth { "1" } else { "0" }.into(),
        Value::Array(_) if column.cast.as_ref().is_some_and(|cast| cast.ends_with("[]")) => array(value).into(),
        other => other.to_string().into(),
    };
    let written = sight.written(item, value).unwrap_or(WrittenValue::number(&own));
    let is_null = value.is_null() || (written.text.is_empty() && written.spelling.is_delimited);
    if is_null || !column.counts(written.text, is_key) {
        return column.instead(is_key).map(Value::from).map_err(rejected);
    }
    let taken = match value {
        Value::Number(_) if let Some(digits) = column.take_number(written) => {
            digits.and_then(|digits| digits.parse().map(Value::Number).map_err(|_| "is not a number".into()))
        }
        _ => column.take(written, is_key && value.is_string()).map(Value::from),
    };
    taken.map_err(|why| unreadable(item, &column.name, value, &why))
}

/// As PostgreSQL writes one.
fn array(value: &Value) -> String {
    let quoted = |text: &str| format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\""));
    match value {
        Value::Array(items) => format!("{{{}}}", Vec::from_iter(items.iter().map(array)).join(",")),
        Value::Null => "NULL".into(),
        Value::String(text) => quoted(text),
        other => quoted(&other.to_string()),
    }
}
