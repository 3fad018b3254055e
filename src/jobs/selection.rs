//! The step that runs a case's select, and makes its backlog anew from the keys.

use std::sync::Arc;

use anyhow::{Context, Result};
use async_trait::async_trait;

use super::{
    backlog,
    case::{JobCase, Selection, differs, select},
    keys::JobKeys,
};
use crate::{
    engine::{Claimed, Destination, EngineTx, Failure, Handler, NewRecord, Outcome, Work, cluster::stops},
    model::{AutoComplete, CRASHED, CaseId, CaseStatus, QueueName, RecordKind, State},
    outside::AccessGroups,
};

pub fn queue() -> QueueName {
    QueueName::steps("jobs")
}

/// The step needs no key, because a case has one at most.
pub async fn request(tx: &mut EngineTx, case: &mut JobCase) -> Result<()> {
    (case.progress.selecting, case.progress.selection) = (true, None);
    let to = Destination { case: Some(case.id), ..Destination::new(queue(), RecordKind::Step) };
    tx.enqueue(&to, vec![NewRecord::new(None, "{}".into())]).await.map(drop)
}

/// The caller holds the case's lock, and saves the case.
pub async fn stop_itself(tx: &mut EngineTx, case: &mut JobCase, reason: String) -> Result<()> {
    stops::stop(tx, case.id, "batchq", Some(&reason)).await?;
    let result = format!("{} is {}", case.id, CaseStatus::Stopped);
    tx.audit("batchq", "case stop", &case.id.to_string(), Some(&reason), &result).await?;
    tracing::warn!("{}: {reason}", case.id);
    (case.status, case.progress.note) = (CaseStatus::Stopped, Some(reason));
    Ok(())
}

pub struct Selector(pub Arc<AccessGroups>);

impl Selector {
    async fn keys(&self, case: &JobCase) -> Result<JobKeys> {
        let unknown =
            || format!("a running node does not know [jobs.{}]; reload it with a configuration that has it", case.name);
        let config = self.0.config();
        let parameters = &case.progress.parameters;
        let job = config.jobs.get(&case.name).with_context(unknown)?;
        let select = select(&self.0, &case.name, job, parameters).await?;
        let select = select.with_context(|| format!("[jobs.{}] no longer has a select; put it back", case.name))?;
        JobKeys::of_select(select, config.queue(&QueueName::jobs()).mask).await
    }

    /// Works a chunk to a transaction. It gives up if the case is no longer active, and the selection is then owed.
    async fn select(&self, work: &mut Work, id: CaseId) -> Result<()> {
        let is_wanted = |case: &JobCase| case.status == CaseStatus::Active && !differs(self.0.config(), case);
        let started_at = work.db().now();
        let case = JobCase::read(&mut work.db().read().await?, id).await?;
        if !is_wanted(&case) {
            return Ok(());
        }
        let keys =
            self.keys(&case).await.map_err(|error| Failure::on_the_way("select-failed", format!("{error:#}")))?;
        let is_standing = case.progress.parameters.auto_complete != Some(AutoComplete::WhenDone);
        // A row that was read before its key was done must not be handled again.
        let repeat_after = self.0.config().jobs.get(&case.name).and_then(|job| job.repeat_after);
        let done_by = repeat_after.filter(|_| is_standing).map(|period| started_at - period);
        let mut chunks = keys.chunks()?;
        let mut emptying = true;
        loop {
            let tx = work.tx().await?;
            let mut case = JobCase::lock(tx, id).await?;
            if !is_wanted(&case) {
                return Ok(());
            }
            emptying = emptying && backlog::shorten(tx, &mut case).await?;
            if !emptying {
                let Some(keys) = chunks.next() else {
                    let found = Some(case.progress.backlog.remaining);
                    case.progress.selection = Some(Selection { started_at, ended_at: tx.now(), found });
                    case.error = None;
                    return Ok(case.save(tx).await?);
                };
                backlog::add(tx, &mut case, &keys?, done_by).await?;
            }
            case.save(tx).await?;
            work.checkpoint().await?;
        }
    }
}

#[async_trait]
impl Handler for Selector {
    fn keeps_own_time(&self) -> bool {
        true
    }

    async fn handle(&self, work: &mut Work, steps: &[Claimed]) -> Result<Vec<Outcome>> {
        if let Some(id) = steps.first().and_then(|step| step.case) {
            self.select(work, id).await?;
        }
        Ok(vec![Outcome::COMPLETED])
    }

    async fn settled(&self, tx: &mut EngineTx, steps: &[Claimed]) -> Result<()> {
        for (id, step) in steps.iter().filter_map(|step| Some((step.case?, &step.ticket))) {
            let mut case = JobCase::lock(tx, id).await?;
            case.progress.selecting = step.state.is_unfinished();
            if step.state == State::Failed {
                // A running ticket was last updated when it was claimed.
                case.progress.selection =
                    Some(Selection { started_at: step.updated_at, ended_at: tx.now(), found: None });
                case.error = step.error.clone();
                // Any other failed select is tried again by itself.
                let has_crashed = step.cause.as_ref().is_some_and(|cause| cause.as_str() == CRASHED);
                if has_crashed && case.status == CaseStatus::Active {
                    let reason = format!("its select was set aside: {}", step.error.as_deref().unwrap_or_default());
                    stop_itself(tx, &mut case, reason).await?;
                }
            }
            case.save(tx).await?;
        }
        Ok(())
    }
}
