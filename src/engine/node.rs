//! One running engine.

use std::{collections::BTreeMap, pin::pin, sync::Arc, time::Duration};

use anyhow::Result;
use futures_util::FutureExt;
use tokio::{
    sync::{Mutex, watch},
    task::JoinSet,
    time::{sleep, timeout},
};
use tokio_util::sync::CancellationToken;

use super::{
    Duty, DutyState, QueueSpec,
    additions::Additions,
    clock::ClockWatch,
    dispatch::{AfterCases, dispatch},
    duty::SLEEP,
    idle,
    nodes::{BEATS, Identity, Offer, Streak},
    orders::Orders,
    schedules::{Roster, ScheduleSpec, Scheduler},
    worker::Worker,
};
use crate::{
    model::{Fingerprint, Time, span},
    store::{Db, Hold, Signal, is_outage},
};

const BUSY_PAUSE: Duration = Duration::from_millis(20);
const IDLE_CHECK: Duration = Duration::from_millis(50);

/// Everything that a node is to run.
#[derive(Default)]
pub struct Workloads {
    pub queues: Vec<QueueSpec>,
    pub schedules: Vec<ScheduleSpec>,
    pub duties: Vec<Arc<dyn Duty>>,
    pub definitions: BTreeMap<String, Fingerprint>,
    pub roster: Option<Roster>,
}

impl Workloads {
    pub fn add(&mut self, other: Workloads) {
        self.queues.extend(other.queues);
        self.schedules.extend(other.schedules);
        self.duties.extend(other.duties);
        self.definitions.extend(other.definitions);
    }
}

pub struct Node {
    db: Db,
    identity: Arc<Identity>,
    queues: Vec<QueueSpec>,
    /// The lock keeps a duty from running twice at once on this node.
    duties: Vec<Arc<Mutex<Arc<dyn Duty>>>>,
    in_flight: watch::Receiver<usize>,
    stop: CancellationToken,
    workers: JoinSet<()>,
    upkeep: JoinSet<()>,
}

impl Node {
    /// With `due_now_only`, no slot that comes after the start is fired, so that a brisk schedule lets the node end.
    pub async fn start(
        db: &Db,
        work: Workloads,
        types: Vec<String>,
        timeout: Duration,
        due_now_only: bool,
    ) -> Result<Self> {
        let offer = Offer {
            queues: work.queues.iter().filter(|spec| spec.threads > 0).map(|spec| spec.name.clone()).collect(),
            schedules: work.schedules.iter().map(|spec| spec.name.clone()).collect(),
            definitions: work.definitions,
        };
        let clock = ClockWatch::new(db);
        clock.run().await?;
        let identity = Arc::new(Identity::register(db, types, offer, timeout).await?);
        let scheduler = Scheduler::start(db, work.schedules, work.roster, identity.id, due_now_only).await?;
        let own: [Arc<dyn Duty>; 5] = [
            Arc::new(scheduler),
            Arc::new(clock),
            Arc::new(Orders(db.clone())),
            Arc::new(Additions(db.clone())),
            Arc::new(AfterCases(db.clone())),
        ];
        let duties: Vec<_> = own.into_iter().chain(work.duties).map(|duty| Arc::new(Mutex::new(duty))).collect();

        let (count, in_flight) = watch::channel(0);
        let (stop, mut workers, mut upkeep) = (CancellationToken::new(), JoinSet::new(), JoinSet::new());
        let queues = work.queues.iter().map(|spec| Arc::new(Worker::new(db, &identity, spec.clone(), count.clone())));
        let queues: Vec<_> = queues.collect();
        for worker in queues.iter().flat_map(|worker| std::iter::repeat_n(worker, worker.spec.threads)) {
            workers.spawn(worker.clone().run(stop.clone()));
        }
        for duty in &duties {
            upkeep.spawn(
                stop.clone().run_until_cancelled_owned(repeat(duty.clone(), db.clone(), identity.clone())).map(drop),
            );
        }
        upkeep.spawn(dispatch(db.clone(), queues));
        upkeep.spawn(keep_alive(db.clone(), db.reserved()?, identity.clone(), timeout));
        tracing::info!("node {} has started", identity.name);
        Ok(Self { db: db.clone(), identity, queues: work.queues, duties, in_flight, stop, workers, upkeep })
    }

    pub fn name(&self) -> &str {
        &self.identity.name
    }

    /// How many records this node is working on.
    pub fn in_flight(&self) -> watch::Receiver<usize> {
        self.in_flight.clone()
    }

    /// Returns when nothing is running or due on any node, and no duty has more to do.
    pub async fn until_idle(&self) {
        let mut last = None;
        loop {
            let rest = idle::at_rest(&self.db, self.identity.id, &self.queues).await.ok().flatten();
            let mut quiet = rest.is_some();
            for duty in &self.duties {
                quiet =
                    quiet && run(duty, &self.db, &self.identity).await.is_some_and(|state| state != DutyState::Busy);
            }
            if quiet && rest == last {
                return;
            }
            last = rest.filter(|_| quiet);
            if !quiet {
                sleep(IDLE_CHECK).await;
            }
        }
    }

    /// Claims no more, gives the work in flight `drain` to finish, and drops the rest. The heartbeat goes on.
    pub async fn stop_working(&mut self, drain: Duration) {
        if !self.stop.is_cancelled() {
            tracing::info!("node {} is stopping", self.identity.name);
        }
        self.stop.cancel();
        timeout(drain, async { while self.workers.join_next().await.is_some() {} }).await.ok();
        self.workers.shutdown().await;
    }

    /// Stops working, and hands back what was not finished.
    pub async fn shut_down(mut self, drain: Duration) -> Result<()> {
        self.stop_working(drain).await;
        self.upkeep.shutdown().await;
        self.identity.leave(&self.db).await?;
        tracing::info!("node {} has stopped", self.identity.name);
        Ok(())
    }
}

async fn repeat(duty: Arc<Mutex<Arc<dyn Duty>>>, db: Db, node: Arc<Identity>) {
    let pause = duty.lock().await.pause();
    loop {
        let mut signals = db.signals();
        let state = run(&duty, &db, &node).await;
        sleep(if state == Some(DutyState::Busy) { BUSY_PAUSE } else { pause }).await;
        if state == Some(DutyState::Asleep) {
            let change = async { while let Ok(Signal::Ready(_)) = signals.recv().await {} };
            timeout(SLEEP.saturating_sub(pause), change).await.ok();
        }
    }
}

/// `None` during an outage. Any other error, or a panic, is a trouble and must not keep `--until-idle` waiting.
async fn run(duty: &Mutex<Arc<dyn Duty>>, db: &Db, node: &Identity) -> Option<DutyState> {
    let (duty, started) = (duty.lock().await, db.now());
    let note = |error: &str| node.troubles.note(&duty.name(), error, db.now(), Duration::MAX);
    let mut running = pin!(std::panic::AssertUnwindSafe(duty.run()).catch_unwind());
    let ended = loop {
        match timeout(node.timeout, &mut running).await {
            Ok(ended) => break ended.unwrap_or_else(|_| Err(anyhow::anyhow!("it panicked; the log says where"))),
            Err(_) => note(&format!("it has not ended in {}", span(db.now().since(started)))),
        }
    };
    match ended {
        Ok(state) => {
            node.troubles.clear(&duty.name(), db.now());
            Some(state)
        }
        Err(error) => {
            note(&format!("{error:#}"));
            (!is_outage(&error)).then_some(DutyState::Idle)
        }
    }
}

/// Judging can wait for locks, so it runs beside the beats and never delays them.
async fn keep_alive(db: Db, reserved: Db, node: Arc<Identity>, node_timeout: Duration) {
    let (beats, mut beaten) = watch::channel(Default::default());
    let beat = async {
        let mut streak = Streak::default();
        loop {
            let since = db.now();
            let mut beat = pin!(beat_at_last(&node, &reserved, node_timeout));
            let now = match timeout(node_timeout / BEATS, &mut beat).await {
                Ok(now) => now,
                Err(_) => {
                    let _sign = db.announce(Hold::Locked, since);
                    beat.await
                }
            };
            beats.send_replace((streak.beat(now, node_timeout), now));
            sleep(node_timeout / BEATS).await;
        }
    };
    let judge = async {
        while beaten.changed().await.is_ok() {
            let (steady_since, last_beat) = *beaten.borrow_and_update();
            if let Err(error) = node.judge(&db, steady_since, last_beat).await {
                node.troubles.note("looking for dead nodes", &format!("{error:#}"), db.now(), node_timeout);
            }
        }
    };
    tokio::join!(beat, judge);
}

async fn beat_at_last(node: &Identity, db: &Db, node_timeout: Duration) -> Time {
    loop {
        match timeout(node_timeout.max(Duration::from_secs(5)), node.beat(db)).await {
            Ok(Ok(now)) => return now,
            Ok(Err(error)) => tracing::warn!("a heartbeat failed: {error}"),
            Err(_) => tracing::warn!("a heartbeat got no answer"),
        }
        sleep(node_timeout / BEATS).await;
    }
}
