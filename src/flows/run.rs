//! One node's attempt at a batch run, and saving what it has done.

use std::{
    collections::BTreeMap,
    pin::pin,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use serde_json::json;
use tokio_util::task::AbortOnDropHandle;

use super::{
    case::{self, FlowCase, Interrupted, RunProgress},
    ending,
    library::Library,
    overtaking,
    plan::FlowPlan,
    rejects,
    row::RowContext,
    source::{Chunk, Files},
    spill::Spill,
};
use crate::{
    engine::{Failure, Work},
    model::{CaseStatus, Reject, Time},
    outside::ReceiptBook,
    store::is_outage,
};

const SAVE_EVERY: Duration = Duration::from_millis(500);

pub struct FlowRunner<'a> {
    pub library: &'a Library,
    pub work: &'a mut Work,
    pub case: FlowCase,
    pub files: Option<Arc<Files>>,
    /// Its progress as it is stored, and since when.
    saved: (RunProgress, Instant),
    /// Counted, and not yet stored. Each has its position.
    pub rejects: Vec<(i64, Reject)>,
    pub lock: Option<TableLock>,
    /// What this attempt has noted as loaded.
    noted: Vec<String>,
}

/// What a run holds from the locking of its tables until their commit.
pub struct TableLock {
    pub book: Option<ReceiptBook>,
    /// The tables are in our own SQLite file, which has one writer, so nothing can be saved meanwhile.
    pub blocks_saving: bool,
    pub _announced: Option<AbortOnDropHandle<()>>,
}

/// An error of a load is the user's database's, even where that is ours.
pub fn of_load(error: anyhow::Error) -> anyhow::Error {
    Failure::on_the_way(if is_outage(&error) { Failure::UNAVAILABLE } else { "sql-error" }, format!("{error:#}")).into()
}

impl<'a> FlowRunner<'a> {
    /// For a case that has just been saved.
    pub fn new(library: &'a Library, work: &'a mut Work, case: FlowCase, files: Option<Files>) -> Self {
        let saved = (case.progress.clone(), Instant::now());
        let files = files.map(Arc::new);
        Self { library, work, case, files, saved, rejects: Vec::new(), lock: None, noted: Vec::new() }
    }

    pub fn saved(&self) -> &RunProgress {
        &self.saved.0
    }

    pub fn now(&self) -> Time {
        self.work.db().now()
    }

    pub fn spill(&self) -> Result<Spill> {
        anyhow::Context::context(self.case.progress.spill, "the run has no spill")
    }

    pub fn context(&self, plan: &FlowPlan) -> Result<RowContext> {
        let progress = &self.case.progress;
        let run = json!({ "id": self.case.id, "date": progress.date });
        let usual = plan.context(self.now(), progress.parameters.clone());
        Ok(RowContext { run, spill: self.spill()?, attempt: Some(progress.attempt), ..usual })
    }

    pub fn context_of(&self, plan: &FlowPlan, chunk: &Chunk) -> Result<RowContext> {
        ensure!(plan.entries.contains(&chunk.entry), "its `flows` have changed since the run began; put them back");
        let context = self.context(plan)?;
        Ok(RowContext { entry: chunk.entry, spelling: chunk.spelling.clone().unwrap_or(context.spelling), ..context })
    }

    /// Counts a chunk's rows, and those of them that could not be read or that a pass has rejected.
    pub fn count(&mut self, chunk: &Chunk, rows: usize, stepped: &BTreeMap<usize, (Failure, String)>) {
        let counts = &mut self.case.progress.counts;
        counts.add_read(&chunk.file, rows);
        let mut rejects = Vec::from_iter(stepped.iter().map(|(at, why)| chunk.reject(*at, why)));
        rejects.extend_from_slice(&chunk.unread);
        rejects.sort_by_key(|reject| reject.line);
        self.rejects.extend(rejects.into_iter().map(|reject| counts.add_reject(&chunk.file, reject)));
    }

    pub async fn save_rejects(&mut self) -> Result<()> {
        if !self.rejects.is_empty() {
            rejects::save(self.work.tx().await?, self.case.id, &std::mem::take(&mut self.rejects)).await?;
        }
        Ok(())
    }

    /// Locks the case, and gives it as it is stored, unless this attempt has been overtaken. Do it last in a
    /// transaction: whoever cancels a subcase holds the other locks first.
    pub async fn hold(&mut self) -> Result<FlowCase> {
        let stored = FlowCase::lock(self.work.tx().await?, self.case.id).await?;
        ensure!(
            stored.status == CaseStatus::Active && stored.progress.attempt == self.case.progress.attempt,
            Interrupted
        );
        Ok(stored)
    }

    /// Commits the case with whatever else is in the transaction.
    pub async fn save(&mut self) -> Result<()> {
        self.save_rejects().await?;
        let loaded = overtaking::loaded_by(self.library.config(), &self.case);
        if loaded != self.noted {
            overtaking::note_loads(self.work.tx().await?, self.case.id, Some(&self.case.name), loaded.clone()).await?;
            self.noted = loaded;
        }
        self.hold().await?;
        case::save(self.work.tx().await?, &mut self.case).await?;
        ending::announce(self.work.tx().await?, self.library.config(), &self.case).await?;
        self.saved = (self.case.progress.clone(), Instant::now());
        self.work.checkpoint().await
    }

    /// After some progress. It saves if there is anything to commit, or if operators have not heard of it for a while.
    pub async fn report(&mut self) -> Result<()> {
        (self.case.error, self.case.progress.outage_since) = (None, None);
        let is_due = self.saved.1.elapsed() >= SAVE_EVERY && !self.lock.as_ref().is_some_and(|lock| lock.blocks_saving);
        if self.work.has_begun() || is_due { self.save().await } else { Ok(()) }
    }

    /// For a long wait, which an operator can then end.
    pub async fn watching<T>(&mut self, waiting: impl Future<Output = Result<T>>) -> Result<T> {
        let mut waiting = pin!(waiting);
        loop {
            match tokio::time::timeout(SAVE_EVERY, &mut waiting).await {
                Ok(result) => return result,
                Err(_) => case::confirm(self.work.db(), self.case.id, Some(self.case.progress.attempt)).await?,
            }
        }
    }

    pub async fn confirm_files(&mut self) -> Result<()> {
        match self.files.clone().filter(|_| !self.case.progress.is_under_way()) {
            Some(files) => files.confirm().await,
            None => Ok(()),
        }
    }
}
