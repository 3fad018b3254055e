//! The scheduler. It has no leader: a slot fires by advancing the stored next time in the transaction that enqueues.

use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;
use tokio::sync::RwLock;

use super::{Fired, ScheduleSpec, by_name, change_reruns, register};
use crate::{
    config::Timing,
    engine::{
        EngineTx, PeriodicTask, TaskMemory, TaskState, Workloads,
        cluster::{
            nodes::{self, Identity},
            stops::Stops,
            task::SLEEP,
        },
        serves,
    },
    model::{NodeId, ScheduleName, Switch, Time, run_payload},
    store::{self, Db, Json, Lock, Tx, sql},
};

pub(in crate::engine) struct Scheduler {
    db: Db,
    /// Read for the whole of a run, so that none fires by a timing that has been replaced.
    specs: RwLock<Vec<ScheduleSpec>>,
    /// No later slot is fired.
    horizon: Time,
}

enum SchedulerStep {
    Fire {
        slot: Option<Time>,
        requested_by: Option<String>,
    },
    Again(Time, String),
    /// The last run has ended, so the delay before the next begins.
    Wait(Time),
}

impl Scheduler {
    pub async fn start(work: &Workloads, node: &Identity, due_now_only: bool) -> Result<Self> {
        let mut tx = EngineTx::begin(&node.db).await?;
        let specs = take_on(&mut tx, work, node).await?;
        let now = tx.now();
        let stops = Stops::read(&mut tx).await?;
        let stored = by_name(&mut tx).await?;
        for spec in specs.iter().filter(|spec| spec.at_start) {
            let stopped = stops.of(&Switch::Schedule(spec.name.clone())).is_some();
            // A slot that is due makes the start-up run too.
            let due = stored.get(&spec.name).and_then(|stored| stored.next_at).is_some_and(|next| next <= now);
            if !stopped && !due && !spec.firing.is_busy(&mut tx).await? {
                fire(&mut tx, spec, None, None, Some(node.id)).await?;
            }
        }
        tx.commit().await?;
        Ok(Self { db: node.db.clone(), specs: specs.into(), horizon: if due_now_only { now } else { Time(i64::MAX) } })
    }

    pub async fn reload(&self, work: &Workloads, node: &Identity) -> Result<()> {
        let mut specs = self.specs.write().await;
        let mut tx = self.db.write().await?;
        let taken = take_on(&mut tx, work, node).await?;
        tx.commit().await?;
        *specs = taken;
        Ok(())
    }

    /// All are judged before any fires, so those that share a queue fire together or not at all.
    async fn steps<'a>(
        &self,
        specs: &'a [ScheduleSpec],
        tx: &mut Tx,
    ) -> Result<Vec<(&'a ScheduleSpec, SchedulerStep)>> {
        let now = tx.now();
        let stops = Stops::read(tx).await?;
        let stored = by_name(tx).await?;
        let mut steps = Vec::new();
        for spec in specs {
            let Some(stored) = stored.get(&spec.name) else { continue };
            let stopped = stops.of(&Switch::Schedule(spec.name.clone())).is_some();
            let slot = stored.next_at.filter(|next| *next <= now.min(self.horizon) && !stopped);
            let step = match (&spec.timing, stored.requested_by.clone()) {
                (_, requested_by) if slot.is_some() || requested_by.is_some() => {
                    SchedulerStep::Fire { slot, requested_by }
                }
                _ if let Some((slot, by)) = stored.reruns.0.first() => SchedulerStep::Again(*slot, by.clone()),
                (Timing::After(delay), _) if stored.next_at.is_none() => SchedulerStep::Wait(now + *delay),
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
impl PeriodicTask for Scheduler {
    fn name(&self) -> String {
        "schedules".into()
    }

    fn pause(&self) -> Duration {
        let specs = self.specs.try_read();
        let periods = specs.iter().flat_map(|specs| specs.iter()).filter_map(|spec| Some(spec.timing.period()? / 4));
        periods.fold(Duration::from_millis(750), Ord::min).max(Duration::from_millis(10))
    }

    async fn run(&self, _: &mut TaskMemory) -> Result<TaskState> {
        let specs = self.specs.read().await;
        let mut look = self.db.read().await?;
        let soon = look.now() + SLEEP * 2;
        let stored = by_name(&mut look).await?;
        let is_astray = |spec: &&ScheduleSpec| {
            stored.get(&spec.name).is_none_or(|stored| stored.is_astray(&spec.timing, self.db.now()))
        };
        if let Some(spec) = specs.iter().find(is_astray) {
            drop(look);
            let mut tx = self.db.write().await?;
            register(&mut tx, &spec.name, &spec.timing).await?;
            tx.commit().await?;
            return Ok(TaskState::Busy);
        }
        if !specs.iter().any(|spec| stored.get(&spec.name).is_some_and(|stored| stored.may_fire(&spec.timing, soon))) {
            return Ok(TaskState::Asleep);
        }
        if self.steps(&specs, &mut look).await?.is_empty() {
            return Ok(TaskState::Idle);
        }
        drop(look);
        let mut tx = EngineTx::begin(&self.db).await?;
        tx.lock("schedules", Lock::Exclusive).await?;
        for (spec, step) in self.steps(&specs, &mut tx).await? {
            match step {
                SchedulerStep::Fire { slot, requested_by } => fire(&mut tx, spec, slot, requested_by, None).await?,
                SchedulerStep::Again(slot, by) => {
                    change_reruns(&mut tx, &spec.name, |reruns| reruns.retain(|(asked, _)| *asked != slot)).await?;
                    run(&mut tx, spec, FiredSlot { slot: Some(slot), by: Some(by), ..FiredSlot::default() }).await?
                }
                SchedulerStep::Wait(until) => set_next(&mut tx, spec, Some(until)).await?,
            }
        }
        tx.commit().await?;
        Ok(TaskState::Busy)
    }
}

async fn fire(
    tx: &mut EngineTx,
    spec: &ScheduleSpec,
    due: Option<Time>,
    by: Option<String>,
    starting: Option<NodeId>,
) -> Result<()> {
    let now = tx.now();
    let slots = due.map(|due| spec.slots(due, now));
    if slots.is_some() || matches!(spec.timing, Timing::After(_)) {
        set_next(tx, spec, slots.as_ref().and_then(|slots| slots.next)).await?;
    }
    let Some((due, slots)) = due.zip(slots) else {
        return run(tx, spec, FiredSlot { by, starting, ..FiredSlot::default() }).await;
    };
    if slots.is_run {
        tx.execute(sql!("UPDATE bq_schedules SET last_slot = $2 WHERE name = $1", spec.name, slots.latest)).await?;
    }
    let missed = FiredSlot {
        slot: Some(slots.latest),
        missed: slots.missed,
        listed: spec.timing.listed(due, slots.missed),
        ..FiredSlot::default()
    };
    // A request is for the present, so a slot that is not the latest does not meet it.
    let by = by.filter(|_| slots.next.is_none_or(|next| next > now));
    if slots.is_run { run(tx, spec, FiredSlot { by, ..missed }).await } else { note(tx, spec, missed, None).await }
}

#[derive(Default)]
struct FiredSlot {
    slot: Option<Time>,
    missed: i64,
    listed: Vec<Time>,
    by: Option<String>,
    starting: Option<NodeId>,
}

async fn run(tx: &mut EngineTx, spec: &ScheduleSpec, run: FiredSlot) -> Result<()> {
    let payload = run_payload(&spec.name, run.slot.unwrap_or(tx.now()), spec.zone);
    let fired = spec.firing.fire(tx, &payload, run.starting).await?;
    let met = "UPDATE bq_schedules SET requested_by = NULL WHERE name = $1 AND requested_by = $2";
    tx.execute(sql!(met, spec.name, run.by)).await?;
    note(tx, spec, run, Some(fired)).await
}

async fn note(tx: &mut EngineTx, spec: &ScheduleSpec, run: FiredSlot, fired: Option<Fired>) -> Result<()> {
    let (case, record) = match fired {
        Some(Fired::Case(case)) => (Some(case), None),
        Some(Fired::Record(record)) => (None, record),
        None => (None, None),
    };
    let insert =
        "INSERT INTO bq_runs (schedule, slot, fired_at, missed, missed_slots, requested_by, case_id, record_id)
                  VALUES ($1, $2, $3, $4, $5, $6, $7, $8)";
    let now = tx.now();
    tx.execute(sql!(insert, spec.name, run.slot, now, run.missed, Json(run.listed), run.by, case, record)).await?;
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
    let nodes = nodes::list(tx).await?;
    let file = &work.config.file;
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
