//! The scheduler. It has no leader: a slot fires by advancing the stored next time in the transaction that enqueues.

use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;

use super::{Duty, DutyState, Txn, duty::SLEEP, nodes, stops::Stops};
use crate::{
    config::Timing,
    model::{CaseId, NodeId, RecordId, ScheduleName, Switch, Time},
    store::{self, Db, Lock, Tx, from_row, sql},
};

#[derive(Clone)]
pub struct ScheduleSpec {
    pub name: ScheduleName,
    pub timing: Timing,
    pub at_start: bool,
    pub firing: Arc<dyn Firing>,
}

/// Every schedule of one configuration file, whichever nodes fire it.
pub struct Roster {
    pub file: String,
    pub names: Vec<ScheduleName>,
}

impl Roster {
    /// Forgets the schedules that have left the file, so that one which comes back is owed no runs.
    async fn forget_the_rest(&self, tx: &mut Tx) -> store::Result<()> {
        let nodes = nodes::list(tx).await?;
        let stored: Vec<(ScheduleName, Option<String>)> =
            tx.all(sql!("SELECT name, defined_in FROM bq_schedules")).await?;
        for (name, file) in stored {
            let is_ours = file.as_ref().is_none_or(|file| *file == self.file);
            if self.names.contains(&name) && file.as_ref() != Some(&self.file) {
                tx.execute(sql!("UPDATE bq_schedules SET defined_in = $2 WHERE name = $1", name, self.file)).await?;
            } else if is_ours
                && !self.names.contains(&name)
                && !nodes.iter().any(|node| node.alive && node.schedules.contains(&name))
            {
                tx.execute(sql!("DELETE FROM bq_schedules WHERE name = $1", name)).await?;
            }
        }
        Ok(())
    }
}

/// What a schedule does. It only ever enqueues.
#[async_trait]
pub trait Firing: Send + Sync {
    /// Whether an earlier run is unfinished. The next one then waits, so runs never overlap.
    async fn is_busy(&self, tx: &mut Tx) -> Result<bool>;

    /// `starting` is the node whose start-up this run is for.
    async fn fire(&self, tx: &mut Txn, starting: Option<NodeId>) -> Result<Fired>;
}

pub enum Fired {
    Case(CaseId),
    Record(Option<RecordId>),
}

#[derive(Clone, Debug)]
pub struct Stored {
    pub name: ScheduleName,
    timing: String,
    pub next_at: Option<Time>,
    pub requested_by: Option<String>,
    pub created_at: Time,
}

from_row!(Stored { name, timing, next_at, requested_by, created_at });

impl Stored {
    /// Its next slot is not one of its own: the clock was wrong, or the zone's rules have changed.
    fn is_astray(&self, timing: &Timing, now: Time) -> bool {
        self.next_at.is_some_and(|next| !timing.allows(next, now)) && self.timing == timing.to_string()
    }
}

pub async fn stored(tx: &mut Tx) -> store::Result<Vec<Stored>> {
    tx.all(sql!("SELECT name, timing, next_at, requested_by, created_at FROM bq_schedules")).await
}

/// Stores a new schedule, or a change of its timing.
pub async fn register(tx: &mut Tx, name: &ScheduleName, timing: &Timing) -> store::Result<()> {
    tx.lock("schedules", Lock::Exclusive).await?;
    let (now, text) = (tx.now(), timing.to_string());
    let next = match (stored(tx).await?.into_iter().find(|stored| stored.name == *name), timing) {
        (Some(stored), _) if stored.is_astray(timing, now) => timing.first(now),
        (Some(stored), _) if stored.timing == text => return Ok(()),
        (Some(stored), Timing::Every(period)) => stored.next_at.into_iter().chain([now + *period]).min(),
        _ => timing.first(now),
    };
    let upsert = "INSERT INTO bq_schedules (name, timing, next_at, created_at) VALUES ($1, $2, $3, $4)
                  ON CONFLICT (name) DO UPDATE SET timing = $2, next_at = $3";
    tx.execute(sql!(upsert, name, text, next, now)).await.map(drop)
}

/// Asks for a run as soon as the last one has ended, even of a stopped schedule.
pub async fn request_run(tx: &mut Tx, name: &ScheduleName, timing: &Timing, by: &str) -> store::Result<()> {
    register(tx, name, timing).await?;
    tx.execute(sql!("UPDATE bq_schedules SET requested_by = $2 WHERE name = $1", name, by)).await.map(drop)
}

pub(super) struct Scheduler {
    db: Db,
    specs: Vec<ScheduleSpec>,
    /// No later slot is fired.
    horizon: Time,
}

enum Step {
    Fire {
        slot: Option<Time>,
        requested_by: Option<String>,
    },
    /// The last run has ended, so the delay before the next begins.
    Wait(Time),
}

impl Scheduler {
    pub async fn start(
        db: &Db,
        specs: Vec<ScheduleSpec>,
        roster: Option<Roster>,
        node: NodeId,
        due_now_only: bool,
    ) -> Result<Self> {
        let mut tx = Txn::begin(db).await?;
        tx.lock("schedules", Lock::Exclusive).await?;
        for spec in &specs {
            register(&mut tx, &spec.name, &spec.timing).await?;
        }
        if let Some(roster) = roster {
            roster.forget_the_rest(&mut tx).await?;
        }
        let (now, stops, stored) = (tx.now(), Stops::read(&mut tx).await?, stored(&mut tx).await?);
        for spec in
            specs.iter().filter(|spec| spec.at_start && stops.of(&Switch::Schedule(spec.name.clone())).is_none())
        {
            // A slot that is due makes the start-up run too.
            let due =
                stored.iter().any(|stored| stored.name == spec.name && stored.next_at.is_some_and(|next| next <= now));
            if !due && !spec.firing.is_busy(&mut tx).await? {
                fire(&mut tx, spec, None, None, Some(node)).await?;
            }
        }
        tx.commit().await?;
        Ok(Self { db: db.clone(), specs, horizon: if due_now_only { now } else { Time(i64::MAX) } })
    }

    /// All are judged before any fires, so those that share a queue fire together or not at all.
    async fn steps(&self, tx: &mut Tx) -> Result<Vec<(&ScheduleSpec, Step)>> {
        let (now, stops, stored) = (tx.now(), Stops::read(tx).await?, stored(tx).await?);
        let mut steps = Vec::new();
        for spec in &self.specs {
            let Some(stored) = stored.iter().find(|stored| stored.name == spec.name) else { continue };
            let stopped = stops.of(&Switch::Schedule(spec.name.clone())).is_some();
            let slot = stored.next_at.filter(|next| *next <= now.min(self.horizon) && !stopped);
            let step = match (&spec.timing, stored.requested_by.clone()) {
                (_, requested_by) if slot.is_some() || requested_by.is_some() => Step::Fire { slot, requested_by },
                (Timing::After(delay), _) if stored.next_at.is_none() => Step::Wait(now + *delay),
                _ => continue,
            };
            if !spec.firing.is_busy(tx).await? {
                steps.push((spec, step));
            }
        }
        Ok(steps)
    }
}

#[async_trait]
impl Duty for Scheduler {
    fn name(&self) -> String {
        "schedules".into()
    }

    fn pause(&self) -> std::time::Duration {
        let periods = self.specs.iter().filter_map(|spec| match spec.timing {
            Timing::Every(period) | Timing::After(period) => Some(period / 4),
            _ => None,
        });
        periods.fold(std::time::Duration::from_millis(750), Ord::min).max(std::time::Duration::from_millis(10))
    }

    async fn run(&self) -> Result<DutyState> {
        let mut look = self.db.read().await?;
        let (soon, stored) = (look.now() + SLEEP * 2, stored(&mut look).await?);
        let is_sound = |spec: &&ScheduleSpec| {
            stored.iter().any(|stored| stored.name == spec.name && !stored.is_astray(&spec.timing, self.db.now()))
        };
        if let Some(spec) = self.specs.iter().find(|spec| !is_sound(spec)) {
            drop(look);
            let mut tx = self.db.write().await?;
            register(&mut tx, &spec.name, &spec.timing).await?;
            tx.commit().await?;
            return Ok(DutyState::Busy);
        }
        let stirs = |spec: &ScheduleSpec| {
            let waits = matches!(spec.timing, Timing::After(_));
            let stirs =
                |stored: &Stored| stored.requested_by.is_some() || stored.next_at.map_or(waits, |next| next < soon);
            stored.iter().any(|stored| stored.name == spec.name && stirs(stored))
        };
        if !self.specs.iter().any(stirs) {
            return Ok(DutyState::Asleep);
        }
        if self.steps(&mut look).await?.is_empty() {
            return Ok(DutyState::Idle);
        }
        drop(look);
        let mut tx = Txn::begin(&self.db).await?;
        tx.lock("schedules", Lock::Exclusive).await?;
        for (spec, step) in self.steps(&mut tx).await? {
            match step {
                Step::Fire { slot, requested_by } => fire(&mut tx, spec, slot, requested_by, None).await?,
                Step::Wait(until) => set_next(&mut tx, spec, Some(until)).await?,
            }
        }
        tx.commit().await?;
        Ok(DutyState::Busy)
    }
}

async fn fire(
    tx: &mut Txn,
    spec: &ScheduleSpec,
    due: Option<Time>,
    by: Option<String>,
    starting: Option<NodeId>,
) -> Result<()> {
    let now = tx.now();
    let slots = due.map(|due| spec.timing.fold(due, now));
    if slots.is_some() || matches!(spec.timing, Timing::After(_)) {
        set_next(tx, spec, slots.as_ref().and_then(|slots| slots.next)).await?;
    }
    let (case, record) = match spec.firing.fire(tx, starting).await? {
        Fired::Case(case) => (Some(case), None),
        Fired::Record(record) => (None, record),
    };
    tx.execute(sql!("UPDATE bq_schedules SET requested_by = NULL WHERE name = $1", spec.name)).await?;
    let (slot, missed) = slots.map_or((None, 0), |slots| (Some(slots.latest), slots.missed));
    let insert = "INSERT INTO bq_runs (schedule, slot, fired_at, missed, requested_by, case_id, record_id)
                  VALUES ($1, $2, $3, $4, $5, $6, $7)";
    tx.execute(sql!(insert, spec.name, slot, now, missed, by, case, record)).await?;
    Ok(())
}

async fn set_next(tx: &mut Tx, spec: &ScheduleSpec, next: Option<Time>) -> store::Result<()> {
    tx.execute(sql!("UPDATE bq_schedules SET next_at = $2 WHERE name = $1", spec.name, next)).await.map(drop)
}
