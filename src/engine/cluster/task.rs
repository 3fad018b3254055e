//! Looking after what no record reminds us of.

use std::{any::Any, sync::Arc, time::Duration};

use anyhow::Result;
use async_trait::async_trait;
use futures_util::future::BoxFuture;

use crate::store::Db;

/// The longest that a periodic task sleeps, in case a signal is lost.
pub(in crate::engine) const SLEEP: Duration = Duration::from_secs(5);

pub const USUAL_PAUSE: Duration = Duration::from_secs(1);

/// It outlives a reload, and is dropped when the periodic task is removed or its node stops.
pub type TaskMemory = Option<Box<dyn Any + Send>>;

/// Each node runs each of its tasks, so a task must be safe to run on several at once. It should read before it writes:
/// an idle system then takes no write lock.
#[async_trait]
pub trait PeriodicTask: Send + Sync {
    /// No two of a node's have the same.
    fn name(&self) -> String;

    /// The types of the nodes that run it; without any, all do.
    fn node_types(&self) -> &[String] {
        &[]
    }

    /// The pause between runs while it is idle. `--until-idle` also runs it whenever it thinks of ending.
    fn pause(&self) -> Duration {
        USUAL_PAUSE
    }

    /// A periodic task with a connection to keep has it in `kept`.
    async fn run(&self, kept: &mut TaskMemory) -> Result<TaskState>;
}

/// A periodic task that is one function, and runs on every node.
pub fn task_fn<F>(
    name: &str,
    pause: Duration,
    db: &Db,
    run: impl Fn(Db) -> F + Send + Sync + 'static,
) -> Arc<dyn PeriodicTask>
where
    F: Future<Output = Result<TaskState>> + Send + 'static,
{
    let db = db.clone();
    Arc::new(TaskFn { name: name.into(), pause, run: Box::new(move || Box::pin(run(db.clone()))) })
}

struct TaskFn {
    name: String,
    pause: Duration,
    run: Box<dyn Fn() -> BoxFuture<'static, Result<TaskState>> + Send + Sync>,
}

#[async_trait]
impl PeriodicTask for TaskFn {
    fn name(&self) -> String {
        self.name.clone()
    }

    fn pause(&self) -> Duration {
        self.pause
    }

    async fn run(&self, _: &mut TaskMemory) -> Result<TaskState> {
        (self.run)().await
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum TaskState {
    /// It has nothing to do for some seconds, unless a [`Signal::Changed`](crate::store::Signal) comes.
    Asleep,
    Idle,
    /// It did something or is about to: run it again soon, and do not end `--until-idle`.
    Busy,
}

impl TaskState {
    pub fn busy_if(busy: bool) -> Self {
        if busy { Self::Busy } else { Self::Idle }
    }

    pub fn asleep_unless(busy: bool) -> Self {
        if busy { Self::Busy } else { Self::Asleep }
    }
}
