//! Storing a new or changed case.

use anyhow::{Result, ensure};

use super::{
    Prepared, backlog,
    case::{Job, JobCase},
};
use crate::{
    engine::EngineTx,
    model::{CaseAction, CaseId, CaseKind, CaseStatus},
};

/// It starts as a draft, pending activation or active.
pub async fn create(tx: &mut EngineTx, prepared: Prepared, start: CaseStatus, by: &str) -> Result<CaseId> {
    let Prepared { job: name, parameters, origin, fingerprint, source, .. } = prepared;
    let job = Job { parameters, origin, fingerprint: Some(fingerprint), ..Job::default() };
    let mut case = JobCase::open(tx, CaseKind::Job, &name, start, by, job).await?;
    backlog::replace_source(tx, &mut case, source).await?;
    case.save(tx).await?;
    Ok(case.id)
}

pub async fn change(tx: &mut EngineTx, id: CaseId, prepared: Prepared) -> Result<()> {
    let mut case = JobCase::lock(tx, id).await?.allowing(CaseAction::Change)?;
    ensure!(prepared.changing == Some(case.status), "{id} has meanwhile become {}; try again", case.status);
    let job = &mut case.progress;
    if job.parameters.auto_complete != prepared.parameters.auto_complete && !job.is_reopened {
        job.completed_at = None;
    }
    job.fingerprint = Some(prepared.fingerprint);
    let turned = job.origin != prepared.origin;
    case.name = prepared.job;
    job.parameters = prepared.parameters;
    job.origin = prepared.origin;
    if prepared.source.is_some() || (turned && job.parameters.source.is_none()) {
        backlog::replace_source(tx, &mut case, prepared.source).await?;
    } else if turned {
        backlog::turn_source(tx, &mut case).await?;
    }
    Ok(case.save(tx).await?)
}
