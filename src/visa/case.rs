//! BatchQ cases: what one stores, opening one, and what an operator can do to it.

use std::sync::Arc;

use anyhow::{Result, ensure};
use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use super::VisaEndpoint;
use crate::{
    config::Config,
    engine::{
        EngineTx,
        cases::{self, AnyCase, CaseRow},
        records,
        schedules::{Fired, Firing},
    },
    model::{CaseAction, CaseId, CaseKind, CaseStatus, NodeId, QueueName, ReadStage, Role, ScheduleName, Time},
    store::{self, Tx, sql},
};

pub(super) type BatchQ = CaseRow<ReadProgress>;

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct ReadProgress {
    pub connection: String,
    pub role: Role,
    pub queue_type: String,
    pub stage: ReadStage,
    /// A retry reads from the first page again, since marks may have shifted the pages meanwhile.
    pub pass: i64,
    pub pages_read: i64,
    /// Whether this pass reached the queue's last page.
    pub read_whole: bool,
    /// Visa did not say how many pages there are, so more items may follow once these are marked.
    pub may_have_more: bool,
    /// The newest page of any case when this pass began. Only older pages can be vouched for by it.
    pub began_after_page: i64,
    /// Visa refused our credentials.
    pub was_refused: bool,
}

impl ReadProgress {
    pub fn is_reading(&self) -> bool {
        matches!(self.stage, ReadStage::Count | ReadStage::Read)
    }
}

/// Its steps share one key, so a connection's reads run one at a time: a mark shifts every queue's pages.
pub(super) fn reads_queue(connection: &str) -> QueueName {
    QueueName::steps(&format!("visa-{connection}"))
}

pub(super) async fn enqueue_read(tx: &mut EngineTx, connection: &str, case: CaseId) -> Result<()> {
    tx.enqueue_step(reads_queue(connection), "read", case).await
}

/// How many of the connection's reads are running or waiting, counting to two.
pub(super) async fn pending_reads(tx: &mut Tx, connection: &str) -> store::Result<usize> {
    records::line_length(tx, &reads_queue(connection), "read", 2).await
}

pub(super) struct OpenCase {
    pub connection: VisaEndpoint,
    pub queue_type: String,
}

#[async_trait]
impl Firing for OpenCase {
    async fn is_busy(&self, tx: &mut Tx) -> Result<bool> {
        Ok(pending_reads(tx, &self.connection.name).await? > 0)
    }

    async fn fire(&self, tx: &mut EngineTx, _: &serde_json::Value, _: Option<NodeId>) -> Result<Fired> {
        open(tx, &self.connection, &self.queue_type, "schedule").await.map(Fired::Case)
    }
}

pub(super) async fn open(tx: &mut EngineTx, connection: &VisaEndpoint, queue_type: &str, by: &str) -> Result<CaseId> {
    let progress = ReadProgress {
        connection: connection.name.clone(),
        role: connection.settings.role,
        queue_type: queue_type.into(),
        stage: ReadStage::Count,
        pass: 1,
        pages_read: 0,
        read_whole: false,
        may_have_more: false,
        began_after_page: 0,
        was_refused: false,
    };
    let name = connection.schedule(queue_type);
    let case = BatchQ::open(tx, CaseKind::Visa, name.as_str(), CaseStatus::Active, by, progress).await?;
    enqueue_read(tx, &connection.name, case.id).await.map(|()| case.id)
}

/// Stopping or cancelling only ends the reading: the case's step sees it, and goes on with what it has saved.
pub async fn act(tx: &mut EngineTx, config: &Config, id: CaseId, action: CaseAction) -> Result<()> {
    let mut case = BatchQ::lock(tx, id).await?;
    case.status = action.leads_to();
    if case.status == CaseStatus::Active {
        let progress = &mut case.progress;
        ensure!(
            config.visa.contains_key(&progress.connection),
            "[visa.{}] is no longer configured; put it back first",
            progress.connection
        );
        case.error = None;
        match progress.stage {
            ReadStage::Count | ReadStage::Read => {}
            _ if progress.read_whole => progress.stage = ReadStage::Mark,
            _ => (progress.stage, progress.pass, progress.pages_read) = (ReadStage::Count, progress.pass + 1, 0),
        }
        enqueue_read(tx, &progress.connection, id).await?;
    }
    Ok(case.save(tx).await?)
}

/// When each queue type was last read to its end, by the name of its schedule.
pub async fn last_reads(tx: &mut Tx) -> store::Result<Vec<(ScheduleName, Time)>> {
    tx.all(sql!("SELECT schedule, at FROM bq_reads")).await
}

/// The cases that have ended with saved records still waiting for their mark: the first such page, and how many wait.
pub async fn stranded(tx: &mut Tx) -> store::Result<Vec<(CaseId, i64, i64)>> {
    let select = format!(
        "SELECT case_id, min(page), CAST(sum(saved) AS BIGINT) FROM bq_pages p WHERE queued IS NULL AND mark <> 'Yes' AND saved > 0
         AND EXISTS (SELECT 1 FROM {} c WHERE c.id = p.case_id AND c.status <> 'Open-Active') GROUP BY case_id",
        cases::VIEW
    );
    tx.all(sql!(select)).await
}

/// The failed cases that no later read of their queue type has followed, newest first.
pub async fn failed_reads(tx: &mut Tx, config: &Arc<Config>) -> store::Result<Vec<AnyCase>> {
    let schedules = VisaEndpoint::all(config).flat_map(|connection| Vec::from_iter(connection.schedules()));
    AnyCase::last_failed(tx, CaseKind::Visa, Vec::from_iter(schedules).into_iter()).await
}
