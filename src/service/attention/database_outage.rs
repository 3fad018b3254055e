//! An outage of batchq's own database, which can only be told of when it is over.

use std::ops::Range;

use anyhow::Result;

use super::scene::Scene;
use crate::model::*;

pub async fn look(scene: &mut Scene<'_>) -> Result<Vec<Attention>> {
    let recent = scene.tx.recent_outage(scene.now, scene.config.node_timeout).await?;
    let item = |Range { start: since, end: until }: Range<Time>| {
        let start = since.brief(scene.now, scene.config.timezone);
        let message = format!("the database was away for {} from {start}, and is back", span(until.since(since)));
        let remedy = "find out why from the node's log and the server's; the work goes on by itself";
        Rule::DatabaseOutage.warning(since, message, remedy, Target::Nodes)
    };
    Ok(recent.into_iter().map(item).collect())
}
