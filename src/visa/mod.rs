//! Visa's batch queues: reading them, and moving each dispute on. `docs/visa.md` describes the protocol.

pub mod case;
mod client;
pub mod disputes;
pub mod hold;
mod import;
mod item;
pub mod levels;
mod moves;
mod pages;
mod process;
mod read;
mod reply;
mod resume;
mod rules;
mod tables;
mod tls;

use std::{sync::Arc, time::Duration};

use anyhow::{Context, Result};
pub use import::{Imported, import};
pub use process::{act, forecast};
pub use tables::{BUILT_IN_TABLES, Tables};
pub use tls::certificate_expiry;

use crate::{
    config::{Config, ConfigError, VisaConnection},
    engine::{Lane, Policy, QueueSpec, Workloads, schedules::ScheduleSpec},
    model::{QueueName, ScheduleName, counted},
    store::Db,
};

/// One `[visa.NAME]`.
#[derive(Clone)]
pub struct Connection {
    pub name: String,
    pub settings: VisaConnection,
    config: Arc<Config>,
}

impl Connection {
    pub fn all(config: &Arc<Config>) -> impl Iterator<Item = Self> {
        config.visa.iter().map(|(name, settings)| Self {
            name: name.clone(),
            settings: settings.clone(),
            config: config.clone(),
        })
    }

    pub fn queue(&self) -> QueueName {
        QueueName::visa(&self.name)
    }

    pub fn schedule(&self, queue_type: &str) -> ScheduleName {
        format!("{}/{queue_type}", self.name).as_str().into()
    }

    pub fn schedules(&self) -> impl Iterator<Item = ScheduleName> {
        self.settings.queues.iter().map(|queue_type| self.schedule(queue_type))
    }

    /// The policy and the threads of its queue.
    pub fn policy(&self) -> (Policy, usize) {
        let queue = self.config.queue(&self.queue());
        let defaults = Policy { max_attempts: 2, retry_delay: Duration::from_secs(60), ..Policy::USERS };
        (defaults.with(&queue, self.config.timezone), queue.threads.unwrap_or(1))
    }

    /// Reads the first page of each queue type, and marks nothing.
    pub async fn check(&self) -> Result<String> {
        let client = client::Client::new(self)?;
        let mut pages = 0;
        for queue_type in &self.settings.queues {
            pages += client.read(queue_type, 1).await.with_context(|| queue_type.clone())?.total_pages.unwrap_or(1);
        }
        let types = counted(self.settings.queues.len() as i64, "queue type");
        Ok(format!("{} answers for {types}, with {} waiting", self.settings.url, counted(pages, "page")))
    }
}

pub fn workloads(db: &Db, config: &Arc<Config>, node_types: &[String]) -> Result<Workloads> {
    let tables = Arc::new(Tables::new(config));
    if let Some(problem) = tables.problem() {
        return Err(ConfigError(problem).into());
    }
    let mut work = Workloads::default();
    for connection in Connection::all(config) {
        let here = crate::handlers::serves(node_types, &config.queue(&connection.queue()).node_types);
        if here {
            // A node without the credentials would take reads only to fail them.
            client::Client::new(&connection)
                .map_err(|error| ConfigError(format!("visa.{}: {error:#}", connection.name)))?;
            work.duties.push(Arc::new(hold::Release { db: db.clone(), connection: connection.clone() }));
            work.schedules.extend(connection.settings.queues.iter().map(|queue_type| ScheduleSpec {
                name: connection.schedule(queue_type),
                timing: connection.settings.timing(config.timezone),
                at_start: false,
                firing: Arc::new(case::OpenCase { connection: connection.clone(), queue_type: queue_type.clone() }),
            }));
        }
        let (policy, threads) = connection.policy();
        let processor = process::Processor {
            tables: tables.clone(),
            config: config.clone(),
            outcomes: connection.settings.outcomes.clone(),
            dialect: db.dialect(),
        };
        let reader = read::Reader { connection: connection.clone(), tables: tables.clone() };
        let reads = Lane::whole(case::reads_queue(&connection.name), Policy::STEPS, Arc::new(reader));
        work.queues.push(QueueSpec::new(reads, usize::from(here)));
        work.queues.push(QueueSpec::new(
            Lane::whole(connection.queue(), policy, Arc::new(processor)),
            if here { threads } else { 0 },
        ));
    }
    if !config.service_levels.is_empty() {
        work.duties.push(Arc::new(levels::Escalations { db: db.clone(), config: config.clone() }));
    }
    Ok(work)
}
