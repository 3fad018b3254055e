//! Moving cases on by themselves: selecting, topping up, auto-completing and finalising.

use std::sync::Arc;

use anyhow::Result;

use super::{
    backlog,
    case::{JobCase, JobMove, TrackerCounts, Workload, differs, missing_group},
    keys::CHUNK,
    selection, sweep, view,
};
use crate::{
    config::Config,
    engine::{EngineTx, TaskState, cases::places, counters::tallies, records::bulk},
    model::{CaseId, CaseKind, CaseStatus, RecordKind, State, Status, Time, counted},
    store::{Db, Signal, Tx},
};

async fn next_move(
    tx: &mut Tx,
    config: &Config,
    case: &JobCase,
    node_start: Time,
) -> Result<Option<(JobMove, Workload)>> {
    let load = TrackerCounts::read(tx, case.id).await?.load();
    let next = case.progress.next(case.status, load, tx.now(), config.timezone, node_start);
    // A case that waits for this one may yet have its failed rows retried.
    if next == Some(JobMove::Resolve) && load.failed > 0 && places::is_awaited(tx, case.id).await? {
        return Ok(None);
    }
    Ok(next
        .filter(|next| *next != JobMove::Select || (!differs(config, case) && missing_group(config, case).is_none()))
        .map(|next| (next, load)))
}

pub async fn move_all(db: Db, config: Arc<Config>, node_start: Time) -> Result<TaskState> {
    let mut tx = db.read().await?;
    let mut due = Vec::new();
    let mut has_active = false;
    for status in [CaseStatus::Active, CaseStatus::PendingCompletion] {
        for case in JobCase::with_status(&mut tx, CaseKind::Job, status).await? {
            has_active |= status == CaseStatus::Active;
            due.extend(next_move(&mut tx, &config, &case, node_start).await?.map(|_| case.id));
        }
    }
    drop(tx);
    for id in &due {
        let mut tx = EngineTx::begin(&db).await?;
        let mut case = JobCase::lock(&mut tx, *id).await?;
        if let Some((next, load)) = next_move(&mut tx, &config, &case, node_start).await? {
            make(&mut tx, &mut case, next, load).await?;
            case.save(&mut tx).await?;
            tx.commit().await?;
        }
    }
    Ok(if has_active { TaskState::busy_if(!due.is_empty()) } else { TaskState::asleep_unless(!due.is_empty()) })
}

/// Queues as many retried rows as each tracker has room for, whether or not a node is running.
pub async fn admit_retried(db: &Db) -> Result<()> {
    let mut tallies = tallies::all(&mut db.read().await?).await?;
    tallies.retain(|tally| tally.kind == RecordKind::Tracker && tally.state == State::Parked && tally.present > 0);
    for tally in tallies {
        let mut tx = EngineTx::begin(db).await?;
        let mut case = JobCase::lock(&mut tx, CaseId::of_tracker(tally.lane)).await?;
        let load = TrackerCounts::read(&mut tx, case.id).await?.load();
        let room = (i64::from(case.progress.parameters.records) - load.queued).max(0);
        make(&mut tx, &mut case, JobMove::Admit(room), load).await?;
        tx.commit().await?;
    }
    Ok(())
}

/// The caller holds the case's lock, and saves the case.
pub async fn make(tx: &mut EngineTx, case: &mut JobCase, next: JobMove, load: Workload) -> Result<()> {
    match next {
        JobMove::Select => selection::request(tx, case).await?,
        JobMove::TopUp(room) => backlog::top_up(tx, case, room).await?,
        JobMove::Admit(room) => drop(tx.release(bulk::awaiting_room(case.id.number, room.min(CHUNK as i64))).await?),
        JobMove::StopAtFailures => {
            let reason = format!("it stopped itself at {}", counted(load.failed, "failed record"));
            selection::stop_itself(tx, case, reason).await?;
        }
        JobMove::Complete => {
            let counts = TrackerCounts::read(tx, case.id).await?;
            let mut cancelled = 0;
            while let more @ 1.. = sweep::cancel(tx, case.id.number, State::is_waiting).await?.len() {
                cancelled += more as i64;
            }
            let undone = view::undone(&case.progress, &counts, counts.total(Status::Cancelled) + cancelled);
            case.progress.note = undone.map(|undone| format!("left undone: {undone}"));
            (case.status, case.progress.completed_at) = (CaseStatus::PendingCompletion, Some(tx.now()));
        }
        JobMove::Reopen => {
            (case.status, case.progress.note) = (CaseStatus::Active, None);
            case.progress.failures_seen = load.failed;
            tx.signal(Signal::Changed);
        }
        JobMove::Resolve => sweep::resolve(tx, case, CaseStatus::Completed, &[Status::Completed]).await?,
    }
    Ok(())
}
