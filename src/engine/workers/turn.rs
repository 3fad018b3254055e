//! One thread's turn at one lane: claim, handle, settle.

use std::{
    borrow::Cow,
    panic::AssertUnwindSafe,
    sync::{Arc, atomic::AtomicUsize},
    time::{Duration, Instant},
};

use anyhow::Result;
use futures_util::FutureExt;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::{
    claim::{Claim, Claimer, with_payloads},
    front::Front,
    group_commit::GroupCommit,
    memory::{self, Reservation},
    settle::{Claims, MAX_CRASHES, hand_back, settle, warn_of_failures},
};
use crate::{
    engine::{
        Apis, Claimed, EngineTx, Failure, Lane, Outcome, Stale, Work,
        cluster::nodes::{HeldClaim, Identity},
        is_our_fault,
        limits::Permits,
        records::{
            cancel::{self, Looks, Notes},
            line,
        },
    },
    model::{CRASHED, EXPRESSION_ERROR, RecordId, RecordKind, check_structure},
    store::{Dialect, StoreError},
};

pub(super) const AFTER_OUTAGE: Duration = Duration::from_millis(500);
/// A lane that has had nothing to try for this long is no longer in trouble.
pub(super) const TROUBLE_LASTS: Duration = Duration::from_secs(60);
/// Lets a handler that keeps to its time-out report it first.
const GRACE: Duration = Duration::from_millis(500);
/// A thread that has waited this long for its turn on the node says so, and looks at its other lanes.
const MAX_WAIT: Duration = Duration::from_secs(5);

/// The claim is ours for as long as any thread has this.
pub(super) type SharedClaim = (Claim, Arc<HeldClaim>);

struct Handled {
    records: Vec<Claimed>,
    outcomes: Vec<Outcome>,
    /// Its thread would take another record at once.
    goes_on: bool,
}

/// What the threads at one lane do together.
pub(super) struct LaneState {
    claims: GroupCommit<(), SharedClaim>,
    settlings: GroupCommit<Handled, Option<SharedClaim>>,
    looks: Looks,
    front: Front,
    /// How many threads are at it.
    pub threads: AtomicUsize,
}

impl LaneState {
    /// On PostgreSQL, one settling's round trips leave time for another.
    pub fn new(dialect: Dialect) -> Self {
        let settlings = GroupCommit::new(if dialect == Dialect::Postgres { 2 } else { 1 });
        Self {
            claims: GroupCommit::new(1),
            settlings,
            looks: GroupCommit::new(1),
            front: Front::default(),
            threads: 0.into(),
        }
    }
}

pub(super) struct Turn<'a> {
    pub node: &'a Arc<Identity>,
    pub lane: &'a Lane,
    pub apis: Option<Apis>,
    pub shared: Arc<LaneState>,
    pub permits: &'a Arc<Permits>,
    /// Whether the thread's next claim would be one record of this lane.
    pub goes_on: &'a (dyn Fn() -> bool + Sync),
    /// What was claimed for it as it settled.
    pub next: Option<SharedClaim>,
}

impl Turn<'_> {
    fn note(&self, record: Option<RecordId>, error: &dyn std::fmt::Display) {
        self.node.note_trouble(&Lane::title(&self.lane.queue, self.lane.number), record, error, TROUBLE_LASTS);
    }

    fn claimer(&self, number: i64) -> Claimer<'_> {
        Claimer { lane: self.lane, front: &self.shared.front, permits: self.permits, number }
    }

    /// For what the next record needs before it may be claimed. `None` if it is time to look round.
    pub async fn wait<T>(&self, why: &str, stop: &CancellationToken, needed: impl Future<Output = T>) -> Option<T> {
        stop.run_until_cancelled(timeout(MAX_WAIT, needed)).await?.inspect_err(|_| self.note(None, &why)).ok()
    }

    /// Threads that take one record each share their claim.
    pub async fn take(&self, max: usize) -> SharedClaim {
        if max == 1
            && let Some(taken) = self.shared.claims.ask((), |threads| self.claim_one_each(threads.len())).await
        {
            return taken;
        }
        self.claim(max, false, Reservation::default()).await
    }

    async fn claim_one_each(&self, threads: usize) -> Vec<SharedClaim> {
        match self.claim(threads, false, Reservation::default()).await {
            (Claim::Records(all), held) => {
                let mut taken = one_each(all, &held);
                taken.resize(threads, (Claim::Empty, held));
                taken
            }
            nothing => vec![nothing; threads],
        }
    }

    pub async fn claim(&self, max: usize, alone: bool, reserved: Reservation) -> SharedClaim {
        let mut held = self.node.hold_claim();
        held.memory = reserved;
        let claimed = self.claimer(held.number).claim(&self.node.db, max, alone, &mut held.memory).await;
        let held = Arc::new(held);
        match claimed {
            Ok(claimed) => (claimed, held),
            Err(error) => {
                // Even a claim that seemed to fail may have committed.
                self.give_up(&error, Claims::one(held.number)).await;
                (Claim::NotBefore(self.node.db.now() + AFTER_OUTAGE), held)
            }
        }
    }

    pub async fn give_up(&self, error: &anyhow::Error, claims: Claims) {
        self.note(claims.only.as_ref().and_then(|records| records.first().copied()), error);
        while let Err(error) = hand_back(&self.node.db, &self.lane.queue, &claims).await {
            self.note(None, &error);
            sleep(AFTER_OUTAGE).await;
        }
        self.shared.front.forget();
    }

    /// One record's failure is its own: a batch that fails as a whole is tried again record by record.
    pub async fn work(&mut self, records: &[Claimed]) -> Result<()> {
        let mut reserved = Reservation::default();
        let all = self.with_followers(records, &mut reserved).await?;
        let has_cancel = records.iter().any(|record| record.ticket.cancel.is_some());
        let is_batch = all.len() > 1;
        if is_batch && !has_cancel {
            let reaches = records.iter().any(|record| record.reached.is_some());
            match self.attempt(&all).await {
                Ok(None) => return Ok(()),
                // An operator may change the records that it only reaches over.
                Err(error) if !(reaches && error.is::<Stale>()) => return Err(error),
                _ => {
                    self.shared.front.be_careful();
                    self.shared.front.forget();
                }
            }
        }
        for record in records.chunks(1) {
            if (is_batch || has_cancel)
                && let Some(note) = self.cancel_of(record).await?
            {
                self.settle_apart(record, &[Outcome::Cancelled(note)]).await?;
            } else if let Some(failure) = self.attempt(record).await? {
                self.settle_apart(record, &[Outcome::Failed(failure)]).await?;
            }
        }
        Ok(())
    }

    async fn cancel_of(&self, records: &[Claimed]) -> Result<Option<String>> {
        let ids = Vec::from_iter(records.iter().map(|record| record.ticket.id));
        Ok(cancel::requests(&mut self.node.db.read().await?, ids).await?.into_values().next())
    }

    /// After a crash there are none, since it may have been a follower's doing, and only a claim leaves a trace.
    async fn with_followers<'r>(
        &self,
        claimed: &'r [Claimed],
        reserved: &mut Reservation,
    ) -> Result<Cow<'r, [Claimed]>> {
        let reached = claimed.first().and_then(|first| first.reached.as_deref()).unwrap_or_default();
        let leaders = || claimed.iter().map(|record| &record.ticket).chain(reached);
        let is_free = !self.lane.policy.is_throttled() && leaders().all(|ticket| ticket.crashes == 0);
        let has_lines = leaders().any(|ticket| ticket.line().is_some());
        let max = claimed.first().map_or(0, |first| self.lane.handler.followers(first, leaders().count()));
        let max = if is_free && has_lines { max } else { 0 };
        if max == 0 && reached.is_empty() {
            return Ok(claimed.into());
        }
        let mut tx = self.node.db.read().await?;
        let mut tickets = reached.to_vec();
        if max > 0 {
            tickets.extend(line::followers(&mut tx, &self.lane.queue, leaders(), max).await?);
        }
        let room = memory::room();
        let (count, weight) = memory::fitting(tickets.iter().map(|ticket| ticket.weight), room);
        tickets.truncate(if weight <= room && reserved.cover(weight) { count } else { 0 });
        if tickets.len() < reached.len() {
            self.shared.front.forget();
        }
        Ok(claimed.iter().cloned().chain(with_payloads(&mut tx, tickets).await?).collect())
    }

    /// Handles and settles; or rolls back, and gives the failure for which the records are to blame.
    async fn attempt(&mut self, records: &[Claimed]) -> Result<Option<Failure>> {
        if records.iter().any(|record| record.ticket.crashes >= MAX_CRASHES) {
            let error = format!("its node died {MAX_CRASHES} times while it ran");
            return Ok(Some(Failure::new(CRASHED, error).for_good()));
        } else if let Some(failure) = records.iter().find_map(unreadable) {
            return Ok(Some(failure));
        }
        match self.handle_and_settle(records).await {
            Ok(()) => Ok(None),
            Err(error) if is_our_fault(&error) || error.is::<Unsettled>() => Err(error),
            Err(error) => Ok(Some(Failure::of_handler(error))),
        }
    }

    async fn handle_and_settle(&mut self, claimed: &[Claimed]) -> Result<()> {
        let lane = self.lane;
        let mut work = Work::new(&self.node.db, lane.policy.timeout, claimed);
        work.apis.clone_from(&self.apis);
        let started = Instant::now();
        let called = tokio::select! {
            biased;
            outcomes = call(lane, &mut work, claimed) => Ok(outcomes),
            notes = cancel::asked_for(&self.node.db, &self.shared.looks, claimed) => Err(notes),
        };
        let outcomes = match called {
            Ok(outcomes) => outcomes,
            Err(notes) => return self.call_off(work, claimed, notes).await,
        };
        // A batch that fails as a whole is timed when it is tried again, record by record.
        let answered = outcomes.as_ref().map_or(usize::from(claimed.len() == 1), Vec::len);
        self.node.times.note(claimed.get(..answered).unwrap_or(claimed), started.elapsed());
        let outcomes = outcomes?;
        // A follower that got no answer has nothing to hand back.
        let kept = leaders(claimed).len().max(outcomes.len());
        if kept < claimed.len() {
            self.shared.front.forget();
        }
        let mut records = Cow::from(claimed.get(..kept).unwrap_or(claimed));
        if !work.results.is_empty() {
            for Claimed { ticket, .. } in records.to_mut() {
                ticket.result = work.results.remove(&ticket.id);
            }
        }
        match work.tx {
            Some(tx) => {
                self.settle(tx, &records, &outcomes, 0).await.map(drop).map_err(|error| match error.downcast() {
                    Ok(error) if StoreError::is_deferred_key(&error) => Failure::new("sql-error", error).into(),
                    Ok(error) => Unsettled(error).into(),
                    Err(error) => error,
                })
            }
            None => self.settle_apart(&records, &outcomes).await,
        }
    }

    /// The records that shared the call with a cancelled one go back in their lines.
    async fn call_off(&mut self, work: Work, records: &[Claimed], mut notes: Notes) -> Result<()> {
        let stragglers = work.stragglers.clone();
        drop(work);
        stragglers.close();
        stragglers.wait().await;
        let later = Outcome::Later(self.node.db.now() + AFTER_OUTAGE * 2);
        self.shared.front.forget();
        let records = leaders(records);
        let outcomes =
            records.iter().map(|record| notes.remove(&record.ticket.id).map_or(later.clone(), Outcome::Cancelled));
        self.settle_apart(records, &Vec::from_iter(outcomes)).await
    }

    /// The effect has happened elsewhere, so whatever goes wrong here, the outcome is kept and settled again.
    async fn settle_apart(&mut self, records: &[Claimed], outcomes: &[Outcome]) -> Result<()> {
        if records.len() == outcomes.len() {
            // A heavy record's memory must be given back before the next is claimed.
            let is_light = records.iter().all(|record| record.ticket.weight <= memory::LIGHT);
            let goes_on = is_light && self.next.is_none() && (self.goes_on)();
            let own = Handled { records: records.to_vec(), outcomes: outcomes.to_vec(), goes_on };
            if let Some(next) = self.shared.settlings.ask(own, |all| self.settle_together(all)).await {
                self.next = self.next.take().or(next);
                return Ok(());
            }
        }
        loop {
            match self.settle_anew(records, outcomes, 0).await {
                Err(error) if !error.is::<Stale>() => self.note(records.first().map(|record| record.ticket.id), &error),
                other => return other.map(drop),
            }
            sleep(AFTER_OUTAGE).await;
        }
    }

    /// If it fails, nobody is answered, and each thread settles its own.
    async fn settle_together(&self, all: Vec<Handled>) -> Vec<Option<SharedClaim>> {
        let mut records = Vec::new();
        let mut outcomes = Vec::new();
        let mut go_on = Vec::new();
        for handled in all {
            records.extend(handled.records);
            outcomes.extend(handled.outcomes);
            go_on.push(handled.goes_on);
        }
        let wanted = go_on.iter().filter(|goes_on| **goes_on).count();
        let Ok(mut next) = self.settle_anew(&records, &outcomes, wanted).await.map(Vec::into_iter) else {
            return Vec::new();
        };
        go_on.into_iter().map(|goes_on| if goes_on { next.next() } else { None }).collect()
    }

    async fn settle_anew(&self, records: &[Claimed], outcomes: &[Outcome], wanted: usize) -> Result<Vec<SharedClaim>> {
        // What follows a step is its workload's, and may be any statement.
        let is_stream = wanted > 1 && records.iter().all(|record| record.ticket.kind != RecordKind::Step);
        let db = if is_stream { self.node.db.keeping_plans() } else { self.node.db.clone() };
        self.settle(EngineTx::begin(&db).await?, records, outcomes, wanted).await
    }

    /// It also claims a record each for up to `wanted` threads.
    async fn settle(
        &self,
        mut tx: EngineTx,
        records: &[Claimed],
        outcomes: &[Outcome],
        wanted: usize,
    ) -> Result<Vec<SharedClaim>> {
        let lane = self.lane;
        let mut held = self.node.hold_claim();
        let settled = settle(&mut tx, lane, &self.node.name, records, outcomes).await?;
        let next = self.claimer(held.number).claim_next(&mut tx, wanted, &mut held.memory).await;
        let next = next.inspect_err(|_| self.shared.front.forget())?;
        if let Err(error) = tx.commit().await.map_err(anyhow::Error::from) {
            if !next.is_empty() {
                self.give_up(&error, Claims::one(held.number)).await;
            }
            return Err(error);
        }
        warn_of_failures(lane, &settled);
        self.follow_troubles(&settled, outcomes);
        Ok(one_each(next, &Arc::new(held)))
    }

    fn follow_troubles(&self, settled: &[Claimed], outcomes: &[Outcome]) {
        let mut through = Vec::new();
        for (Claimed { ticket, .. }, outcome) in settled.iter().zip(outcomes) {
            match outcome {
                Outcome::Failed(failure) if failure.is_excused && ticket.state.is_unfinished() => {
                    self.note(Some(ticket.id), failure)
                }
                _ => through.push(ticket.id),
            }
        }
        if !through.is_empty() {
            self.node.troubles.clear(&Lane::title(&self.lane.queue, self.lane.number), through);
        }
    }
}

/// For a payload that an earlier release has stored, or that was kept as failed and is retried as it is. A handler would
/// see null in its place. Also for a record whose priority could not be worked out, which has an error and no cause.
fn unreadable(Claimed { ticket, payload, .. }: &Claimed) -> Option<Failure> {
    if let Err(excess) = check_structure(payload) {
        return Some(excess.into());
    }
    if let (None, Some(error)) = (&ticket.cause, &ticket.error) {
        return Some(Failure::new(EXPRESSION_ERROR, error).for_good());
    }
    let is_doubtful = ticket.kind.has_unchecked_json() && payload.contains("\\u");
    let error = is_doubtful.then(|| serde_json::from_str::<serde_json::Value>(payload).err())??;
    Some(Failure::new("payload-unreadable", format!("its payload is not valid JSON: {error}")).for_good())
}

fn one_each(records: Vec<Claimed>, held: &Arc<HeldClaim>) -> Vec<SharedClaim> {
    records.into_iter().map(|one| (Claim::Records(vec![one]), held.clone())).collect()
}

fn leaders(records: &[Claimed]) -> &[Claimed] {
    &records[..records.partition_point(|record| !record.is_follower())]
}

/// Our own books could not be written. The handler's work was undone with them.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct Unsettled(StoreError);

/// Calls the handler, and turns a panic or an overrun into a failure.
async fn call(lane: &Lane, work: &mut Work, records: &[Claimed]) -> Result<Vec<Outcome>> {
    let allowed = lane.policy.timeout;
    let limit = if lane.handler.keeps_own_time() { Duration::MAX } else { allowed.saturating_add(GRACE) };
    match timeout(limit, AssertUnwindSafe(lane.handler.handle(work, records)).catch_unwind()).await {
        Ok(Ok(outcomes)) => outcomes,
        Ok(Err(panic)) => {
            let text = panic.downcast_ref::<String>().map(String::as_str).or_else(|| panic.downcast_ref().copied());
            Err(Failure::new("handler-panic", format!("the handler panicked: {}", text.unwrap_or("no message"))).into())
        }
        Err(_) => Err(Failure::new("timeout", format!("not done in {}", humantime::format_duration(allowed))).into()),
    }
}
