//! The state and the history of each schedule.

use std::collections::BTreeMap;

use anyhow::{Context, Result};

use super::Service;
use crate::{
    config::Timing,
    engine::{schedules, stops::Stops},
    model::{Activity, CaseStatus, Cause, RecordKind, Run, Schedule, ScheduleName, State, Switch},
    store::{self, FromRow, Row, Tx, rows, sql},
    visa::Connection,
};

pub(super) const NEXT_RUNS: usize = 3;
const HISTORY: usize = 100;
const COLUMNS: &str = "u.slot, u.fired_at, u.missed, u.requested_by, u.case_id, u.record_id, coalesce(c.error, t.error), c.status, t.state, t.cause";
const OUTCOMES: &str = "LEFT JOIN bq_cases c ON c.id = u.case_id LEFT JOIN bq_tickets t ON t.id = u.record_id";

impl FromRow for Run {
    fn from_row(row: &mut Row) -> store::Result<Self> {
        let (slot, fired_at, missed, requested_by, case, record) = FromRow::from_row(row)?;
        let (error, status, state, cause): (_, Option<CaseStatus>, Option<State>, Option<Cause>) =
            FromRow::from_row(row)?;
        let of_record = state.map(|state| state.status(RecordKind::Message, cause.is_some()).to_string());
        Ok(Self {
            slot,
            fired_at,
            missed,
            requested_by,
            case,
            record,
            error,
            status: status.map(|status| status.to_string()).or(of_record),
        })
    }
}

impl Service {
    pub(super) fn timings(&self) -> BTreeMap<ScheduleName, Timing> {
        let zone = self.config.timezone;
        let mut timings: BTreeMap<_, _> =
            self.config.schedules.iter().map(|(name, schedule)| (name.clone(), schedule.timing(zone))).collect();
        for connection in Connection::all(&self.config) {
            let settings = &connection.settings;
            timings.extend(
                settings.queues.iter().map(|queue_type| (connection.schedule(queue_type), settings.timing(zone))),
            );
        }
        timings
    }

    pub(super) fn timing(&self, name: &ScheduleName) -> Result<Timing> {
        self.timings()
            .remove(name)
            .with_context(|| format!("there is no schedule {name}; `batchq schedule list` shows the schedules"))
    }

    pub(super) async fn schedules(&self, tx: &mut Tx) -> Result<Vec<Schedule>> {
        let (timings, stored, stops) = (self.timings(), schedules::stored(tx).await?, Stops::read(tx).await?);
        let last = format!(
            "SELECT u.schedule, {COLUMNS} FROM @rows CROSS JOIN bq_runs u {OUTCOMES} WHERE u.id =
             (SELECT id FROM bq_runs WHERE schedule BETWEEN v.name AND v.name ORDER BY schedule DESC, id DESC LIMIT 1)"
        );
        let last: Vec<(ScheduleName, Run)> =
            tx.all(sql!(last).with(rows!(timings.keys(), |name| { name: name }))).await?;
        let mut last: BTreeMap<_, _> = last.into_iter().collect();
        let view = |(name, timing): (ScheduleName, Timing)| {
            let stopped = stops.of(&Switch::Schedule(name.clone())).cloned();
            let next_run = stored
                .iter()
                .find(|stored| stored.name == name)
                .map_or_else(|| timing.first(tx.now()), |stored| stored.next_at);
            let next_run = next_run.filter(|_| stopped.is_none());
            Schedule {
                status: if stopped.is_some() { Activity::Stopped } else { Activity::Active },
                next_run,
                next_runs: timing.upcoming(next_run, tx.now()).take(NEXT_RUNS).collect(),
                in_words: timing.in_words(),
                warning: timing.warning(),
                last_run: last.remove(&name),
                timing: timing.to_string(),
                runs: None,
                name,
                stopped,
            }
        };
        Ok(timings.into_iter().map(view).collect())
    }

    pub async fn schedule(&self, name: &ScheduleName) -> Result<Schedule> {
        self.timing(name)?;
        let mut tx = self.db.read().await?;
        let schedule = self
            .schedules(&mut tx)
            .await?
            .into_iter()
            .find(|schedule| schedule.name == *name)
            .context("the schedule is gone")?;
        let runs = format!(
            "SELECT {COLUMNS} FROM bq_runs u {OUTCOMES} WHERE u.schedule BETWEEN $1 AND $1 ORDER BY u.schedule DESC, u.id DESC LIMIT $2"
        );
        Ok(Schedule { runs: Some(tx.all(sql!(runs, name, HISTORY)).await?), ..schedule })
    }
}
