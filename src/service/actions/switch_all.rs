//! Stopping every queue or schedule for a maintenance window, and undoing just that. The commands are in `switch`.

use anyhow::Result;

use super::context::ActionContext;
use crate::{
    engine::cluster::stops::{self, Stops},
    model::{AllOf, Done, Plan, Switch, counted},
    service::Service,
};

pub async fn plan_stop(service: &Service, plan: Plan, all: AllOf) -> Result<Plan> {
    let mut switches = switches(service, all).await?;
    let stops = Stops::read(&mut service.db.read().await?).await?;
    let kept = stopped_alone(&switches, &stops);
    switches.retain(|switch| stops.of(switch).is_none());
    let mut details = [vec![names(&switches)], kept].concat();
    if all == AllOf::Queues {
        details.push("Running records finish. Immediate Batch Jobs, reads of Visa and ingestion cases go on.".into());
    }
    Ok(Plan { title: format!("Stop {}", count(all, switches.len())), details, ..plan })
}

pub async fn stop(context: ActionContext<'_>, all: AllOf) -> Result<Done> {
    let switches = switches(context.service, all).await?;
    let mut tx = context.begin().await?;
    let changed = stops::stop_all(&mut tx, &switches, context.by, context.reason).await?;
    let message = format!("Stopped {}; `batchq {all} reactivate --all` undoes just that", count(all, changed));
    Ok(Done { changed: Some(changed as i64), ..context.commit(tx, &format!("{all} stop"), "all", &message).await? })
}

pub async fn plan_reactivate(service: &Service, mut plan: Plan, all: AllOf) -> Result<Plan> {
    let mut switches = switches(service, all).await?;
    let stops = Stops::read(&mut service.db.read().await?).await?;
    let kept = stopped_alone(&switches, &stops);
    switches.retain(|switch| stops.of(switch).is_some_and(|stop| stop.with_all));
    for switch in &switches {
        plan.warnings.extend(service.fires_at_once(switch).await?);
    }
    let details = [vec![names(&switches)], kept].concat();
    Ok(Plan { title: format!("Reactivate {}", count(all, switches.len())), details, ..plan })
}

pub async fn reactivate(context: ActionContext<'_>, all: AllOf) -> Result<Done> {
    let mut tx = context.begin().await?;
    let changed = stops::reactivate_all(&mut tx, all).await?;
    let message = format!("Reactivated {} that stop --all had stopped", count(all, changed));
    let done = context.commit(tx, &format!("{all} reactivate"), "all", &message).await?;
    Ok(Done { changed: Some(changed as i64), ..done })
}

async fn switches(service: &Service, all: AllOf) -> Result<Vec<Switch>> {
    Ok(match all {
        AllOf::Queues => {
            let queues = service.queues(&mut service.db.read().await?).await?;
            queues.into_iter().map(|queue| Switch::Queue(queue.name)).collect()
        }
        AllOf::Schedules => service.timings().into_keys().cloned().map(Switch::Schedule).collect(),
    })
}

fn stopped_alone(switches: &[Switch], stops: &Stops) -> Vec<String> {
    let kept = switches.iter().filter(|switch| stops.of(*switch).is_some_and(|stop| !stop.with_all));
    kept.map(|switch| format!("The {switch} was stopped by itself, and stays stopped.")).collect()
}

fn names(switches: &[Switch]) -> String {
    Vec::from_iter(switches.iter().map(Switch::name)).join(", ")
}

fn count(all: AllOf, count: usize) -> String {
    counted(count as i64, &all.to_string())
}
