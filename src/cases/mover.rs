//! The periodic task that moves on the cases which have been woken, or whose time has come.

use std::{
    panic::AssertUnwindSafe,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    time::{Duration, Instant},
};

use anyhow::{Result, anyhow};
use async_trait::async_trait;
use futures_util::FutureExt;
use tokio::sync::OnceCell;

use super::{
    calendars,
    context::UserCases,
    crashes::{self, NextMove},
    due::DueCases,
    session::CaseSession,
};
use crate::{
    engine::{
        EngineTx, MAX_CRASHES, PeriodicTask, TaskMemory, TaskState,
        cases::{AnyCase, places, signals},
        is_our_fault,
        workers::memory::{self, Reservation},
    },
    model::{CaseId, CaseStatus, printable, storable},
};

/// Longer than a periodic task sleeps, so that it is awake when a timer is near.
const SOON: Duration = Duration::from_secs(6);
/// So many transactions in a row spare the pauses, and still let a reload in.
const ROUNDS: usize = 10;
const MAX_RUN: Duration = Duration::from_secs(2);

/// It is made anew at each start and reload.
pub struct Mover {
    context: UserCases,
    has_begun: OnceCell<()>,
    /// It has found nothing due, so no case is left that killed an earlier node.
    has_caught_up: AtomicBool,
}

#[async_trait]
impl PeriodicTask for Mover {
    fn name(&self) -> String {
        "moving cases on".into()
    }

    fn pause(&self) -> Duration {
        Duration::from_millis(100)
    }

    async fn run(&self, _: &mut TaskMemory) -> Result<TaskState> {
        self.has_begun.get_or_try_init(|| calendars::wake_if_edited(&self.context)).await?;
        let mut tx = self.context.db.read().await?;
        let now = tx.now();
        let woken = signals::oldest(&mut tx).await?;
        let timer = places::timed(&mut tx, now + SOON, 1).await?.pop();
        drop(tx);
        if woken.is_none() && timer.is_none_or(|(_, at)| at > now) {
            self.has_caught_up.store(true, Relaxed);
            return Ok(if timer.is_some() { TaskState::Idle } else { TaskState::Asleep });
        }
        let started = Instant::now();
        for _ in 0..ROUNDS {
            if !self.round().await? || started.elapsed() > MAX_RUN {
                break;
            }
        }
        Ok(TaskState::Busy)
    }
}

impl Mover {
    pub fn new(context: UserCases) -> Self {
        Self { context, has_begun: OnceCell::new(), has_caught_up: false.into() }
    }

    /// One case's failure is its own: a batch that fails as a whole is tried again case by case. True if more are due.
    async fn round(&self) -> Result<bool> {
        let chosen = match self.has_caught_up.load(Relaxed) {
            true => None,
            false => match self.choose().await? {
                NextMove::Move(cases) => Some(cases),
                NextMove::SetAside(id) => {
                    let why = format!("its node died {MAX_CRASHES} times while it was moved on");
                    return self.set_aside(id, &why).await.map(|()| true);
                }
            },
        };
        let mut batch = Vec::new();
        if let Ok(has_more) = self.attempt(chosen.as_deref(), &mut batch).await? {
            return Ok(has_more);
        }
        for id in batch {
            if let Err(error) = self.attempt(Some(&[id]), &mut Vec::new()).await? {
                self.set_aside(id, &format!("it cannot be moved on: {error:#}")).await?;
            }
        }
        Ok(true)
    }

    async fn choose(&self) -> Result<NextMove> {
        let mut tx = places::begin(&self.context.db).await?;
        let due = DueCases::read(&mut tx).await?;
        let next = crashes::choose(&mut tx, due.cases, self.context.config.node_timeout).await?;
        tx.commit().await?;
        Ok(next)
    }

    /// The inner error is one for which the cases of the `batch` are to blame, so that waiting would not cure it.
    async fn attempt(&self, only: Option<&[CaseId]>, batch: &mut Vec<CaseId>) -> Result<Result<bool>> {
        let moved = AssertUnwindSafe(self.move_on(only, batch)).catch_unwind().await;
        match moved.unwrap_or_else(|_| Err(anyhow!("it panicked; the log says where"))) {
            Err(error) if batch.is_empty() || is_our_fault(&error) => Err(error),
            moved => Ok(moved),
        }
    }

    /// It waits for memory with no transaction open.
    async fn begin(&self) -> Result<(EngineTx, DueCases, Option<Reservation>)> {
        let mut reserved = None;
        loop {
            let mut tx = EngineTx::begin(&self.context.db).await?;
            places::lock(&mut tx).await?;
            let due = DueCases::read(&mut tx).await?;
            if reserved.is_some() || !memory::is_heavy(due.heaviest) {
                return Ok((tx, due, reserved));
            }
            drop(tx);
            reserved = Some(memory::give_way(due.heaviest).await);
        }
    }

    async fn move_on(&self, only: Option<&[CaseId]>, batch: &mut Vec<CaseId>) -> Result<bool> {
        let (mut tx, due, _reserved) = self.begin().await?;
        let mut session = CaseSession::begin(&mut tx, &self.context).await?;
        due.wake_waiters(session.tx).await?;
        batch.extend(due.cases.iter().filter(|id| only.is_none_or(|only| only.contains(id))));
        session.now = session.tx.now();
        session.load(batch.iter().copied()).await?;
        session.look_up_events_before_limits().await?;
        session.limit_time();
        let mut count = 0;
        while let Some(id) = batch.get(count).filter(|_| !session.is_full()) {
            session.clear_if_ended(*id);
            session.advance_by_id(*id).await?;
            count += 1;
        }
        let has_more = count > 0 && (due.has_more || count < due.cases.len());
        due.finish(session.tx, &batch[..count]).await?;
        session.finish().await?;
        crashes::forget(&mut tx, batch).await?;
        tx.commit_and_give_way().await?;
        Ok(has_more)
    }

    /// Stops it without reading its data. One that has ended only loses its signal.
    async fn set_aside(&self, id: CaseId, why: &str) -> Result<()> {
        let mut tx = places::begin(&self.context.db).await?;
        if let Some(mut case) = AnyCase::find(&mut tx, id).await?.filter(|case| !case.status.is_resolved()) {
            case.status = CaseStatus::Stopped;
            case.error = Some(why.into());
            case.save(&mut tx).await?;
            places::clear_timer(&mut tx, id).await?;
        }
        let due = DueCases::read(&mut tx).await?;
        due.wake_waiters(&mut tx).await?;
        due.finish(&mut tx, &[id]).await?;
        crashes::forget(&mut tx, &[id]).await?;
        tx.commit().await?;
        tracing::warn!("{id} is set aside: {}", printable(&storable(why)));
        Ok(())
    }
}
