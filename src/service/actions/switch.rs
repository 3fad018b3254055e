//! Stopping and reactivating a queue, a schedule or a listener.

use anyhow::{Context, Result, ensure};

use super::{command::ActionCommand, context::ActionContext};
use crate::{
    engine::{cluster::stops, workers::breaker},
    model::{AllOf, Done, Intent, Plan, Switch, counted},
    service::Service,
};

#[derive(clap::Args)]
#[group(required = true, multiple = false)]
struct OneOrAll {
    name: Option<String>,
    /// Stop all of them; or reactivate just those that were stopped in this way
    #[arg(long)]
    all: bool,
}

impl OneOrAll {
    fn stop(self, kind: AllOf) -> Intent {
        self.name.map_or(Intent::StopAll(kind), |name| Intent::Stop(kind.one(&name)))
    }

    fn reactivate(self, kind: AllOf) -> Intent {
        self.name.map_or(Intent::ReactivateAll(kind), |name| Intent::Reactivate(kind.one(&name)))
    }
}

#[derive(clap::Args)]
struct ListenerArgs {
    name: String,
}

pub fn commands() -> Vec<ActionCommand> {
    vec![
        ActionCommand::new("schedule", "stop", |which: OneOrAll| which.stop(AllOf::Schedules))
            .help("Stop a schedule on every node", &["--all --reason CHG-310", "nightly-stats --reason INC-2291"]),
        ActionCommand::new("schedule", "reactivate", |which: OneOrAll| which.reactivate(AllOf::Schedules))
            .help("Let a stopped schedule fire again", &["nightly-stats"])
            .dry_run("Only say whether a run would fire at once"),
        ActionCommand::new("queue", "stop", |which: OneOrAll| which.stop(AllOf::Queues))
            .help("Stop a queue on every node", &["visa-issuer --reason INC-2291"]),
        ActionCommand::new("queue", "reactivate", |which: OneOrAll| which.reactivate(AllOf::Queues))
            .help("Let a stopped queue go on, or close its breaker", &["visa-issuer", "--all"]),
        ActionCommand::new("listener", "stop", |ListenerArgs { name }| Intent::Stop(Switch::Listener(name)))
            .help("Stop a listener on every node", &["customer-drop"]),
        ActionCommand::new("listener", "reactivate", |ListenerArgs { name }| {
            Intent::Reactivate(Switch::Listener(name))
        })
        .help("Let a stopped listener look again", &["customer-drop"]),
    ]
}

pub async fn plan_stop(service: &Service, plan: Plan, switch: Switch) -> Result<Plan> {
    let (when_stopped, _) = consequences(service, &switch).await?;
    Ok(Plan { title: format!("Stop {switch}"), details: vec![when_stopped], ..plan })
}

pub async fn stop(context: ActionContext<'_>, switch: Switch) -> Result<Done> {
    let mut tx = context.begin().await?;
    let is_changed = stops::stop(&mut tx, &switch, context.by, context.reason).await?;
    let message = if is_changed { format!("Stopped {switch}") } else { format!("The {switch} was already stopped") };
    context.commit(tx, &format!("{} stop", switch.noun()), switch.name(), &message).await
}

pub async fn plan_reactivate(service: &Service, mut plan: Plan, switch: Switch) -> Result<Plan> {
    let (_, when_active) = consequences(service, &switch).await?;
    plan.warnings.extend(service.fires_at_once(&switch).await?);
    Ok(Plan { title: format!("Reactivate {switch}"), details: vec![when_active], ..plan })
}

pub async fn reactivate(context: ActionContext<'_>, switch: Switch) -> Result<Done> {
    let mut tx = context.begin().await?;
    let mut is_changed = stops::reactivate(&mut tx, &switch).await?;
    if let Switch::Queue(queue) = &switch {
        is_changed |= breaker::resume(&mut tx, queue).await?;
    }
    let message = match is_changed {
        true => [vec![format!("Reactivated {switch}")], context.plan.warnings.clone()].concat().join(". "),
        false => format!("The {switch} was not stopped"),
    };
    context.commit(tx, &format!("{} reactivate", switch.noun()), switch.name(), &message).await
}

/// What follows from stopping it, and from reactivating it. Fails if there is no such thing.
async fn consequences(service: &Service, switch: &Switch) -> Result<(String, String)> {
    Ok(match switch {
        Switch::Queue(name) => {
            let queues = service.queues(&mut service.db.read().await?).await?;
            let queue = queues.iter().find(|queue| queue.name == *name);
            let queue =
                queue.with_context(|| format!("there is no queue {name}; `batchq queue list` shows the queues"))?;
            let waiting = counted(queue.waiting, "waiting record");
            let when_stopped = format!("No node takes its {waiting} or any new one. Those that are running finish.");
            (when_stopped, format!("Work on its {waiting} goes on."))
        }
        Switch::Schedule(name) => {
            service.schedule_spec(name)?;
            ("It fires on no node. A run that has begun finishes.".into(), "It fires at its slots again.".into())
        }
        Switch::Listener(name) => {
            let is_known = service.config.listeners.contains_key(name);
            ensure!(is_known, "there is no listener {name}; `batchq listener list` shows the listeners");
            ("Files that arrive stay in its folder.".into(), "It takes up the files in its folder.".into())
        }
    })
}
