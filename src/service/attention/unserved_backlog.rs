//! Work that is due in a queue that no live node runs.

use anyhow::Result;

use super::scene::Scene;
use crate::{
    engine::records::{additions, backlog::DueRecord},
    model::*,
};

pub async fn look(scene: &mut Scene<'_>) -> Result<Vec<Attention>> {
    let is_due = |due: &&DueRecord| due.ticket.state != State::Delayed || due.ticket.run_at <= Some(scene.now);
    let mut items = Vec::new();
    for queue in scene.queues.iter().filter(|queue| queue.status == Activity::Unserved) {
        let name = &queue.name;
        if scene.due.iter().filter(is_due).any(|due| due.ticket.queue == *name && due.ticket.state != State::Parked) {
            let count = counted(queue.waiting + queue.running, "waiting record");
            let (gone, remedy) = match queue.settings {
                Some(_) if scene.live_nodes().next().is_some() => {
                    ("", "start a node that has it in its configuration and its node types")
                }
                Some(_) => ("", "start a node: batchq serve"),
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
        let (queue, Some(case)) = (&alike[0].ticket.queue, alike[0].case) else { continue };
        let message = format!("no running node can move {case} on{}", and_others(alike.len()));
        let remedy = format!("start a node that is configured for it, or: batchq case cancel {case}");
        items.push(Rule::UnservedBacklog.warning(queue, message, remedy, Target::Case(case)));
    }
    if scene.live_nodes().next().is_none() {
        for (name, _) in additions::unfinished(&mut scene.tx).await? {
            let message = format!("a large queue add to {name} was cut off, and no node is running to finish it");
            items.push(Rule::UnservedBacklog.warning(
                format!("add {name}"),
                message,
                "start a node: batchq serve",
                Target::Queue(name),
            ));
        }
    }
    Ok(items)
}
