//! Looking after a listener's cases that wait.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use async_trait::async_trait;

use super::{
    blocking, ending,
    inventory::Inventory,
    line,
    listener::{FileListener, steps},
    progress::{Ingestion, Outline, Wait, wake},
    renames,
    run::passes,
    settling,
};
use crate::{
    config::ListenerKind,
    engine::{
        BATCH, EngineTx, PeriodicTask, TaskMemory, TaskState,
        cluster::{nodes, stops::Stops},
    },
    listeners::{activity, identity::Sources},
    model::{Activity, CaseId, CaseStatus, IngestStage},
    store::Db,
};

const NAP: Duration = Duration::from_millis(200);

/// What a look at the cases has led to.
#[derive(Default)]
struct WatchResult {
    has_acted: bool,
    /// When the first file will have settled, if that is soon.
    settles_in: Option<Duration>,
}

pub struct IngestWatch {
    pub db: Db,
    pub listener: Arc<FileListener>,
}

#[async_trait]
impl PeriodicTask for IngestWatch {
    fn name(&self) -> String {
        format!("the waiting cases of listener {}", self.listener.name)
    }

    fn node_types(&self) -> &[String] {
        &self.listener.common.node_types
    }

    fn pause(&self) -> Duration {
        self.listener.common.poll()
    }

    /// It is busy while a file settles, so that `--until-idle` waits for it, and then keeps the time of its next look.
    async fn run(&self, kept: &mut TaskMemory) -> Result<TaskState> {
        let next_look = kept.as_ref().and_then(|kept| kept.downcast_ref::<Instant>());
        if let Some(left) = next_look.and_then(|next| next.checked_duration_since(Instant::now())) {
            tokio::time::sleep(left.min(NAP)).await;
            return Ok(TaskState::Busy);
        }
        *kept = None;
        let WatchResult { has_acted, settles_in } = self.look().await?;
        if let Some(left) = settles_in {
            *kept = Some(Box::new(Instant::now() + left.min(self.pause())));
        }
        Ok(TaskState::busy_if(has_acted || settles_in.is_some()))
    }
}

impl IngestWatch {
    async fn look(&self) -> Result<WatchResult> {
        let FileListener { name, common, config, folder, .. } = &*self.listener;
        let mut look = WatchResult::default();
        let mut tx = self.db.read().await?;
        let mut cases = Outline::of_active(&mut tx).await?;
        cases.extend(renames::left_behind(&mut tx, config).await?);
        if cases.is_empty() {
            return Ok(look);
        }
        let source = Sources::read(&mut tx, config).await?.of(name)?;
        cases.retain(|case| case.progress.source == source);
        let stops = Stops::read(&mut tx).await?;
        drop(tx);
        for case in cases.iter().filter(|case| case.progress.listener != *name) {
            look.has_acted |= self.adopt(case.id).await?;
        }
        if activity(name, common, &stops, self.db.now(), config.timezone).0 != Activity::Active {
            return Ok(look);
        }
        cases.retain(|case| !case.status.is_resolved());
        let behind = cases.iter().filter(|case| case.progress.wait == Some(Wait::Turn));
        let behind = BTreeSet::from_iter(behind.map(|case| case.id));
        cases.retain(|case| self.has_files_to_watch(&case.progress));
        let folder = folder.clone();
        // A folder that is away has not lost its files.
        if !cases.is_empty() && blocking(move || folder.list().is_ok()).await? {
            for some in cases.chunks(BATCH) {
                for case in self.still_active(some.iter().map(|case| case.id).collect()).await? {
                    look.has_acted |= self.look_after(&case, &mut look.settles_in).await?;
                }
            }
        }
        if !behind.is_empty() {
            let firsts = line::first_in_each(&mut self.db.read().await?, &behind).await?;
            for id in firsts {
                look.has_acted |= self.clear_way_for(id).await?;
            }
        }
        Ok(look)
    }

    fn has_files_to_watch(&self, case: &Outline) -> bool {
        let has_unread_manifest = case.process_type.is_none() && self.listener.common.kind == ListenerKind::Manifest;
        match case.wait {
            Some(wait) => wait == Wait::Files,
            None => has_unread_manifest && self.listener.can_peek_at_manifests(),
        }
    }

    async fn still_active(&self, ids: Vec<CaseId>) -> Result<Vec<Ingestion>> {
        let mut tx = self.db.read().await?;
        let mut cases = Vec::new();
        for id in ids {
            cases.extend(Ingestion::peek(&mut tx, id).await?.filter(|case| case.status == CaseStatus::Active));
        }
        Ok(cases)
    }

    /// Takes over a case that this listener opened under another name.
    async fn adopt(&self, id: CaseId) -> Result<bool> {
        let mut tx = self.begin().await?;
        let mut case = Ingestion::lock(&mut tx, id).await?;
        renames::follow(&mut tx, &mut case, &self.listener.name).await?;
        tx.commit().await?;
        Ok(case.progress.listener == self.listener.name)
    }

    /// Wakes a case whose files have changed. One whose manifest has just been completed takes its place in line here,
    /// before any newer manifest is looked at.
    async fn look_after(&self, seen: &Ingestion, settles_in: &mut Option<Duration>) -> Result<bool> {
        let progress = &seen.progress;
        let waits = progress.wait == Some(Wait::Files);
        let inventory = Inventory::take(&self.listener, seen, self.db.now()).await?;
        if let Some(left) = inventory.unsettled.filter(|left| *left <= settling::PLAIN_TEXT) {
            *settles_in = Some(settles_in.map_or(left, |first| first.min(left)));
        }
        let waited = self.db.now().distance(progress.since);
        let overdue = inventory.is_overdue(waited, self.listener.deadline());
        if inventory.fault.as_ref().is_some_and(|fault| self.is_not_the_cases(fault, seen))
            && waited < self.listener.deadline()
        {
            return Ok(false);
        }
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

    /// The server is away, or another host has the case's copies.
    fn is_not_the_cases(&self, fault: &anyhow::Error, case: &Ingestion) -> bool {
        let is_elsewhere = case.progress.downloaded_on.as_ref().is_some_and(|host| *host != nodes::host());
        self.listener.downloads.is_some() && (passes(fault) || is_elsewhere)
    }

    /// Fails the case that this one waits for if its listener has been removed, since nothing would ever move it on.
    async fn clear_way_for(&self, waiting: CaseId) -> Result<bool> {
        let mut look = self.db.read().await?;
        let Some(ahead) = line::ahead_of(&mut look, waiting).await? else { return Ok(false) };
        let progress = Ingestion::read(&mut look, ahead).await?.progress;
        let sources = Sources::read(&mut look, &self.listener.config).await?;
        let name = &progress.listener;
        let is_served = nodes::list(&mut look).await?.iter().any(|node| node.serves(&steps(name)));
        if is_served || sources.listener_of(&progress.source).is_some() {
            return Ok(false);
        }
        drop(look);
        let mut tx = self.begin().await?;
        let mut case = Ingestion::lock(&mut tx, ahead).await?;
        if !case.status.is_resolved() {
            case.error = Some(format!(
                "its listener {name} is no longer configured, and {waiting} was waiting behind it; add the listener again to retry it"
            ));
            case.progress.enter(IngestStage::Error, tx.now());
            let left_behind = case.progress.arrival_left();
            ending::resolve(&mut tx, &self.listener.config, None, &mut case, left_behind).await?;
        }
        tx.commit().await?;
        Ok(true)
    }

    async fn begin(&self) -> Result<EngineTx> {
        let mut tx = EngineTx::begin(&self.db).await?;
        line::lock(&mut tx).await?;
        Ok(tx)
    }
}
