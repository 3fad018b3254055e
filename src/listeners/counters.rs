//! What is kept of each listener for operators: its counts, and its error.

use crate::{
    model::{Time, storable},
    store::{Lock, Result, Tx, from_row, sql},
};

#[derive(Default)]
pub struct ListenerCounts {
    /// When a node first ran it.
    pub since: Time,
    pub received: i64,
    pub last_at: Option<Time>,
    pub refused: i64,
    pub last_refusal: Option<String>,
}

from_row!(ListenerCounts { since, received, last_at, refused, last_refusal });

/// Whoever takes deliveries as records, or changes an error, holds this.
pub async fn lock(tx: &mut Tx, listener: &str) -> Result<()> {
    tx.lock(&format!("listener {listener}"), Lock::Exclusive).await
}

pub async fn counts(tx: &mut Tx, listener: &str) -> Result<Option<ListenerCounts>> {
    let select = "SELECT since, received, last_at, refused, last_refusal FROM bq_listeners WHERE listener = $1";
    tx.optional(sql!(select, listener)).await
}

pub async fn begin(tx: &mut Tx, listener: &str) -> Result<()> {
    let insert =
        "INSERT INTO bq_listeners (listener, since, received, refused) VALUES ($1, $2, 0, 0) ON CONFLICT DO NOTHING";
    tx.execute(sql!(insert, listener, tx.now())).await.map(drop)
}

pub async fn count(tx: &mut Tx, listener: &str, received: usize) -> Result<()> {
    if received > 0 {
        let update = "UPDATE bq_listeners SET received = received + $2, last_at = $3 WHERE listener = $1";
        tx.execute(sql!(update, listener, received, tx.now())).await?;
    }
    Ok(())
}

pub async fn count_refusals(tx: &mut Tx, listener: &str, (refused, why): &(i64, String)) -> Result<()> {
    let update = "UPDATE bq_listeners SET refused = refused + $2, last_refusal = $3 WHERE listener = $1";
    tx.execute(sql!(update, listener, refused, storable(why))).await.map(drop)
}

pub async fn error(tx: &mut Tx, lease: &str) -> Result<Option<String>> {
    tx.optional(sql!("SELECT error FROM bq_listener_errors WHERE listener = $1", lease)).await
}

pub async fn set_error(tx: &mut Tx, lease: &str, error: Option<&str>) -> Result<()> {
    lock(tx, lease).await?;
    let upsert = "INSERT INTO bq_listener_errors (listener, error) VALUES ($1, $2) ON CONFLICT (listener) DO UPDATE SET error = $2";
    let delete = sql!("DELETE FROM bq_listener_errors WHERE listener = $1", lease);
    tx.execute(error.map_or(delete, |error| sql!(upsert, lease, error))).await.map(drop)
}
