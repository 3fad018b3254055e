//! Queues, schedules and listeners that an operator has stopped.

use std::collections::BTreeSet;

use anyhow::Result;

use super::scene::Scene;
use crate::model::*;

pub async fn look(scene: &mut Scene<'_>) -> Result<Vec<Attention>> {
    let queues = scene
        .queues
        .iter()
        .map(|Queue { name, .. }| (Rule::QueueStopped, Switch::Queue(name.clone()), Target::Queue(name.clone())));
    let schedules = scene.schedules.iter().map(|Schedule { name, .. }| {
        (Rule::ScheduleStopped, Switch::Schedule(name.clone()), Target::Schedule(name.clone()))
    });
    let listeners = scene.listeners.iter().map(|Listener { name, .. }| {
        (Rule::ListenerStopped, Switch::Listener(name.clone()), Target::Listener(name.clone()))
    });
    let mut all_said = BTreeSet::new();
    let item = |(rule, switch, target): (Rule, Switch, Target)| {
        let stop = scene.stops.of(&switch)?;
        if let (true, Some(all)) = (stop.with_all, switch.all()) {
            let message = format!("all {all}s have been stopped for {} ({})", scene.ago(stop.at), stop.signature());
            let item = rule.warning("--all", message, format!("batchq {all} reactivate --all"), target);
            return all_said
                .insert(rule)
                .then(|| item.in_console("A reactivates them").offering(Intent::ReactivateAll(all)));
        }
        let message = format!("{switch} has been stopped for {} ({})", scene.ago(stop.at), stop.signature());
        let remedy = format!("batchq {} reactivate {}", switch.noun(), switch.name());
        let item = rule.warning(switch.name(), message, remedy, target);
        Some(item.in_console("A reactivates it").offering(Intent::Reactivate(switch)))
    };
    Ok(queues.chain(schedules).chain(listeners).filter_map(item).collect())
}
