//! Schedules, as they are defined and as they are stored.

pub mod runs;
pub(super) mod scheduler;

use std::{collections::HashMap, sync::Arc};

use anyhow::Result;
use async_trait::async_trait;
use serde_json::Value;

use super::EngineTx;
use crate::{
    config::{CatchUp, Config, ScheduleConfig, Slots, Timing},
    model::{CLOCK_SLACK, CaseId, NodeId, RecordId, ScheduleName, Time, Zone},
    store::{self, Json, Lock, Tx, from_row, sql},
};

#[derive(Clone)]
pub struct ScheduleSpec {
    pub name: ScheduleName,
    pub timing: Timing,
    /// In which a slot has its date.
    pub zone: Zone,
    pub catch_up: (CatchUp, usize),
    pub at_start: bool,
    pub node_types: Vec<String>,
    pub firing: Arc<dyn Firing>,
}

impl ScheduleSpec {
    pub fn new(name: ScheduleName, timing: Timing, zone: Zone, node_types: &[String], firing: Arc<dyn Firing>) -> Self {
        let catch_up = (CatchUp::Once, 1);
        Self { name, timing, zone, catch_up, at_start: false, node_types: node_types.into(), firing }
    }

    pub fn configured(
        name: &ScheduleName,
        settings: &ScheduleConfig,
        config: &Config,
        firing: Arc<dyn Firing>,
    ) -> Self {
        let timing = config.timing_of(settings);
        let zone = settings.timezone.unwrap_or(config.timezone);
        Self {
            catch_up: (settings.catch_up, settings.catch_up_limit.unwrap_or(100)),
            at_start: settings.at_start,
            ..Self::new(name.clone(), timing, zone, &settings.node_types, firing)
        }
    }

    /// What a firing at `now` would cover.
    pub fn slots(&self, due: Time, now: Time) -> Slots {
        let slots = self.timing.catch_up(due, now, self.catch_up.0, self.catch_up.1);
        Slots { next: self.timing.not_again(slots.next, Some(slots.latest)), ..slots }
    }
}

/// What a schedule does. It only ever enqueues.
#[async_trait]
pub trait Firing: Send + Sync {
    /// Whether an earlier run is unfinished. The next one then waits, so runs never overlap.
    async fn is_busy(&self, tx: &mut Tx) -> Result<bool>;

    /// `run` has the slot and its date. `starting` is the node whose start-up this run is for.
    async fn fire(&self, tx: &mut EngineTx, run: &Value, starting: Option<NodeId>) -> Result<Fired>;
}

pub enum Fired {
    Case(CaseId),
    Record(Option<RecordId>),
}

#[derive(Clone, Debug)]
pub struct StoredSchedule {
    pub name: ScheduleName,
    timing: String,
    pub next_at: Option<Time>,
    pub requested_by: Option<String>,
    pub created_at: Time,
    /// The slots that are to be done again, each with who asked.
    pub reruns: Json<Vec<(Time, String)>>,
    /// The latest slot that has been run.
    pub last_slot: Option<Time>,
}

from_row!(StoredSchedule { name, timing, next_at, requested_by, created_at, reruns, last_slot });

impl StoredSchedule {
    /// Its next slot is not one of its own: the clock was wrong, or the zone's rules have changed.
    pub(super) fn is_astray(&self, timing: &Timing, now: Time) -> bool {
        let is_put_off = || self.next_at == timing.not_again(timing.first(now), self.last_slot);
        self.next_at.is_some_and(|next| !timing.allows(next, now)) && self.timing == timing.to_string() && !is_put_off()
    }

    /// A run is asked for, its next slot comes before `soon`, or the delay before that slot has yet to begin.
    pub(super) fn may_fire(&self, timing: &Timing, soon: Time) -> bool {
        let is_asked_for = self.requested_by.is_some() || !self.reruns.0.is_empty();
        is_asked_for || self.next_at.map_or(matches!(timing, Timing::After(_)), |next| next < soon)
    }
}

pub async fn stored(tx: &mut Tx) -> store::Result<Vec<StoredSchedule>> {
    tx.all(sql!("SELECT name, timing, next_at, requested_by, created_at, reruns, last_slot FROM bq_schedules")).await
}

pub(super) async fn by_name(tx: &mut Tx) -> store::Result<HashMap<ScheduleName, StoredSchedule>> {
    Ok(stored(tx).await?.into_iter().map(|stored| (stored.name.clone(), stored)).collect())
}

/// Stores a new schedule, or a change of its timing.
pub async fn register(tx: &mut Tx, name: &ScheduleName, timing: &Timing) -> store::Result<()> {
    tx.lock("schedules", Lock::Exclusive).await?;
    let now = tx.now();
    let text = timing.to_string();
    let before = by_name(tx).await?.remove(name);
    let last = match &before {
        Some(stored) => stored.last_slot,
        None => runs::of(tx, name, 1).await?.pop().filter(|run| run.requested_by.is_none()).and_then(|run| run.slot),
    };
    // One that lies ahead was run by a clock that was wrong.
    let last = last.filter(|last| *last <= now + CLOCK_SLACK);
    let first = timing.not_again(timing.first(now), last);
    let next = match (before, timing) {
        (Some(stored), _) if stored.is_astray(timing, now) => first,
        (Some(stored), _) if stored.timing == text => return Ok(()),
        // A slot that is due is not lost to the change.
        (Some(StoredSchedule { next_at: Some(due), .. }), _) if due <= now => Some(due),
        (Some(stored), Timing::Every(period)) => stored.next_at.into_iter().chain([now + *period]).min(),
        (Some(StoredSchedule { next_at: Some(owed), .. }), _) => timing.still_owed(owed, last, now).or(first),
        _ => first,
    };
    let upsert = "INSERT INTO bq_schedules (name, timing, next_at, created_at, last_slot) VALUES ($1, $2, $3, $4, $5)
                  ON CONFLICT (name) DO UPDATE SET timing = $2, next_at = $3, last_slot = $5";
    tx.execute(sql!(upsert, name, text, next, now, last)).await.map(drop)
}

/// Asks for a run as soon as the last one has ended, even of a stopped schedule.
pub async fn request_run(tx: &mut Tx, name: &ScheduleName, timing: &Timing, by: &str) -> store::Result<()> {
    register(tx, name, timing).await?;
    tx.execute(sql!("UPDATE bq_schedules SET requested_by = $2 WHERE name = $1", name, by)).await.map(drop)
}

/// The same, for a slot of the past. Such runs keep the order in which they were asked for.
pub async fn request_rerun(tx: &mut Tx, spec: &ScheduleSpec, slot: Time, by: &str) -> store::Result<()> {
    register(tx, &spec.name, &spec.timing).await?;
    change_reruns(tx, &spec.name, |reruns| {
        if reruns.iter().all(|(asked, _)| *asked != slot) {
            reruns.push((slot, by.into()));
        }
    })
    .await
}

/// The lock on the schedules must be held.
pub(super) async fn change_reruns(
    tx: &mut Tx,
    name: &ScheduleName,
    change: impl FnOnce(&mut Vec<(Time, String)>),
) -> store::Result<()> {
    let Json(mut reruns) = tx.one(sql!("SELECT reruns FROM bq_schedules WHERE name = $1", name)).await?;
    change(&mut reruns);
    tx.execute(sql!("UPDATE bq_schedules SET reruns = $2 WHERE name = $1", name, Json(reruns))).await.map(drop)
}
