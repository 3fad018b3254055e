//! One thread of a queue: claim, handle, settle.

use std::{borrow::Cow, collections::HashMap, panic::AssertUnwindSafe, sync::Arc, time::Duration};

use anyhow::Result;
use futures_util::FutureExt;
use tokio::{
    sync::{Notify, RwLock, watch},
    time::{sleep, timeout},
};
use tokio_util::sync::CancellationToken;

use super::{
    Claimed, Failure, Lane, Outcome, QueueSpec, Stale, Txn, Work, cancel,
    claim::{Claim, claim, with_payloads},
    nodes::Identity,
    settle::{CRASHED, Claims, MOST_CRASHES, hand_back, settle},
};
use crate::{
    model::{QueueName, RecordId, Time},
    store::{Db, Lock, StoreError},
};

const AFTER_OUTAGE: Duration = Duration::from_millis(500);
/// A lane that has had nothing to try for this long is no longer in trouble.
const TROUBLE_LASTS: Duration = Duration::from_secs(60);
/// Lets a handler that keeps to its time-out report it first.
const GRACE: Duration = Duration::from_millis(500);

/// Shared by all threads of one queue on one node.
pub(super) struct Worker {
    db: Db,
    node: Arc<Identity>,
    pub name: QueueName,
    pub spec: watch::Sender<QueueSpec>,
    pub wake: Notify,
    /// Held exclusively while a suspect runs.
    company: RwLock<()>,
    in_flight: watch::Sender<usize>,
}

pub(super) enum Turn {
    Worked,
    Idle(Option<Time>),
}

impl Worker {
    pub fn new(db: &Db, node: &Arc<Identity>, spec: QueueSpec, in_flight: watch::Sender<usize>) -> Self {
        Self {
            db: db.clone(),
            node: node.clone(),
            name: spec.name.clone(),
            spec: watch::Sender::new(spec),
            wake: Notify::new(),
            company: RwLock::new(()),
            in_flight,
        }
    }

    /// Thread `number` rests while the queue has no more threads than that.
    pub async fn run(self: Arc<Self>, number: usize, stop: CancellationToken) {
        let mut spec = self.spec.subscribe();
        while !stop.is_cancelled() {
            let is_wanted = number < spec.borrow_and_update().threads;
            if !is_wanted {
                stop.run_until_cancelled(spec.changed()).await;
                continue;
            }
            let pause = match self.round(&stop).await {
                Ok(Turn::Worked) => continue,
                Ok(Turn::Idle(until)) => until.map_or(Duration::MAX, |until| until.since(self.db.now())),
                Err(error) => {
                    self.note(0, &error);
                    AFTER_OUTAGE
                }
            };
            tokio::select! {
                _ = timeout(pause, self.wake.notified()) => {}
                _ = spec.changed() => {}
                () = stop.cancelled() => {}
            }
        }
    }

    /// Gives each lane one turn, so that none starves another.
    pub async fn round(&self, stop: &CancellationToken) -> Result<Turn> {
        let (assigned, permits) = (self.spec.subscribe(), self.spec.borrow().permits.clone());
        let _permit = match &permits {
            Some(permits) => Some(permits.acquire().await?),
            None => None,
        };
        let mut round = Turn::Idle(None);
        let lanes = assigned.borrow().lanes.clone();
        for lane in lanes.lanes(self.node.id).await? {
            if stop.is_cancelled() || assigned.has_changed()? {
                break;
            }
            let turn = self.turn(&lane).await.unwrap_or_else(|_| Turn::Idle(Some(self.db.now() + AFTER_OUTAGE)));
            round = match (round, turn) {
                (Turn::Idle(a), Turn::Idle(b)) => Turn::Idle(a.into_iter().chain(b).min()),
                _ => Turn::Worked,
            };
        }
        Ok(round)
    }

    fn note(&self, lane: i64, error: &dyn std::fmt::Display) {
        let title = Lane::title(&self.name, lane);
        self.node.troubles.note(&title, &format!("{error:#}"), self.db.now(), TROUBLE_LASTS);
    }

    async fn turn(&self, lane: &Lane) -> Result<Turn> {
        let claim = self.node.hold_claim();
        let turn = self.claim_and_work(lane, claim.1).await;
        if let Err(error) = &turn {
            self.note(lane.number, error);
            // Even a claim that seemed to fail may have committed.
            while let Err(error) =
                hand_back(&self.db, &lane.queue, &Claims { numbers: claim.1..=claim.1, crashed: None }).await
            {
                self.note(lane.number, &error);
                sleep(AFTER_OUTAGE).await;
            }
        }
        turn
    }

    async fn claim_and_work(&self, lane: &Lane, number: i64) -> Result<Turn> {
        let shared = self.company.read().await;
        let (claimed, _shared, _alone) = match claim(&self.db, lane, number, false).await? {
            Claim::Suspect => {
                drop(shared);
                let alone = self.company.write().await;
                (claim(&self.db, lane, number, true).await?, None, Some(alone))
            }
            claimed => (claimed, Some(shared), None),
        };
        match claimed {
            Claim::Records(records) => {
                // There may be more, for another thread.
                if self.spec.borrow().threads > 1 {
                    self.wake.notify_one();
                }
                self.in_flight.send_modify(|count| *count += records.len());
                let worked = self.work(lane, &records).await;
                self.in_flight.send_modify(|count| *count -= records.len());
                worked.map(|()| Turn::Worked)
            }
            Claim::NotBefore(time) => Ok(Turn::Idle(Some(time))),
            Claim::Empty | Claim::Suspect => Ok(Turn::Idle(None)),
        }
    }

    /// One record's failure is its own: a batch that fails as a whole is tried again record by record.
    async fn work(&self, lane: &Lane, records: &[Claimed]) -> Result<()> {
        if records.len() > 1 && self.attempt(lane, records).await?.is_none() {
            return Ok(());
        }
        for record in records.chunks(1) {
            if let Some(failure) = self.attempt(lane, record).await? {
                self.settle_apart(lane, record, &[Outcome::Failed(failure)]).await?;
            }
        }
        Ok(())
    }

    /// Handles and settles; or rolls back, and gives the failure for which the records are to blame.
    async fn attempt(&self, lane: &Lane, records: &[Claimed]) -> Result<Option<Failure>> {
        if records.iter().any(|record| record.ticket.crashes >= MOST_CRASHES) {
            let error = format!("its node died {MOST_CRASHES} times while it ran");
            return Ok(Some(Failure::new(CRASHED, error).for_good()));
        }
        match self.handle_and_settle(lane, records).await {
            Ok(()) => Ok(None),
            Err(error) if error.is::<Stale>() || error.is::<Unsettled>() => Err(error),
            Err(error) if error.downcast_ref::<StoreError>().is_some_and(|error| !error.is_the_values()) => Err(error),
            Err(error) => {
                Ok(Some(error.downcast().unwrap_or_else(|error| Failure::new("handler-error", format!("{error:#}")))))
            }
        }
    }

    async fn handle_and_settle(&self, lane: &Lane, claimed: &[Claimed]) -> Result<()> {
        let (mut work, mut records) = (Work::new(&self.db, lane.policy.timeout, claimed), Cow::from(claimed));
        work.desks.clone_from(&self.spec.borrow().desks);
        if lane.handler.follows_lines() && claimed.len() > 1 && !lane.policy.is_throttled() {
            let tx = work.tx().await?;
            tx.lock_lane(&lane.queue, lane.number, Lock::Shared).await?;
            let followers = tx.followers(&lane.queue, claimed.iter().map(|record| &record.ticket)).await?;
            records.to_mut().extend(with_payloads(tx, followers).await?);
        }
        let called = tokio::select! {
            biased;
            outcomes = call(lane, &mut work, &records) => Ok(outcomes?),
            notes = cancel::asked_for(&self.db, claimed) => Err(notes),
        };
        let outcomes = match called {
            Ok(outcomes) => outcomes,
            Err(notes) => return self.call_off(work, lane, claimed, notes).await,
        };
        if !work.results.is_empty() {
            records
                .to_mut()
                .iter_mut()
                .for_each(|record| record.ticket.result = work.results.remove(&record.ticket.id));
        }
        match work.tx {
            Some(tx) => self.settle(tx, lane, &records, &outcomes).await.map_err(|error| match error.downcast() {
                Ok(error) if StoreError::is_deferred_key(&error) => Failure::new("sql-error", error).into(),
                Ok(error) => Unsettled(error).into(),
                Err(error) => error,
            }),
            None => self.settle_apart(lane, &records, &outcomes).await,
        }
    }

    /// The records that shared the call with a cancelled one go back in their lines.
    async fn call_off(
        &self,
        work: Work,
        lane: &Lane,
        records: &[Claimed],
        mut notes: HashMap<RecordId, String>,
    ) -> Result<()> {
        let stragglers = work.stragglers.clone();
        drop(work);
        stragglers.close();
        stragglers.wait().await;
        let later = Outcome::Later(self.db.now() + AFTER_OUTAGE * 2);
        let outcomes =
            records.iter().map(|record| notes.remove(&record.ticket.id).map_or(later.clone(), Outcome::Cancelled));
        self.settle_apart(lane, records, &Vec::from_iter(outcomes)).await
    }

    /// The effect has happened elsewhere, so whatever goes wrong here, the outcome is kept and settled again.
    async fn settle_apart(&self, lane: &Lane, records: &[Claimed], outcomes: &[Outcome]) -> Result<()> {
        loop {
            match async { self.settle(Txn::begin(&self.db).await?, lane, records, outcomes).await }.await {
                Err(error) if !error.is::<Stale>() => self.note(lane.number, &error),
                other => return other,
            }
            sleep(AFTER_OUTAGE).await;
        }
    }

    async fn settle(&self, tx: Txn, lane: &Lane, records: &[Claimed], outcomes: &[Outcome]) -> Result<()> {
        settle(tx, lane, &self.node.name, records, outcomes).await?;
        match outcomes.last() {
            Some(Outcome::Failed(failure)) if failure.is_excused => self.note(lane.number, failure),
            Some(_) => self.node.troubles.clear(&Lane::title(&lane.queue, lane.number), self.db.now()),
            None => {}
        }
        Ok(())
    }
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
