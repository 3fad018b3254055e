//! Listeners, and the ingestion cases that they open. `docs/ingestion.md` is the manual.
//!
//! A listener's [`watch`] opens a case for each arrival, and wakes the cases that wait. Everything else is done by a
//! case's [`step`], which can be cut off anywhere: up to the commit it starts again from the files, and after it
//! each move of a file can be repeated.

pub mod demo;
mod ending;
mod folder;
mod inventory;
mod line;
mod listener;
mod load;
mod mail;
mod manifest;
mod meter;
mod operate;
mod progress;
mod rows;
mod run;
mod step;
mod tables;
mod watch;

use std::sync::Arc;

pub use listener::steps;
pub use mail::POLICY as MAIL_POLICY;
pub use operate::{act, check, listeners, view, warnings};
pub use progress::Ingestion;

use self::listener::Listener;
use crate::engine::{Lane, Policy, QueueSpec, Workloads};
use crate::handlers::AccessGroups;
use crate::store::Db;

/// For each listener, so that one long load does not hold up every other table.
const THREADS: usize = 2;

pub fn workloads(db: &Db, groups: &AccessGroups, node_types: &[String]) -> Workloads {
    let (config, mut work) = (groups.config(), Workloads::default());
    for listener in Listener::all(config).map(Arc::new) {
        let steps =
            Lane::whole(listener::steps(&listener.name), Policy::STEPS, Arc::new(step::Steps(listener.clone())));
        work.queues.push(QueueSpec::new(steps, THREADS));
        work.duties.push(Arc::new(watch::Watch { db: db.clone(), listener }));
    }
    work.queues.extend(mail::queue(config, node_types));
    work
}

/// Runs work on files, which may be on a slow share, away from the threads that keep the node alive.
async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> anyhow::Result<T> {
    Ok(tokio::task::spawn_blocking(work).await?)
}
