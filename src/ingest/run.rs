//! One run of a case's step, and saving what it has done.

use std::sync::Arc;

use anyhow::Result;

use super::case_files::CaseFiles;
use super::line;
use super::listener::FileListener;
use super::progress::Ingestion;
use crate::engine::{EngineTx, Failure, Work};
use crate::flows::{FlowCase, Flows, rejects};
use crate::model::{IngestStage, Time};
use crate::store::{Tx, is_outage, is_shortage};

/// Ends a run through no fault of its files.
#[derive(Debug, thiserror::Error)]
pub enum Interruption {
    #[error("an operator has stopped or cancelled the case")]
    Operator,
    #[error("a file changed while it was read")]
    FileChanged,
    #[error("its flow run waits for a database")]
    Later(Time),
    /// batchq's own database is away, or another node has taken the case over.
    #[error("{0}")]
    Engine(anyhow::Error),
}

pub struct IngestRunner<'a> {
    pub listener: &'a Arc<FileListener>,
    pub flows: &'a Flows,
    pub case: Ingestion,
    pub work: &'a mut Work,
}

impl IngestRunner<'_> {
    pub fn now(&self) -> Time {
        self.work.db().now()
    }

    pub fn files(&self) -> CaseFiles {
        CaseFiles::of(self.listener, &self.case)
    }

    pub async fn read(&self) -> Result<Tx> {
        self.work.db().read().await.map_err(engine)
    }

    /// As it stands now.
    pub async fn flow_run(&self) -> Result<Option<FlowCase>> {
        self.case.progress.run(&mut self.read().await?).await.map_err(engine)
    }

    /// Begins a write, unless an operator has changed the case's status since the run began.
    pub async fn begin(&mut self) -> Result<&mut EngineTx> {
        let tx = self.work.tx().await.map_err(engine)?;
        line::lock(tx).await.map_err(engine)?;
        if Ingestion::lock(tx, self.case.id).await.map_err(engine)?.status != self.case.status {
            return Err(Interruption::Operator.into());
        }
        Ok(tx)
    }

    /// Saves the case with whatever was written since `begin`, if the step is still this node's.
    pub async fn commit(&mut self) -> Result<()> {
        self.case.save(self.work.tx().await.map_err(engine)?).await.map_err(engine)?;
        self.work.checkpoint().await.map_err(engine)
    }

    pub async fn save(&mut self) -> Result<()> {
        self.begin().await?;
        self.commit().await
    }

    pub async fn enter(&mut self, stage: IngestStage) -> Result<()> {
        self.case.progress.enter(stage, self.work.db().now());
        self.save().await
    }

    pub async fn clear_rejects(&mut self) -> Result<()> {
        let id = self.case.id;
        rejects::clear(self.begin().await?, id, 0).await.map_err(engine)
    }

    /// What was read is good only if the files are still the ones that were checked.
    pub async fn confirm_files(&self) -> Result<()> {
        let confirm = |files: &CaseFiles| {
            files.case.progress.files.iter().try_for_each(|file| match files.is_unchanged(file) {
                Ok(true) => Ok(()),
                Err(error) if passes(&error) => Err(error),
                _ => Err(Interruption::FileChanged.into()),
            })
        };
        self.files().blocking(confirm).await?
    }

    /// The same before a commit. A copy was whole when it was made, and its server may be far away.
    pub async fn confirm_reading(&self) -> Result<()> {
        if self.listener.folder.is_remote() { Ok(()) } else { self.confirm_files().await }
    }
}

/// Whether waiting may cure it.
pub fn passes(error: &anyhow::Error) -> bool {
    is_outage(error) || error.downcast_ref().is_some_and(Failure::is_outage) || is_shortage(&format!("{error:#}"))
}

pub fn engine(error: impl Into<anyhow::Error>) -> anyhow::Error {
    Interruption::Engine(error.into()).into()
}
