//! Looking after a listener's cases that wait.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;

use super::inventory::Inventory;
use super::listener::{Listener, steps};
use super::progress::{Ingestion, Wait, wake};
use super::{blocking, ending, line};
use crate::config::ListenerKind;
use crate::engine::stops::Stops;
use crate::engine::{Duty, DutyState, Txn, nodes};
use crate::listeners::activity;
use crate::model::{Activity, CaseKind, CaseStatus, IngestStage};
use crate::store::Db;

pub struct Watch {
    pub db: Db,
    pub listener: Arc<Listener>,
}

#[async_trait]
impl Duty for Watch {
    fn name(&self) -> String {
        format!("the waiting cases of listener {}", self.listener.name)
    }

    fn node_types(&self) -> &[String] {
        &self.listener.common.node_types
    }

    fn pause(&self) -> Duration {
        self.listener.common.poll()
    }

    async fn run(&self) -> Result<DutyState> {
        let (Listener { name, common, config, folder, .. }, mut tx) = (&*self.listener, self.db.read().await?);
        let mut cases = Ingestion::with_status(&mut tx, CaseKind::Ingest, CaseStatus::Active).await?;
        cases.retain(|case| case.progress.listener == *name);
        let stops = Stops::read(&mut tx).await?;
        drop(tx);
        let (folder, mut busy) = (folder.clone(), false);
        let is_active = activity(name, common, &stops, self.db.now(), config.timezone).0 == Activity::Active;
        // A folder that is away has not lost its files.
        if is_active && !cases.is_empty() && blocking(move || folder.list().is_ok()).await? {
            for case in &cases {
                busy |= self.look_after(case).await?;
            }
        }
        Ok(DutyState::busy_if(busy))
    }
}

impl Watch {
    /// Wakes a case whose files have changed. One whose manifest has just been completed takes its place in line here,
    /// before any newer manifest is looked at.
    async fn look_after(&self, seen: &Ingestion) -> Result<bool> {
        let progress = &seen.progress;
        if progress.wait == Some(Wait::Turn) {
            return self.clear_way_for(seen).await;
        }
        let waits = progress.wait == Some(Wait::Files);
        if !waits && (progress.process_type.is_some() || self.listener.common.kind == ListenerKind::File) {
            return Ok(false);
        }
        let inventory = Inventory::take(&self.listener, seen, self.db.now()).await?;
        let overdue = self.db.now().distance(progress.since) >= self.listener.deadline();
        let differs = inventory.awaited != progress.awaited || inventory.sightings != progress.sightings;
        let changed = waits && (overdue || inventory.fault.is_some() || differs);
        let completed = inventory.manifest.filter(|_| progress.process_type.is_none());
        if !changed && completed.is_none() {
            return Ok(false);
        }
        let mut tx = self.begin().await?;
        let mut case = Ingestion::lock(&mut tx, seen.id).await?;
        if let Some(manifest) = completed.filter(|_| !case.status.is_resolved()) {
            line::join(&mut tx, case.id, &self.listener.targets(Some(&manifest.process_type))).await?;
        }
        if changed && case.progress.wait.is_some() {
            wake(&mut tx, &mut case).await?;
        }
        tx.commit().await?;
        Ok(changed)
    }

    /// Fails the case that this one waits for if its listener has been removed, since nothing would ever move it on.
    async fn clear_way_for(&self, waiting: &Ingestion) -> Result<bool> {
        let mut look = self.db.read().await?;
        let Some(ahead) = line::ahead_of(&mut look, waiting.id).await? else { return Ok(false) };
        let name = Ingestion::read(&mut look, ahead).await?.progress.listener;
        let is_served = nodes::list(&mut look).await?.iter().any(|node| node.serves(&steps(&name)));
        if is_served || Listener::named(&self.listener.config, &name).is_ok() {
            return Ok(false);
        }
        drop(look);
        let mut tx = self.begin().await?;
        let mut case = Ingestion::lock(&mut tx, ahead).await?;
        if !case.status.is_resolved() {
            case.error = Some(format!(
                "its listener {name} is no longer configured, and {} was waiting behind it; add the listener again to retry it",
                waiting.id
            ));
            case.progress.enter(IngestStage::Error, tx.now());
            let left_behind = case.progress.arrival_left();
            ending::resolve(&mut tx, &mut case, left_behind).await?;
        }
        tx.commit().await?;
        Ok(true)
    }

    async fn begin(&self) -> Result<Txn> {
        let mut tx = Txn::begin(&self.db).await?;
        line::lock(&mut tx).await?;
        Ok(tx)
    }
}
