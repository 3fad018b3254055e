//! Keeping connections for use again: as many as the [`budget`] allows, and for no longer than they are needed.

use std::{
    collections::BTreeMap,
    ops::{Deref, DerefMut},
    sync::{Arc, Mutex, Weak},
    time::{Duration, Instant},
};

use deadpool::managed::{self, Object, PoolError};
use sqlx::Connection;
use tokio::{
    sync::Semaphore,
    time::{sleep, timeout},
};

use super::{
    budget,
    server::{PostgresServer, Reached},
    turns::{self, PoolPermit, Turns},
};
use crate::{
    model::locked,
    store::{Result, StoreError, driver::Purpose},
};

/// A connection that has not been used for this long is closed.
const IDLE: Duration = Duration::from_secs(10);
/// How often a pool reviews its share, and closes what it does not need.
const REVIEW: Duration = Duration::from_secs(1);
/// Whoever finds no free connection waits up to this long for one that is being opened, or is given back meanwhile.
const OPENING: Duration = Duration::from_millis(50);
/// The server counts a session only once it has begun, so few are opened at once, unless those hang.
const MAX_OPENING: usize = 4;
const SLOW_OPENING: Duration = Duration::from_secs(2);
/// Work gives up, at no cost to it, when a pool that is short of connections has had none back for this long.
const MAX_STALL: Duration = Duration::from_secs(5);
const AFTER_REFUSAL: Duration = Duration::from_millis(100);

struct Sizes {
    /// It may have so many, however crowded the server is. If that is any, one stays open.
    min: usize,
    max: usize,
    /// Beyond `max`; see [`turns`].
    spares: usize,
}

impl Purpose {
    fn sizes(self) -> Sizes {
        match self {
            Self::Engine => Sizes { min: 2, max: 20, spares: 3 },
            Self::Heartbeat => Sizes { min: 1, max: 1, spares: 0 },
            Self::Users(Some(max)) => Sizes { min: 0, max, spares: 0 },
            Self::Users(None) => Sizes { min: 0, max: 10_000, spares: 3 },
        }
    }
}

#[derive(Clone)]
pub struct Pool(Arc<PoolState>);

struct PoolState {
    connections: managed::Pool<PostgresServer>,
    sizes: Sizes,
    turns: Arc<Turns>,
    reviewed: Mutex<Instant>,
    opening: tokio::sync::Mutex<()>,
    /// Shared by this process's pools on the server.
    openings: Arc<Semaphore>,
}

pub struct Pooled {
    connection: Object<PostgresServer>,
    /// It ends after the connection is back.
    turn: PoolPermit,
}

impl Pooled {
    /// Out of its pool, for good.
    pub fn take(pooled: Self) -> Reached {
        Object::take(pooled.connection)
    }
}

impl Deref for Pooled {
    type Target = Reached;

    fn deref(&self) -> &Reached {
        &self.connection
    }
}

impl DerefMut for Pooled {
    fn deref_mut(&mut self) -> &mut Reached {
        &mut self.connection
    }
}

impl Pool {
    pub fn new(server: &PostgresServer, purpose: Purpose) -> Result<Self> {
        static OPENINGS: Mutex<BTreeMap<String, Arc<Semaphore>>> = Mutex::new(BTreeMap::new());
        let sizes = purpose.sizes();
        let builder = managed::Pool::builder(server.clone()).max_size(sizes.max + sizes.spares);
        let connections = builder.queue_mode(managed::QueueMode::Lifo).build();
        let new_openings = || Semaphore::new(MAX_OPENING).into();
        let shared = Arc::new(PoolState {
            connections: connections.map_err(|error| StoreError::Refused(error.to_string()))?,
            turns: Turns::new(sizes.max.min(MAX_OPENING), sizes.spares).into(),
            sizes,
            reviewed: Mutex::new(Instant::now()),
            opening: Default::default(),
            openings: locked(&OPENINGS).entry(server.0.addresses()).or_insert_with(new_openings).clone(),
        });
        tokio::spawn(tend(Arc::downgrade(&shared)));
        Ok(Self(shared))
    }

    pub fn server(&self) -> &PostgresServer {
        self.0.connections.manager()
    }

    pub fn size(&self) -> usize {
        self.0.size()
    }

    /// Where there is no room for another connection, it waits for one of those that the pool has.
    pub async fn get(&self) -> Result<Pooled> {
        let mut refused_at = None;
        loop {
            let turn = tokio::select! {
                biased;
                turn = self.0.turns.take() => turn,
                error = self.0.stall() => return Err(error),
            };
            match self.0.connection(turn).await {
                Ok(Some(pooled)) => return Ok(pooled),
                Ok(None) => {}
                Err(error @ StoreError::NoConnection(_)) => {
                    self.0.set_limit(self.0.turns.limit().min(self.size()));
                    if self.size() == 0 || refused_at.get_or_insert_with(Instant::now).elapsed() > MAX_STALL {
                        return Err(error);
                    }
                    sleep(AFTER_REFUSAL).await;
                }
                Err(error) => return Err(error),
            }
        }
    }

    pub async fn close(&self) {
        let unused = self.0.connections.retain(|_, _| false).removed;
        self.0.connections.close();
        close_all(unused).await;
    }
}

impl PoolState {
    fn size(&self) -> usize {
        self.connections.status().size
    }

    /// One turn is always left, to find out whether there is room again.
    fn set_limit(&self, limit: usize) {
        self.turns.set_limit(limit.clamp(1, self.sizes.max));
    }

    fn is_short(&self) -> bool {
        self.turns.limit() < self.sizes.max
    }

    async fn stall(&self) -> StoreError {
        loop {
            let ended = self.turns.ended();
            sleep(MAX_STALL).await;
            if self.turns.ended() == ended && (self.is_short() || turns::holds_one()) {
                return StoreError::NoConnection(format!("this node may have {} there, and all are busy", self.size()));
            }
        }
    }

    /// `None` after one that no longer answers.
    async fn connection(&self, turn: PoolPermit) -> Result<Option<Pooled>> {
        let would_open = || self.connections.status().available == 0;
        // A new session costs the server as much as fifty short transactions, so a burst of those opens one at a time.
        let _alone = if would_open() { timeout(OPENING, self.opening.lock()).await.ok() } else { None };
        let must_queue = would_open() && self.size() >= self.sizes.min;
        let _opening = if must_queue { timeout(SLOW_OPENING, self.openings.acquire()).await.ok() } else { None };
        let connection = self.connections.get().await.map_err(|error| match error {
            PoolError::Backend(error) => error,
            _ => sqlx::Error::PoolClosed.into(),
        })?;
        let pooled = Pooled { connection, turn };
        let is_new = Object::metrics(&pooled.connection).recycle_count == 0;
        let is_due = is_new || locked(&self.reviewed).elapsed() > REVIEW;
        if is_due && !pooled.turn.is_spare() && self.size() > self.sizes.min {
            return self.review(pooled).await;
        }
        Ok(Some(pooled))
    }

    /// Sets the limit to the pool's present share, and closes this connection if it is one too many.
    async fn review(&self, mut pooled: Pooled) -> Result<Option<Pooled>> {
        *locked(&self.reviewed) = Instant::now();
        let size = self.size();
        let Ok(share) = timeout(MAX_STALL, pooled.share(size)).await else {
            drop(Pooled::take(pooled));
            return Ok(None);
        };
        let share = share.max(self.sizes.min);
        self.set_limit(share);
        if size <= share {
            return Ok(Some(pooled));
        }
        close_all(vec![Pooled::take(pooled)]).await;
        Err(StoreError::NoConnection(budget::ONLY_RESERVE.into()))
    }

    /// Takes out those that are over the limit, or idle. Where others may be waiting for them, a moment is idle enough.
    fn unneeded(&self) -> Vec<Reached> {
        let limit = self.turns.limit();
        let idle = if limit == 1 && self.is_short() { REVIEW } else { IDLE };
        let kept = self.sizes.min.min(1);
        let mut size = self.size();
        let retained = self.connections.retain(|_, used| {
            let goes = size > limit || (size > kept && used.last_used() > idle);
            size = size.saturating_sub(goes.into());
            !goes
        });
        retained.removed
    }
}

async fn tend(pool: Weak<PoolState>) {
    while let Some(pool) = pool.upgrade() {
        close_all(pool.unneeded()).await;
        // The next to wait opens one more, and so learns whether room has come free.
        if pool.turns.are_all_taken() {
            pool.set_limit(pool.turns.limit() + 1);
        }
        drop(pool);
        sleep(REVIEW).await;
    }
}

/// The server logs a connection that ends without a goodbye.
async fn close_all(connections: Vec<Reached>) {
    for connection in connections {
        timeout(Duration::from_secs(1), connection.driver.close()).await.ok();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::testing;

    #[tokio::test]
    async fn work_that_holds_a_connection_gets_another_though_all_are_taken() {
        let db = testing::postgres().await;
        let max = Purpose::Engine.sizes().max;
        let all_hold_one = Arc::new(tokio::sync::Barrier::new(max));
        let mut tasks = tokio::task::JoinSet::new();
        for _ in 0..max {
            let db = db.clone();
            let all_hold_one = all_hold_one.clone();
            tasks.spawn(async move {
                let first = db.read().await?;
                all_hold_one.wait().await;
                drop([first, db.read().await?, db.read().await?]);
                Result::Ok(())
            });
        }
        tasks.join_all().await.into_iter().for_each(Result::unwrap);
    }
}
