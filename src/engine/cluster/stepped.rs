//! A node for a clock that stands still. It does one thing at a time, and always in the same order.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use anyhow::Result;
use tokio_util::sync::CancellationToken;

use super::{
    node::{common_tasks, free_keys_task, offer},
    nodes::Identity,
    tunings,
};
use crate::{
    engine::{
        PeriodicTask, TaskMemory, TaskState, USUAL_PAUSE, Workloads,
        cases::places,
        counters::tallies,
        records::bulk,
        schedules::{self, scheduler::Scheduler},
        workers::{
            dispatch::{next_due, release_due},
            worker::{Round, Worker},
        },
    },
    model::{QueueName, State, Time},
    store::Db,
};

pub struct SteppedNode {
    identity: Arc<Identity>,
    tasks: Vec<(Arc<dyn PeriodicTask>, TaskMemory)>,
    workers: Vec<Worker>,
    /// When the lanes that have records, and may not run them yet, are to be asked again.
    lanes_open: Vec<Time>,
    has_begun: bool,
}

impl SteppedNode {
    /// It is of every node type.
    pub async fn start(db: &Db, work: Workloads, timeout: Duration) -> Result<Self> {
        let tied = work.queues.iter().flat_map(|spec| &spec.node_types);
        let tied = tied.chain(work.schedules.iter().flat_map(|spec| &spec.node_types));
        let tied = tied.chain(work.tasks.iter().flat_map(|task| task.node_types()));
        let types = Vec::from_iter(BTreeSet::from_iter(tied.cloned()));
        let identity = Arc::new(Identity::register(db, types.clone(), offer(&work, &types), timeout).await?);
        let scheduler: Arc<dyn PeriodicTask> = Arc::new(Scheduler::start(&work, &identity, false).await?);
        let own = [scheduler, super::clock::task(db), free_keys_task(db, &work, &types)];
        let tasks = own.into_iter().chain(common_tasks(db, identity.id)).chain(work.tasks);
        let workers = work.queues.into_iter().map(|spec| Worker::new(&identity, spec)).collect();
        Ok(Self {
            identity,
            tasks: tasks.map(|task| (task, None)).collect(),
            workers,
            lanes_open: Vec::new(),
            has_begun: false,
        })
    }

    /// Whether it has ever settled.
    pub fn has_begun(&self) -> bool {
        self.has_begun
    }

    /// Does all that is due at the present time. False if there was nothing.
    pub async fn settle(&mut self) -> Result<bool> {
        let db = self.identity.db.clone();
        self.has_begun = true;
        self.identity.tunings.send_replace(tunings::expire(&db).await?);
        self.identity.beat(&db).await?;
        let mut has_worked = self.run_quick_work().await?;
        // The slow tasks see the system at rest, so no alert is raised for work that is about to be done. A listener
        // among them calls itself idle once its source is empty, so the queues are always looked at again.
        loop {
            self.identity.beat(&db).await?;
            if !(self.run_tasks(true).await | self.run_quick_work().await?) {
                return Ok(has_worked);
            }
            has_worked = true;
        }
    }

    async fn run_quick_work(&mut self) -> Result<bool> {
        let mut has_worked = false;
        while self.run_tasks(false).await | self.run_queues().await? {
            has_worked = true;
        }
        Ok(has_worked)
    }

    pub fn has_queue(&self, name: &QueueName) -> bool {
        self.workers.iter().any(|worker| worker.name == *name)
    }

    /// True if any of them did something. An error is a trouble, as on any node.
    async fn run_tasks(&mut self, are_slow: bool) -> bool {
        let mut has_worked = false;
        for (task, kept) in self.tasks.iter_mut().filter(|(task, _)| (task.pause() > USUAL_PAUSE) == are_slow) {
            match task.run(kept).await {
                Ok(state) => {
                    self.identity.troubles.clear(&task.name(), []);
                    has_worked |= state == TaskState::Busy;
                }
                Err(error) => self.identity.note_trouble(&task.name(), None, &error, Duration::MAX),
            }
        }
        has_worked
    }

    /// Each queue is emptied before the next, so the sizes of the batches make no difference to the order.
    async fn run_queues(&mut self) -> Result<bool> {
        let db = &self.identity.db;
        let mut tx = db.read().await?;
        let has_requeue = bulk::next_turn(&mut tx).await?.is_some_and(|time| time <= db.now());
        let has_delayed = next_due(&mut tx).await?.is_some_and(|time| time <= db.now());
        let mut ready = tallies::all(&mut tx).await?;
        drop(tx);
        if has_requeue {
            bulk::tend(db.clone()).await?;
        }
        if has_delayed {
            release_due(db).await?;
        }
        let mut has_worked = has_requeue || has_delayed;
        ready.retain(|tally| tally.state == State::Ready && tally.present > 0);
        self.lanes_open.clear();
        for worker in self.workers.iter().filter(|worker| ready.iter().any(|tally| tally.queue == worker.name)) {
            loop {
                match worker.round(&CancellationToken::new()).await? {
                    Round::Worked => has_worked = true,
                    Round::Idle(until) => break self.lanes_open.extend(until),
                }
            }
        }
        Ok(has_worked)
    }

    /// The times at which the engine has something to do. Some may have passed.
    pub async fn timers(&self) -> Result<Vec<Time>> {
        let mut tx = self.identity.db.read().await?;
        let mut timers = self.lanes_open.clone();
        timers.extend(next_due(&mut tx).await?);
        timers.extend(bulk::next_turn(&mut tx).await?);
        timers.extend(places::timed(&mut tx, Time(i64::MAX), 1).await?.into_iter().map(|(_, at)| at));
        timers.extend(schedules::stored(&mut tx).await?.into_iter().filter_map(|stored| stored.next_at));
        timers.extend(self.identity.tunings.borrow().0.iter().map(|tuning| tuning.until));
        Ok(timers)
    }
}
