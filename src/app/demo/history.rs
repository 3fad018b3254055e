//! A made-up day before the demo began, for its graphs, reports and forecasts.

use std::{collections::BTreeMap, time::Duration};

use anyhow::Result;

use crate::{
    engine::{
        counters::{figures, times::Times},
        schedules::runs,
    },
    model::{DAY, Figures, HOUR, MINUTE, Measure, QueueName, Time},
    store::{Db, Tx},
};

/// Each has the records that come in a usual minute, and the milliseconds that one takes.
const QUEUES: [(&str, i64, u64); 4] =
    [("visa-issuer", 420, 3), ("visa-acquirer", 260, 3), ("address-changes", 80, 2), ("statements", 12, 900)];

/// Each has the time between its runs, and the minutes that one takes.
const SCHEDULES: [(&str, Duration, u64); 3] =
    [("settlement", HOUR.saturating_mul(4), 35), ("interest", DAY, 110), ("reconcile", HOUR, 6)];

pub async fn write(db: &Db) -> Result<()> {
    let mut tx = db.write().await?;
    let mut random = fastrand::Rng::with_seed(1);
    let now = tx.now().floor(MINUTE);
    let mut minutes = BTreeMap::new();
    let mut hours = BTreeMap::<Time, Times>::new();
    for (name, usual, millis) in QUEUES {
        let queue = QueueName::from(name);
        let mut backlog = 0;
        for ago in (1..=24 * 60).rev() {
            // A wave every ninety minutes, which comes faster than it is done.
            let wave = 1.0 + (f64::from(ago) / 14.0 + 3.3).sin() * 0.7;
            let queued = (usual as f64 * wave * (0.8 + 0.4 * random.f64())) as i64;
            let done = (backlog + queued).min(if ago == 1 { i64::MAX } else { usual * random.i64(135..165) / 100 });
            let failed = (done / 60).min(random.i64(-60..4)).max(0);
            let growth = queued - done;
            backlog += growth;
            let at = now - MINUTE * ago;
            minutes.insert(
                (at, queue.clone()),
                Figures { queued, processed: done - failed, failed, growth, ..Figures::default() },
            );
            let times = hours.entry(at.floor(HOUR)).or_default();
            times
                .entry(&queue, Measure::Waiting)
                .add(Duration::from_millis(20 + (backlog * 60_000 / usual).unsigned_abs()));
            times.entry(&queue, Measure::Running).add(Duration::from_micros(millis * random.u64(700..1600)));
        }
    }
    figures::add_minutes(&mut tx, &minutes).await?;
    add_runs(&mut tx, &mut hours, &mut random).await?;
    for (at, times) in hours {
        times.store(&mut tx, at).await?;
    }
    Ok(tx.commit().await?)
}

async fn add_runs(tx: &mut Tx, hours: &mut BTreeMap<Time, Times>, random: &mut fastrand::Rng) -> Result<()> {
    for (name, every, minutes) in SCHEDULES {
        let name = name.into();
        let mut past = Vec::new();
        for ago in (1..=6).rev() {
            let start = tx.now().floor(every) - every * ago;
            let took = Duration::from_secs(minutes * random.u64(54..66));
            let times = hours.entry((start + took).floor(HOUR)).or_default();
            times.entry(&QueueName::of_schedule(&name), Measure::Run).add(took);
            past.push((start, start + took));
        }
        runs::add_past(tx, &name, &past).await?;
    }
    Ok(())
}
