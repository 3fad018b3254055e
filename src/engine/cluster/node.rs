//! One running engine.

use std::{
    sync::{Arc, Weak},
    time::Duration,
};

use anyhow::Result;
use tokio::{
    sync::{Mutex, watch},
    time::{sleep, timeout},
};

use super::{
    clock,
    heartbeat::keep_alive,
    idle, keys, log,
    nodes::{Identity, NodeOffer},
    supervisor::Supervisor,
    tunings,
};
use crate::{
    config::AfterFailure,
    engine::{
        PeriodicTask, QueueSpec, TaskState, USUAL_PAUSE, Workloads,
        counters::compaction::Compaction,
        records::{additions, bulk, outputs, overtaking},
        schedules::{runs, scheduler::Scheduler},
        serves, task_fn,
        workers::dispatch::{dispatch, release_after_cases},
    },
    model::{NodeId, Switch, Unloaded, span},
    store::{Db, Dialect, Signal},
};

const IDLE_CHECK: Duration = Duration::from_millis(50);
const PUBLISH_EVERY: Duration = Duration::from_millis(500);
const TURNS_BETWEEN_TIMES: u64 = 6;

pub struct RunningNode {
    identity: Arc<Identity>,
    scheduler: Arc<Scheduler>,
    /// The periodic tasks that no configuration changes.
    own: Vec<Arc<dyn PeriodicTask>>,
    supervisor: Arc<Mutex<Supervisor>>,
}

impl RunningNode {
    /// With `due_now_only`, no slot that comes after the start is fired, so that a brisk schedule lets the node end.
    pub async fn start(
        db: &Db,
        work: Workloads,
        types: Vec<String>,
        timeout: Duration,
        due_now_only: bool,
    ) -> Result<Self> {
        let clock = clock::task(db);
        clock.run(&mut None).await?;
        let offer = offer(&work, &types);
        let identity = Arc::new(Identity::register(db, types, offer, timeout).await?);
        let scheduler = Arc::new(Scheduler::start(&work, &identity, due_now_only).await?);
        let id = identity.id;
        let mut supervisor = Supervisor::default();
        supervisor.upkeep.spawn(dispatch(db.clone(), supervisor.workers.subscribe()));
        supervisor.upkeep.spawn(keep_alive(identity.clone(), db.reserved()?));
        supervisor.upkeep.spawn(publish(identity.clone()));
        let supervisor = Arc::new(Mutex::new(supervisor));
        let tuned = (identity.clone(), Arc::downgrade(&supervisor));
        let mut own: Vec<Arc<dyn PeriodicTask>> = vec![
            scheduler.clone(),
            clock,
            task_fn("requeues", USUAL_PAUSE, db, bulk::tend),
            task_fn("tuning", USUAL_PAUSE, db, move |_| follow_tunings(tuned.0.clone(), tuned.1.clone())),
        ];
        own.extend(common_tasks(db, id));
        if db.dialect() == Dialect::Postgres {
            own.push(Arc::new(Compaction(db.clone())));
        }
        let node = Self { identity, scheduler, own, supervisor };
        node.assign(work).await;
        tracing::info!("node {} has started", node.name());
        Ok(node)
    }

    /// Goes over to another configuration's work. After an error, nothing has changed.
    pub async fn reload(&self, work: Workloads) -> Result<()> {
        self.scheduler.reload(&work, &self.identity).await?;
        *self.identity.offer() = offer(&work, self.types());
        self.assign(work).await;
        Ok(())
    }

    async fn assign(&self, work: Workloads) {
        let mut supervisor = self.supervisor.lock().await;
        let here = |spec: QueueSpec| QueueSpec {
            threads: if serves(self.types(), &spec.node_types) { spec.threads } else { 0 },
            ..spec
        };
        let freed = free_keys_task(&self.identity.db, &work, self.types());
        supervisor.assign_queues(&self.identity, work.queues.into_iter().map(here).collect());
        let tasks = work.tasks.into_iter().filter(|task| serves(self.types(), task.node_types()));
        supervisor.assign_tasks(&self.identity, self.own.iter().cloned().chain([freed]).chain(tasks).collect());
        supervisor.retire().await;
        self.identity.db.signal_here(Signal::Changed);
    }

    /// Says at once what it runs, and how its file differs from that. If it cannot, the next heartbeat does.
    pub async fn report(&self, unloaded: Option<Unloaded>) {
        self.identity.offer().config.unloaded = unloaded;
        self.identity.beat(&self.identity.db).await.ok();
    }

    pub fn id(&self) -> NodeId {
        self.identity.id
    }

    pub fn name(&self) -> &str {
        &self.identity.name
    }

    pub fn types(&self) -> &[String] {
        &self.identity.types
    }

    /// How many records this node is working on.
    pub fn in_flight(&self) -> watch::Receiver<usize> {
        self.identity.in_flight.subscribe()
    }

    /// Returns when nothing is running or due on any node, and no periodic task has more to do.
    pub async fn until_idle(&self) {
        let mut last = None;
        loop {
            let supervisor = self.supervisor.lock().await;
            let queues: Vec<_> =
                supervisor.workers.borrow().iter().map(|worker| worker.spec.borrow().clone()).collect();
            let supervised = supervisor.supervised.clone();
            drop(supervisor);
            let at_rest = async || idle::at_rest(&self.identity.db, self.id(), &queues).await.ok().flatten();
            let rest = at_rest().await;
            let mut quiet = rest.is_some();
            for slot in supervised {
                quiet = quiet && slot.run().await.is_some_and(|state| state != TaskState::Busy);
            }
            // A periodic task may have found nothing to do only because it had just queued records by itself.
            if quiet && rest == last && rest == at_rest().await {
                return;
            }
            last = rest.filter(|_| quiet);
            if !quiet {
                sleep(IDLE_CHECK).await;
            }
        }
    }

    /// Claims no more, gives the work in flight `drain` to finish, and drops the rest. The heartbeat goes on.
    pub async fn stop_working(&self, drain: Duration) {
        let mut supervisor = self.supervisor.lock().await;
        if !supervisor.stop.is_cancelled() {
            tracing::info!("node {} is stopping; what is running has {} to finish", self.name(), span(drain));
        }
        supervisor.stop.cancel();
        supervisor.retire().await;
        timeout(drain, async { while supervisor.threads.join_next().await.is_some() {} }).await.ok();
        supervisor.threads.shutdown().await;
    }

    /// Stops working, and hands back what was not finished.
    pub async fn shut_down(&self, drain: Duration) -> Result<()> {
        self.stop_working(drain).await;
        self.supervisor.lock().await.upkeep.shutdown().await;
        self.identity.leave().await?;
        tracing::info!("node {} has stopped", self.name());
        self.identity.times.save(&self.identity.db).await;
        log::save(&self.identity.db, self.name()).await;
        Ok(())
    }
}

/// Stores what other hosts may want to see of this node. It goes on while the node drains, and no work waits for it.
async fn publish(node: Arc<Identity>) {
    for turn in 1_u64.. {
        sleep(PUBLISH_EVERY).await;
        outputs::publish(&node.db).await;
        log::save(&node.db, &node.name).await;
        if turn % TURNS_BETWEEN_TIMES == 0 {
            node.times.save(&node.db).await;
        }
    }
}

async fn follow_tunings(node: Arc<Identity>, supervisor: Weak<Mutex<Supervisor>>) -> Result<TaskState> {
    let current = tunings::expire(&node.db).await?;
    let state = if current.0.is_empty() { TaskState::Asleep } else { TaskState::Idle };
    let has_changed = *node.tunings.borrow() != current;
    if has_changed && let Some(supervisor) = supervisor.upgrade() {
        let mut supervisor = supervisor.lock().await;
        node.tunings.send_replace(current);
        supervisor.retune();
    }
    Ok(state)
}

/// The periodic tasks of the engine that a `SteppedNode` runs as they are.
pub(super) fn common_tasks(db: &Db, node: NodeId) -> [Arc<dyn PeriodicTask>; 4] {
    [
        task_fn("large additions", USUAL_PAUSE, db, additions::finish_abandoned),
        task_fn("records that wait for a case", USUAL_PAUSE, db, release_after_cases),
        task_fn("looking after the key", USUAL_PAUSE, db, move |db| keys::watch(db, node)),
        task_fn("timing runs", USUAL_PAUSE, db, runs::note_ends),
    ]
}

pub(super) fn free_keys_task(db: &Db, work: &Workloads, types: &[String]) -> Arc<dyn PeriodicTask> {
    let goes_on = |spec: &&QueueSpec| {
        let continues = spec.policy.as_ref().is_some_and(|policy| policy.after_failure == AfterFailure::Continue);
        continues && serves(types, &spec.node_types)
    };
    let queues = Vec::from_iter(work.queues.iter().filter(goes_on).map(|spec| spec.name.clone()));
    task_fn("keys that failures no longer hold", USUAL_PAUSE, db, move |db| overtaking::free_keys(db, queues.clone()))
}

pub(super) fn offer(work: &Workloads, types: &[String]) -> NodeOffer {
    let queues = work.queues.iter().filter(|spec| serves(types, &spec.node_types));
    let schedules = work.schedules.iter().filter(|spec| serves(types, &spec.node_types));
    let schedules = schedules.map(|spec| Switch::Schedule(spec.name.clone()).to_string());
    let tasks = work.tasks.iter().filter(|task| serves(types, task.node_types())).map(|task| task.name());
    NodeOffer {
        queues: queues.map(|spec| spec.name.clone()).collect(),
        tasks: schedules.chain(tasks).collect(),
        config: work.config.clone(),
    }
}
