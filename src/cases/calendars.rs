//! A wait that is counted on a calendar follows that calendar when it is edited.
//!
//! A case counts again whenever it is looked at. So that it is looked at, a counter holds the calendars by which all
//! waits were last counted, and a node that starts or reloads with others wakes those cases.

use anyhow::Result;

use super::{
    case::{Clocks, Limit, Live, Waiting},
    office::Office,
    session::Session,
};
use crate::{
    config::{Config, Does, Level, Step},
    engine::{Txn, places, wakings},
    model::{Fingerprint, Time},
    store::{self, Db, Tx},
};

const COUNTED_BY: &str = "calendars";

/// Changes whenever a wait on a calendar may.
pub fn version(config: &Config) -> i64 {
    let calendars = config.calendars.iter();
    let parts = calendars.map(|(name, own)| (name, &own.days, own.hours.map(|hours| hours.bounds()), &own.holidays));
    let fingerprint = Fingerprint::of(&(config.timezone, Vec::from_iter(parts)));
    i64::from_str_radix(fingerprint.as_str(), 16).unwrap_or_default()
}

/// A node that has yet to reload may undo what another has counted, and must then wake the cases again when it does.
pub async fn note_use(tx: &mut Tx, office: &Office) -> store::Result<()> {
    match tx.counter::<i64>(COUNTED_BY).await? {
        Some(counted_by) if counted_by != office.calendars => tx.set_counter(COUNTED_BY, None::<i64>).await,
        _ => Ok(()),
    }
}

pub async fn wake_if_edited(db: &Db, office: &Office) -> Result<()> {
    if office.config.calendars.is_empty() || db.read().await?.counter(COUNTED_BY).await? == Some(office.calendars) {
        return Ok(());
    }
    let mut tx = Txn::begin(db).await?;
    places::lock(&mut tx).await?;
    let mut steps = Vec::new();
    for (name, step, definition, _) in places::counts_by_definition(&mut tx).await? {
        let definition = office.definitions.get(&mut tx, &definition.as_str().into()).await?;
        if definition.steps.named(&step).is_some_and(Step::waits_on_calendar) {
            steps.push((name, step));
        }
    }
    steps.sort();
    steps.dedup();
    wakings::of_timers(&mut tx, steps).await?;
    tx.set_counter(COUNTED_BY, Some(office.calendars)).await?;
    tx.commit().await?;
    Ok(())
}

impl Session<'_> {
    /// What can no longer be counted, as when its calendar is gone, stays as it is.
    pub fn follow_calendar(&self, case: &mut Live, step: &Step) {
        let config = &self.office.config;
        let start = case.row.progress.counted_from;
        let counted = match (&case.row.progress.waiting, &step.does) {
            (Waiting::Time(_), Does::WaitUntil(time)) => {
                start.and_then(|start| self.time_of(case, time, start).ok()).map(Waiting::Time)
            }
            (Waiting::Person(clocks), Does::Assign(assign)) => config
                .calendar(assign.level.calendar.as_ref())
                .map(|_| Waiting::Person(self.count_again(&assign.level, *clocks, start))),
            _ => None,
        };
        let Some(counted) = counted.filter(|counted| *counted != case.row.progress.waiting) else { return };
        let (what, time) = match counted {
            Waiting::Person(Clocks { deadline: Some(time), .. }) => ("its deadline is", time),
            Waiting::Person(Clocks { goal: Some(time), .. }) => ("its goal is", time),
            Waiting::Person(Clocks { ready: time, .. }) | Waiting::Time(time) => ("it waits until", time),
            _ => return,
        };
        let local = time.local(config.timezone).format("%-d %b %Y %H:%M");
        case.note(self.now, format!("counted again on its calendar: {what} {local}"), None);
        case.row.progress.waiting = counted;
    }

    /// A limit that has been dealt with stays as it was.
    fn count_again(&self, level: &Level, mut clocks: Clocks, start: Option<Time>) -> Clocks {
        let Some((next, at)) = clocks.next else { return clocks };
        if next == Limit::Ready {
            clocks.ready = start.and_then(|start| self.after(level, start, level.delay)).unwrap_or(clocks.ready);
        }
        if next <= Limit::Goal {
            clocks.goal = self.after(level, clocks.ready, level.goal);
        }
        if next <= Limit::Deadline {
            clocks.deadline = self.after(level, clocks.ready, level.deadline);
        }
        let at = match next {
            Limit::Ready => Some(clocks.ready),
            Limit::Goal => clocks.goal,
            Limit::Deadline => clocks.deadline,
            Limit::PassedDeadline => Some(at),
        };
        Clocks { next: at.map(|at| (next, at)), ..clocks }
    }
}
