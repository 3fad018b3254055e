//! A node's part in the key's life: it says which keys it has, misses its file, and finishes a rotation.

use anyhow::Result;

use super::nodes;
use crate::{
    engine::TaskState,
    model::{KeyId, NodeId},
    store::{self, Db, Json, Tx, reseal, sql},
};

async fn ids_of(tx: &mut Tx, node: NodeId) -> store::Result<Vec<KeyId>> {
    let ids = tx.optional(sql!("SELECT key_ids FROM bq_nodes WHERE id = $1", node)).await?;
    Ok(ids.map(|Json(ids)| ids).unwrap_or_default())
}

/// The names of the live nodes that have not found this key in their files.
pub async fn nodes_without(tx: &mut Tx, key: &KeyId) -> store::Result<Vec<String>> {
    let mut names = Vec::new();
    for node in nodes::list(tx).await?.into_iter().filter(|node| node.alive) {
        if !ids_of(tx, node.id).await?.contains(key) {
            names.push(node.name);
        }
    }
    Ok(names)
}

pub(in crate::engine) async fn watch(db: Db, node: NodeId) -> Result<TaskState> {
    let mut tx = db.read().await?;
    let Some(state) = tx.key_state().await? else { return Ok(TaskState::Asleep) };
    let reported = ids_of(&mut tx, node).await?;
    drop(tx);
    // The file may be on a slow share.
    let needed = state.needed();
    let in_thread = db.clone();
    let ids = tokio::task::spawn_blocking(move || in_thread.key_file().require(&needed)).await??;
    if ids != reported {
        db.execute(sql!("UPDATE bq_nodes SET key_ids = $2 WHERE id = $1", node, Json(ids))).await?;
    }
    Ok(TaskState::asleep_unless(state.previous.is_some() && reseal::step(&db).await?.is_some()))
}
