//! One thread's turn at one lane: claim, handle, settle.

use std::{borrow::Cow, collections::BTreeSet, panic::AssertUnwindSafe, sync::Arc, time::Duration};

use anyhow::Result;
use futures_util::FutureExt;
use tokio::time::{sleep, timeout};

use super::{
    Claimed, Desks, Failure, Lane, Outcome, Stale, Txn, Work,
    cancel::{self, Looks, Notes},
    claim::{Claim, claim, with_payloads},
    line,
    nodes::{HeldClaim, Identity},
    settle::{CRASHED, Claims, MOST_CRASHES, hand_back, settle},
    sharing::Errand,
};
use crate::store::{Db, StoreError};

pub(super) const AFTER_OUTAGE: Duration = Duration::from_millis(500);
/// A lane that has had nothing to try for this long is no longer in trouble.
pub(super) const TROUBLE_LASTS: Duration = Duration::from_secs(60);
/// Lets a handler that keeps to its time-out report it first.
const GRACE: Duration = Duration::from_millis(500);

/// The claim is ours for as long as any thread has this.
pub(super) type Taken = (Claim, Arc<HeldClaim>);
type Handled = (Vec<Claimed>, Vec<Outcome>);

/// What the threads at one lane do together.
#[derive(Default)]
pub(super) struct Shared {
    claims: Errand<(), Taken>,
    settlings: Errand<Handled, ()>,
    looks: Looks,
}

pub(super) struct Turn<'a> {
    pub db: &'a Db,
    pub node: &'a Arc<Identity>,
    pub lane: &'a Lane,
    pub desks: Option<Desks>,
    pub shared: Arc<Shared>,
}

impl Turn<'_> {
    fn note(&self, error: &dyn std::fmt::Display) {
        let title = Lane::title(&self.lane.queue, self.lane.number);
        self.node.troubles.note(&title, &format!("{error:#}"), self.db.now(), TROUBLE_LASTS);
    }

    /// Threads that take one record each share their claim.
    pub async fn take(&self, most: usize) -> Taken {
        if most > 1 {
            return self.claim(most, false).await;
        }
        let taken = self.shared.claims.ask((), |threads| self.claim_one_each(threads.len())).await;
        taken.unwrap_or_else(|| (Claim::Empty, self.node.hold_claim().into()))
    }

    async fn claim_one_each(&self, threads: usize) -> Vec<Taken> {
        match self.claim(threads, false).await {
            (Claim::Records(all), held) => {
                all.into_iter().map(|one| (Claim::Records(vec![one]), held.clone())).collect()
            }
            nothing => vec![nothing; threads],
        }
    }

    pub async fn claim(&self, most: usize, alone: bool) -> Taken {
        let held = Arc::new(self.node.hold_claim());
        match claim(self.db, self.lane, held.1, most, alone).await {
            Ok(claimed) => (claimed, held),
            Err(error) => {
                // Even a claim that seemed to fail may have committed.
                self.give_up(&error, Claims::of(held.1..=held.1)).await;
                (Claim::NotBefore(self.db.now() + AFTER_OUTAGE), held)
            }
        }
    }

    pub async fn give_up(&self, error: &anyhow::Error, claims: Claims) {
        self.note(error);
        while let Err(error) = hand_back(self.db, &self.lane.queue, &claims).await {
            self.note(&error);
            sleep(AFTER_OUTAGE).await;
        }
    }

    /// One record's failure is its own: a batch that fails as a whole is tried again record by record.
    pub async fn work(&self, records: &[Claimed]) -> Result<()> {
        let all = [records, &self.followers(records).await?].concat();
        if all.len() > 1 && self.attempt(&all).await?.is_none() {
            return Ok(());
        }
        for record in records.chunks(1) {
            if let Some(failure) = self.attempt(record).await? {
                self.settle_apart(record, &[Outcome::Failed(failure)]).await?;
            }
        }
        Ok(())
    }

    /// After a crash there are none, since it may have been a follower's doing, and only a claim leaves a trace.
    async fn followers(&self, claimed: &[Claimed]) -> Result<Vec<Claimed>> {
        let keys: BTreeSet<_> = claimed.iter().filter_map(|record| record.ticket.line()).collect();
        let has_crashed = claimed.iter().any(|record| record.ticket.crashes > 0);
        let most = self.lane.handler.followers(claimed);
        if most == 0 || keys.is_empty() || has_crashed || self.lane.policy.is_throttled() {
            return Ok(Vec::new());
        }
        let mut tx = self.db.read().await?;
        let tickets = line::followers(&mut tx, &self.lane.queue, &keys, most).await?;
        with_payloads(&mut tx, tickets).await
    }

    /// Handles and settles; or rolls back, and gives the failure for which the records are to blame.
    async fn attempt(&self, records: &[Claimed]) -> Result<Option<Failure>> {
        if records.iter().any(|record| record.ticket.crashes >= MOST_CRASHES) {
            let error = format!("its node died {MOST_CRASHES} times while it ran");
            return Ok(Some(Failure::new(CRASHED, error).for_good()));
        }
        match self.handle_and_settle(records).await {
            Ok(()) => Ok(None),
            Err(error) if error.is::<Stale>() || error.is::<Unsettled>() => Err(error),
            Err(error) if error.downcast_ref::<StoreError>().is_some_and(|error| !error.is_the_values()) => Err(error),
            Err(error) => {
                Ok(Some(error.downcast().unwrap_or_else(|error| Failure::new("handler-error", format!("{error:#}")))))
            }
        }
    }

    async fn handle_and_settle(&self, claimed: &[Claimed]) -> Result<()> {
        let lane = self.lane;
        let mut work = Work::new(self.db, lane.policy.timeout, claimed);
        work.desks.clone_from(&self.desks);
        let called = tokio::select! {
            biased;
            outcomes = call(lane, &mut work, claimed) => Ok(outcomes?),
            notes = cancel::asked_for(self.db, &self.shared.looks, claimed) => Err(notes),
        };
        let outcomes = match called {
            Ok(outcomes) => outcomes,
            Err(notes) => return self.call_off(work, claimed, notes).await,
        };
        // A follower that got no answer has nothing to hand back.
        let kept = claimed.partition_point(|record| !record.is_follower()).max(outcomes.len());
        let mut records = Cow::from(claimed.get(..kept).unwrap_or(claimed));
        if !work.results.is_empty() {
            records
                .to_mut()
                .iter_mut()
                .for_each(|record| record.ticket.result = work.results.remove(&record.ticket.id));
        }
        match work.tx {
            Some(tx) => self.settle(tx, &records, &outcomes).await.map_err(|error| match error.downcast() {
                Ok(error) if StoreError::is_deferred_key(&error) => Failure::new("sql-error", error).into(),
                Ok(error) => Unsettled(error).into(),
                Err(error) => error,
            }),
            None => self.settle_apart(&records, &outcomes).await,
        }
    }

    /// The records that shared the call with a cancelled one go back in their lines.
    async fn call_off(&self, work: Work, records: &[Claimed], mut notes: Notes) -> Result<()> {
        let stragglers = work.stragglers.clone();
        drop(work);
        stragglers.close();
        stragglers.wait().await;
        let later = Outcome::Later(self.db.now() + AFTER_OUTAGE * 2);
        let records = &records[..records.partition_point(|record| !record.is_follower())];
        let outcomes =
            records.iter().map(|record| notes.remove(&record.ticket.id).map_or(later.clone(), Outcome::Cancelled));
        self.settle_apart(records, &Vec::from_iter(outcomes)).await
    }

    /// The effect has happened elsewhere, so whatever goes wrong here, the outcome is kept and settled again.
    async fn settle_apart(&self, records: &[Claimed], outcomes: &[Outcome]) -> Result<()> {
        if records.len() == outcomes.len() {
            let own = (records.to_vec(), outcomes.to_vec());
            if self.shared.settlings.ask(own, |all| self.settle_together(all)).await.is_some() {
                return Ok(());
            }
        }
        loop {
            match self.settle_anew(records, outcomes).await {
                Err(error) if !error.is::<Stale>() => self.note(&error),
                other => return other,
            }
            sleep(AFTER_OUTAGE).await;
        }
    }

    /// If it fails, nobody is answered, and each thread settles its own.
    async fn settle_together(&self, all: Vec<Handled>) -> Vec<()> {
        let (records, outcomes): (Vec<_>, Vec<_>) = all.into_iter().unzip();
        let settled = self.settle_anew(&records.concat(), &outcomes.concat()).await;
        settled.map_or(Vec::new(), |()| vec![(); records.len()])
    }

    async fn settle_anew(&self, records: &[Claimed], outcomes: &[Outcome]) -> Result<()> {
        self.settle(Txn::begin(self.db).await?, records, outcomes).await
    }

    async fn settle(&self, tx: Txn, records: &[Claimed], outcomes: &[Outcome]) -> Result<()> {
        let lane = self.lane;
        settle(tx, lane, &self.node.name, records, outcomes).await?;
        match outcomes.last() {
            Some(Outcome::Failed(failure)) if failure.is_excused => self.note(failure),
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
