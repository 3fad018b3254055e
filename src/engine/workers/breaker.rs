//! A lane's breaker, and a pause that the other side has asked for. They are stored, so they hold over all nodes.

use std::time::Duration;

use crate::{
    engine::{
        Lane, Outcome,
        limits::{self, NamedLimits},
    },
    model::{CRASHED, EXPRESSION_ERROR, GROUP_UNKNOWN, Limits, QueueName, Time},
    store::{self, Tx, from_row, sql},
};

/// The causes of final failures that say nothing of the other side.
const UNANSWERED: [&str; 3] = [EXPRESSION_ERROR, GROUP_UNKNOWN, CRASHED];

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct BreakerState {
    failures: u32,
    /// Set while the breaker is open.
    paused_until: Option<Time>,
}

from_row!(BreakerState { failures, paused_until });

impl BreakerState {
    /// Locks the lane's row until the transaction ends. A lane without a breaker has a closed one.
    pub async fn lock(tx: &mut Tx, lane: &Lane) -> store::Result<Self> {
        if lane.policy.breaker.is_none() {
            return Ok(Self::default());
        }
        let lock = "SELECT failures, paused_until FROM bq_throttles WHERE queue = $1 AND lane = $2 @for_update";
        let lock = sql!(lock, lane.queue, lane.number);
        if let Some(state) = tx.optional(lock.clone()).await? {
            return Ok(state);
        }
        let insert = "INSERT INTO bq_throttles (queue, lane) VALUES ($1, $2) ON CONFLICT DO NOTHING";
        tx.execute(sql!(insert, lane.queue, lane.number)).await?;
        tx.one(lock).await
    }

    /// While all goes well it is not written, so its row grows no chain of dead versions.
    pub async fn save(self, tx: &mut Tx, lane: &Lane, read: Self) -> store::Result<()> {
        if self != read {
            let update = "UPDATE bq_throttles SET failures = $3, paused_until = $4 WHERE queue = $1 AND lane = $2";
            tx.execute(sql!(update, lane.queue, lane.number, self.failures, self.paused_until)).await?;
        }
        Ok(())
    }

    pub fn is_open(self) -> bool {
        self.paused_until.is_some()
    }

    /// How many records may be claimed now; or when to ask again. An open breaker lets one probe through.
    pub fn allowance(self, now: Time) -> Result<usize, Time> {
        match self.paused_until {
            Some(until) if until > now => Err(until),
            Some(_) => Ok(1),
            None => Ok(usize::MAX),
        }
    }

    pub async fn claimed(self, tx: &mut Tx, lane: &Lane, count: usize) -> store::Result<()> {
        let paused_until =
            self.paused_until.map(|until| if count > 0 { tx.now() + between_probes(lane) } else { until });
        Self { paused_until, ..self }.save(tx, lane, self).await
    }

    /// Only a failure that may pass counts towards the breaker: any other answer shows that the other side is up.
    pub fn settled(&mut self, outcome: &Outcome, lane: &Lane, now: Time) {
        let passing = match outcome {
            Outcome::Later(_) | Outcome::Waits(..) | Outcome::Cancelled(_) => return,
            Outcome::Failed(failure) if failure.is_excused || UNANSWERED.contains(&failure.cause.as_str()) => return,
            Outcome::Failed(failure) => !failure.is_final,
            Outcome::Completed { .. } | Outcome::Skipped { .. } | Outcome::Investigate { .. } => false,
        };
        self.failures = if passing { self.failures.saturating_add(1) } else { 0 };
        let opens = lane.policy.breaker.is_some_and(|breaker| self.failures >= breaker.failures);
        self.paused_until = opens.then(|| now + between_probes(lane));
    }
}

fn between_probes(lane: &Lane) -> Duration {
    lane.policy.breaker.map_or(Duration::ZERO, |breaker| breaker.pause)
}

/// The queues whose breakers are open, with the time of the next probe.
pub async fn open_breakers(tx: &mut Tx) -> store::Result<Vec<(QueueName, Time)>> {
    tx.all(sql!("SELECT queue, paused_until FROM bq_throttles WHERE paused_until IS NOT NULL")).await
}

/// Nothing of the lane is claimed until then.
pub(in crate::engine) async fn pause(tx: &mut Tx, lane: &Lane, until: Time) -> store::Result<()> {
    let pause = "INSERT INTO bq_throttles (queue, lane, refused_at, retry_at) VALUES ($1, $2, $3, $4)
        ON CONFLICT (queue, lane) DO UPDATE SET refused_at = $3, retry_at = $4 WHERE coalesce(bq_throttles.retry_at, 0) < $4";
    tx.execute(sql!(pause, lane.queue, lane.number, tx.now(), until)).await.map(drop)
}

/// A lane that rests because the other side has asked for that.
pub struct Pause {
    pub queue: QueueName,
    pub lane: i64,
    pub since: Time,
    pub until: Time,
}

from_row!(Pause { queue, lane, since, until });

pub async fn pauses(tx: &mut Tx) -> store::Result<Vec<Pause>> {
    tx.all(sql!("SELECT queue, lane, refused_at, retry_at FROM bq_throttles WHERE retry_at > $1", tx.now())).await
}

/// Closes the queue's breakers and ends its pauses. False if it had none.
pub async fn resume(tx: &mut Tx, queue: &QueueName) -> store::Result<bool> {
    let resume = "UPDATE bq_throttles SET failures = 0, paused_until = NULL, retry_at = NULL
                  WHERE queue = $1 AND (paused_until IS NOT NULL OR retry_at > $2)";
    Ok(tx.execute(sql!(resume, queue, tx.now())).await? > 0)
}

/// For a lane that will not be worked again.
pub async fn forget(tx: &mut Tx, queue: &QueueName, lane: i64) -> store::Result<()> {
    tx.execute(sql!("DELETE FROM bq_throttles WHERE queue = $1 AND lane = $2", queue, lane)).await?;
    limits::forget(tx, &NamedLimits::of_lane(queue, lane, Limits::NONE)).await
}
