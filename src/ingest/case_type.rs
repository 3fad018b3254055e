//! Ingestion, as a type of case.

use crate::outside::AccessGroups;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;
use serde_json::Value;

use super::listener::{Listener, steps};
use super::progress::{Ingestion, Progress, Sighting, wake};
use super::{blocking, fates, line, mail, operate, step::Steps, watch::Watch};
use crate::config::Config;
use crate::engine::{CaseRequest, CaseType, Duty, QueueSpec, Txn, Workloads, cases::AnyCase};
use crate::flows::Flows;
use crate::listeners::folder::Arrival;
use crate::model::{Attention, Case, CaseId, CaseKind, CaseStatus, DAY, Node, Rule, Target, mask_cards};
use crate::outside::folder::FileName;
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
        for listener in Listener::all(&self.config).map(Arc::new) {
            let queue = QueueSpec::of_steps(
                steps(&listener.name),
                THREADS,
                Arc::new(Steps(listener.clone(), self.flows.clone())),
            );
            work.queues.push(queue.on(&listener.common.node_types));
            work.duties.push(Arc::new(Watch { db: self.db.clone(), listener }));
        }
        work
    }

    /// Reads each manifest's process type. An older manifest that has just been completed takes its place in line first.
    async fn examine(&self, listener: &str, mut data: Vec<Value>) -> Result<Vec<Value>> {
        let listener = Listener::named(&self.config, listener)?;
        Watch { db: self.db.clone(), listener: listener.clone() }.run().await?;
        blocking(move || {
            for arrival in &mut data {
                let name = FileName::listed(arrival["name"].as_str().unwrap_or_default().into());
                arrival["process_type"] = listener
                    .manifest(&name)
                    .map(|manifest| manifest.process_type)
                    .or(listener.settings.flow.clone())
                    .into();
            }
            data
        })
        .await
    }

    async fn open(&self, tx: &mut Txn, listener: &str, data: Value, by: &str) -> Result<CaseId> {
        let process_type = data["process_type"].as_str().map(str::to_owned);
        let Arrival { name, version } = serde_json::from_value(data)?;
        let (title, name) = (format!("{listener}/{}", mask_cards(&name)), FileName::listed(name));
        let targets = Listener::named(&self.config, listener)?.targets(process_type.as_deref());
        let sightings = vec![Sighting { name: name.clone(), version, since: tx.now() }];
        let progress = Progress { process_type, sightings, ..Progress::new(listener, name, tx.now()) };
        line::lock(tx).await?;
        let mut case = Ingestion::open(tx, CaseKind::Ingest, &title, CaseStatus::Active, by, progress).await?;
        line::join(tx, case.id, &targets).await?;
        wake(tx, &mut case).await.map(|()| case.id)
    }

    async fn views(&self, tx: &mut Tx, cases: Vec<AnyCase>, whole: bool) -> Result<Vec<Case>> {
        let mut views = Vec::new();
        for case in cases {
            views.push(operate::view(tx, &self.config, case, whole).await?);
        }
        Ok(views)
    }

    async fn describe(&self, tx: &mut Tx, request: &CaseRequest<'_>) -> Result<(Vec<String>, Vec<String>)> {
        Ok((Vec::new(), operate::warnings(tx, &self.config, request.case, request.action).await?))
    }

    async fn act(&self, tx: &mut Txn, request: &CaseRequest<'_>) -> Result<String> {
        operate::act(tx, request.case, request.action).await?;
        Ok(format!("{} is now {}", request.case, AnyCase::read(tx, request.case).await?.status))
    }

    async fn attention(&self, tx: &mut Tx, nodes: &[Node]) -> Result<Vec<Attention>> {
        let failed = AnyCase::failed_since(tx, CaseKind::Ingest, tx.now() - FAILURE_SHOWN).await?;
        let mut items: Vec<_> = failed.iter().map(|case| case.failure(case.id, 1)).collect();
        for case in Ingestion::with_status(tx, CaseKind::Ingest, CaseStatus::Active).await? {
            let (id, name) = (case.id, &case.progress.listener);
            if Listener::named(&self.config, name).is_err() && !nodes.iter().any(|node| node.serves(&steps(name))) {
                let message = format!("nothing moves {id} on: its listener {name} is no longer configured");
                let remedy = format!("put the listener back, or: batchq case cancel {id}");
                items.push(Rule::NoNode.warning(id, message, remedy, Target::Case(id)));
            }
            items.extend(case.trouble());
        }
        items.extend(fates::attention(tx, &self.config, &self.flows).await?);
        Ok(items)
    }

    async fn check(&self) -> Vec<(String, Result<String>)> {
        operate::check(&self.config).await
    }
}
