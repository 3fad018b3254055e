//! Every query and command that an operator has. The console and the CLI both come through here, so permission,
//! audit and the attention rules are the same for both.

mod access;
pub mod actions;
mod alerts;
mod attention;
mod cases;
mod catalog;
mod check;
mod export;
mod find;
mod keys;
mod limits;
mod metrics;
mod queues;
mod records;
mod schedules;
mod trial;
mod verify;

use std::{ops::Deref, sync::Arc};

use anyhow::Result;
pub use export::{Sink, json_line};

pub use self::access::session;
use self::catalog::Catalog;
pub use crate::visa::BUILT_IN_TABLES;
use crate::{
    config::Config,
    engine::{Workloads, failures, orders},
    model::{JobChoices, Refusal, Reply, Request, Session, storable},
    store::{Db, Upgrade, audit},
    visa,
};

const RECEIPTS: usize = 50;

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
    pub async fn open(config: Config, read_only: bool, upgrade: Upgrade) -> Result<Arc<Self>> {
        let upgrade = if read_only { Upgrade::Untouched } else { upgrade };
        let db = Db::open(&config.database, config.node_timeout, upgrade).await?;
        let barred = match read_only {
            true => Some("this session is read-only; start it without --read-only to act"),
            false if db.is_writable().await? => None,
            false => Some("this session is read-only, because the database does not let it write"),
        };
        Ok(Arc::new(Self {
            session: access::session(&config, barred),
            catalog: Catalog::compile(&db, config, None)?,
            db,
            barred,
        }))
    }

    /// The same session and database, under another configuration.
    pub fn reloaded(&self, config: Config) -> Result<Arc<Self>> {
        let (session, barred) = (access::session(&config, self.barred), self.barred);
        let catalog = Catalog::compile(&self.db, config, Some(&self.catalog))?;
        Ok(Arc::new(Self { db: self.db.clone(), session, catalog, barred }))
    }

    /// All that a node is to run, if one of these types is fit to.
    pub fn workloads(self: &Arc<Self>, node_types: &[String]) -> Result<Workloads> {
        self.raise_file_limit();
        self.case_types.0.iter().try_for_each(|case_type| case_type.is_ready(node_types))?;
        let mut work = self.work.clone();
        if let Some(queue) = self.config.attention.queue.clone() {
            work.duties.push(Arc::new(alerts::Alerts { service: self.clone(), queue }));
        }
        Ok(work)
    }

    /// Answers the console.
    pub async fn answer(&self, request: Request) -> Result<Reply, Refusal> {
        self.reply(request).await.map_err(|error| {
            let field = error.downcast_ref::<Refusal>().and_then(|refusal| refusal.field);
            Refusal { message: storable(&format!("{error:#}")), field }
        })
    }

    async fn reply(&self, request: Request) -> Result<Reply> {
        let read = || self.db.read();
        Ok(match request {
            Request::Health => Reply::Health(self.health().await?),
            Request::Queues => Reply::Queues(self.queues(&mut read().await?).await?),
            Request::Listeners => Reply::Listeners(self.listeners(&mut read().await?).await?),
            Request::Schedules => Reply::Schedules(self.schedules(&mut read().await?).await?),
            Request::Schedule(name) => Reply::Schedule(self.schedule(&name).await?),
            Request::Failures => Reply::Failures(failures::groups(&mut read().await?).await?),
            Request::Receipts => Reply::Receipts(orders::receipts(&mut read().await?, RECEIPTS).await?),
            Request::Steps => Reply::Steps(self.user_cases.steps(&mut read().await?).await?),
            Request::Flows => Reply::Flows(self.flows.library.list()),
            Request::JobChoices => Reply::JobChoices(JobChoices {
                jobs: self.config.jobs.keys().cloned().collect(),
                parameters: self
                    .config
                    .jobs
                    .iter()
                    .filter(|(_, job)| !job.parameters.is_empty())
                    .map(|(name, job)| (name.clone(), job.parameters.clone()))
                    .collect(),
                access_groups: self.config.access_groups.keys().cloned().collect(),
            }),
            Request::Cases(filter, paging) => Reply::Cases(self.cases(&filter, paging).await?),
            Request::Case(id) => Reply::Case(self.case(id).await?),
            Request::Records(filter, paging) => Reply::Records(self.records(&filter, paging).await?),
            Request::Record(id) => Reply::Record(self.record(id).await?),
            Request::Disputes(filter, paging) => {
                Reply::Disputes(read().await?.all(visa::disputes::page(&filter, paging)).await?)
            }
            Request::Dispute(key) => Reply::Dispute(self.dispute(key).await?),
            Request::Audit(text, paging) => {
                Reply::Audit(read().await?.all(audit::page(text.as_deref(), paging)).await?)
            }
            Request::Find(text) => Reply::Found(self.find(&text).await?),
            Request::Prepare(intent) => Reply::Plan(self.prepare(intent).await?),
            Request::DryRun(intent) => Reply::DryRun(self.dry_run(intent).await?),
            Request::Perform { plan, reason } => Reply::Done(self.perform(plan, reason.as_deref(), &|_| ()).await?),
            Request::Export(listing, format) => Reply::Done(self.export(&listing, format).await?),
        })
    }
}
