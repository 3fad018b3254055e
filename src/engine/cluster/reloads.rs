//! Asking every node to read its configuration again, and their answers.

use crate::{
    model::{NodeId, Reloaded},
    store::{self, Json, Tx, sql},
};

const COUNTER: &str = "reload";

/// Gives the request's number.
pub async fn ask(tx: &mut Tx) -> store::Result<i64> {
    tx.count_on(COUNTER, 1).await
}

pub async fn last_asked(tx: &mut Tx) -> store::Result<i64> {
    Ok(tx.counter(COUNTER).await?.unwrap_or(0))
}

pub async fn answer(tx: &mut Tx, node: NodeId, number: i64, answer: &Reloaded) -> store::Result<()> {
    let insert =
        "INSERT INTO bq_reload_answers (node, number, at, answer) VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING";
    tx.execute(sql!(insert, node, number, tx.now(), Json(answer))).await.map(drop)
}

/// One answer serves all the requests that were made before it.
pub async fn answer_of(tx: &mut Tx, node: NodeId, number: i64) -> store::Result<Option<Reloaded>> {
    let select = "SELECT answer FROM bq_reload_answers WHERE node = $1 AND number >= $2 ORDER BY number LIMIT 1";
    Ok(tx.optional(sql!(select, node, number)).await?.map(|Json(answer)| answer))
}
