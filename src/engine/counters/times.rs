//! How long records waited and ran, and how long runs took.
//!
//! A node gathers its times in memory and stores them every few seconds, so they cost the work no statement. A node that
//! crashes loses those seconds' times.

use std::{collections::BTreeMap, sync::Mutex, time::Duration};

use crate::{
    engine::Claimed,
    model::{DAY, HOUR, Histogram, MINUTE, Measure, QueueName, RecordKind, Time, locked},
    store::{self, Db, Json, Lock, Sql, Tx, rows, sql},
};

/// After this a period's edges are counted by whole hours.
const MINUTES_KEPT: Duration = DAY.saturating_mul(3);
/// Nothing waits longer for the database in order to store times or a log.
pub(in crate::engine) const MAX_WAIT: Duration = Duration::from_secs(1);

/// A schedule's runs go by the name of its queue.
#[derive(Default)]
pub struct Times(pub BTreeMap<(QueueName, Measure), Histogram>);

impl Times {
    pub fn of(&self, queue: &QueueName, measure: Measure) -> Option<&Histogram> {
        self.0.get(&(queue.clone(), measure))
    }

    pub fn entry(&mut self, queue: &QueueName, measure: Measure) -> &mut Histogram {
        self.0.entry((queue.clone(), measure)).or_default()
    }

    fn merge(&mut self, other: &Self) {
        other.0.iter().for_each(|((queue, measure), more)| self.entry(queue, *measure).merge(more));
    }

    async fn read(&mut self, tx: &mut Tx, length: Duration, since: Time, until: Time) -> store::Result<()> {
        let select = "SELECT queue, measure, histogram FROM bq_times WHERE seconds = $1 AND at >= $2 AND at < $3";
        if since >= until {
            return Ok(());
        }
        let add = |(queue, measure, Json(more)): (QueueName, Measure, _)| self.entry(&queue, measure).merge(&more);
        tx.for_each(sql!(select, length.as_secs() as i64, since, until), add).await
    }

    /// From the minute that `since` is in.
    pub async fn between(tx: &mut Tx, since: Time, until: Time) -> store::Result<Self> {
        let mut times = Self::default();
        let kept = tx.now() - MINUTES_KEPT;
        let since = since.floor(if since < kept { HOUR } else { MINUTE });
        let first_hour = (since + HOUR - MINUTE).floor(HOUR).min(until);
        let last_hour = if until > tx.now() || until < kept { until } else { until.floor(HOUR).max(first_hour) };
        times.read(tx, MINUTE, since, first_hour).await?;
        times.read(tx, HOUR, first_hour, last_hour).await?;
        times.read(tx, MINUTE, last_hour, until).await?;
        Ok(times)
    }

    /// Of this hour and the last, which is cheap to read.
    pub async fn lately(tx: &mut Tx) -> store::Result<Self> {
        Self::between(tx, tx.now().floor(HOUR) - HOUR, tx.now() + HOUR).await
    }

    /// From the minute that `since` is in, which is a short while ago.
    pub async fn by_minutes(tx: &mut Tx, since: Time) -> store::Result<Self> {
        let mut times = Self::default();
        times.read(tx, MINUTE, since.floor(MINUTE), tx.now() + MINUTE).await.map(|()| times)
    }

    /// From the hour that `since` is in.
    pub async fn of_one(tx: &mut Tx, queue: &QueueName, measure: Measure, since: Time) -> store::Result<Histogram> {
        let select = "SELECT histogram FROM bq_times WHERE seconds = 3600 AND at >= $1 AND queue = $2 AND measure = $3";
        let mut sum = Histogram::default();
        tx.for_each(sql!(select, since.floor(HOUR), queue, measure), |Json(more)| sum.merge(&more)).await?;
        Ok(sum)
    }

    pub async fn ever(tx: &mut Tx) -> store::Result<Self> {
        let mut times = Self::default();
        times.read(tx, Duration::ZERO, Time(0), Time(1)).await.map(|()| times)
    }

    /// Adds them to the minute and the hour that `at` is in, and to those of all time.
    pub async fn store(&self, tx: &mut Tx, at: Time) -> store::Result<()> {
        tx.lock("times", Lock::Exclusive).await?;
        for (length, at) in [(MINUTE, at.floor(MINUTE)), (HOUR, at.floor(HOUR)), (Duration::ZERO, Time(0))] {
            let mut sums = Self::default();
            sums.read(tx, length, at, Time(at.0 + 1)).await?;
            sums.0.retain(|key, _| self.0.contains_key(key));
            sums.merge(self);
            let seconds = length.as_secs() as i64;
            let rows = rows!(&sums.0, |((queue, measure), histogram)| {
                seconds: seconds, at: at, queue: queue, measure: measure, histogram: Json(histogram),
            });
            let mut upsert = rows.insert_into("bq_times");
            upsert.push(" ON CONFLICT (seconds, at, queue, measure) DO UPDATE SET histogram = excluded.histogram");
            tx.execute(upsert).await?;
        }
        Ok(())
    }
}

pub(in crate::engine) fn old_minutes(now: Time) -> Sql {
    sql!("DELETE FROM bq_times WHERE seconds = 60 AND at < $1", now - MINUTES_KEPT - HOUR)
}

/// A node's times that are not stored yet.
#[derive(Default)]
pub(in crate::engine) struct UnsavedTimes(Mutex<Times>);

impl UnsavedTimes {
    /// For records of one queue that a handler has just had, for this long in all.
    pub fn note(&self, records: &[Claimed], took: Duration) {
        let Some(first) = records.first().filter(|first| first.ticket.kind != RecordKind::Step) else { return };
        let queue = &first.ticket.queue;
        let mut times = locked(&self.0);
        let waiting = times.entry(queue, Measure::Waiting);
        records.iter().for_each(|record| waiting.add(record.waited));
        let running = times.entry(queue, Measure::Running);
        let share = took / records.len() as u32;
        records.iter().for_each(|_| running.add(share));
    }

    /// If they cannot be stored now, they are kept for the next time.
    pub async fn save(&self, db: &Db) {
        let times = std::mem::take(&mut *locked(&self.0));
        let store = async {
            let mut tx = db.write_within(MAX_WAIT).await?;
            times.store(&mut tx, db.now()).await?;
            tx.commit().await
        };
        if !times.0.is_empty() && store.await.is_err() {
            locked(&self.0).merge(&times);
        }
    }
}
