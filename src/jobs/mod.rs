//! Batch Job cases and their trackers.
//!
//! A case's select fills its backlog, the backlog tops its tracker up, and the tracker is the case's lane of the jobs
//! queue. On PostgreSQL, whoever settles records never waits for the case's row, so its holder may wait for the lane.

mod actions;
mod backlog;
mod case;
mod create;
pub mod demo;
mod dry_run;
mod lanes;
mod prepare;
mod schedules;
mod selection;
mod spool;
mod sweep;
#[cfg(test)]
mod tests;
mod upkeep;
mod view;

use std::sync::Arc;

pub use actions::{act, describe};
use anyhow::Result;
pub use case::{JobCase, differs};
pub use create::{change, create};
pub use dry_run::dry_run;
pub use lanes::policy;
pub use prepare::{Prepared, prepare, prepare_change};
pub use view::view;

use crate::{
    engine::{Lane, Policy, QueueSpec, Workloads},
    handlers::{AccessGroups, serves},
    model::QueueName,
    store::Db,
};

/// So that one slow select does not hold up every other case.
const SELECTING_THREADS: usize = 2;

pub fn workloads(db: &Db, groups: &Arc<AccessGroups>, node_types: &[String]) -> Result<Workloads> {
    let config = groups.config();
    let here = usize::from(serves(node_types, &config.queue(&QueueName::jobs()).node_types));
    let selecting = Lane::whole(selection::queue(), Policy::STEPS, Arc::new(selection::Selector(groups.clone())));
    let mut queues = vec![QueueSpec::new(selecting, SELECTING_THREADS * here)];
    for immediate in [false, true] {
        let lanes = Arc::new(lanes::ActiveCases::new(groups, immediate)?);
        queues.push(QueueSpec { name: QueueName::jobs(), threads: policy(config).1 * here, lanes, permits: None });
    }
    Ok(Workloads {
        queues,
        schedules: schedules::specs(config, node_types),
        duties: vec![Arc::new(upkeep::Upkeep::new(db, config)), Arc::new(sweep::Sweeper(db.clone()))],
        definitions: config.jobs.iter().map(|(name, job)| (format!("jobs.{name}"), job.fingerprint())).collect(),
        roster: None,
    })
}
