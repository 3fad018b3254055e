//! Copying our tables from SQLite into PostgreSQL. Both have the same migrations, so the same tables and columns.

use std::time::Duration;

use serde::Serialize;
use tokio::sync::mpsc;

use super::{Result, StoreError, Tx, quoted, schema::is_ours, sql};

/// These describe the database that they are in.
const NOT_COPIED: [&str; 2] = ["bq_schema", "bq_birthmark"];
const IDENTITY: &str = "bq_identity";
const ROWS_AT_A_TIME: usize = 64;
const BYTES_AT_A_TIME: usize = 1 << 20;
const LONGEST_STATEMENT: Duration = Duration::from_secs(3600);

#[derive(Serialize)]
pub struct Copied {
    pub tables: usize,
    pub rows: u64,
    /// The users' own tables, which stay in the file.
    pub left: Vec<String>,
}

/// Nothing shows in `to` until it commits, and `from` is only read.
pub async fn all(from: &mut Tx, to: &mut Tx, progress: &(dyn Fn(u64) + Sync)) -> Result<Copied> {
    // In the order of their making, so that a table follows those that it refers to.
    let list = "SELECT name FROM sqlite_schema WHERE type = 'table' AND name NOT GLOB 'sqlite_*' ORDER BY rowid";
    let (mut tables, left): (Vec<_>, _) =
        from.all::<String>(sql!(list)).await?.into_iter().partition(|table| is_ours(table));
    tables.retain(|table| !NOT_COPIED.contains(&table.as_str()));
    to.limit_statements(LONGEST_STATEMENT).await?;
    clear(from, to, &tables).await?;
    let mut rows = 0;
    for table in &tables {
        rows += copy_table(from, to, table, &|count| progress(rows + count)).await?;
    }
    carry_ids_on(from, to).await?;
    Ok(Copied { tables: tables.len(), rows, left })
}

/// Keeps everyone else from writing, and refuses a database that has more than a new one's identity.
async fn clear(from: &mut Tx, to: &mut Tx, tables: &[String]) -> Result<()> {
    to.script(&format!(
        "LOCK TABLE {} IN EXCLUSIVE MODE",
        tables.iter().map(|table| quoted(table)).collect::<Vec<_>>().join(", ")
    ))
    .await?;
    let identity: String = from.one(sql!(format!("SELECT id FROM {IDENTITY}")).raw()).await?;
    if to.exists(sql!(format!("SELECT 1 FROM {IDENTITY} WHERE id = $1"), identity).raw()).await? {
        let why = "it holds a whole copy of this installation already; use it, or give a new database";
        return Err(StoreError::Refused(why.into()));
    }
    for table in tables.iter().filter(|table| *table != IDENTITY) {
        if to.exists(sql!(format!("SELECT 1 FROM {} LIMIT 1", quoted(table)))).await? {
            return Err(StoreError::Refused(format!("it is in use, as {table} has rows; give a new database")));
        }
    }
    to.script(&format!("DELETE FROM {IDENTITY}")).await
}

async fn copy_table(from: &mut Tx, to: &mut Tx, table: &str, progress: &(dyn Fn(u64) + Sync)) -> Result<u64> {
    let columns: Vec<String> = from.all(sql!("SELECT name FROM pragma_table_info($1)", table)).await?;
    let fields = Vec::from_iter(columns.iter().map(|name| format!("'{name}', {}", quoted(name))));
    let table = quoted(table);
    let insert =
        format!("INSERT INTO {table} SELECT * FROM json_populate_recordset(CAST(NULL AS {table}), CAST($1 AS json))");
    let (sender, mut chunks) = mpsc::channel::<Vec<String>>(2);
    let read = from.stream(
        sql!(format!("SELECT json_object({}) FROM {table}", fields.join(", "))).raw(),
        ROWS_AT_A_TIME,
        sender,
    );
    let write = async {
        let mut written = 0;
        loop {
            let mut rows = Vec::new();
            let mut bytes = 0;
            while bytes < BYTES_AT_A_TIME
                && let Some(chunk) = chunks.recv().await
            {
                bytes += chunk.iter().map(String::len).sum::<usize>();
                rows.extend(chunk);
            }
            if rows.is_empty() {
                return Ok(written);
            }
            written += to.execute(sql!(insert.clone(), format!("[{}]", rows.join(","))).raw()).await? as u64;
            progress(written);
        }
    };
    let ((), written) = tokio::try_join!(read, write)?;
    match from.one::<i64>(sql!(format!("SELECT count(*) FROM {table}"))).await? as u64 {
        held if held == written => Ok(written),
        held => Err(StoreError::Refused(format!("{table} has {held} rows, and {written} arrived"))),
    }
}

/// From the last that were given, which may belong to rows that have since been pruned.
async fn carry_ids_on(from: &mut Tx, to: &mut Tx) -> Result<()> {
    let given: Vec<String> = from.all(sql!("SELECT name FROM sqlite_sequence WHERE seq > 0")).await?;
    for table in given.iter().filter(|table| is_ours(table)) {
        let last: i64 = from.one(sql!("SELECT seq FROM sqlite_sequence WHERE name = $1", table)).await?;
        let key: String = from.one(sql!("SELECT name FROM pragma_table_info($1) WHERE pk = 1", table)).await?;
        to.one::<i64>(sql!("SELECT setval(pg_get_serial_sequence($1, $2), $3)", table, key, last)).await?;
    }
    if let Some(last) = from.counter::<i64>("record").await?.filter(|last| *last > 0) {
        to.one::<i64>(sql!("SELECT setval('bq_record_ids', $1)", last)).await?;
    }
    Ok(())
}
