//! Waiting for one of a pool's connections, under a limit that changes.
//!
//! If all who hold a connection waited for a second, none would come free. So there are a few spare turns, by level:
//! a task that holds a turn, in any pool, may take the spare one of the next level. Whoever is at the highest level
//! can then always go on.

use std::{
    collections::HashMap,
    future::pending,
    sync::{Arc, LazyLock, Mutex},
    time::Duration,
};

use tokio::{sync::Semaphore, task, time::sleep};

use crate::model::locked;

/// A transaction that was dropped holds its turn for a moment longer, while it is rolled back.
const BEFORE_SPARE: Duration = Duration::from_millis(50);

/// The levels of the turns that each task holds. An ordinary turn's is 0.
static HELD: LazyLock<Mutex<HashMap<Option<task::Id>, Vec<usize>>>> = LazyLock::new(Mutex::default);

/// The highest that this task holds.
fn held_level() -> Option<usize> {
    locked(&HELD).get(&task::try_id())?.iter().max().copied()
}

pub fn holds_one() -> bool {
    held_level().is_some()
}

pub struct Turns {
    /// By level.
    free: Vec<Semaphore>,
    counts: Mutex<PermitCounts>,
}

struct PermitCounts {
    limit: usize,
    /// The ordinary turns, free or held. They exceed a limit that was lowered until enough have ended.
    issued: usize,
    ended: u64,
}

pub struct PoolPermit {
    turns: Arc<Turns>,
    task: Option<task::Id>,
    level: usize,
}

impl Turns {
    pub fn new(limit: usize, spares: usize) -> Self {
        let free = [limit].into_iter().chain(std::iter::repeat_n(1, spares)).map(Semaphore::new).collect();
        Self { free, counts: Mutex::new(PermitCounts { limit, issued: limit, ended: 0 }) }
    }

    pub fn limit(&self) -> usize {
        locked(&self.counts).limit
    }

    pub fn set_limit(&self, limit: usize) {
        let mut counts = locked(&self.counts);
        counts.limit = limit;
        match limit.checked_sub(counts.issued) {
            Some(more) => {
                self.free[0].add_permits(more);
                counts.issued = limit;
            }
            None => counts.issued -= self.free[0].forget_permits(counts.issued - limit),
        }
    }

    pub fn are_all_taken(&self) -> bool {
        self.free[0].available_permits() == 0
    }

    /// How many have ended so far.
    pub fn ended(&self) -> u64 {
        locked(&self.counts).ended
    }

    pub async fn take(self: &Arc<Self>) -> PoolPermit {
        let spare = async {
            sleep(BEFORE_SPARE).await;
            self.take_at(held_level().map_or(usize::MAX, |level| level + 1)).await
        };
        tokio::select! {
            biased;
            turn = self.take_at(0) => turn,
            turn = spare => turn,
        }
    }

    /// It waits for ever at a level that has no turn.
    async fn take_at(self: &Arc<Self>, level: usize) -> PoolPermit {
        let Some(free) = self.free.get(level) else { return pending().await };
        let Ok(permit) = free.acquire().await else { return pending().await };
        permit.forget();
        let task = task::try_id();
        locked(&HELD).entry(task).or_default().push(level);
        PoolPermit { turns: self.clone(), task, level }
    }
}

impl PoolPermit {
    pub fn is_spare(&self) -> bool {
        self.level > 0
    }
}

impl Drop for PoolPermit {
    fn drop(&mut self) {
        let mut held = locked(&HELD);
        let levels = held.entry(self.task).or_default();
        levels.iter().position(|level| *level == self.level).map(|at| levels.swap_remove(at));
        if levels.is_empty() {
            held.remove(&self.task);
        }
        drop(held);
        let mut counts = locked(&self.turns.counts);
        counts.ended += 1;
        if !self.is_spare() && counts.issued > counts.limit {
            counts.issued -= 1;
        } else {
            self.turns.free[self.level].add_permits(1);
        }
    }
}
