//! Stopping and reactivating a queue, a schedule or a listener.

use anyhow::{Context, Result, ensure};

use super::action::{Action, Deed, Proposal};
use crate::{
    engine::{Txn, stops, throttle},
    model::{Done, Switch, counted},
    service::Service,
};

pub struct Turn {
    pub switch: Switch,
    pub off: bool,
}

impl Action for Turn {
    type Output = Done;

    async fn plan(&self, service: &Service) -> Result<Proposal> {
        let (when_stopped, when_active) = match &self.switch {
            Switch::Queue(name) => {
                let queues = service.queues(&mut service.db.read().await?).await?;
                let queue = queues.iter().find(|queue| queue.name == *name);
                let queue =
                    queue.with_context(|| format!("there is no queue {name}; `batchq queue list` shows the queues"))?;
                let waiting = counted(queue.waiting, "waiting record");
                (
                    format!("No node takes its {waiting} or any new one. Those that are running finish."),
                    format!("Work on its {waiting} goes on."),
                )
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
        };
        let (verb, detail) = if self.off { ("Stop", when_stopped) } else { ("Reactivate", when_active) };
        let warning = if self.off { None } else { service.fires_at_once(&self.switch).await? };
        Ok(Proposal { warnings: Vec::from_iter(warning), ..Proposal::new(format!("{verb} {}", self.switch), [detail]) })
    }

    async fn perform(&self, service: &Service, deed: &Deed<'_>) -> Result<Done> {
        let (switch, mut tx) = (&self.switch, Txn::begin(&service.db).await?);
        let changed = match switch {
            _ if self.off => stops::stop(&mut tx, switch, deed.by, deed.reason).await?,
            Switch::Queue(queue) => {
                stops::reactivate(&mut tx, switch).await? | throttle::resume(&mut tx, queue).await?
            }
            _ => stops::reactivate(&mut tx, switch).await?,
        };
        let (verb, message) = match (self.off, changed) {
            (true, true) => ("stop", format!("Stopped {switch}")),
            (true, false) => ("stop", format!("The {switch} was already stopped")),
            (false, true) => (
                "reactivate",
                [format!("Reactivated {switch}")]
                    .iter()
                    .chain(&deed.proposal.warnings)
                    .cloned()
                    .collect::<Vec<_>>()
                    .join(". "),
            ),
            (false, false) => ("reactivate", format!("The {switch} was not stopped")),
        };
        deed.commit(tx, &format!("{} {verb}", switch.noun()), switch.name(), &message).await?;
        Ok(Done::saying(message))
    }
}
