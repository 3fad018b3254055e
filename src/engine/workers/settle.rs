//! Ending a claim: with the handler's outcomes, or by handing the records back.

use std::{ops::RangeInclusive, time::Duration};

use anyhow::Result;

use super::throttle::{self, Throttle};
use crate::{
    config::AfterFailure,
    engine::{
        Claimed, EngineTx, Failure, Lane, Outcome, Policy, Ticket,
        records::{cancel, outputs},
    },
    model::{CRASHED, Cause, QueueName, RecordId, State, Time, counted, storable},
    store::{self, Db, Lock, rows, sql},
};

/// A record that was in flight in this many crashes fails without being run again.
pub const MAX_CRASHES: u32 = 5;

const EXCUSED_PAUSE: Duration = Duration::from_secs(2);

/// Record, attempt, cause and error.
type AttemptRow = (RecordId, Option<i64>, Cause, String);

/// Gives the records as they are saved. The caller commits.
pub(in crate::engine) async fn settle(
    tx: &mut EngineTx,
    lane: &Lane,
    node: &str,
    records: &[Claimed],
    outcomes: &[Outcome],
) -> Result<Vec<Claimed>> {
    let now = tx.now();
    tx.lock_lane(&lane.queue, lane.number, Lock::Shared).await?;
    tx.settling = Some(lane.queue.clone());
    let mut throttle = if lane.policy.breaker.is_some() { Some(Throttle::lock(tx, lane).await?) } else { None };
    let mut records = records.to_vec();
    let mut attempts = Vec::new();
    for (at, Claimed { ticket, .. }) in records.iter_mut().enumerate() {
        ticket.state = State::Blocked;
        let Some(outcome) = outcomes.get(at) else { continue };
        // While the breaker is open, a failure is the outage's and not the record's.
        let excused = throttle.as_ref().is_some_and(Throttle::is_open);
        attempts.extend(apply(ticket, outcome, &lane.policy, excused, now));
        throttle.iter_mut().for_each(|throttle| throttle.settled(outcome, lane, now));
    }
    if let Some(throttle) = throttle {
        throttle.save(tx, lane).await?;
    }
    if let Some(wait) = outcomes.iter().filter_map(asked_wait).max() {
        throttle::pause(tx, lane, now + wait).await?;
    }
    cancel::heed(tx, records.iter_mut().map(|record| &mut record.ticket)).await?;
    log(tx, node, &attempts).await?;
    records.iter().for_each(|record| tx.ledger.count_finish(&record.ticket));
    tx.line_up(records.iter().map(|record| record.ticket.clone()).collect(), false).await?;
    outputs::keep(tx, &records).await?;
    lane.handler.settled(tx, &records).await?;
    Ok(records)
}

/// The other side has asked us to send nothing for this long.
fn asked_wait(outcome: &Outcome) -> Option<Duration> {
    match outcome {
        Outcome::Failed(failure) if failure.is_excused => failure.retry_after,
        _ => None,
    }
}

pub(super) fn warn_of_failures(lane: &Lane, settled: &[Claimed]) {
    let mut failed = settled.iter().map(|record| &record.ticket).filter(|ticket| ticket.state == State::Failed);
    if let Some(Ticket { id, cause: Some(cause), .. }) = failed.next() {
        let count = counted(failed.count() as i64 + 1, "record");
        tracing::warn!("{}: {count} failed for good; the first is {id}, with cause {cause}", lane.queue);
    }
}

fn apply(ticket: &mut Ticket, outcome: &Outcome, policy: &Policy, excused: bool, now: Time) -> Option<AttemptRow> {
    ticket.crashes = 0;
    let (state, note) = match outcome {
        Outcome::Later(time) => {
            ticket.run_at = Some(*time);
            return None;
        }
        Outcome::Waits(time, why) => {
            (ticket.run_at, ticket.note) = (Some(*time), Some(storable(why)));
            return None;
        }
        Outcome::Cancelled(note) => {
            ticket.end_as_cancelled(note.clone());
            return None;
        }
        Outcome::Failed(failure) if failure.is_excused => {
            (ticket.cause, ticket.error) = (Some(failure.cause.clone()), Some(storable(&failure.error)));
            ticket.run_at = Some(now + failure.retry_after.unwrap_or(EXCUSED_PAUSE));
            return None;
        }
        Outcome::Failed(failure) => return Some(fail(ticket, failure, policy, excused, now)),
        Outcome::Completed { note } => (State::Completed, note),
        Outcome::Skipped { note } => (State::Skipped, note),
        Outcome::Investigate { note } => (State::Investigate, note),
    };
    ticket.attempts += 1;
    ticket.state = state;
    ticket.note = note.as_deref().map(storable);
    ticket.run_at = None;
    None
}

fn fail(ticket: &mut Ticket, failure: &Failure, policy: &Policy, excused: bool, now: Time) -> AttemptRow {
    let error = storable(&failure.error);
    ticket.attempts += 1;
    ticket.tries += u32::from(!excused);
    ticket.note = None;
    (ticket.cause, ticket.error) = (Some(failure.cause.clone()), Some(error.clone()));
    if failure.is_final || (ticket.tries >= policy.max_attempts && !excused) {
        (ticket.state, ticket.run_at) = (State::Failed, None);
        ticket.holds_key = policy.after_failure == AfterFailure::Wait;
    } else {
        let pause = policy.backoff().after_failures(ticket.tries);
        ticket.run_at = Some(now + pause.max(failure.retry_after.unwrap_or_default()));
    }
    (ticket.id, Some(ticket.attempts), failure.cause.clone(), error)
}

async fn log(tx: &mut EngineTx, node: &str, attempts: &[AttemptRow]) -> store::Result<()> {
    let now = tx.now();
    let rows = rows!(attempts, |(id, attempt, cause, error)| {
        record_id: id, attempt: attempt, at: now, node: node, cause: cause, error: error,
    });
    tx.execute(rows.insert_into("bq_attempts")).await.map(drop)
}

/// The claims whose records are handed back.
pub(in crate::engine) struct Claims {
    pub numbers: RangeInclusive<i64>,
    /// The node's name, if it died with them.
    pub crashed: Option<String>,
    /// Threads that share a claim each hand back their own.
    pub only: Option<Vec<RecordId>>,
}

impl Claims {
    pub fn of(numbers: RangeInclusive<i64>) -> Self {
        Self { numbers, crashed: None, only: None }
    }

    pub fn one(number: i64) -> Self {
        Self::of(number..=number)
    }
}

/// Puts running records back in their lines, and charges no attempt.
pub(in crate::engine) async fn hand_back(db: &Db, queue: &QueueName, claims: &Claims) -> Result<()> {
    let select = Ticket::matching("t.queue = $1 AND t.state = 'running' AND t.claim BETWEEN $2 AND $3 ORDER BY t.lane");
    let select = sql!(select, queue, claims.numbers.start(), claims.numbers.end());
    let mut tx = EngineTx::begin(db).await?;
    for ticket in tx.all::<Ticket>(select.clone()).await? {
        tx.lock_lane(queue, ticket.lane, Lock::Exclusive).await?;
    }
    let mut tickets: Vec<Ticket> = tx.all(select).await?;
    tickets.retain(|ticket| claims.only.as_ref().is_none_or(|own| own.contains(&ticket.id)));
    for ticket in &mut tickets {
        ticket.state = State::Blocked;
        ticket.crashes += u32::from(claims.crashed.is_some());
    }
    if let Some(node) = &claims.crashed {
        let crash = |ticket: &Ticket| (ticket.id, None, CRASHED.into(), "its node died while it ran".to_owned());
        log(&mut tx, node, &tickets.iter().map(crash).collect::<Vec<_>>()).await?;
    }
    tx.save(tickets).await?;
    Ok(tx.commit().await?)
}
