//! Nodes that are dead, in trouble, or missing where work waits for one.

use std::time::Duration;

use anyhow::Result;

use super::scene::Scene;
use crate::{
    engine::records::{additions, backlog::DueRecord, bulk},
    model::*,
};

pub const START_A_NODE: &str = "start a node: batchq serve";
const START_A_FIT_NODE: &str = "start a node that has it in its configuration and its node types";

/// A trouble that ends sooner is not worth a look.
const PASSING: Duration = Duration::from_secs(10);

/// Something of a node's own that keeps failing: its statements, its resources or one of its periodic tasks.
pub fn trouble(scene: &Scene) -> Vec<Attention> {
    let mut troubles: Vec<_> =
        scene.live_nodes().flat_map(|node| node.troubles.iter().map(move |trouble| (trouble, node))).collect();
    troubles.retain(|(trouble, _)| trouble.last_seen.distance(trouble.since) >= PASSING.min(scene.config.node_timeout));
    troubles.retain(|(trouble, _)| !trouble.is_refused_table());
    // One cause often troubles many things alike, and is one item.
    troubles.sort_by_key(|(trouble, _)| (&trouble.error, &trouble.what));
    let item = |alike: &[(&Trouble, &Node)]| {
        let (Trouble { what, error, since, .. }, node) = alike[0];
        let others = and_others(alike.len());
        let message = format!("{what} has been failing on {} for {}{others}: {error}", node.name, scene.ago(*since));
        let remedy = "mend the cause; it tries again by itself, and no record is charged";
        Rule::NodeTrouble.warning(what.replace(',', ""), message, remedy, Target::Nodes)
    };
    troubles.chunk_by(|a, b| a.0.error == b.0.error).map(item).collect()
}

/// A node whose heartbeats ended without a shutdown.
pub async fn dead(scene: &mut Scene<'_>) -> Result<Vec<Attention>> {
    let read_only = !scene.nodes.is_empty() && !scene.has_live_node() && scene.tx.server_is_read_only().await?;
    let item = |node: &Node| {
        let name = &node.name;
        let age = scene.ago(node.heartbeat_at);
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

/// Schedules, listeners and requeues that wait for a node, where none that is alive would notice them.
pub async fn none(scene: &mut Scene<'_>) -> Result<Vec<Attention>> {
    let is_idle = |task: &Switch| scene.stops.of(task).is_none() && !scene.nodes.iter().any(|node| node.runs(task));
    let mut idle: Vec<_> = scene.tasks().filter(is_idle).map(|task| task.to_string()).collect();
    let any_alive = scene.has_live_node();
    if !any_alive && bulk::has_work(&mut scene.tx).await? {
        idle.push("a requeue, or the records that waited for a case".into());
    }
    let item = |first| {
        let others = and_others(idle.len());
        let (message, remedy) = match any_alive {
            false => (format!("no node is running, so nothing runs {first}{others}"), START_A_NODE),
            true => (format!("no running node runs {first}{others}"), START_A_FIT_NODE),
        };
        Rule::NoNode.warning("", message, remedy, Target::Nodes)
    };
    Ok(idle.first().into_iter().map(item).collect())
}

/// Work that is due in a queue that no live node runs.
pub async fn unserved_backlog(scene: &mut Scene<'_>) -> Result<Vec<Attention>> {
    let is_due = |due: &&DueRecord| due.ticket.state != State::Delayed || due.ticket.run_at <= Some(scene.now);
    let mut items = Vec::new();
    for queue in scene.queues.iter().filter(|queue| queue.status == Activity::Unserved) {
        let name = &queue.name;
        if scene.due.iter().filter(is_due).any(|due| due.ticket.queue == *name && due.ticket.state != State::Parked) {
            let count = counted(queue.waiting + queue.running, "waiting record");
            let (gone, remedy) = match queue.settings {
                Some(_) if scene.has_live_node() => ("", START_A_FIT_NODE),
                Some(_) => ("", START_A_NODE),
                None => (" and is no longer configured", "put the queue back, or dismiss its records"),
            };
            let message = format!("no running node serves {name}, which has {count}{gone}");
            items.push(Rule::UnservedBacklog.warning(name, message, remedy, Target::Queue(name.clone())));
        }
    }
    let mut steps: Vec<_> = scene.due.iter().filter(is_due).filter(|due| due.ticket.queue.is_steps()).collect();
    steps.retain(|due| !scene.is_served(&due.ticket.queue));
    steps.sort_by_key(|due| (&due.ticket.queue, due.ticket.id));
    for alike in steps.chunk_by(|a, b| a.ticket.queue == b.ticket.queue) {
        let Some(case) = alike[0].case else { continue };
        let message = format!("no running node can move {case} on{}", and_others(alike.len()));
        let remedy = format!("start a node that is configured for it, or: batchq case cancel {case}");
        items.push(Rule::UnservedBacklog.warning(&alike[0].ticket.queue, message, remedy, Target::Case(case)));
    }
    if !scene.has_live_node() {
        for (name, _) in additions::unfinished(&mut scene.tx).await? {
            let message = format!("a large queue add to {name} was cut off, and no node is running to finish it");
            items.push(Rule::UnservedBacklog.warning(
                format!("add {name}"),
                message,
                START_A_NODE,
                Target::Queue(name),
            ));
        }
    }
    Ok(items)
}
