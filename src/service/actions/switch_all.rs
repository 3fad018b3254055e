//! Stopping every queue or schedule for a maintenance window, and undoing just that.

use anyhow::Result;

use super::action::{Action, Deed, Proposal};
use crate::{
    engine::{
        Txn,
        stops::{self, Stops},
    },
    model::{AllOf, Done, Switch, counted},
    service::Service,
};

pub struct TurnAll {
    pub all: AllOf,
    pub off: bool,
}

impl TurnAll {
    async fn switches(&self, service: &Service) -> Result<Vec<Switch>> {
        Ok(match self.all {
            AllOf::Queues => service
                .queues(&mut service.db.read().await?)
                .await?
                .into_iter()
                .map(|queue| Switch::Queue(queue.name))
                .collect(),
            AllOf::Schedules => service.timings().into_keys().cloned().map(Switch::Schedule).collect(),
        })
    }

    fn count(&self, count: usize) -> String {
        counted(count as i64, &self.all.to_string())
    }
}

impl Action for TurnAll {
    type Output = Done;

    async fn plan(&self, service: &Service) -> Result<Proposal> {
        let (switches, stops) = (self.switches(service).await?, Stops::read(&mut service.db.read().await?).await?);
        let is_touched = |switch: &&Switch| stops.of(*switch).map_or(self.off, |stop| stop.with_all && !self.off);
        let (touched, mut warnings) = (Vec::from_iter(switches.iter().filter(is_touched)), Vec::new());
        let kept = switches.iter().filter(|switch| stops.of(*switch).is_some_and(|stop| !stop.with_all));
        let mut details = vec![Vec::from_iter(touched.iter().map(|switch| switch.name())).join(", ")];
        details.extend(kept.map(|switch| format!("The {switch} was stopped by itself, and stays stopped.")));
        for switch in touched.iter().filter(|_| !self.off) {
            warnings.extend(service.fires_at_once(switch).await?);
        }
        if self.off && self.all == AllOf::Queues {
            details
                .push("Running records finish. Immediate Batch Jobs, reads of Visa and ingestion cases go on.".into());
        }
        let title = format!("{} {}", if self.off { "Stop" } else { "Reactivate" }, self.count(touched.len()));
        Ok(Proposal { warnings, ..Proposal::new(title, details) })
    }

    async fn perform(&self, service: &Service, deed: &Deed<'_>) -> Result<Done> {
        let (switches, all) = (self.switches(service).await?, self.all);
        let mut tx = Txn::begin(&service.db).await?;
        let (verb, changed) = match self.off {
            true => ("stop", stops::stop_all(&mut tx, &switches, deed.by, deed.reason).await?),
            false => ("reactivate", stops::reactivate_all(&mut tx, all).await?),
        };
        let message = match self.off {
            true => format!("Stopped {}; `batchq {all} reactivate --all` undoes just that", self.count(changed)),
            false => format!("Reactivated {} that stop --all had stopped", self.count(changed)),
        };
        deed.commit(tx, &format!("{all} {verb}"), "all", &message).await?;
        Ok(Done { changed: Some(changed as i64), ..Done::saying(message) })
    }
}
