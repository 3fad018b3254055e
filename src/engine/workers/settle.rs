//! Ending a claim: with the handler's outcomes, or by handing the records back.

use std::{ops::RangeInclusive, time::Duration};

use anyhow::Result;

use super::breaker::{self, BreakerState};
use crate::{
    config::AfterFailure,
    engine::{
        Claimed, EngineTx, Failure, Lane, Outcome, Policy, Ticket,
        counters::tallies,
        records::{cancel, locate, outputs},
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
    let read = BreakerState::lock(tx, lane).await?;
    let mut breaker = read;
    let mut records = records.to_vec();
    let mut attempts = Vec::new();
    for (at, Claimed { ticket, .. }) in records.iter_mut().enumerate() {
        ticket.state = State::Blocked;
        let Some(outcome) = outcomes.get(at) else { continue };
        // While the breaker is open, a failure is the outage's and not the record's.
        attempts.extend(apply(ticket, outcome, &lane.policy, breaker.is_open(), now));
        if lane.policy.breaker.is_some() {
            breaker.settled(outcome, lane, now);
        }
    }
    breaker.save(tx, lane, read).await?;
    if let Some(wait) = outcomes.iter().filter_map(asked_wait).max() {
        breaker::pause(tx, lane, now + wait).await?;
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
    ticket.priority = ticket.priority.or_usual();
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
    let mut tx = EngineTx::begin(db).await?;
    let mut tallies = tallies::in_state(&mut tx, State::Running).await?;
    tallies.retain(|tally| tally.queue == *queue);
    let is_wanted = |ticket: &Ticket| {
        ticket.claim.is_some_and(|claim| claims.numbers.contains(&claim))
            && claims.only.as_ref().is_none_or(|own| own.contains(&ticket.id))
    };
    let running = locate::running(&mut tx, &tallies).await?;
    let mut tickets = tx.lock_tickets(Ticket::by_ids(running.iter().filter(|t| is_wanted(t)).map(|t| t.id))).await?;
    tickets.retain(is_wanted);
    if claims.crashed.is_some() {
        tickets.extend(reached_by(&mut tx, &tickets).await?);
    }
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

/// The records that ran under the claims of these.
async fn reached_by(tx: &mut EngineTx, claimed: &[Ticket]) -> store::Result<Vec<Ticket>> {
    let select = format!(
        "SELECT {} FROM @rows CROSS JOIN bq_tickets c CROSS JOIN bq_tickets t WHERE c.id = v.id AND c.reach + 0 IS NOT NULL
         AND t.queue = c.queue AND t.state = 'ready' AND t.lane = c.lane AND t.id + 0 BETWEEN c.id AND c.reach",
        Ticket::COLUMNS
    );
    let mut reached: Vec<Ticket> = tx.all(sql!(select).with(rows!(claimed, |ticket| { id: ticket.id }))).await?;
    // One claim may reach across another.
    reached.sort_by_key(|ticket| ticket.id);
    reached.dedup_by_key(|ticket| ticket.id);
    Ok(reached)
}
