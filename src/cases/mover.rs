//! The duty that moves on the cases which have been woken, or whose time has come.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use anyhow::Result;
use async_trait::async_trait;
use tokio::sync::OnceCell;

use super::{calendars, office::Office, session::Session};
use crate::{
    engine::{BATCH, Duty, DutyState, Txn, places, wakings},
    model::CaseKind,
    store::Db,
};

/// Longer than a duty sleeps, so that it is awake when a timer is near.
const SOON: Duration = Duration::from_secs(6);
/// So many transactions in a row spare the pauses, and still let a reload in.
const ROUNDS: usize = 10;

pub struct Mover {
    pub db: Db,
    pub office: Arc<Office>,
    /// It is made anew at each start and reload.
    pub has_begun: OnceCell<()>,
}

#[async_trait]
impl Duty for Mover {
    fn name(&self) -> String {
        "moving cases on".into()
    }

    fn pause(&self) -> Duration {
        Duration::from_millis(100)
    }

    async fn run(&self) -> Result<DutyState> {
        self.has_begun.get_or_try_init(|| calendars::wake_if_edited(&self.db, &self.office)).await?;
        let mut tx = self.db.read().await?;
        let (now, woken) = (tx.now(), wakings::oldest(&mut tx).await?);
        let timer = places::timed(&mut tx, now + SOON, 1).await?.pop();
        drop(tx);
        if woken.is_none() && timer.is_none_or(|(_, at)| at > now) {
            return Ok(if timer.is_some() { DutyState::Idle } else { DutyState::Asleep });
        }
        for _ in 0..ROUNDS {
            if self.round().await? < BATCH {
                break;
            }
        }
        Ok(DutyState::Busy)
    }
}

impl Mover {
    async fn round(&self) -> Result<usize> {
        let mut tx = Txn::begin(&self.db).await?;
        let mut session = Session::begin(&mut tx, &self.office).await?;
        let woken = wakings::take(session.tx, BATCH).await?;
        let (count, (mut due, others)) =
            (woken.len(), woken.into_iter().partition::<BTreeSet<_>, _>(|id| id.kind == CaseKind::User));
        wakings::of_waiters(session.tx, Vec::from_iter(others)).await?;
        let now = session.tx.now();
        due.extend(places::timed(session.tx, now, BATCH).await?.into_iter().map(|(id, _)| id));
        session.now = now;
        session.load(due.iter().copied()).await?;
        session.look_up_events_before_limits().await?;
        session.limit_time();
        for id in &due {
            session.clear_if_ended(*id);
            session.advance_by_id(*id).await?;
        }
        session.finish().await?;
        tx.commit_and_give_way().await?;
        Ok(count.max(due.len()))
    }
}
