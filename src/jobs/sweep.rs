//! Clearing up after a case is resolved: its waiting rows are cancelled, the chosen ones deleted, its keys forgotten.
//!
//! A big tracker takes many short transactions, which any node carries on with.

use anyhow::Result;
use strum::IntoEnumIterator;

use super::{
    backlog,
    case::{JobCase, TrackerCounts, status_of},
};
use crate::{
    engine::{
        BATCH, EngineTx, TaskState, Ticket, cases::places, cluster::stops, records::cancel::withdraw, workers::breaker,
    },
    model::{CaseId, CaseStatus, QueueName, State, Status, counted},
    store::{Db, Json, Lock, Tx, sql},
};

/// The chunks that the resolving transaction takes on itself, so that a small case needs no node.
const FIRST_CHUNKS: usize = 20;

/// The caller holds the case's lock, and saves the case.
pub async fn resolve(tx: &mut EngineTx, case: &mut JobCase, status: CaseStatus, delete: &[Status]) -> Result<()> {
    case.status = status;
    // Until the sweep ends, this holds back a worker that still takes the case for active.
    stops::stop(tx, case.id, "batchq", None).await?;
    tx.execute(sql!("INSERT INTO bq_job_sweeps (job, statuses) VALUES ($1, $2)", case.id.number, Json(delete))).await?;
    tx.lock_lane(&QueueName::jobs(), case.id.number, Lock::Exclusive).await?;
    let running = Ticket::oldest(tx, &QueueName::jobs(), case.id.number, State::Running, i32::MAX as usize).await?;
    if !running.is_empty() {
        case.progress.completed_by_end = Some(TrackerCounts::read(tx, case.id).await?.total(Status::Completed));
        let ids = Vec::from_iter(running.iter().map(|ticket| ticket.id));
        withdraw(tx, &ids, &format!("{} is {status}", case.id)).await?;
    }
    for _ in 0..FIRST_CHUNKS {
        if !sweep(tx, case.id.number, delete).await? {
            break;
        }
    }
    Ok(())
}

pub async fn is_pending(tx: &mut Tx, job: i64) -> Result<bool> {
    Ok(tx.exists(sql!("SELECT 1 FROM bq_job_sweeps WHERE job = $1", job)).await?)
}

/// Once the sweep has ended, tells of the rows that were running when the case was resolved, and took effect.
async fn tell_of_late_rows(tx: &mut EngineTx, case: &mut JobCase) -> Result<()> {
    let Some(before) = case.progress.completed_by_end.take() else { return Ok(()) };
    let late = TrackerCounts::read(tx, case.id).await?.total(Status::Completed) - before;
    if late > 0 {
        case.error = Some(format!("{} took effect after the case had ended", counted(late, "running row")));
        places::mark_late(tx, case.id).await?;
    }
    Ok(case.save(tx).await?)
}

/// Cancels a chunk of the rows in the wanted states, and gives them as they were.
pub async fn cancel(tx: &mut EngineTx, job: i64, wanted: fn(State) -> bool) -> Result<Vec<Ticket>> {
    let waiting = oldest(tx, job, wanted).await?;
    let mut cancelled = waiting.clone();
    cancelled.iter_mut().for_each(|ticket| ticket.end_as_cancelled("its case ended before its turn".into()));
    tx.save(cancelled).await?;
    Ok(waiting)
}

/// A chunk of the rows in the first of the wanted states that has any, with the lane locked.
async fn oldest(tx: &mut EngineTx, job: i64, wanted: impl Fn(State) -> bool) -> Result<Vec<Ticket>> {
    tx.lock_lane(&QueueName::jobs(), job, Lock::Exclusive).await?;
    for state in State::iter() {
        if wanted(state) {
            let tickets = Ticket::oldest(tx, &QueueName::jobs(), job, state, BATCH).await?;
            if !tickets.is_empty() {
                return Ok(tickets);
            }
        }
    }
    Ok(Vec::new())
}

/// Does one chunk, and says whether there was one. The sweep ends once no row is running either.
async fn sweep(tx: &mut EngineTx, job: i64, delete: &[Status]) -> Result<bool> {
    let doomed = |state: State| delete.contains(&status_of(state));
    let waiting = cancel(tx, job, |state| state.is_waiting() || state == State::Held).await?;
    let finished = if waiting.is_empty() {
        oldest(tx, job, |state| !state.is_unfinished() && doomed(state)).await?
    } else {
        tx.all(Ticket::by_ids(waiting.iter().filter(|ticket| doomed(ticket.state)).map(|ticket| ticket.id))).await?
    };
    tx.delete(&finished).await?;
    if !waiting.is_empty() || !finished.is_empty() || backlog::forget(tx, job).await? {
        return Ok(true);
    }
    if oldest(tx, job, |state| state == State::Running).await?.is_empty() {
        tx.execute(sql!("DELETE FROM bq_job_sweeps WHERE job = $1", job)).await?;
        breaker::forget(tx, &QueueName::jobs(), job).await?;
        stops::reactivate(tx, CaseId::of_tracker(job)).await?;
    }
    Ok(false)
}

pub async fn sweep_all(db: Db) -> Result<TaskState> {
    /// As many as make a transaction of some tens of milliseconds.
    const CHUNKS: usize = 4;
    let sweeps = sql!("SELECT job, statuses FROM bq_job_sweeps");
    let sweeps: Vec<(i64, Json<Vec<Status>>)> = db.read().await?.all(sweeps).await?;
    let mut state = TaskState::Asleep;
    for (job, Json(delete)) in sweeps {
        let mut tx = EngineTx::begin(&db).await?;
        let case = JobCase::find(&mut tx, CaseId::of_tracker(job)).await?;
        for _ in 0..CHUNKS {
            if is_pending(&mut tx, job).await? {
                state = state.max(TaskState::busy_if(sweep(&mut tx, job, &delete).await?));
            }
        }
        if let Some(mut case) = case
            && !is_pending(&mut tx, job).await?
        {
            tell_of_late_rows(&mut tx, &mut case).await?;
        }
        tx.commit().await?;
    }
    Ok(state)
}
