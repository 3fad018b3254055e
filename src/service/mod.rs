//! Every query and command that an operator has. The console and the CLI both come through here, so permission,
//! audit and the attention rules are the same for both.

mod access;
pub mod actions;
mod alerts;
mod approvals;
mod attention;
mod case_schedules;
mod cases;
mod catalog;
mod check;
pub mod environment;
mod export;
mod find;
mod keys;
mod limits;
mod lists;
mod metrics;
mod migrate;
mod queues;
mod records;
mod report;
mod schedules;
mod seals;
mod trial;
mod verify;
mod work;

use std::{ops::Deref, sync::Arc};

use anyhow::{Context, Result};

use self::catalog::Catalog;
use crate::{
    config::Config,
    engine::{Workloads, failures, requeues},
    handlers::RequestPruner,
    model::{FIRST_ROWS, JobChoices, Refusal, Reply, Request, Session, Story, storable},
    store::{self, Db, Upgrade},
};

pub use export::{Sink, json_line};
pub use find::MOST_HITS;

pub use self::access::session;
pub use crate::visa::BUILT_IN_TABLES;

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
    pub async fn open(mut config: Config, read_only: bool, upgrade: Upgrade) -> Result<Arc<Self>> {
        let upgrade = if read_only { Upgrade::Untouched } else { upgrade };
        let db = environment::open(&config, upgrade).await?;
        let stored = db.read().await?.environment().await?;
        // A backup may be looked at by its URL alone.
        let is_unconfigured = config.file.is_none() && stored.is_some() && upgrade != Upgrade::Allowed;
        if is_unconfigured {
            config.environment.clone_from(&stored);
        }
        environment::admit(stored.as_deref(), &config)?;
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
            environment::claim(&db, &config, None).await?;
        }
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

    /// Refuses a configuration that is not of the database's environment.
    pub async fn admit(&self, config: &Config) -> Result<()> {
        Ok(environment::admit(self.db.read().await?.environment().await?.as_deref(), config)?)
    }

    /// What a node does before it runs a configuration.
    pub async fn claim_database(&self) -> Result<()> {
        environment::claim(&self.db, &self.config, Some(&self.session.user)).await
    }

    /// All that a node is to run, if one of these types is fit to.
    pub fn workloads(self: &Arc<Self>, node_types: &[String]) -> Result<Workloads> {
        self.raise_file_limit();
        self.case_types.0.iter().try_for_each(|case_type| case_type.is_ready(node_types))?;
        let mut work = self.work.clone();
        work.duties.push(Arc::new(alerts::Alerts(self.clone())));
        work.duties.push(Arc::new(RequestPruner { db: self.db.clone(), retention: self.config.retention }));
        Ok(work)
    }

    /// Answers the console.
    pub async fn answer(&self, request: Request) -> Result<Reply, Refusal> {
        store::watching(Box::pin(self.reply(request))).await.map_err(|error| {
            let field = error.downcast_ref::<Refusal>().and_then(|refusal| refusal.field);
            Refusal { message: storable(&format!("{error:#}")), field }
        })
    }

    async fn reply(&self, request: Request) -> Result<Reply> {
        let read = || self.db.read();
        Ok(match request {
            Request::Health => Reply::Health(self.watched_health().await?),
            Request::Queues => Reply::Queues(self.queues(&mut read().await?).await?),
            Request::Listeners => Reply::Listeners(self.listeners(&mut read().await?).await?),
            Request::Schedules => Reply::Schedules(self.schedules(&mut read().await?).await?),
            Request::Schedule(name) => Reply::Schedule(self.schedule(&name).await?),
            Request::Failures => Reply::Failures(failures::groups(&mut read().await?).await?),
            Request::Receipts => Reply::Receipts(requeues::receipts(&mut read().await?, RECEIPTS).await?),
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
            Request::Disputes(filter, paging) => Reply::Disputes(self.disputes(&filter, paging).await?),
            Request::Dispute(key) => Reply::Dispute(self.dispute(key).await?),
            Request::Audit(filter, paging) => Reply::Audit(self.audit(&filter, paging).await?),
            Request::Touched(entry) => {
                Reply::Touched(self.touched(entry, 0).await?.into_iter().take(FIRST_ROWS).collect())
            }
            Request::Errors(cause) => Reply::Errors(
                failures::errors(&mut read().await?, &cause).await?.into_iter().take(FIRST_ROWS).collect(),
            ),
            Request::Work => Reply::Work(self.work(FIRST_ROWS).await?),
            Request::Approvals => Reply::Approvals(approvals::latest(&mut read().await?, FIRST_ROWS).await?),
            Request::Approval(id) => self.approval(id).await.map(|(approval, plan)| Reply::Approval(approval, plan))?,
            Request::Count(listing) => Reply::Count(self.count(&listing).await?),
            Request::Report(period) => Reply::Report(self.report(&period).await?),
            Request::Graphs(reach, queue) => Reply::Graphs(self.graphs(reach, queue).await?),
            Request::Search(text) => Reply::Hits(self.search(&text, &self.story(&text).await?).await?),
            Request::Find(text) => {
                let story = Some(self.story(&text).await?).filter(|story| *story != Story::default());
                Reply::Found(story.with_context(|| format!("no case, dispute, SID, record or key is {text}"))?)
            }
            Request::Prepare(intent) => Reply::Plan(self.prepare(intent).await?),
            Request::DryRun(intent) => Reply::DryRun(self.dry_run(intent).await?),
            Request::Perform { plan, reason } => Reply::Done(self.perform(plan, reason.as_deref(), &|_| ()).await?),
            Request::Export(listing, format) => Reply::Done(self.export(&listing, format, None).await?),
            Request::ExportRows(listing, format, rows) => Reply::Done(self.export(&listing, format, Some(rows)).await?),
        })
    }
}
