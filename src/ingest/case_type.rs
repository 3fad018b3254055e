//! Ingestion, as a type of case.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;
use serde_json::Value;

use super::listener::{FileListener, steps};
use super::progress::{IngestProgress, Ingestion, Outline, Sighting, wake};
use super::{
    blocking, case_files, fates, line, mail, operate, retry,
    step::IngestHandler,
    taken::{self, ArchiveWatch},
    watch::IngestWatch,
};
use crate::config::{Config, ListenerKind};
use crate::engine::{CaseRequest, CaseType, EngineTx, PeriodicTask, QueueSpec, Workloads, cases::AnyCase};
use crate::flows::{self, Flows};
use crate::listeners::{folder::FileArrival, identity::Sources};
use crate::model::{
    Attention, Case, CaseAction, CaseId, CaseKind, CaseStatus, DAY, Node, Rule, Target, Time, mask_cards,
};
use crate::outside::{AccessGroups, folder::FileName};
use crate::store::{Db, Tx};

/// For each listener, so that one long load does not hold up every other table.
const THREADS: usize = 2;
/// A failed case that nobody retries needs attention for this long.
const FAILURE_SHOWN: Duration = DAY.saturating_mul(3);

pub struct Ingestions {
    pub db: Db,
    pub groups: Arc<AccessGroups>,
    pub config: Arc<Config>,
    pub flows: Arc<Flows>,
}

#[async_trait]
impl CaseType for Ingestions {
    fn kind(&self) -> CaseKind {
        CaseKind::Ingest
    }

    fn workloads(&self) -> Workloads {
        let mut work = Workloads { queues: Vec::from_iter(mail::queue(&self.groups)), ..Workloads::default() };
        for listener in FileListener::all(&self.config).map(Arc::new) {
            let handler = Arc::new(IngestHandler(listener.clone(), self.flows.clone()));
            let queue = QueueSpec::of_steps(steps(&listener.name), THREADS, handler);
            work.queues.push(queue.on(&listener.common.node_types));
            work.tasks.push(Arc::new(ArchiveWatch { db: self.db.clone(), listener: listener.clone() }));
            work.tasks.push(Arc::new(IngestWatch { db: self.db.clone(), listener }));
        }
        for folder in BTreeSet::from_iter(FileListener::all(&self.config).filter_map(|listener| listener.downloads)) {
            work.tasks.push(case_files::sweeper(&self.db, folder));
        }
        work
    }

    async fn timers(&self, tx: &mut Tx) -> Result<Vec<Time>> {
        let cases = Ingestion::with_status(tx, CaseKind::Ingest, CaseStatus::Active).await?;
        let deadline = |case: Ingestion| {
            Some(case.progress.since + FileListener::named(&self.config, &case.progress.listener).ok()?.deadline())
        };
        Ok(cases.into_iter().filter_map(deadline).collect())
    }

    /// Reads each manifest's process type. An older manifest that has just been completed takes its place in line first.
    async fn examine(&self, listener: &str, mut data: Vec<Value>) -> Result<Vec<Value>> {
        let listener = FileListener::named(&self.config, listener)?;
        if listener.common.kind == ListenerKind::Manifest {
            IngestWatch { db: self.db.clone(), listener: listener.clone() }.run(&mut None).await?;
        }
        let source = Sources::read(&mut self.db.read().await?, &self.config).await?.of(&listener.name)?;
        blocking(move || {
            for arrival in &mut data {
                arrival["source"] = source.to_string().into();
                let name = FileName::listed(arrival["name"].as_str().unwrap_or_default().into());
                let named = listener.manifest(&name).map(|manifest| manifest.process_type);
                arrival["process_type"] = named.or(listener.settings.flow.clone()).into();
            }
            data
        })
        .await
    }

    async fn open(&self, tx: &mut EngineTx, listener: &str, data: Value, by: &str) -> Result<CaseId> {
        let process_type = data["process_type"].as_str().map(str::to_owned);
        let source = data["source"].as_str().unwrap_or(listener).into();
        let FileArrival { name, version } = serde_json::from_value(data)?;
        let title = format!("{listener}/{}", mask_cards(&name));
        let name = FileName::listed(name);
        let own = FileListener::named(&self.config, listener)?;
        // Until its step has read the manifest, it keeps its place for every table that it could load.
        let targets = match own.common.kind == ListenerKind::Manifest && !own.can_peek_at_manifests() {
            true => self.config.flows.keys().flat_map(|flow| own.targets(Some(flow))).collect(),
            false => own.targets(process_type.as_deref()),
        };
        let sightings = vec![Sighting { name: name.clone(), version, since: tx.now() }];
        let progress =
            IngestProgress { process_type, sightings, ..IngestProgress::new(listener, source, name, tx.now()) };
        line::lock(tx).await?;
        let mut case = Ingestion::open(tx, CaseKind::Ingest, &title, CaseStatus::Active, by, progress).await?;
        line::join(tx, case.id, &targets).await?;
        wake(tx, &mut case).await.map(|()| case.id)
    }

    async fn views(&self, tx: &mut Tx, cases: Vec<AnyCase>, whole: bool) -> Result<Vec<Case>> {
        let sources = Sources::read(tx, &self.config).await?;
        let mut views = Vec::new();
        for case in cases {
            views.push(operate::view(tx, &self.config, &sources, case, whole).await?);
        }
        Ok(views)
    }

    async fn describe(&self, tx: &mut Tx, request: &CaseRequest<'_>) -> Result<(Vec<String>, Vec<String>)> {
        let warnings = match request.action {
            CaseAction::Retry => {
                let mut warnings = retry::warnings(tx, &self.config, request.case, request.anyway).await?;
                if let Some(run) = Ingestion::read(tx, request.case).await?.progress.run(tx).await? {
                    warnings.extend(flows::repeated_calls(tx, &self.config, &run).await?);
                }
                warnings
            }
            CaseAction::Cancel => {
                let run = Ingestion::read(tx, request.case).await?.progress.run(tx).await?;
                let under_way = run.filter(|run| run.progress.is_under_way());
                Vec::from_iter(under_way.map(|run| flows::consequence(&run, CaseAction::Cancel)))
            }
            _ => Vec::new(),
        };
        Ok((Vec::new(), warnings))
    }

    async fn act(&self, tx: &mut EngineTx, request: &CaseRequest<'_>) -> Result<String> {
        operate::act(tx, &self.config, request).await?;
        Ok(format!("{} is now {}", request.case, request.action.leads_to()))
    }

    async fn attention(&self, tx: &mut Tx, nodes: &[Node]) -> Result<Vec<Attention>> {
        let since = tx.now() - FAILURE_SHOWN;
        let failed = Ingestion::failed_since(tx, CaseKind::Ingest, since).await?;
        let sources = Sources::read(tx, &self.config).await?;
        let mut items = retry::attention(tx, &self.config, &sources, &failed).await?;
        items.extend(taken::attention(tx).await?);
        for case in Outline::of_active(tx).await? {
            let id = case.id;
            let name = &case.progress.listener;
            let is_configured = sources.listener_of(&case.progress.source).is_some();
            if !is_configured && !nodes.iter().any(|node| node.serves(&steps(name))) {
                let message = format!("nothing moves {id} on: its listener {name} is no longer configured");
                let remedy = format!("put the listener back, or: batchq case cancel {id}");
                items.push(Rule::NoNode.warning(id, message, remedy, Target::Case(id)));
            }
            items.extend(case.trouble());
        }
        items.extend(fates::attention(tx, &self.config, &self.flows).await?);
        items.extend(fates::rejected_rows(tx, since).await?);
        Ok(items)
    }

    async fn check(&self) -> Vec<(String, Result<String>)> {
        operate::check(&self.config).await
    }
}
