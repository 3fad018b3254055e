//! The scheduler. It has no leader: a slot fires by advancing the stored next time in the transaction that enqueues.

use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;
use tokio::sync::RwLock;

use super::{
    Duty, DutyState, Txn, Workloads,
    duty::SLEEP,
    nodes::{self, Identity},
    schedules::{Fired, ScheduleSpec, Stored, register, stored},
    serves,
    stops::Stops,
};
use crate::{
    config::Timing,
    model::{NodeId, ScheduleName, Switch, Time},
    store::{self, Db, Lock, Tx, sql},
};

pub(super) struct Scheduler {
    db: Db,
    /// Read for the whole of a run, so that none fires by a timing that has been replaced.
    specs: RwLock<Vec<ScheduleSpec>>,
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
    pub async fn start(db: &Db, work: &Workloads, node: &Identity, due_now_only: bool) -> Result<Self> {
        let mut tx = Txn::begin(db).await?;
        let specs = take_on(&mut tx, work, node).await?;
        let (now, stops, stored) = (tx.now(), Stops::read(&mut tx).await?, stored(&mut tx).await?);
        for spec in
            specs.iter().filter(|spec| spec.at_start && stops.of(&Switch::Schedule(spec.name.clone())).is_none())
        {
            // A slot that is due makes the start-up run too.
            let due =
                stored.iter().any(|stored| stored.name == spec.name && stored.next_at.is_some_and(|next| next <= now));
            if !due && !spec.firing.is_busy(&mut tx).await? {
                fire(&mut tx, spec, None, None, Some(node.id)).await?;
            }
        }
        tx.commit().await?;
        Ok(Self { db: db.clone(), specs: specs.into(), horizon: if due_now_only { now } else { Time(i64::MAX) } })
    }

    pub async fn reload(&self, work: &Workloads, node: &Identity) -> Result<()> {
        let (mut specs, mut tx) = (self.specs.write().await, self.db.write().await?);
        let taken = take_on(&mut tx, work, node).await?;
        tx.commit().await?;
        *specs = taken;
        Ok(())
    }

    /// All are judged before any fires, so those that share a queue fire together or not at all.
    async fn steps<'a>(&self, specs: &'a [ScheduleSpec], tx: &mut Tx) -> Result<Vec<(&'a ScheduleSpec, Step)>> {
        let (now, stops, stored) = (tx.now(), Stops::read(tx).await?, stored(tx).await?);
        let mut steps = Vec::new();
        for spec in specs {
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

    fn pause(&self) -> Duration {
        let specs = self.specs.try_read();
        let periods = specs.iter().flat_map(|specs| specs.iter()).filter_map(|spec| match spec.timing {
            Timing::Every(period) | Timing::After(period) => Some(period / 4),
            _ => None,
        });
        periods.fold(Duration::from_millis(750), Ord::min).max(Duration::from_millis(10))
    }

    async fn run(&self) -> Result<DutyState> {
        let specs = self.specs.read().await;
        let mut look = self.db.read().await?;
        let (soon, stored) = (look.now() + SLEEP * 2, stored(&mut look).await?);
        let is_sound = |spec: &&ScheduleSpec| {
            stored.iter().any(|stored| stored.name == spec.name && !stored.is_astray(&spec.timing, self.db.now()))
        };
        if let Some(spec) = specs.iter().find(|spec| !is_sound(spec)) {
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
        if !specs.iter().any(stirs) {
            return Ok(DutyState::Asleep);
        }
        if self.steps(&specs, &mut look).await?.is_empty() {
            return Ok(DutyState::Idle);
        }
        drop(look);
        let mut tx = Txn::begin(&self.db).await?;
        tx.lock("schedules", Lock::Exclusive).await?;
        for (spec, step) in self.steps(&specs, &mut tx).await? {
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

/// Stores the node's own schedules, and gives them. Those that have left its file are forgotten, so that one which comes
/// back is owed no runs.
async fn take_on(tx: &mut Tx, work: &Workloads, node: &Identity) -> store::Result<Vec<ScheduleSpec>> {
    tx.lock("schedules", Lock::Exclusive).await?;
    let own: Vec<_> = work.schedules.iter().filter(|spec| serves(&node.types, &spec.node_types)).cloned().collect();
    for spec in &own {
        register(tx, &spec.name, &spec.timing).await?;
    }
    let (nodes, file) = (nodes::list(tx).await?, &work.config.file);
    let stored: Vec<(ScheduleName, Option<String>)> = tx.all(sql!("SELECT name, defined_in FROM bq_schedules")).await?;
    for (name, defined_in) in stored.into_iter().filter(|_| file.is_some()) {
        let is_fired = nodes.iter().any(|other| other.id != node.id && other.runs(&Switch::Schedule(name.clone())));
        let change = match work.schedules.iter().any(|spec| spec.name == name) {
            true if defined_in != *file => sql!("UPDATE bq_schedules SET defined_in = $2 WHERE name = $1", name, file),
            false if !is_fired && (defined_in.is_none() || defined_in == *file) => {
                sql!("DELETE FROM bq_schedules WHERE name = $1", name)
            }
            _ => continue,
        };
        tx.execute(change).await?;
    }
    Ok(own)
}
