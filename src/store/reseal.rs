//! Sealing anew what is stored, after an upgrade or for a new key. It goes in steps, which any process can take.
//!
//! A record's key must stay equal to itself in every table. So a rotation first moves the indexed columns over, for a
//! few of the numbers' endings at a time, while writers wait. Then it sweeps every table, beside other work.

use std::time::Duration;

use serde_json::Value;

use super::{
    Cell, Db, DbRow, FromRow, Json, Lock, LockState, Result, Rows, Sealer, Sql, StoreError, ToCell, Tx,
    db::KEY_LOCK,
    keys::RESEALING_LOCK,
    seal::{ENDINGS, MARK},
    sql,
    tables::{self, OwnTable},
};
use crate::model::DAY;

/// About how many rows are rewritten while writers wait.
const ROWS_AT_A_PAUSE: usize = 10_000;
const SWEPT_ROWS: usize = 2000;
const SWEPT_BYTES: usize = 4 << 20;
const KEY_COLUMNS: [&str; 8] = ["k0", "k1", "k2", "k3", "k4", "k5", "k6", "k7"];

/// Takes the next step, and gives how many rows it went through. `None` when nothing is left to do.
pub async fn step(db: &Db) -> Result<Option<usize>> {
    let db = &db.without_key_lock();
    let mut tx = db.read().await?;
    if !tx.exists(sql!("SELECT 1 FROM bq_resealing")).await? {
        return Ok(None);
    }
    let sealer = tx.sealer().await?;
    tx.limit_statements(DAY).await?;
    let tables = tables::with_text(&mut tx).await?;
    let boundary = if sealer.boundary < ENDINGS { Some(next_boundary(&mut tx, &tables, &sealer).await?) } else { None };
    drop(tx);
    let stepped = match boundary {
        Some(boundary) => move_boundary(db, &tables, Sealer { boundary, ..sealer }).await,
        None => sweep(db, &tables).await,
    };
    match stepped {
        // It gives way to work that holds a lock, and comes again.
        Err(error) if error.is_lock_timeout() || error.is_conflict() => {
            tokio::time::sleep(Duration::from_secs(1)).await;
            Ok(Some(0))
        }
        stepped => stepped.map(Some),
    }
}

/// The condition that an indexed column has a number with one of these endings, which are patterns, under the old key.
fn under_old_key(table: &OwnTable, sealer: &Sealer, endings: &[String]) -> String {
    let old = sealer.keys.last().map(ToString::to_string).unwrap_or_default();
    let test = |column: &String| {
        let each = Vec::from_iter(endings.iter().map(|ending| format!("{column} LIKE '%{MARK}{old} __{ending} %'")));
        format!("{column} LIKE '%<%' AND ({})", each.join(" OR "))
    };
    Vec::from_iter(table.indexed.iter().map(test).chain(["false".into()])).join(" OR ")
}

async fn next_boundary(tx: &mut Tx, tables: &[OwnTable], sealer: &Sealer) -> Result<u32> {
    let mut left = 0;
    for table in tables {
        let count =
            format!("SELECT count(*) FROM {} WHERE {}", table.name, under_old_key(table, sealer, &["__".into()]));
        left += tx.one::<usize>(sql!(count).raw()).await?;
    }
    let pauses = u32::try_from(left.div_ceil(ROWS_AT_A_PAUSE)).unwrap_or(ENDINGS).max(1);
    Ok(sealer.boundary + (ENDINGS - sealer.boundary).div_ceil(pauses))
}

async fn begin(db: &Db) -> Result<Tx> {
    let mut tx = db.write().await?;
    if !tx.is_sqlite() {
        // Below PostgreSQL's wait for a deadlock, so that the other side is not the one to fail.
        tx.script("SET LOCAL lock_timeout = 900").await?;
    }
    tx.lock(RESEALING_LOCK, Lock::Exclusive).await?;
    Ok(tx)
}

async fn move_boundary(db: &Db, tables: &[OwnTable], to: Sealer) -> Result<usize> {
    let mut tx = begin(db).await?;
    let _sign = db.announce(LockState::Busy, db.now());
    tx.lock(KEY_LOCK, Lock::Exclusive).await?;
    let from = tx.sealer().await?;
    if from.keys != to.keys || from.boundary >= to.boundary {
        return Ok(0);
    }
    tx.limit_statements(DAY).await?;
    let endings = match to.boundary {
        ENDINGS => vec!["__".into()],
        _ => Vec::from_iter((from.boundary..to.boundary).map(|ending| format!("{ending:02}"))),
    };
    let mut count = 0;
    for table in tables {
        let select = select(table, &table.indexed, &under_old_key(table, &to, &endings), Vec::new());
        for rows in tx.all::<KeyedRow>(select).await?.chunks_mut(SWEPT_ROWS) {
            if !rewrite(&mut tx, table, &table.indexed, rows, &to).await? {
                return Ok(0);
            }
            count += rows.len();
        }
    }
    let update = "UPDATE bq_keys SET boundary = $1 WHERE number = (SELECT max(number) FROM bq_keys)";
    tx.execute(sql!(update, to.boundary)).await?;
    let held = tx.age();
    tx.commit().await?;
    // Work gets as much time as it has lost.
    tokio::time::sleep(held).await;
    Ok(count)
}

async fn sweep(db: &Db, tables: &[OwnTable]) -> Result<usize> {
    let mut tx = begin(db).await?;
    let state = tx.optional(sql!("SELECT is_upgrade, at_table, after_row FROM bq_resealing")).await?;
    let Some::<(bool, String, Option<Json<Vec<Value>>>)>((is_upgrade, at_table, after)) = state else { return Ok(0) };
    let sealer = tx.sealer().await?;
    if sealer.boundary < ENDINGS {
        return Ok(0);
    }
    let cell = |value: &Value| value.as_str().map_or(Cell::Int(value.as_i64()), ToCell::to_cell);
    let mut after = after.map(|Json(values)| Vec::from_iter(values.iter().map(cell)));
    for table in tables.iter().filter(|table| table.name >= at_table) {
        let after = after.take().filter(|_| table.name == at_table).unwrap_or_default();
        let mut rows = next_rows(&mut tx, table, after).await?;
        let Some(KeyedRow(last)) = rows.last() else { continue };
        let last = Json(last[..table.key.len()].to_vec());
        if rewrite(&mut tx, table, &table.texts, &mut rows, &sealer).await? {
            tx.execute(sql!("UPDATE bq_resealing SET at_table = $1, after_row = $2", table.name, last)).await?;
        }
        return tx.commit_and_give_way().await.map(|()| rows.len());
    }
    if is_upgrade {
        tx.roll_back().await?;
        db.compact(tables).await?;
        tx = db.write().await?;
    }
    tx.execute(sql!("DELETE FROM bq_resealing WHERE is_upgrade = $1", is_upgrade)).await?;
    tx.commit().await?;
    db.empty_wal().await.map(|()| 0)
}

/// A row's key, and then some of its columns.
struct KeyedRow(Vec<Cell>);

impl FromRow for KeyedRow {
    fn from_row(row: &mut DbRow) -> Result<Self> {
        row.rest().map(Self)
    }
}

fn select(table: &OwnTable, columns: &[String], condition: &str, values: Vec<Cell>) -> Sql {
    let columns = [&table.key, columns].concat().join(", ");
    Sql::new(format!("SELECT {columns} FROM {} WHERE {condition}", table.name), values).raw()
}

/// As many rows as fit a step, from those after this key.
async fn next_rows(tx: &mut Tx, table: &OwnTable, after: Vec<Cell>) -> Result<Vec<KeyedRow>> {
    let key = table.key.join(", ");
    let parameters = Vec::from_iter((1..=after.len()).map(|number| format!("${number}"))).join(", ");
    let condition = if after.is_empty() { "true".into() } else { format!("({key}) > ({parameters})") };
    let first = |count: usize| format!("{condition} ORDER BY {key} LIMIT {count}");
    let size =
        Vec::from_iter(table.texts.iter().map(|column| format!("coalesce(octet_length({column}), 0)"))).join(" + ");
    let sizes = format!("SELECT {size} FROM {} WHERE {}", table.name, first(SWEPT_ROWS));
    let sizes: Vec<usize> = tx.all(Sql::new(sizes, after.clone()).raw()).await?;
    let totals = sizes.iter().scan(0, |total, size| {
        *total += size;
        Some(*total)
    });
    let count = totals.take_while(|total| *total <= SWEPT_BYTES).count().max(1);
    tx.all(select(table, &table.texts, &first(count), after)).await
}

/// Stores the columns of these rows as the sealer would. False if somebody has changed one since it was read.
async fn rewrite(
    tx: &mut Tx,
    table: &OwnTable,
    columns: &[String],
    rows: &mut [KeyedRow],
    sealer: &Sealer,
) -> Result<bool> {
    let opener = tx.db().opener();
    let width = table.key.len();
    let names =
        KEY_COLUMNS.get(..width).ok_or_else(|| StoreError::Unexpected(format!("too wide a key in {}", table.name)))?;
    let is_row =
        String::from_iter(table.key.iter().zip(names).map(|(column, name)| format!("t.{column} = v.{name} AND ")));
    let mut is_whole = true;
    for (at, column) in columns.iter().enumerate() {
        let mut changes = Rows::new([names, &["was", "becomes"]].concat());
        let mut count = 0;
        for KeyedRow(row) in rows.iter_mut() {
            let Cell::Text(Some(old)) = &row[width + at] else { continue };
            // A seal that has been damaged stays as it is, and `verify` names it.
            let plain = match opener.open(old.clone()) {
                Err(StoreError::Unexpected(_)) => continue,
                opened => opened?,
            };
            let new = sealer.seal(&plain)?;
            if new != *old {
                changes.push(row[..width].iter().cloned().chain([old.to_cell(), new.to_cell()]));
                count += 1;
                table.key.iter().position(|own| own == column).inspect(|place| row[*place] = new.to_cell());
            }
        }
        let update = format!(
            "UPDATE {} AS t SET {column} = v.becomes FROM @rows WHERE {is_row} t.{column} || '' = v.was",
            table.name
        );
        is_whole &= tx.execute(sql!(update).with(changes).raw()).await? == count;
    }
    Ok(is_whole)
}
