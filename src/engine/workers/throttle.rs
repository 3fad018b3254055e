//! A lane's rate limit, its breaker, and a pause that the other side has asked for. They are stored, so they hold
//! over all nodes together.

use std::time::Duration;

use crate::{
    engine::{Lane, Outcome},
    model::{CRASHED, EXPRESSION_ERROR, GROUP_UNKNOWN, QueueName, Time},
    store::{self, Tx, from_row, sql},
};

/// The causes of final failures that say nothing of the other side.
const UNANSWERED: [&str; 3] = [EXPRESSION_ERROR, GROUP_UNKNOWN, CRASHED];

/// A rate limit: the moment until which the allowance is spent.
#[derive(Clone, Copy, Debug)]
pub(in crate::engine) struct Pace {
    pub free_at_micros: i64,
}

impl Pace {
    /// Lateness that may be made up for, and also the length of a burst.
    const SLACK_MICROS: i64 = 100_000;

    /// How many records may go now; or when to ask again.
    pub fn allowance(self, rate: f64, now: Time) -> Result<usize, Time> {
        let free_at = Time(self.free_at_micros / 1000);
        if free_at > now { Err(free_at) } else { Ok(((rate * Self::SLACK_MICROS as f64 / 1e6) as usize).max(1)) }
    }

    pub fn spend(&mut self, count: usize, rate: f64, now: Time) {
        let now = now.0.saturating_mul(1000);
        let from = if now - self.free_at_micros > Self::SLACK_MICROS { now } else { self.free_at_micros };
        self.free_at_micros = from.saturating_add((count as f64 / rate * 1e6) as i64);
    }
}

from_row!(Pace { free_at_micros });

pub(super) struct Throttle {
    pace: Pace,
    failures: u32,
    /// Set while the breaker is open.
    paused_until: Option<Time>,
}

from_row!(Throttle { pace, failures, paused_until });

impl Throttle {
    /// Locks the lane's row until the transaction ends.
    pub async fn lock(tx: &mut Tx, lane: &Lane) -> store::Result<Self> {
        let lock =
            "INSERT INTO bq_throttles (queue, lane) VALUES ($1, $2) ON CONFLICT (queue, lane) DO UPDATE SET lane = $2
                    RETURNING free_at_micros, failures, paused_until";
        let mut throttle: Self = tx.one(sql!(lock, lane.queue, lane.number)).await?;
        // What was spent under a lower rate must not hold a raised one up.
        let longest = lane.policy.rate.map_or(0.0, |rate| 1e6 / rate + 2e6) as i64;
        if throttle.pace.free_at_micros - tx.now().0 * 1000 > longest {
            throttle.pace.free_at_micros = 0;
        }
        throttle.paused_until = throttle.paused_until.filter(|_| lane.policy.breaker.is_some());
        Ok(throttle)
    }

    pub async fn save(&self, tx: &mut Tx, lane: &Lane) -> store::Result<()> {
        let update = "UPDATE bq_throttles SET free_at_micros = $3, failures = $4, paused_until = $5 WHERE queue = $1 AND lane = $2";
        let update = sql!(update, lane.queue, lane.number, self.pace.free_at_micros, self.failures, self.paused_until);
        tx.execute(update).await.map(drop)
    }

    pub fn is_open(&self) -> bool {
        self.paused_until.is_some()
    }

    /// How many records may be claimed now; or when to ask again. An open breaker lets one probe through.
    pub fn allowance(&self, lane: &Lane, now: Time) -> Result<usize, Time> {
        let paced = lane.policy.rate.map_or(Ok(usize::MAX), |rate| self.pace.allowance(rate, now))?;
        match self.paused_until {
            Some(until) if until > now => Err(until),
            Some(_) => Ok(1),
            None => Ok(paced),
        }
    }

    pub fn claimed(&mut self, count: usize, lane: &Lane, now: Time) {
        if let Some(rate) = lane.policy.rate {
            self.pace.spend(count, rate, now);
        }
        self.paused_until = self.paused_until.map(|_| now + between_probes(lane));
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
    tx.execute(sql!("DELETE FROM bq_throttles WHERE queue = $1 AND lane = $2", queue, lane)).await.map(drop)
}
