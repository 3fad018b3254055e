//! Which node listens while the others stand by. It keeps order and quiet; no guarantee rests on it.

use nix::{errno::Errno, sys::signal::kill, unistd::Pid};

use crate::{
    engine::cluster::nodes,
    model::{Node, Switch},
    store::{Db, Result, sql},
};

/// A node on this host that has been killed is known at once, and need not be waited for.
fn has_ended(node: &Node) -> bool {
    let process = node.name.rsplit(':').next().and_then(|id| id.parse().ok()).map(Pid::from_raw);
    node.host == nodes::host() && process.is_some_and(|process| kill(process, None) == Err(Errno::ESRCH))
}

/// False if another node has it.
pub async fn take(db: &Db, lease: &str, listener: &str) -> Result<bool> {
    let own = nodes::own_name();
    let mut tx = db.read().await?;
    let holder: Option<String> =
        tx.optional(sql!("SELECT node FROM bq_listener_leases WHERE lease = $1", lease)).await?;
    if holder.as_ref() == Some(&own) {
        return Ok(true);
    }
    let switch = Switch::Listener(listener.into());
    let holds = |node: &Node| holder.as_ref() == Some(&node.name) && node.runs(&switch) && !has_ended(node);
    if holder.is_some() && nodes::list(&mut tx).await?.iter().any(holds) {
        return Ok(false);
    }
    drop(tx);
    let swap = "INSERT INTO bq_listener_leases (lease, node) VALUES ($1, $2)
                ON CONFLICT (lease) DO UPDATE SET node = $2 WHERE bq_listener_leases.node = $3";
    Ok(db.execute(sql!(swap, lease, own, holder)).await? == 1)
}

/// For a node that cannot reach the source, in case another can.
pub async fn leave(db: &Db, lease: &str) -> Result<()> {
    db.execute(sql!("DELETE FROM bq_listener_leases WHERE lease = $1 AND node = $2", lease, nodes::own_name()))
        .await
        .map(drop)
}

/// Fails unless the database takes a write.
pub async fn renew(db: &Db, lease: &str) -> Result<()> {
    db.execute(sql!("UPDATE bq_listener_leases SET node = node WHERE lease = $1", lease)).await.map(drop)
}
