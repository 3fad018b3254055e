//! Every command that an operator has, and what `rows` reads. The console and the CLI both come through here, so
//! permission, audit and the attention rules are the same for both.

mod access;
pub mod actions;
mod alerts;
pub mod approvals;
mod attention;
mod case_schedules;
mod catalog;
pub mod checks;
mod migrate;
pub mod queries;

use std::{ops::Deref, sync::Arc};

use anyhow::Result;

use self::catalog::Catalog;
use crate::{
    config::Config,
    engine::Workloads,
    handlers::request_pruner,
    model::{Session, Time},
    sandbox::CoveragePoint,
    store::{Db, Upgrade},
};

pub use queries::find::MAX_HITS;
pub use queries::running::shown_key;

pub use self::access::session;
pub use crate::visa::BUILT_IN_TABLES;

pub struct Service {
    pub db: Db,
    pub session: Session,
    catalog: Catalog,
    /// Why it may not act, whatever the configuration says.
    barred: Option<&'static str>,
}

impl Deref for Service {
    type Target = Catalog;

    fn deref(&self) -> &Catalog {
        &self.catalog
    }
}

impl Service {
    pub async fn open(mut config: Config, read_only: bool, upgrade: Upgrade) -> Result<Arc<Self>> {
        let upgrade = if read_only { Upgrade::Untouched } else { upgrade };
        let db = checks::environment::open(&config, upgrade).await?;
        let stored = db.read().await?.environment().await?;
        // A backup may be looked at by its URL alone.
        let is_unconfigured = config.file.is_none() && stored.is_some() && upgrade != Upgrade::Allowed;
        if is_unconfigured {
            config.environment.clone_from(&stored);
        }
        checks::environment::admit(stored.as_deref(), &config)?;
        let barred = match read_only {
            true => Some("this session is read-only; start it without --read-only to act"),
            false if is_unconfigured => Some("this session is read-only without its environment's file; add --config"),
            false if db.is_writable().await? => None,
            false => Some("this session is read-only, because the database does not let it write"),
        };
        // One that is in use gets its environment from a node, so that a stray command cannot lock its nodes out.
        if stored.is_none()
            && config.environment.is_some()
            && barred.is_none()
            && upgrade != Upgrade::Untouched
            && !db.has_had_a_node().await?
        {
            checks::environment::claim(&db, &config, None).await?;
        }
        Self::compile(db, config, barred, None)
    }

    /// The same session and database, under another configuration.
    pub fn reloaded(&self, config: Config) -> Result<Arc<Self>> {
        Self::compile(self.db.clone(), config, self.barred, Some(&self.catalog))
    }

    fn compile(db: Db, config: Config, barred: Option<&'static str>, before: Option<&Catalog>) -> Result<Arc<Self>> {
        let session = access::session(&config, barred);
        let catalog = Catalog::compile(&db, config, before)?;
        Ok(Arc::new(Self { db, session, catalog, barred }))
    }

    /// Refuses a configuration that is not of the database's environment.
    pub async fn admit(&self, config: &Config) -> Result<()> {
        Ok(checks::environment::admit(self.db.read().await?.environment().await?.as_deref(), config)?)
    }

    /// What a node does before it runs a configuration.
    pub async fn claim_database(&self) -> Result<()> {
        checks::environment::claim(&self.db, &self.config, Some(&self.session.user)).await
    }

    /// For a scenario's clock: the times at which the case types and the listeners have something to do.
    pub async fn timers(&self) -> Result<Vec<Time>> {
        let mut tx = self.db.read().await?;
        let hours = self.config.listeners.values().filter_map(|listener| listener.common.off_hours);
        let mut timers = Vec::from_iter(hours.filter_map(|hours| hours.end(tx.now(), self.config.timezone)));
        if self.config.listeners.values().any(|listener| listener.common.expect_by.is_some()) {
            timers.extend(self.listeners(&mut tx).await?.into_iter().filter_map(|listener| listener.expected_by));
        }
        for case_type in &self.case_types.0 {
            timers.extend(case_type.timers(&mut tx).await?);
        }
        Ok(timers)
    }

    /// All that a scenario can reach.
    pub fn points(&self) -> Vec<CoveragePoint> {
        self.case_types.0.iter().flat_map(|case_type| case_type.points()).collect()
    }

    /// All that a node is to run, if one of these types is fit to.
    pub fn workloads(self: &Arc<Self>, node_types: &[String]) -> Result<Workloads> {
        self.raise_file_limit();
        self.case_types.0.iter().try_for_each(|case_type| case_type.is_ready(node_types))?;
        let mut work = self.work.clone();
        work.tasks.push(alerts::task(self.clone()));
        work.tasks.push(request_pruner(&self.db, self.config.retention));
        Ok(work)
    }
}
