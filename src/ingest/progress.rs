//! What an ingestion case remembers.

use std::sync::Arc;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::listener::{self, FileListener};
use crate::config::Config;
use crate::engine::EngineTx;
use crate::engine::cases::CaseRow;
use crate::flows::{FlowCase, load::RowChanges};
use crate::listeners::identity::Sources;
use crate::model::{CaseId, CaseKind, CaseStatus, IngestStage, SourceId, StageRun, Time};
use crate::outside::folder::{FileName, Version};
use crate::store::Tx;

pub type Ingestion = CaseRow<IngestProgress>;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct IngestProgress {
    /// The one whose queue has its steps.
    pub listener: String,
    pub source: SourceId,
    /// The manifest, or a file listener's file.
    pub arrival: FileName,
    /// The arrival has been moved to the error folder.
    pub set_aside: bool,
    /// Some of its files may be in its error folder.
    pub retried: bool,
    /// Its last retry may repeat rows, and overwrite newer ones.
    pub anyway: bool,
    /// Its last attempt found other content than its flow run has begun on.
    pub has_other_content: bool,
    /// Something had come of its rows when it last ended.
    pub had_effects: bool,
    pub process_type: Option<String>,
    pub expected: Option<i64>,
    pub stage: IngestStage,
    pub stages: Vec<StageRun>,
    /// Set while the case has no step, and must be woken.
    pub wait: Option<Wait>,
    pub awaited: Vec<String>,
    /// When it arrived or was last retried: the start of its deadline.
    pub since: Time,
    pub outage_since: Option<Time>,
    pub files: Vec<FoundFile>,
    /// Of its data files that have rows, as they were last read.
    pub contents: Vec<FileContent>,
    /// The host that has copies of its files.
    pub downloaded_on: Option<String>,
    /// Once it has ended: where the copies are of files that their server no longer has.
    pub kept_in: Option<String>,
    /// The files that nothing vouches for, so they must be seen to stay as they are.
    pub sightings: Vec<Sighting>,
    pub commit: Commit,
    pub queued: Queued,
    /// The run that takes its files through their flow.
    pub flow_run: Option<CaseId>,
    pub warnings: Vec<String>,
}

/// The little of a [`IngestProgress`] that is read of all active cases, which may be many.
#[derive(Serialize, Deserialize)]
pub struct Outline {
    pub listener: String,
    pub source: SourceId,
    pub process_type: Option<String>,
    pub wait: Option<Wait>,
}

impl Outline {
    /// Oldest first.
    pub async fn of_active(tx: &mut Tx) -> Result<Vec<CaseRow<Self>>> {
        Ok(CaseRow::with_status(tx, CaseKind::Ingest, CaseStatus::Active).await?)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FoundFile {
    pub name: FileName,
    pub version: Version,
    /// It is in the case's error folder, and not in the listener's.
    pub set_aside: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FileContent {
    pub name: FileName,
    pub version: Version,
    /// Once it is decrypted.
    pub size: u64,
    pub digest: String,
    /// The digest of its start, if that is all of the last file of this name.
    pub start: Option<String>,
    /// The case that had failed on a file of this name, with calls made, when this one came.
    pub follows: Option<CaseId>,
}

/// Since when, by our own clock, a file has been as it is. Its own time comes from another host's clock.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sighting {
    pub name: FileName,
    pub version: Version,
    pub since: Time,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Wait {
    Files,
    Turn,
}

/// Whether the case's rows are in the user's tables.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Commit {
    #[default]
    No,
    /// Release 0.1 was cut off as it committed the load, which had no flow run and no receipt.
    Perhaps,
    Yes,
}

/// The rows of a file listener's file that are on its queue.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Queued {
    pub rows: i64,
    /// Shows whether a file still starts with them.
    pub digest: Vec<u8>,
}

impl IngestProgress {
    pub fn new(listener: &str, source: SourceId, arrival: FileName, now: Time) -> Self {
        let stages = vec![begun(IngestStage::Check, now)];
        Self { listener: listener.to_owned(), source, arrival, stages, since: now, ..Self::default() }
    }

    /// The listener that has its source now, under whatever name.
    pub fn listener_in(&self, config: &Arc<Config>, sources: &Sources) -> Result<Arc<FileListener>> {
        let gone = || format!("there is no [listeners.{}] any more; add it again", self.listener);
        FileListener::named(config, sources.listener_of(&self.source).with_context(gone)?)
    }

    /// Whether something may have come of its rows.
    pub async fn has_effects(&self, tx: &mut Tx) -> Result<bool> {
        if self.had_effects || self.commit != Commit::No || self.queued.rows > 0 {
            return Ok(true);
        }
        Ok(self.run(tx).await?.is_some_and(|run| run.progress.has_delivered() || run.progress.is_under_way()))
    }

    /// For a case that has ended early: whether a corrected file would repeat a call, or a row that was added.
    pub async fn would_be_repeated(&self, tx: &mut Tx, listener: &FileListener) -> Result<bool> {
        let Some(run) = self.run(tx).await?.filter(|run| run.status != CaseStatus::Completed) else { return Ok(false) };
        let titles = Vec::from_iter(run.progress.served().map(|to| to.to.clone()));
        Ok(run.progress.calls().is_some() || listener.would_double(self.process_type.as_deref(), &titles))
    }

    /// `None` once that has been pruned.
    pub async fn run(&self, tx: &mut Tx) -> Result<Option<FlowCase>> {
        let Some(run) = self.flow_run else { return Ok(None) };
        Ok(FlowCase::peek(tx, run).await?)
    }

    /// Brings its Stage and Load stages up to date with its flow run.
    pub fn follow(&mut self, run: &FlowCase) {
        let counts = &run.progress.counts;
        match (self.stage, run.progress.load_started) {
            (IngestStage::Stage, Some(started)) => {
                self.count(counts.read, counts.rejected - counts.refused);
                // A run that is retried may have begun its load at an earlier attempt.
                let started = self.stages.last().map_or(started, |stage| started.max(stage.started_at));
                self.enter(IngestStage::Load, started);
                self.count(0, counts.refused);
            }
            (IngestStage::Stage | IngestStage::Load, _) => self.count(counts.read, counts.rejected),
            _ => {}
        }
    }

    /// Whether its flow run keeps the rows as it read them, and cannot start again.
    pub async fn is_under_way(&self, tx: &mut Tx) -> Result<bool> {
        Ok(self.run(tx).await?.is_some_and(|run| run.progress.is_under_way()))
    }

    /// Ends the stage that is running. A stage that is entered again replaces its earlier run, and the runs after it.
    pub fn enter(&mut self, stage: IngestStage, now: Time) {
        if stage == self.stage {
            return;
        }
        self.stages.iter_mut().for_each(|run| run.ended_at = run.ended_at.or(Some(now)));
        self.stages.truncate(self.stages.iter().position(|run| run.stage == stage).unwrap_or(usize::MAX));
        self.stages.extend((stage != IngestStage::Done).then(|| begun(stage, now)));
        self.stage = stage;
    }

    /// The arrival as it was last seen in the listener's folder, unless it has been moved from there.
    pub fn arrival_left(&self) -> Option<Version> {
        let seen = self.sightings.iter().map(|seen| (&seen.name, seen.version));
        let mut files = self.files.iter().map(|file| (&file.name, file.version)).chain(seen);
        files.find(|(name, _)| **name == self.arrival && !self.set_aside).map(|(_, version)| version)
    }

    /// Puts the counts in the run of the stage that is reading.
    pub fn count(&mut self, read: i64, rejected: i64) {
        if let Some(run) = self.stages.last_mut() {
            (run.read, run.rejected) = (read, rejected);
        }
    }

    /// Notes that the rows are in for good, which leaves the clean-up.
    pub fn committed(&mut self, RowChanges { inserted, updated, deleted }: RowChanges, now: Time) {
        if let Some(run) = self.stages.last_mut() {
            (run.inserted, run.updated, run.deleted) = (inserted, updated, deleted);
        }
        self.commit = Commit::Yes;
        self.enter(IngestStage::CleanUp, now);
    }
}

fn begun(stage: IngestStage, started_at: Time) -> StageRun {
    StageRun { stage, started_at, ended_at: None, read: 0, rejected: 0, inserted: 0, updated: 0, deleted: 0 }
}

/// Saves a case that is locked, and gives it a step.
pub async fn wake(tx: &mut EngineTx, case: &mut Ingestion) -> Result<()> {
    case.progress.wait = None;
    case.save(tx).await?;
    tx.enqueue_step(listener::steps(&case.progress.listener), &case.id.to_string(), case.id).await
}
