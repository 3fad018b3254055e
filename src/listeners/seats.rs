//! Which node listens while the others stand by. It keeps order and quiet; no guarantee rests on it.

use nix::{errno::Errno, sys::signal::kill, unistd::Pid};

use crate::{
    engine::nodes,
    model::{Node, Switch},
    store::{Db, Result, sql},
};

/// A node on this host that has been killed is known at once, and need not be waited for.
fn has_ended(node: &Node) -> bool {
    let process = node.name.rsplit(':').next().and_then(|id| id.parse().ok()).map(Pid::from_raw);
    node.host == nodes::host() && process.is_some_and(|process| kill(process, None) == Err(Errno::ESRCH))
}

/// False if another node has it.
pub async fn take(db: &Db, seat: &str, listener: &str) -> Result<bool> {
    let (own, mut tx) = (nodes::own_name(), db.read().await?);
    let holder: Option<String> = tx.optional(sql!("SELECT node FROM bq_listener_seats WHERE seat = $1", seat)).await?;
    match &holder {
        Some(holder) if *holder == own => return Ok(true),
        Some(holder) => {
            let is_there =
                |node: &Node| node.name == *holder && node.runs(&Switch::Listener(listener.into())) && !has_ended(node);
            if nodes::list(&mut tx).await?.iter().any(is_there) {
                return Ok(false);
            }
        }
        None => {}
    }
    drop(tx);
    let swap = "INSERT INTO bq_listener_seats (seat, node) VALUES ($1, $2)
                ON CONFLICT (seat) DO UPDATE SET node = $2 WHERE bq_listener_seats.node = $3";
    let mut tx = db.write().await?;
    let is_ours = tx.execute(sql!(swap, seat, own, holder)).await? == 1;
    tx.commit().await.map(|()| is_ours)
}

/// For a node that cannot reach the source, in case another can.
pub async fn leave(db: &Db, seat: &str) -> Result<()> {
    let mut tx = db.write().await?;
    tx.execute(sql!("DELETE FROM bq_listener_seats WHERE seat = $1 AND node = $2", seat, nodes::own_name())).await?;
    tx.commit().await
}

/// Fails unless the database takes a write.
pub async fn renew(db: &Db, seat: &str) -> Result<()> {
    let mut tx = db.write().await?;
    tx.execute(sql!("UPDATE bq_listener_seats SET node = node WHERE seat = $1", seat)).await?;
    tx.commit().await
}
