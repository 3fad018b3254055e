//! SQLite's write lock, held for so long that the nodes could not beat.

use anyhow::Result;

use super::scene::Scene;
use crate::{model::*, store::Hold};

pub async fn look(scene: &mut Scene<'_>) -> Result<Vec<Attention>> {
    let held = scene.tx.db().held_since().filter(|(_, since)| scene.now.since(*since) >= scene.config.node_timeout / 2);
    let item = |(hold, since)| {
        let (holder, remedy) = match hold {
            Hold::Busy => ("an ingestion's load", "wait for it; a table in a file of its own would hold nothing up"),
            Hold::Locked => {
                ("another program or a slow statement", "end the transaction that has it; the work goes on by itself")
            }
        };
        let message = format!("the database has been locked for {} by {holder}, so all work waits", scene.ago(since));
        Rule::DatabaseLocked.warning("", message, remedy, Target::Nodes)
    };
    Ok(held.into_iter().map(item).collect())
}
