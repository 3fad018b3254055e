//! Schedules, listeners and cases that wait for a node, where none that is alive would notice them.

use anyhow::Result;

use super::scene::{Scene, and_others};
use crate::{
    engine::{cases::AnyCase, orders},
    ingest,
    model::*,
};

pub async fn look(scene: &mut Scene<'_>) -> Result<Vec<Attention>> {
    let mut idle = Vec::new();
    for schedule in scene.schedules.iter().filter(|schedule| schedule.stopped.is_none()) {
        if !scene.live_nodes().any(|node| node.schedules.contains(&schedule.name)) {
            idle.push(format!("schedule {}", schedule.name));
        }
    }
    for listener in scene.listeners.iter().filter(|listener| listener.stopped.is_none()) {
        idle.extend((!scene.is_served(&ingest::steps(&listener.name))).then(|| format!("listener {}", listener.name)));
    }
    for case in AnyCase::with_status(&mut scene.tx, CaseKind::Job, CaseStatus::Active).await? {
        idle.extend((!scene.is_served(&QueueName::jobs())).then(|| case.id.to_string()));
    }
    for case in ingest::Ingestion::with_status(&mut scene.tx, CaseKind::Ingest, CaseStatus::Active).await? {
        let name = &case.progress.listener;
        let is_orphan = !scene.config.listeners.contains_key(name) && !scene.is_served(&ingest::steps(name));
        idle.extend(is_orphan.then(|| format!("{}, whose listener {name} is no longer configured", case.id)));
    }
    let any_alive = scene.live_nodes().next().is_some();
    if !any_alive && orders::has_work(&mut scene.tx).await? {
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
