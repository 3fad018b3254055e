//! A listener's look at its folder. Every node looks; the database lets one of them open each case.

use std::collections::HashMap;
use std::fs;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail};
use async_trait::async_trait;

use super::folder::{FileName, Version};
use super::inventory::Inventory;
use super::listener::{Listener, steps};
use super::progress::{Ingestion, Progress, Sighting, Wait, wake};
use super::{blocking, ending, line};
use crate::engine::stops::Stops;
use crate::engine::{Duty, DutyState, Txn, nodes};
use crate::model::{CaseKind, CaseStatus, IngestStage, Switch, mask_cards, storable};
use crate::store::{Db, Json, is_outage, sql};

pub struct Watch {
    pub db: Db,
    pub listener: Arc<Listener>,
}

#[async_trait]
impl Duty for Watch {
    fn name(&self) -> String {
        format!("listener {}", self.listener.name)
    }

    fn pause(&self) -> Duration {
        self.listener.settings.poll
    }

    async fn run(&self) -> Result<DutyState> {
        let Listener { name, settings, config, .. } = &*self.listener;
        let stopped = Stops::read(&mut self.db.read().await?).await?.of(&Switch::Listener(name.clone())).is_some();
        if stopped || settings.off_hours.is_some_and(|hours| hours.end(self.db.now(), config.timezone).is_some()) {
            return Ok(DutyState::Idle);
        }
        match self.look().await {
            Err(error) if is_outage(&error) => Err(error),
            looked => {
                self.note(looked.as_ref().err().map(|error| storable(&format!("{error:#}")))).await?;
                Ok(DutyState::busy_if(looked.unwrap_or(false)))
            }
        }
    }
}

impl Watch {
    /// Whether it gave any case a step.
    async fn look(&self) -> Result<bool> {
        let listener = self.listener.clone();
        let arrivals = blocking(move || listener.arrivals()).await??;
        let mut busy = false;
        let cases = Ingestion::with_status(&mut self.db.read().await?, CaseKind::Ingest, CaseStatus::Active).await?;
        for case in cases.iter().filter(|case| case.progress.listener == self.listener.name) {
            busy |= self.look_after(case).await?;
        }
        let known = sql!("SELECT name, left_behind FROM bq_arrivals WHERE listener = $1", self.listener.name);
        let known: HashMap<String, Option<Json<Version>>> =
            self.db.read().await?.all(known).await?.into_iter().collect();
        let (unreadable, arrivals): (Vec<_>, Vec<_>) =
            arrivals.into_iter().partition(|(_, name)| name.as_str().contains(char::REPLACEMENT_CHARACTER));
        for (version, name) in arrivals {
            if known.get(name.as_str()).is_none_or(|left| left.as_ref().is_some_and(|Json(left)| *left != version)) {
                busy |= self.open(name, version).await?;
            }
        }
        unreadable.first().map_or(Ok(busy), |(_, name)| bail!("the name of {name} is not UTF-8; rename the file"))
    }

    /// Wakes a case whose files have changed. One whose manifest has just been completed takes its place in line here,
    /// before any newer manifest is looked at.
    async fn look_after(&self, seen: &Ingestion) -> Result<bool> {
        let progress = &seen.progress;
        if progress.wait == Some(Wait::Turn) {
            return self.clear_way_for(seen).await;
        }
        let waits = progress.wait == Some(Wait::Files);
        if !waits && progress.process_type.is_some() {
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
        let is_served =
            nodes::list(&mut look).await?.iter().any(|node| node.alive && node.queues.contains(&steps(&name)));
        if is_served || self.listener.config.listeners.contains_key(&name) {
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
            let arrival = case.progress.sightings.iter().map(|seen| (&seen.name, seen.version));
            let mut arrival = case.progress.files.iter().map(|file| (&file.name, file.version)).chain(arrival);
            let left_behind = arrival.find(|(name, _)| **name == case.progress.arrival).map(|(_, version)| version);
            ending::resolve(&mut tx, &mut case, left_behind).await?;
        }
        tx.commit().await?;
        Ok(true)
    }

    async fn open(&self, arrival: FileName, version: Version) -> Result<bool> {
        let (listener, name) = (self.listener.clone(), arrival.clone());
        let process_type = blocking(move || Some(listener.manifest(&name)?.process_type)).await?;
        let Listener { name: listener, folder, .. } = &*self.listener;
        let mut tx = self.begin().await?;
        let claim = "SELECT 1 FROM bq_arrivals WHERE listener = $1 AND name = $2 AND coalesce(left_behind, $3) = $3";
        if tx.exists(sql!(claim, listener, arrival.as_str(), Json(version))).await? {
            return Ok(false);
        }
        // Since the listing, another node may have opened its case, moved it away and resolved the case.
        let path = folder.join(arrival.as_str());
        if blocking(move || fs::symlink_metadata(path).is_err()).await? {
            return Ok(false);
        }
        let (name, by) = (format!("{listener}/{}", mask_cards(arrival.as_str())), self.name());
        let targets = self.listener.targets(process_type.as_deref());
        let sightings = vec![Sighting { name: arrival.clone(), version, since: tx.now() }];
        let progress = Progress { process_type, sightings, ..Progress::new(listener, arrival.clone(), tx.now()) };
        let mut case = Ingestion::open(&mut tx, CaseKind::Ingest, &name, CaseStatus::Active, &by, progress).await?;
        let claim = "INSERT INTO bq_arrivals (listener, name, case_id) VALUES ($1, $2, $3)
                     ON CONFLICT (listener, name) DO UPDATE SET case_id = $3, left_behind = NULL";
        let id = case.id;
        tx.execute(sql!(claim, listener, arrival.as_str(), id)).await?;
        line::join(&mut tx, id, &targets).await?;
        wake(&mut tx, &mut case).await?;
        tx.commit().await?;
        Ok(true)
    }

    async fn begin(&self) -> Result<Txn> {
        let mut tx = Txn::begin(&self.db).await?;
        line::lock(&mut tx).await?;
        Ok(tx)
    }

    async fn note(&self, error: Option<String>) -> Result<()> {
        let name = &self.listener.name;
        let noted = sql!("SELECT error FROM bq_listener_errors WHERE listener = $1", name);
        if self.db.read().await?.optional::<String>(noted).await? == error {
            return Ok(());
        }
        let mut tx = self.begin().await?;
        tx.execute(sql!("DELETE FROM bq_listener_errors WHERE listener = $1", name)).await?;
        if let Some(error) = error {
            tracing::warn!("{}: {error}", self.name());
            tx.execute(sql!("INSERT INTO bq_listener_errors (listener, error) VALUES ($1, $2)", name, error)).await?;
        }
        Ok(tx.commit().await?)
    }
}
