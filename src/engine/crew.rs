//! A node's workers and duties. Each looks up its definition before every turn, so a new configuration ends nothing
//! that is running and restarts nothing.

use std::{pin::pin, sync::Arc, time::Duration};

use futures_util::FutureExt;
use tokio::{
    sync::{Mutex, watch},
    task::JoinSet,
    time::{sleep, timeout},
};
use tokio_util::sync::CancellationToken;

use super::{Duty, DutyState, Kept, QueueSpec, duty::SLEEP, nodes::Identity, worker::Worker};
use crate::{
    model::span,
    store::{Db, Signal, is_outage},
};

const BUSY_PAUSE: Duration = Duration::from_millis(20);
const LAST_TURN: Duration = Duration::from_secs(2);

pub(super) struct Crew {
    db: Db,
    node: Arc<Identity>,
    in_flight: watch::Sender<usize>,
    pub stop: CancellationToken,
    pub workers: watch::Sender<Vec<Arc<Worker>>>,
    /// How many threads have been started for each of the workers.
    started: Vec<usize>,
    pub posts: Vec<Arc<Post>>,
    pub threads: JoinSet<()>,
    pub upkeep: JoinSet<()>,
}

impl Crew {
    pub fn new(db: &Db, node: &Arc<Identity>, in_flight: watch::Sender<usize>) -> Self {
        let (stop, workers, started, posts, threads, upkeep) = Default::default();
        Self { db: db.clone(), node: node.clone(), in_flight, stop, workers, started, posts, threads, upkeep }
    }

    /// A queue that is not among these keeps its worker, with no thread at work, in case it comes back.
    pub fn assign_queues(&mut self, mut specs: Vec<QueueSpec>) {
        let mut workers = self.workers.borrow().clone();
        for worker in &workers {
            match specs.iter().position(|spec| spec.name == worker.name) {
                Some(at) => drop(worker.spec.send_replace(specs.remove(at))),
                None => worker.spec.send_modify(|spec| spec.threads = 0),
            }
        }
        workers.extend(
            specs.into_iter().map(|spec| Arc::new(Worker::new(&self.db, &self.node, spec, self.in_flight.clone()))),
        );
        self.started.resize(workers.len(), 0);
        for (worker, started) in workers.iter().zip(&mut self.started) {
            while *started < worker.spec.borrow().threads {
                self.threads.spawn(worker.clone().run(*started, self.stop.clone()));
                *started += 1;
            }
        }
        self.workers.send_replace(workers);
    }

    /// Waits a little for the last turns of the duties that are gone, and drops what they have kept.
    pub async fn retire(&self) {
        for post in self.posts.iter().filter(|post| self.stop.is_cancelled() || post.duty.borrow().is_none()) {
            timeout(LAST_TURN, post.running.lock()).await.map(|mut kept| *kept = None).ok();
        }
    }

    pub fn assign_duties(&mut self, mut duties: Vec<Arc<dyn Duty>>) {
        for post in &self.posts {
            post.duty.send_replace(duties.iter().position(|duty| duty.name() == post.name).map(|at| duties.remove(at)));
        }
        for duty in duties {
            let db = self.db.clone();
            let node = self.node.clone();
            let post = Arc::new(Post {
                name: duty.name(),
                duty: watch::Sender::new(Some(duty)),
                running: Mutex::new(None),
                db,
                node,
            });
            self.upkeep.spawn(self.stop.clone().run_until_cancelled_owned(post.clone().repeat()).map(drop));
            self.posts.push(post);
        }
    }
}

/// The place of whichever duty has this name.
pub(super) struct Post {
    name: String,
    duty: watch::Sender<Option<Arc<dyn Duty>>>,
    /// Keeps it from running twice at once on this node.
    running: Mutex<Kept>,
    db: Db,
    node: Arc<Identity>,
}

impl Post {
    async fn repeat(self: Arc<Self>) {
        let mut assigned = self.duty.subscribe();
        loop {
            let pause = assigned.borrow_and_update().as_ref().map_or(Duration::MAX, |duty| duty.pause());
            let mut signals = self.db.signals();
            let state = self.run().await;
            let rest = async {
                sleep(if state == Some(DutyState::Busy) { BUSY_PAUSE.min(pause) } else { pause }).await;
                if state == Some(DutyState::Asleep) {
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
    pub async fn run(&self) -> Option<DutyState> {
        let mut kept = self.running.lock().await;
        let Self { name, db, node, .. } = self;
        let duty = self.duty.borrow().clone();
        let started = db.now();
        let note = |error: &str| node.troubles.note(name, error, db.now(), Duration::MAX);
        let run = async {
            if let Some(duty) = duty {
                duty.run_keeping(&mut kept).await
            } else {
                *kept = None;
                Ok(DutyState::Idle)
            }
        };
        let mut run = pin!(std::panic::AssertUnwindSafe(run).catch_unwind());
        let ended = loop {
            match timeout(node.timeout, &mut run).await {
                Ok(ended) => break ended.unwrap_or_else(|_| Err(anyhow::anyhow!("it panicked; the log says where"))),
                Err(_) => note(&format!("it has not ended in {}", span(db.now().since(started)))),
            }
        };
        match ended {
            Ok(state) => {
                node.troubles.clear(name, []);
                Some(state)
            }
            Err(error) => {
                note(&format!("{error:#}"));
                (!is_outage(&error)).then_some(DutyState::Idle)
            }
        }
    }
}
