//! The state and the history of each schedule.

use std::collections::BTreeMap;

use anyhow::{Context, Result};

use super::Service;
use crate::{
    config::Timing,
    engine::{runs, schedules, stops::Stops},
    model::{Activity, Schedule, ScheduleName, Switch},
    store::Tx,
};

pub(super) const NEXT_RUNS: usize = 3;
const HISTORY: usize = 100;

impl Service {
    pub(super) fn timings(&self) -> BTreeMap<&ScheduleName, &Timing> {
        self.work.schedules.iter().map(|spec| (&spec.name, &spec.timing)).collect()
    }

    pub(super) fn timing(&self, name: &ScheduleName) -> Result<&Timing> {
        let missing = || format!("there is no schedule {name}; `batchq schedule list` shows the schedules");
        self.timings().remove(name).with_context(missing)
    }

    pub(super) async fn schedules(&self, tx: &mut Tx) -> Result<Vec<Schedule>> {
        let (timings, stored, stops) = (self.timings(), schedules::stored(tx).await?, Stops::read(tx).await?);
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
        self.timing(name)?;
        let mut tx = self.db.read().await?;
        let schedule = self.schedules(&mut tx).await?.into_iter().find(|schedule| schedule.name == *name);
        Ok(Schedule {
            runs: Some(runs::of(&mut tx, name, HISTORY).await?),
            ..schedule.context("the schedule is gone")?
        })
    }
}
