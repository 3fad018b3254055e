//! A queue's threads, which go from lane to lane and rest when there is nothing to do.

use std::{
    collections::HashMap,
    sync::{
        Arc, Mutex, Weak,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use anyhow::Result;
use tokio::{
    sync::{Notify, RwLock, watch},
    time::timeout,
};
use tokio_util::sync::CancellationToken;

use super::{
    claim::Claim,
    memory::{self, Reservation},
    settle::{Claims, MAX_CRASHES},
    turn::{AFTER_OUTAGE, LaneState, SharedClaim, TROUBLE_LASTS, Turn},
};
use crate::{
    engine::{Lane, Lanes, QueueSpec, cluster::nodes::Identity, limits::Permits},
    model::{QueueName, Time, locked},
};

/// Of the records that have been in this many crashes, a node runs one at a time, whatever their queues.
const LONE_CRASHES: u32 = 3;
/// After this a thread looks again at a lane that had all the threads it may have.
const LANE_IS_FULL: Duration = Duration::from_secs(1);

/// Shared by all threads of one queue on one node.
pub(in crate::engine) struct Worker {
    node: Arc<Identity>,
    pub name: QueueName,
    pub spec: watch::Sender<QueueSpec>,
    pub wake: Notify,
    /// Held exclusively while a suspect runs.
    company: RwLock<()>,
    /// What a record of the last claim weighed on average.
    usual_weight: AtomicUsize,
    /// By the address of the definition, which a reload changes, and the lane's number.
    shared: Mutex<HashMap<(usize, i64), Weak<LaneState>>>,
    /// Those of the last round, so that they last from one to the next.
    recent: Mutex<Vec<Arc<LaneState>>>,
    permits: Arc<Permits>,
}

pub(in crate::engine) enum Round {
    Worked,
    Idle(Option<Time>),
}

impl Worker {
    pub fn new(node: &Arc<Identity>, spec: QueueSpec) -> Self {
        Self {
            node: node.clone(),
            name: spec.name.clone(),
            permits: Permits::new(&node.db, spec.name.as_str(), node.timeout),
            spec: watch::Sender::new(spec),
            wake: Notify::new(),
            company: RwLock::new(()),
            usual_weight: 1.into(),
            shared: Mutex::default(),
            recent: Mutex::default(),
        }
    }

    /// As configured or tuned; none where the node does not serve the queue.
    fn usual_threads(&self) -> usize {
        let spec = self.spec.borrow();
        let is_tunable = spec.threads > 0 && spec.policy.is_some();
        let tuned = self.node.tunings.borrow().of(&self.name, 0).and_then(|tuning| tuning.threads);
        tuned.filter(|_| is_tunable).unwrap_or(spec.threads)
    }

    /// One of its lanes may have been given more than the queue has.
    pub fn threads(&self) -> usize {
        match self.usual_threads() {
            0 => 0,
            usual => usual.max(self.node.tunings.borrow().most_threads(&self.name)),
        }
    }

    /// Thread `number` rests while the queue has no more threads than that.
    pub async fn run(self: Arc<Self>, number: usize, stop: CancellationToken) {
        let mut spec = self.spec.subscribe();
        while !stop.is_cancelled() {
            spec.mark_unchanged();
            if number >= self.threads() {
                stop.run_until_cancelled(spec.changed()).await;
                continue;
            }
            let pause = match self.round(&stop).await {
                Ok(Round::Worked) => continue,
                Ok(Round::Idle(until)) => until.map_or(Duration::MAX, |until| until.since(self.node.db.now())),
                Err(error) => {
                    self.node.note_trouble(&Lane::title(&self.name, 0), None, &error, TROUBLE_LASTS);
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
    pub async fn round(&self, stop: &CancellationToken) -> Result<Round> {
        let assigned = self.spec.subscribe();
        let permits = self.spec.borrow().permits.clone();
        let _permit = match &permits {
            Some(permits) => Some(permits.acquire().await?),
            None => None,
        };
        let mut round = Round::Idle(None);
        let lanes = assigned.borrow().lanes.clone();
        let tunings = self.node.tunings.borrow().clone();
        let due = lanes.lanes(self.node.id, &tunings).await?;
        let states = Vec::from_iter(due.iter().map(|lane| self.shared(&lanes, lane.number)));
        locked(&self.recent).clone_from(&states);
        for (lane, shared) in due.iter().zip(states) {
            if stop.is_cancelled() || assigned.has_changed()? {
                break;
            }
            let apis = assigned.borrow().apis.clone();
            let stays = due.len() == 1 && lane.number == 0 && permits.is_none();
            let goes_on = &|| {
                let is_called_away = stop.is_cancelled() || assigned.has_changed().unwrap_or(true);
                // A suspect may be waiting to run alone.
                stays && lane.handler.batch_size() == 1 && !is_called_away && self.company.try_read().is_ok()
            };
            let tuned = tunings.of(&self.name, lane.number).and_then(|tuning| tuning.threads);
            let allowed = if lane.number == 0 { usize::MAX } else { tuned.unwrap_or(self.usual_threads()) };
            let turn = match shared.threads.fetch_add(1, Relaxed) < allowed {
                true => {
                    let turn = Turn {
                        node: &self.node,
                        lane,
                        apis,
                        shared: shared.clone(),
                        permits: &self.permits,
                        goes_on,
                        next: None,
                    };
                    self.take(turn, stop).await
                }
                false => Round::Idle(Some(self.node.db.now() + LANE_IS_FULL)),
            };
            shared.threads.fetch_sub(1, Relaxed);
            round = match (round, turn) {
                (Round::Idle(a), Round::Idle(b)) => Round::Idle(a.into_iter().chain(b).min()),
                _ => Round::Worked,
            };
        }
        Ok(round)
    }

    fn shared(&self, lanes: &Arc<dyn Lanes>, lane: i64) -> Arc<LaneState> {
        let mut all = locked(&self.shared);
        all.retain(|_, shared| shared.strong_count() > 0);
        let known = all.entry((Arc::as_ptr(lanes).addr(), lane)).or_default();
        let shared = known.upgrade().unwrap_or_else(|| LaneState::new(self.node.db.dialect()).into());
        *known = Arc::downgrade(&shared);
        shared
    }

    /// A claim that turns out too heavy is rolled back, so it asks for a little less than is likely to fit.
    fn batch_size(&self, lane: &Lane) -> usize {
        let likely = memory::room() / 8 * 7 / self.usual_weight.load(Relaxed).max(1);
        lane.handler.batch_size().min(likely.max(1))
    }

    async fn take(&self, mut turn: Turn<'_>, stop: &CancellationToken) -> Round {
        let max = self.batch_size(turn.lane);
        let mut company = Some(self.company.read().await);
        let mut alone = None;
        let mut _alone_on_node = None;
        let mut taken = turn.take(max).await;
        loop {
            let mut reserved = Reservation::default();
            match taken.0 {
                Claim::Suspect(crashes) => {
                    drop(company.take());
                    if (LONE_CRASHES..MAX_CRASHES).contains(&crashes) {
                        let why = "its next record has been in crashes, and waits for another such record to end";
                        let Some(guard) = turn.wait(why, stop, self.node.suspect.lock()).await else {
                            return Round::Idle(Some(self.node.db.now()));
                        };
                        _alone_on_node = Some(guard);
                    }
                    alone = Some(self.company.write().await);
                }
                Claim::Heavy(weight) => {
                    drop(taken);
                    let why = "its next record is large, and waits for the memory that other records hold";
                    let Some(enough) = turn.wait(why, stop, memory::reserve(weight)).await else {
                        return Round::Idle(Some(self.node.db.now()));
                    };
                    reserved = enough;
                }
                _ => break,
            }
            taken = turn.claim(1, alone.is_some(), reserved).await;
        }
        loop {
            let round = self.work(&mut turn, taken, max).await;
            let Some(next) = turn.next.take() else { return round };
            taken = next;
        }
    }

    async fn work(&self, turn: &mut Turn<'_>, (claimed, held): SharedClaim, max: usize) -> Round {
        let records = match claimed {
            Claim::Records(records) => records,
            Claim::NotBefore(time) => return Round::Idle(Some(time)),
            Claim::Empty | Claim::Suspect(_) | Claim::Heavy(_) => return Round::Idle(None),
        };
        let weight: usize = records.iter().map(|record| record.ticket.weight).sum();
        self.usual_weight.store(weight / records.len().max(1), Relaxed);
        let is_full = records.len() == max || records.iter().any(|record| record.reached.is_some());
        // There may be more, for another thread.
        if self.threads() > 1 && (is_full || weight > memory::room() || turn.lane.number != 0) {
            self.wake.notify_one();
        }
        self.node.in_flight.send_modify(|count| *count += records.len());
        let worked = turn.work(&records).await;
        self.node.in_flight.send_modify(|count| *count -= records.len());
        let Err(error) = worked else { return Round::Worked };
        let only = Some(records.iter().map(|record| record.ticket.id).collect());
        turn.give_up(&error, Claims { only, ..Claims::one(held.number) }).await;
        Round::Idle(Some(self.node.db.now() + AFTER_OUTAGE))
    }
}
