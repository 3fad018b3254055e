//! A node's workers and periodic tasks. Each looks up its definition before every turn, so a new configuration ends
//! nothing that is running and restarts nothing.

use std::{pin::pin, sync::Arc, time::Duration};

use futures_util::FutureExt;
use tokio::{
    sync::{Mutex, watch},
    task::JoinSet,
    time::{sleep, timeout},
};
use tokio_util::sync::CancellationToken;

use super::{nodes::Identity, task::SLEEP};
use crate::{
    engine::{PeriodicTask, QueueSpec, TaskMemory, TaskState, workers::worker::Worker},
    model::span,
    store::{Signal, is_outage},
};

const BUSY_PAUSE: Duration = Duration::from_millis(20);
const LAST_TURN: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(super) struct Supervisor {
    pub stop: CancellationToken,
    pub workers: watch::Sender<Vec<Arc<Worker>>>,
    /// How many threads have been started for each of the workers.
    started: Vec<usize>,
    pub supervised: Vec<Arc<SupervisedTask>>,
    pub threads: JoinSet<()>,
    pub upkeep: JoinSet<()>,
}

impl Supervisor {
    /// A queue that is not among these keeps its worker, with no thread at work, in case it comes back.
    pub fn assign_queues(&mut self, node: &Arc<Identity>, mut specs: Vec<QueueSpec>) {
        let mut workers = self.workers.borrow().clone();
        for worker in &workers {
            match specs.iter().position(|spec| spec.name == worker.name) {
                Some(at) => drop(worker.spec.send_replace(specs.remove(at))),
                None => worker.spec.send_modify(|spec| spec.threads = 0),
            }
        }
        workers.extend(specs.into_iter().map(|spec| Arc::new(Worker::new(node, spec))));
        self.started.resize(workers.len(), 0);
        self.workers.send_replace(workers);
        self.start_threads();
    }

    /// Has every thread look at the node's tunings again.
    pub fn retune(&mut self) {
        self.workers.borrow().iter().for_each(|worker| worker.spec.send_modify(|_| ()));
        self.start_threads();
    }

    fn start_threads(&mut self) {
        for (worker, started) in self.workers.borrow().iter().zip(&mut self.started) {
            while *started < worker.threads() {
                self.threads.spawn(worker.clone().run(*started, self.stop.clone()));
                *started += 1;
            }
        }
    }

    /// Waits a little for the last turns of the periodic tasks that are gone, and drops what they have kept.
    pub async fn retire(&self) {
        for slot in self.supervised.iter().filter(|slot| self.stop.is_cancelled() || slot.task.borrow().is_none()) {
            timeout(LAST_TURN, slot.running.lock()).await.map(|mut kept| *kept = None).ok();
        }
    }

    pub fn assign_tasks(&mut self, node: &Arc<Identity>, mut tasks: Vec<Arc<dyn PeriodicTask>>) {
        for slot in &self.supervised {
            slot.task.send_replace(tasks.iter().position(|task| task.name() == slot.name).map(|at| tasks.remove(at)));
        }
        for task in tasks {
            let slot = Arc::new(SupervisedTask {
                name: task.name(),
                task: watch::Sender::new(Some(task)),
                running: Mutex::new(None),
                node: node.clone(),
            });
            self.upkeep.spawn(self.stop.clone().run_until_cancelled_owned(slot.clone().repeat()).map(drop));
            self.supervised.push(slot);
        }
    }
}

/// Runs whichever periodic task has this name in the present configuration.
pub(super) struct SupervisedTask {
    name: String,
    task: watch::Sender<Option<Arc<dyn PeriodicTask>>>,
    /// Keeps it from running twice at once on this node.
    running: Mutex<TaskMemory>,
    node: Arc<Identity>,
}

impl SupervisedTask {
    async fn repeat(self: Arc<Self>) {
        let mut assigned = self.task.subscribe();
        loop {
            let pause = assigned.borrow_and_update().as_ref().map_or(Duration::MAX, |task| task.pause());
            let mut signals = self.node.db.signals();
            let state = self.run().await;
            let rest = async {
                sleep(if state == Some(TaskState::Busy) { BUSY_PAUSE.min(pause) } else { pause }).await;
                if state == Some(TaskState::Asleep) {
                    let change = async { while let Ok(Signal::Ready(_)) = signals.recv().await {} };
                    timeout(SLEEP.saturating_sub(pause), change).await.ok();
                }
            };
            tokio::select! {
                () = rest => {}
                _ = assigned.changed() => {}
            }
        }
    }

    /// `None` during an outage. Any other error, or a panic, is a trouble and must not keep `--until-idle` waiting.
    pub async fn run(&self) -> Option<TaskState> {
        let mut kept = self.running.lock().await;
        let Self { name, node, .. } = self;
        let task = self.task.borrow().clone();
        let started = node.db.now();
        let note = |error: &str| node.note_trouble(name, None, &error, Duration::MAX);
        let run = async {
            if let Some(task) = task {
                task.run(&mut kept).await
            } else {
                *kept = None;
                Ok(TaskState::Idle)
            }
        };
        let mut run = pin!(std::panic::AssertUnwindSafe(run).catch_unwind());
        let ended = loop {
            match timeout(node.timeout, &mut run).await {
                Ok(ended) => break ended.unwrap_or_else(|_| Err(anyhow::anyhow!("it panicked; the log says where"))),
                Err(_) => note(&format!("it has not ended in {}", span(node.db.now().since(started)))),
            }
        };
        match ended {
            Ok(state) => {
                node.troubles.clear(name, []);
                Some(state)
            }
            Err(error) => {
                note(&format!("{error:#}"));
                (!is_outage(&error)).then_some(TaskState::Idle)
            }
        }
    }
}
