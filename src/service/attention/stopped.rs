//! What has been stopped, held or paused, and waits to be let go.

use std::{
    collections::{BTreeSet, HashSet},
    time::Duration,
};

use anyhow::Result;

use super::scene::Scene;
use crate::{
    engine::{cases::AnyCase, workers::breaker},
    model::*,
};

/// Shorter pauses are how a rate limit is kept. One record that meets them again and again is a node's trouble.
const LONG_PAUSE: Duration = Duration::from_secs(30);

/// Queues, schedules and listeners that an operator has stopped.
pub fn switches(scene: &Scene) -> Vec<Attention> {
    let queues = scene.queues.iter().map(|queue| Switch::Queue(queue.name.clone()));
    let mut all_said = BTreeSet::new();
    let item = |switch: Switch| {
        let stop = scene.stops.of(&switch)?;
        let (rule, target) = match switch.clone() {
            Switch::Queue(name) => (Rule::QueueStopped, Target::Queue(name)),
            Switch::Schedule(name) => (Rule::ScheduleStopped, Target::Schedule(name)),
            Switch::Listener(name) => (Rule::ListenerStopped, Target::Listener(name)),
        };
        if let Some(all) = switch.all().filter(|_| stop.with_all) {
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
    queues.chain(scene.tasks()).filter_map(item).collect()
}

/// Cases that an operator, or their own failures, have stopped.
pub async fn cases(scene: &mut Scene<'_>) -> Result<Vec<Attention>> {
    let mut cases = AnyCase::stopped(&mut scene.tx).await?;
    // An ingestion's flow run is stopped and reactivated with it.
    let ingestions = cases.iter().filter(|case| case.id.kind == CaseKind::Ingest);
    let ingestions = HashSet::<_>::from_iter(ingestions.map(|case| case.id.to_string()));
    cases.retain(|case| case.id.kind != CaseKind::Flow || !ingestions.contains(&case.created_by));
    let item = |AnyCase { id, name, updated_at, error, .. }| {
        let stop = scene.stops.of(id);
        let by = stop.map(Stop::signature).or(error).map(|why| format!(" ({why})")).unwrap_or_default();
        let message =
            format!("{id} {name} has been stopped for {}{by}", scene.ago(stop.map_or(updated_at, |stop| stop.at)));
        let item = Rule::CaseStopped.warning(id, message, format!("batchq case reactivate {id}"), Target::Case(id));
        item.in_console("A reactivates it").offering(Intent::Case(id, CaseAction::Reactivate))
    };
    Ok(cases.into_iter().map(item).collect())
}

/// Records that an operator has held.
pub fn held_records(scene: &Scene) -> Vec<Attention> {
    let item = |Queue { name, held, .. }: &Queue| {
        let message = format!("{name} has {}", counted(*held, "held record"));
        let remedy = format!("batchq record retry --queue {name} --status Held");
        let held = RecordFilter { queue: Some(name.clone()), status: Some(Status::Held), ..RecordFilter::default() };
        let item = Rule::HeldRecords.warning(name, message, remedy, Target::Queue(name.clone()));
        item.in_console("R releases them").offering(Intent::requeue(held))
    };
    scene.queues.iter().filter(|queue| queue.held > 0).map(item).collect()
}

/// A queue that has paused: after a run of failures, or because the other side has asked for a long wait.
pub async fn paused_queues(scene: &mut Scene<'_>) -> Result<Vec<Attention>> {
    let mut items = Vec::new();
    for Queue { name, waiting, .. } in scene.queues.iter().filter(|queue| queue.status == Activity::Paused) {
        let waiting = counted(*waiting, "waiting record");
        let target = Target::Queue(name.clone());
        let pause = breaker::pauses(&mut scene.tx).await?.into_iter().find(|pause| pause.queue == *name);
        if breaker::open_breakers(&mut scene.tx).await?.iter().any(|(queue, _)| queue == name) {
            let message = format!("{name} is paused by its breaker after a run of failures, with {waiting}");
            let remedy = "mend what its handler calls; it resumes by itself";
            items.push(Rule::BreakerOpen.warning(name, message, remedy, target));
        } else if let Some(pause) = pause.filter(|pause| pause.until.since(pause.since) >= LONG_PAUSE) {
            let until = scene.brief(pause.until);
            let message =
                format!("{name} is paused until {until}, as the service that it calls has asked, with {waiting}");
            let remedy = format!("it resumes by itself; to try sooner: batchq queue reactivate {name}");
            let item = Rule::QueuePaused.warning(name, message, remedy, target);
            let sooner = Intent::Reactivate(Switch::Queue(name.clone()));
            items.push(item.in_console("it resumes by itself; A tries sooner").offering(sooner));
        }
    }
    Ok(items)
}
