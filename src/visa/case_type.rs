//! Reads of Visa's queues, as a type of case.

use std::{sync::Arc, time::Duration};

use anyhow::{Context, Result, anyhow};
use async_trait::async_trait;
use serde_json::Value;

use super::{
    VisaEndpoint, VisaTables, books,
    case::{self, OpenCase},
    client::Client,
    hold, levels,
    process::Processor,
    read::QueueReader,
    reread::reread,
    words,
};
use crate::{
    config::{Config, ConfigError},
    engine::{
        CaseRequest, CaseType, EngineTx, PeriodicTask, Policy, QueueSpec, USUAL_PAUSE, Workloads, cases::AnyCase,
        maintenance::verify::Invariant, schedules::ScheduleSpec, serves, task_fn,
    },
    model::{Attention, Case, CaseAction, CaseId, CaseKind, Node, counted},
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
            work.schedules.extend(settings.queues.iter().map(|queue_type| {
                let zone = config.timezone;
                let firing = OpenCase { connection: connection.clone(), queue_type: queue_type.clone() };
                let timing = settings.timing_of(queue_type, zone);
                ScheduleSpec::new(connection.schedule(queue_type), timing, zone, &node_types, Arc::new(firing))
            }));
            let reader = QueueReader { connection: connection.clone(), tables: tables.clone() };
            work.queues
                .push(QueueSpec::of_steps(case::reads_queue(&connection.name), 1, Arc::new(reader)).on(&node_types));
            let processor = Processor {
                tables: tables.clone(),
                config: config.clone(),
                outcomes: settings.outcomes.clone(),
                fields: settings.fields.clone(),
                dialect: db.dialect(),
            };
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

    /// The name is that of a schedule.
    async fn open(&self, tx: &mut EngineTx, name: &str, _: Value, by: &str) -> Result<CaseId> {
        let (wanted, queue_type) = name.split_once('/').unwrap_or_default();
        let connection = VisaEndpoint::all(&self.config).find(|connection| connection.name == wanted);
        case::open(tx, &connection.with_context(|| format!("there is no [visa.{wanted}]"))?, queue_type, by).await
    }

    async fn views(&self, tx: &mut Tx, cases: Vec<AnyCase>, whole: bool) -> Result<Vec<Case>> {
        case::views(tx, cases, whole).await
    }

    async fn describe(&self, tx: &mut Tx, request: &CaseRequest<'_>) -> Result<(Vec<String>, Vec<String>)> {
        let mut details = vec![match request.action {
            CaseAction::Stop | CaseAction::Cancel => {
                "Its reading ends. What it has saved is still marked and queued.".into()
            }
            _ => "It reads what it has not read, then marks and queues what it has saved.".to_owned(),
        }];
        if let alike @ 1.. = self.taken_along(tx, request).await?.len() {
            details.push(format!("Retried with it: {} that failed alike.", counted(alike as i64, "other read")));
        }
        Ok((details, Vec::new()))
    }

    async fn act(&self, tx: &mut EngineTx, request: &CaseRequest<'_>) -> Result<String> {
        AnyCase::lock(tx, request.case).await?.allowing(request.action)?;
        let cases = [vec![request.case], self.taken_along(tx, request).await?].concat();
        for id in &cases {
            case::act(tx, &self.config, *id, request.action).await?;
        }
        let ids = Vec::from_iter(cases.iter().map(CaseId::to_string));
        let status = AnyCase::read(tx, request.case).await?.status;
        Ok(format!("{} {} now {status}", ids.join(", "), if ids.len() > 1 { "are" } else { "is" }))
    }

    async fn attention(&self, tx: &mut Tx, _: &[Node]) -> Result<Vec<Attention>> {
        let stranded = case::stranded(tx).await?;
        let mut failed = case::failed_reads(tx, &self.config).await?;
        failed.retain(|case| stranded.iter().all(|stranded| stranded.0 != case.id));
        // One outage fails every queue type alike, and is one item.
        let item =
            |alike: &[AnyCase]| alike[0].failure(alike[0].name.split('/').next().unwrap_or_default(), alike.len());
        Ok(failed.chunk_by(|a, b| a.error == b.error).map(item).collect())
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

impl Reads {
    async fn taken_along(&self, tx: &mut Tx, request: &CaseRequest<'_>) -> Result<Vec<CaseId>> {
        if request.action == CaseAction::Retry {
            case::failed_alike(tx, &self.config, request.case).await
        } else {
            Ok(Vec::new())
        }
    }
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
