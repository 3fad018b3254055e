//! Every query and command that an operator has. The console and the CLI both come through here, so permission,
//! audit and the attention rules are the same for both.

mod access;
mod add;
mod alerts;
mod attention;
mod cases;
mod check;
mod export;
mod find;
mod limits;
mod metrics;
mod perform;
mod prepare;
mod queues;
mod records;
mod requeue;
mod schedules;
mod search;
mod verify;

use std::sync::Arc;

pub use add::{Addition, Payloads};
use anyhow::Result;
pub use export::{Sink, csv_sink, json_line};

pub use crate::visa::BUILT_IN_TABLES;
use crate::{
    config::Config,
    engine::{Txn, Workloads, failures, orders, prune::Pruner, schedules::Roster},
    handlers::{self, AccessGroups},
    ingest, jobs,
    model::{JobChoices, Refusal, Reply, Request, Session, storable},
    store::{Db, Signal, Upgrade, audit},
    visa::{self, Tables},
};

/// Is told how many things a long command has dealt with so far.
pub type OnProgress<'a> = &'a (dyn Fn(u64) + Sync);

const RECEIPTS: usize = 50;

pub struct Service {
    db: Db,
    config: Arc<Config>,
    groups: Arc<AccessGroups>,
    tables: Tables,
    session: Session,
}

impl Service {
    pub async fn open(config: Config, read_only: bool, upgrade: Upgrade) -> Result<Arc<Self>> {
        let config = Arc::new(config);
        let mut session = access::session(&config, read_only);
        let upgrade = match upgrade {
            _ if read_only => Upgrade::Untouched,
            Upgrade::Allowed if session.read_only.is_some() => Upgrade::Refused,
            upgrade => upgrade,
        };
        let db = Db::open(&config.database, config.node_timeout, upgrade).await?;
        if session.read_only.is_none() && !db.is_writable().await? {
            session.read_only = Some("this session is read-only, because the database does not let it write".into());
        }
        Ok(Arc::new(Self {
            groups: AccessGroups::new(&db, &config),
            tables: Tables::new(&config),
            db,
            config,
            session,
        }))
    }

    pub fn db(&self) -> &Db {
        &self.db
    }

    pub fn config(&self) -> &Config {
        &self.config
    }

    pub fn groups(&self) -> &Arc<AccessGroups> {
        &self.groups
    }

    pub fn session(&self) -> &Session {
        &self.session
    }

    /// All that a node of these types runs.
    pub fn workloads(self: &Arc<Self>, node_types: &[String]) -> Result<Workloads> {
        let mut work = visa::workloads(&self.db, &self.config, node_types)?;
        work.add(handlers::workloads(&self.groups, node_types)?);
        work.add(jobs::workloads(&self.db, &self.groups, node_types)?);
        work.add(ingest::workloads(&self.db, &self.groups, node_types));
        work.roster = self
            .config
            .file
            .as_ref()
            .map(|file| Roster { file: file.display().to_string(), names: self.timings().into_keys().collect() });
        work.duties.push(Arc::new(Pruner { db: self.db.clone(), retention: self.config.retention }));
        if let Some(queue) = self.config.attention.queue.clone() {
            work.duties.push(Arc::new(alerts::Alerts { service: self.clone(), queue }));
        }
        Ok(work)
    }

    async fn commit_audited(
        &self,
        mut tx: Txn,
        action: &str,
        target: &str,
        reason: Option<&str>,
        result: &str,
    ) -> Result<()> {
        tx.audit(&self.session.user, action, target, reason, result).await?;
        tx.signal(Signal::Changed);
        Ok(tx.commit().await?)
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
            Request::Listeners => Reply::Listeners(ingest::listeners(&mut read().await?, &self.config).await?),
            Request::Schedules => Reply::Schedules(self.schedules(&mut read().await?).await?),
            Request::Schedule(name) => Reply::Schedule(self.schedule(&name).await?),
            Request::Failures => Reply::Failures(failures::groups(&mut read().await?).await?),
            Request::Receipts => Reply::Receipts(orders::receipts(&mut read().await?, RECEIPTS).await?),
            Request::JobChoices => Reply::JobChoices(JobChoices {
                jobs: self.config.jobs.keys().cloned().collect(),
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
