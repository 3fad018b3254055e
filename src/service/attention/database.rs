//! batchq's own database.

use std::ops::Range;

use anyhow::Result;

use super::scene::Scene;
use crate::{
    model::*,
    store::{LockState, ReadOnly},
};

/// A database that takes no writes, so that the nodes cannot say so themselves: it is locked, or read-only.
pub async fn locked(scene: &mut Scene<'_>) -> Result<Vec<Attention>> {
    let is_long = |since: Time| scene.now.since(since) >= scene.config.node_timeout / 2;
    // A sign outlasts its lock. A beat shows that the lock is free, and without a node no work waits for it.
    let held = scene.tx.db().held_since().filter(|(_, since)| is_long(*since) && last_beat(scene).is_some_and(is_long));
    let item = |(hold, since)| {
        let (holder, remedy) = match hold {
            LockState::Busy => {
                ("an ingestion's load", "wait for it; a table in a file of its own would hold nothing up")
            }
            LockState::Locked => {
                ("another program or a slow statement", "end the transaction that has it; the work goes on by itself")
            }
        };
        let message = format!("the database has been locked for {} by {holder}, so all work waits", scene.ago(since));
        Rule::DatabaseLocked.warning("", message, remedy, Target::Nodes)
    };
    let locked = held.map(item);
    Ok(locked.into_iter().chain(read_only(scene).await?).collect())
}

fn last_beat(scene: &Scene<'_>) -> Option<Time> {
    scene.nodes.iter().map(|node| node.heartbeat_at).max()
}

async fn read_only(scene: &mut Scene<'_>) -> Result<Option<Attention>> {
    let is_read_only = match scene.tx.read_only().await? {
        Some(ReadOnly::ForAll) => true,
        Some(ReadOnly::ForThisSession) => {
            last_beat(scene).is_some_and(|at| scene.now.since(at) >= scene.config.node_timeout / 3)
        }
        None => false,
    };
    let message = "the database is read-only, so all work waits and no listener takes anything".to_owned();
    let remedy = "make it writable, or promote the standby; the work goes on by itself";
    Ok(is_read_only
        .then(|| Rule::DatabaseOutage.warning("read-only", message, remedy, Target::Nodes).critical_if(true)))
}

/// An outage of batchq's own database, which can only be told of when it is over.
pub async fn outage(scene: &mut Scene<'_>) -> Result<Vec<Attention>> {
    let recent = scene.tx.recent_outage(scene.now, scene.config.node_timeout).await?;
    let item = |Range { start: since, end: until }: Range<Time>| {
        let start = scene.brief(since);
        let message = format!("the database was away for {} from {start}, and is back", span(until.since(since)));
        let remedy = "find out why from the node's log and the server's; the work goes on by itself";
        Rule::DatabaseOutage.warning(since, message, remedy, Target::Nodes)
    };
    Ok(recent.into_iter().map(item).collect())
}
