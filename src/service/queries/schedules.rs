//! The state and the history of each schedule.

use std::collections::BTreeMap;

use anyhow::{Context, Result};

use crate::{
    config::Timing,
    engine::{
        cluster::stops::Stops,
        schedules::{self, ScheduleSpec, runs},
    },
    model::{Activity, Schedule, ScheduleName, Switch},
    service::Service,
    store::Tx,
};

pub(in crate::service) const NEXT_RUNS: usize = 3;
const HISTORY: usize = 100;

impl Service {
    pub(in crate::service) fn timings(&self) -> BTreeMap<&ScheduleName, &Timing> {
        self.work.schedules.iter().map(|spec| (&spec.name, &spec.timing)).collect()
    }

    pub(in crate::service) fn schedule_spec(&self, name: &ScheduleName) -> Result<&ScheduleSpec> {
        let missing = || format!("there is no schedule {name}; `batchq schedule list` shows the schedules");
        self.work.schedules.iter().find(|spec| spec.name == *name).with_context(missing)
    }

    /// What reactivating would set off, if it is a stopped schedule whose slot has passed.
    pub(in crate::service) async fn fires_at_once(&self, switch: &Switch) -> Result<Option<String>> {
        let Switch::Schedule(name) = switch else { return Ok(None) };
        let spec = self.schedule_spec(name)?;
        let mut tx = self.db.read().await?;
        let now = tx.now();
        let is_stopped = Stops::read(&mut tx).await?.of(switch).is_some();
        let stored = schedules::stored(&mut tx).await?.into_iter().find(|stored| stored.name == *name);
        let due = stored.map_or_else(|| spec.timing.first(now), |stored| stored.next_at);
        let Some(due) = due.filter(|due| is_stopped && *due <= now) else { return Ok(None) };
        let slots = spec.slots(due, now);
        let passed = spec.timing.fold(due, now).missed + 1;
        let runs = passed - slots.missed;
        let slot = slots.latest.brief(now, spec.zone);
        let which = if runs > 1 {
            format!("{runs} times, from its slot of {slot} on")
        } else {
            format!("for its slot of {slot}")
        };
        Ok(slots.is_run.then(|| format!("{name} will run at once, {which}")))
    }

    pub async fn schedules(&self, tx: &mut Tx) -> Result<Vec<Schedule>> {
        let timings = self.timings();
        let stored = schedules::stored(tx).await?;
        let stops = Stops::read(tx).await?;
        let mut last = runs::latest(tx, timings.keys().copied()).await?;
        let view = |(name, timing): (&ScheduleName, &Timing)| {
            let stopped = stops.of(&Switch::Schedule(name.clone())).cloned();
            let stored = stored.iter().find(|stored| stored.name == *name);
            let next_run =
                stored.map_or_else(|| timing.first(tx.now()), |stored| stored.next_at).filter(|_| stopped.is_none());
            Schedule {
                name: name.clone(),
                status: if stopped.is_some() { Activity::Stopped } else { Activity::Active },
                next_runs: timing.upcoming(next_run, tx.now()).take(NEXT_RUNS).collect(),
                last_run: last.remove(name),
                timing: timing.to_string(),
                in_words: timing.in_words(),
                warning: timing.warning(),
                runs: None,
                next_run,
                stopped,
            }
        };
        Ok(timings.into_iter().map(view).collect())
    }

    pub async fn schedule(&self, name: &ScheduleName) -> Result<Schedule> {
        self.schedule_spec(name)?;
        let mut tx = self.db.read().await?;
        let schedule = self.schedules(&mut tx).await?.into_iter().find(|schedule| schedule.name == *name);
        let runs = Some(runs::of(&mut tx, name, HISTORY).await?);
        Ok(Schedule { runs, ..schedule.context("the schedule is gone")? })
    }
}
