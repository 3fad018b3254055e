//! Reads of Visa's queues, as a type of case.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use anyhow::{Context, Result, anyhow};
use async_trait::async_trait;

use super::{
    VisaEndpoint, VisaTables, books,
    case::{self, BatchQ, OpenCase, ReadProgress},
    client::Client,
    hold, levels, pages,
    process::Processor,
    read::QueueReader,
    reread::{self, reread},
    words,
};
use crate::{
    config::{Config, ConfigError, Timing},
    engine::{
        CaseRequest, CaseType, EngineTx, PeriodicTask, Policy, QueueSpec, USUAL_PAUSE, Workloads, cases::AnyCase,
        maintenance::verify::Invariant, schedules::ScheduleSpec, serves, task_fn,
    },
    model::{Attention, Case, CaseAction, CaseDetail, CaseId, CaseKind, Node, Time, VisaDetail, counted},
    sandbox::{self, CoveragePoint},
    store::{Db, Tx},
};

const POLICY: Policy = Policy::with_attempts(2, Duration::from_secs(300));

pub struct Reads {
    pub db: Db,
    pub config: Arc<Config>,
    pub tables: Arc<VisaTables>,
}

#[async_trait]
impl CaseType for Reads {
    fn kind(&self) -> CaseKind {
        CaseKind::Visa
    }

    fn workloads(&self) -> Workloads {
        let Self { db, config, tables } = self;
        let mut work = Workloads::default();
        for connection in VisaEndpoint::all(config) {
            let settings = &connection.settings;
            let node_types = config.queue(&connection.queue()).node_types;
            for queue_type in &settings.queues {
                let firing = Arc::new(OpenCase { connection: connection.clone(), queue_type: queue_type.clone() });
                // A scenario has a queue read when it delivers to it, which spares it thousands of empty reads.
                let timing =
                    if sandbox::is_on() { Timing::Never } else { settings.timing_of(queue_type, config.timezone) };
                let name = connection.schedule(queue_type);
                work.schedules.push(ScheduleSpec::new(name, timing, config.timezone, &node_types, firing));
            }
            let reader = Arc::new(QueueReader { connection: connection.clone(), tables: tables.clone() });
            work.queues.push(QueueSpec::of_steps(case::reads_queue(&connection.name), 1, reader).on(&node_types));
            let processor = Processor { connection: connection.clone(), tables: tables.clone(), dialect: db.dialect() };
            work.queues.push(QueueSpec::configured(connection.queue(), POLICY, config, Arc::new(processor)));
            work.tasks.extend(tasks(db, connection));
        }
        let queues = Vec::from_iter(VisaEndpoint::all(config).map(|connection| connection.queue()));
        let list = move |db| words::list(db, queues.clone());
        work.tasks.push(task_fn("listing disputes for search", USUAL_PAUSE, db, list));
        if !config.service_levels.is_empty() {
            let config = config.clone();
            work.tasks.push(task_fn("service levels", USUAL_PAUSE, db, move |db| levels::escalate(db, config.clone())));
        }
        work
    }

    async fn timers(&self, tx: &mut Tx) -> Result<Vec<Time>> {
        let mut timers = levels::timers(tx, &self.config).await?;
        for connection in VisaEndpoint::all(&self.config) {
            timers.extend(hold::current(tx, &connection).await?.map(|hold| hold.until));
            timers.extend(reread::next(tx, &connection).await?.map(|(at, _)| at));
        }
        Ok(timers)
    }

    fn points(&self) -> Vec<CoveragePoint> {
        self.tables.rules().map(|rules| rules.points(&self.config.decision_tables)).unwrap_or_default()
    }

    fn is_ready(&self, node_types: &[String]) -> Result<()> {
        self.tables.problem().map_or(Ok(()), |problem| Err(ConfigError(problem)))?;
        for connection in VisaEndpoint::all(&self.config) {
            if serves(node_types, &self.config.queue(&connection.queue()).node_types) {
                Client::new(&connection)
                    .map_err(|error| ConfigError(format!("visa.{}: {error:#}", connection.name)))?;
            }
        }
        Ok(())
    }

    async fn views(&self, tx: &mut Tx, cases: Vec<AnyCase>, whole: bool) -> Result<Vec<Case>> {
        let totals = pages::totals(tx, cases.iter().map(|case| case.id)).await?;
        let mut views = Vec::new();
        for case in cases {
            let case: BatchQ = case.typed()?;
            let ReadProgress { connection, role, queue_type, stage, .. } = case.progress.clone();
            let totals = totals.get(&case.id).copied().unwrap_or_default();
            let pages = if whole { Some(pages::of_case(tx, case.id).await?) } else { None };
            views.push(case.view(CaseDetail::Visa(VisaDetail { connection, role, queue_type, stage, totals, pages })));
        }
        Ok(views)
    }

    /// The reads of its connection that the same outage failed, oldest first. Their items are then queued together and
    /// in order.
    async fn taken_along(&self, tx: &mut Tx, case: CaseId) -> Result<Vec<CaseId>> {
        let case = BatchQ::read(tx, case).await?;
        let mut others = case::failed_reads(tx, &self.config).await?;
        others.retain(|other| other.progress["connection"] == case.progress.connection && other.name != case.name);
        // A read that began after this one had failed is of a later round.
        others.retain(|other| other.error == case.error && Some(other.created_at) <= case.resolved_at);
        Ok(others.iter().rev().map(|other| other.id).collect())
    }

    async fn describe(&self, _: &mut Tx, request: &CaseRequest<'_>) -> Result<(Vec<String>, Vec<String>)> {
        let detail = match request.action {
            CaseAction::Stop | CaseAction::Cancel => "Its reading ends. What it has saved is still marked and queued.",
            _ => "It reads what it has not read, then marks and queues what it has saved.",
        };
        let others = &request.others;
        // The command line shows a warning even where it does not ask.
        let warning = format!("This also retries the connection's reads that failed with it: {}.", listed(others));
        Ok((vec![detail.into()], if others.is_empty() { Vec::new() } else { vec![warning] }))
    }

    async fn act(&self, tx: &mut EngineTx, request: &CaseRequest<'_>) -> Result<String> {
        let cases = [&[request.case], request.others.as_slice()].concat();
        // In the order of their ids, so that operators who name different ones cannot deadlock.
        for id in BTreeSet::from_iter(&cases) {
            AnyCase::lock(tx, *id).await?.allowing(request.action)?;
        }
        for id in &cases {
            case::act(tx, &self.config, *id, request.action).await?;
        }
        let status = request.action.leads_to();
        Ok(format!("{} {} now {status}", listed(&cases), if cases.len() > 1 { "are" } else { "is" }))
    }

    async fn attention(&self, tx: &mut Tx, _: &[Node]) -> Result<Vec<Attention>> {
        let stranded = case::stranded(tx).await?;
        let mut failed = case::failed_reads(tx, &self.config).await?;
        failed.retain(|case| stranded.iter().all(|stranded| stranded.0 != case.id));
        // One outage fails every queue type of a connection alike. They are one item, as one retry takes them all.
        let connection = |case: &AnyCase| case.name.split('/').next().unwrap_or_default().to_owned();
        let outage = |case: &AnyCase| (connection(case), case.error.clone());
        failed.sort_by_key(outage);
        let item = |alike: &[AnyCase]| alike[0].failure(connection(&alike[0]), alike.len());
        Ok(failed.chunk_by(|a, b| outage(a) == outage(b)).map(item).collect())
    }

    async fn check(&self) -> Vec<(String, Result<String>)> {
        let tables = self.tables.problem().map_or_else(|| Ok("sound".into()), |problem| Err(anyhow!(problem)));
        let mut lines = vec![("decision tables".into(), tables)];
        for connection in VisaEndpoint::all(&self.config) {
            lines.push((format!("visa.{}", connection.name), read_first_pages(&connection).await));
        }
        lines
    }

    fn books(&self) -> Vec<Invariant> {
        books::checks()
    }
}

fn listed(cases: &[CaseId]) -> String {
    Vec::from_iter(cases.iter().map(CaseId::to_string)).join(", ")
}

fn tasks(db: &Db, connection: VisaEndpoint) -> [Arc<dyn PeriodicTask>; 2] {
    let name = connection.name.clone();
    let pause = (connection.settings.reread_after / 4).clamp(Duration::from_millis(100), Duration::from_secs(10));
    let held = connection.clone();
    [
        task_fn(&format!("failed reads of visa.{name}"), pause, db, move |db| reread(db, connection.clone())),
        task_fn(&format!("held records of visa.{name}"), USUAL_PAUSE, db, move |db| hold::release(db, held.clone())),
    ]
}

/// It marks nothing.
async fn read_first_pages(connection: &VisaEndpoint) -> Result<String> {
    let client = Client::new(connection)?;
    let settings = &connection.settings;
    let mut pages = 0;
    for queue_type in &settings.queues {
        pages += client.read(queue_type, 1).await.with_context(|| queue_type.clone())?.total_pages.unwrap_or(1);
    }
    let types = counted(settings.queues.len() as i64, "queue type");
    Ok(format!("{} answers for {types}, with {} waiting", settings.url, counted(pages, "page")))
}
