//! Schedules, listeners and requeues that wait for a node, where none that is alive would notice them.

use anyhow::Result;

use super::scene::Scene;
use crate::{engine::records::bulk, model::*};

pub async fn look(scene: &mut Scene<'_>) -> Result<Vec<Attention>> {
    let schedules = scene.schedules.iter().map(|schedule| Switch::Schedule(schedule.name.clone()));
    let switches = schedules.chain(scene.listeners.iter().map(|listener| Switch::Listener(listener.name.clone())));
    let idle =
        switches.filter(|switch| scene.stops.of(switch).is_none() && !scene.nodes.iter().any(|node| node.runs(switch)));
    let mut idle: Vec<_> = idle.map(|switch| switch.to_string()).collect();
    let any_alive = scene.live_nodes().next().is_some();
    if !any_alive && bulk::has_work(&mut scene.tx).await? {
        idle.push("a requeue, or the records that waited for a case".into());
    }
    let item = |first| {
        let others = and_others(idle.len());
        let (message, remedy) = match any_alive {
            false => (format!("no node is running, so nothing runs {first}{others}"), "start a node: batchq serve"),
            true => (
                format!("no running node runs {first}{others}"),
                "start a node that has it in its configuration and its node types",
            ),
        };
        Rule::NoNode.warning("", message, remedy, Target::Nodes)
    };
    Ok(idle.first().into_iter().map(item).collect())
}
