//! Activate, stop, reactivate, cancel and finalise.

use anyhow::{Result, bail};

use super::{
    case::{JobCase, TrackerCounts, definition},
    prepare::describe_parameters,
    sweep,
    view::{listed, undone},
};
use crate::{
    config::Config,
    engine::{
        CaseRequest, EngineTx,
        cluster::{stops, tunings::Tunings},
    },
    model::{CaseAction, CaseStatus, QueueName, Status, counted},
    store::Tx,
};

const TRACKER_STATUSES: [Status; 8] = {
    use Status::*;
    [Queued, Completed, Skipped, Failed, Investigate, Held, Dismissed, Cancelled]
};

/// The details and the warnings of the action's confirmation.
pub async fn describe(tx: &mut Tx, config: &Config, request: &CaseRequest<'_>) -> Result<(Vec<String>, Vec<String>)> {
    let &CaseRequest { case: id, action, delete, .. } = request;
    let case = JobCase::read(tx, id).await?;
    let counts = TrackerCounts::read(tx, id).await?;
    refuse_unsound(config, &case, action, delete)?;
    let queued = counts.present(Status::Queued);
    let left = undone(&case.progress, &counts, queued);
    Ok(match action {
        CaseAction::Stop => {
            let held = format!("{} held back; those that are running finish", counted(queued, "Queued record"));
            (vec![held], Vec::new())
        }
        CaseAction::Cancel => {
            (vec![changed(&counts)], left.map(|left| format!("Left undone for good: {left}")).into_iter().collect())
        }
        CaseAction::Finalise => {
            let details = [("Delete", true), ("Keep", false)]
                .map(|(verb, deleted)| format!("{verb}: {}", rows(&counts, delete, deleted)));
            let warning = left.map(|left| format!("Left unresolved, and cannot be retried afterwards: {left}"));
            (details.into(), warning.into_iter().collect())
        }
        _ => {
            let (now, zone) = (tx.now(), config.timezone);
            let tunings = Tunings::read(tx).await?;
            let tuned = tunings.of(&QueueName::jobs(), id.number).map(|tuning| {
                format!("Until {} it is tuned to {} instead", tuning.until.brief(now, zone), tuning.in_words())
            });
            (describe_parameters(&case.progress.parameters, now, zone), tuned.into_iter().collect())
        }
    })
}

/// Gives the result in words.
pub async fn act(tx: &mut EngineTx, config: &Config, request: &CaseRequest<'_>) -> Result<String> {
    let &CaseRequest { case: id, action, delete, by, reason, .. } = request;
    let mut case = JobCase::lock(tx, id).await?.allowing(action)?;
    let counts = TrackerCounts::read(tx, id).await?;
    refuse_unsound(config, &case, action, delete)?;
    let left = undone(&case.progress, &counts, counts.present(Status::Queued) + counts.total(Status::Cancelled));
    let left = left.map(|left| format!("left undone: {left}"));
    let remark = match action {
        CaseAction::Activate | CaseAction::Reactivate => {
            stops::reactivate(tx, id).await?;
            (case.status, case.progress.note) = (CaseStatus::Active, None);
            case.progress.selection.take_if(|_| case.progress.completed_at.is_none());
            case.progress.failures_seen = counts.load().failed;
            None
        }
        CaseAction::Stop => {
            stops::stop(tx, id, by, reason).await?;
            case.status = CaseStatus::Stopped;
            None
        }
        CaseAction::Cancel => {
            sweep::resolve(tx, &mut case, CaseStatus::Cancelled, &[]).await?;
            case.progress.note = left;
            Some(changed(&counts))
        }
        CaseAction::Finalise => {
            sweep::resolve(tx, &mut case, CaseStatus::Completed, delete).await?;
            case.progress.note = left;
            Some(format!("Tracker rows deleted: {}", rows(&counts, delete, true)))
        }
        CaseAction::Change | CaseAction::Retry | CaseAction::RunNow => bail!("{action} is not a change of status"),
    };
    case.save(tx).await?;
    Ok(format!("{id} is {}{}", case.status, remark.map(|remark| format!(". {remark}")).unwrap_or_default()))
}

fn refuse_unsound(config: &Config, case: &JobCase, action: CaseAction, delete: &[Status]) -> Result<()> {
    if matches!(action, CaseAction::Activate | CaseAction::Reactivate) {
        definition(config, &case.name)?;
    }
    if let Some(status) = delete.iter().find(|status| !TRACKER_STATUSES.contains(status)) {
        let known = TRACKER_STATUSES.map(|status| status.to_string().to_lowercase());
        bail!("{status} is not a tracker status; choose among {}", known.join(", "));
    }
    Ok(())
}

fn changed(counts: &TrackerCounts) -> String {
    match counts.total(Status::Completed) {
        0 => "No record has been Completed".into(),
        completed => format!("{} already Completed, which cancelling does not undo", counted(completed, "record")),
    }
}

/// The rows that are to be `deleted`, or those that are not.
fn rows(counts: &TrackerCounts, delete: &[Status], deleted: bool) -> String {
    let statuses = TRACKER_STATUSES.into_iter().filter(|status| delete.contains(status) == deleted);
    listed(statuses.map(|status| (counts.present(status), status))).unwrap_or_else(|| "none".into())
}
