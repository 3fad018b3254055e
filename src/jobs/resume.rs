//! Going on with a subcase's failed rows, for the retry of its parent.

use anyhow::{Result, ensure};

use super::{
    case::{JobCase, TrackerCounts, definition},
    sweep,
};
use crate::{
    config::Config,
    engine::{BATCH, EngineTx, Ticket},
    model::{CaseId, CaseStatus, QueueName, State, Status, counted},
    store::{Lock, Signal, Tx},
};

/// An error says why it cannot go on.
pub async fn describe(tx: &mut Tx, config: &Config, case: &JobCase) -> Result<String> {
    let id = case.id;
    ensure!(case.status != CaseStatus::Cancelled, "{id} is {}, and cannot go on", case.status);
    definition(config, &case.name)?;
    ensure!(!sweep::is_pending(tx, id.number).await?, "{id} is still being cleared up by a node");
    let counts = TrackerCounts::read(tx, id).await?;
    let failed = counts.present(Status::Failed);
    ensure!(
        failed > 0 || counts.present(Status::Held) == 0,
        "the rows of {id} that are left are held, and must be retried or dismissed first (--case {id} --status held)"
    );
    ensure!(failed > 0, "the rows of {id} that failed have been deleted");
    Ok(format!("{id} goes on with its {}. No other row runs again.", counted(failed, "failed row")))
}

/// A case that was resolved is active again, for those rows alone.
pub async fn resume(tx: &mut EngineTx, config: &Config, id: CaseId) -> Result<()> {
    let mut case = JobCase::lock(tx, id).await?;
    tx.lock_lane(&QueueName::jobs(), id.number, Lock::Exclusive).await?;
    describe(tx, config, &case).await?;
    let now = tx.now();
    loop {
        let mut failed = Ticket::oldest(tx, &QueueName::jobs(), id.number, State::Failed, BATCH).await?;
        if failed.is_empty() {
            break;
        }
        failed.iter_mut().for_each(|ticket| ticket.start_again(now));
        tx.save(failed).await?;
    }
    case.progress.is_reopened |= case.status.is_resolved();
    case.progress.completed_at.get_or_insert(now);
    case.progress.failures_seen = 0;
    case.progress.note = None;
    case.status = CaseStatus::Active;
    tx.signal(Signal::Changed);
    Ok(case.save(tx).await?)
}
