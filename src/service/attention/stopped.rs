//! Queues, schedules and listeners that an operator has stopped.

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
    let item = |(rule, switch, target): (Rule, Switch, Target)| {
        let stop = scene.stops.of(&switch)?;
        let message = format!("{switch} has been stopped for {} ({})", scene.ago(stop.at), stop.signature());
        let remedy = format!("batchq {} reactivate {}", switch.noun(), switch.name());
        let item = rule.warning(switch.name(), message, remedy, target);
        Some(item.in_console("A reactivates it").offering(Intent::Reactivate(switch)))
    };
    Ok(queues.chain(schedules).chain(listeners).filter_map(item).collect())
}
