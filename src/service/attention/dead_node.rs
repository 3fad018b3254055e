//! A node whose heartbeats ended without a shutdown.

use anyhow::Result;

use super::scene::Scene;
use crate::model::*;

pub async fn look(scene: &mut Scene<'_>) -> Result<Vec<Attention>> {
    let read_only = scene.nodes.iter().any(|node| !node.alive)
        && scene.live_nodes().next().is_none()
        && scene.tx.server_is_read_only().await?;
    let item = |node: &Node| {
        let (name, age) = (&node.name, scene.ago(node.heartbeat_at));
        let (message, remedy) = match read_only {
            true => (
                format!("the database is read-only, and node {name} has not written its heartbeat for {age}"),
                "make it writable, or promote the standby",
            ),
            false => {
                (format!("node {name} is dead: its last heartbeat was {age} ago"), "start batchq on that host again")
            }
        };
        Rule::DeadNode.warning(name, message, remedy, Target::Nodes)
    };
    Ok(scene.nodes.iter().filter(|node| !node.alive).map(item).collect())
}
