//! What calls and windows have given rows that are not through yet, so that a row which comes again is not called
//! for, or counted, twice.

use std::collections::HashMap;

use super::{row::Added, shelf::Shelf};
use crate::{
    engine::Origin,
    store::{Db, Json, Result, Tx, rows, sql},
};

/// A row's name, a step's, and what the step gave.
pub type Memo = (String, String, Added);

pub async fn recall(db: &Db, shelf: Shelf, origins: &[Origin]) -> Result<HashMap<(String, String), Added>> {
    let select = "SELECT m.row_name, m.step, m.given FROM @rows CROSS JOIN bq_memos m WHERE m.shelf = $1 AND m.row_name = v.name";
    let select = sql!(select, shelf.0).with(rows!(origins, |origin| { name: origin.name }));
    let found: Vec<(_, _, Json<_>)> = db.read().await?.all(select).await?;
    Ok(found.into_iter().map(|(row, step, Json(given))| ((row, step), given)).collect())
}

pub async fn keep(tx: &mut Tx, shelf: Shelf, memos: &[Memo]) -> Result<()> {
    let now = tx.now();
    let rows =
        rows!(memos, |(row, step, given)| { shelf: shelf.0, row_name: row, step: step, given: Json(given), at: now });
    tx.execute(rows.insert_into("bq_memos")).await.map(drop)
}

pub async fn forget(tx: &mut Tx, shelf: Shelf, origins: Vec<&Origin>) -> Result<()> {
    let delete = sql!("DELETE FROM bq_memos WHERE shelf = $1 AND row_name IN (SELECT name FROM @rows)", shelf.0);
    tx.execute(delete.with(rows!(origins, |origin| { name: origin.name }))).await.map(drop)
}
