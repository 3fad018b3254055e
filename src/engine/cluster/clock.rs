//! Living through a wrong clock. A leap forwards looks like a long stop, so nothing is pruned on the strength of one
//! until it has held for a day. After a leap back, what was stamped with the wrong time is mended.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use anyhow::Result;

use crate::{
    engine::{PeriodicTask, TaskState, task_fn},
    model::{CLOCK_SLACK, DAY, Time, locked, span},
    store::{self, Db, Lock, Signal, Tx, sql},
};

/// The longest gap between two looks at the clock that is believed at once.
const LONGEST_GAP: Duration = DAY.saturating_mul(2);
const TRUSTED: &str = "clock trusted";
const DOUBTED: &str = "clock doubted";

#[derive(Clone, Copy, Debug, PartialEq)]
struct Belief {
    /// The latest time that is believed to have come.
    trusted: Time,
    /// The time at which a leap landed.
    doubted: Option<Time>,
}

impl Belief {
    async fn read(tx: &mut Tx) -> store::Result<Option<Self>> {
        let trusted = tx.counter(TRUSTED).await?;
        let doubted = tx.counter(DOUBTED).await?;
        Ok(trusted.map(|trusted| Self { trusted, doubted }))
    }

    /// `watched` is how much time this process has seen pass since it last looked.
    fn at(self, now: Time, watched: Duration) -> Self {
        let (trusted, doubted) = match self.doubted.filter(|doubted| *doubted <= now + CLOCK_SLACK) {
            Some(doubted) if now.since(doubted) >= DAY => (doubted, None),
            doubted => (self.trusted, doubted),
        };
        match now.since(trusted) {
            gap if gap <= LONGEST_GAP + watched => Self { trusted: now, doubted: None },
            _ => Self { trusted, doubted: doubted.or(Some(now)) },
        }
    }
}

/// The time that pruning goes by.
pub(in crate::engine) async fn trusted_time(tx: &mut Tx) -> store::Result<Time> {
    let now = tx.now();
    let belief = Belief::read(tx).await?.map(|belief| belief.at(now, Duration::ZERO));
    Ok(belief.map_or(now, |belief| belief.trusted))
}

pub(in crate::engine) fn task(db: &Db) -> Arc<dyn PeriodicTask> {
    let last_look = Mutex::new(Duration::ZERO);
    task_fn("the clock", Duration::from_secs(10), db, move |db| {
        let uptime = db.uptime();
        let watched = uptime.saturating_sub(std::mem::replace(&mut *locked(&last_look), uptime));
        look(db, watched)
    })
}

async fn look(db: Db, watched: Duration) -> Result<TaskState> {
    let before = Belief::read(&mut db.read().await?).await?;
    let now = db.now();
    let after = |before: Belief| before.at(now, watched);
    let is_current = |before: Belief| {
        before.doubted == after(before).doubted && before.trusted.distance(after(before).trusted) < CLOCK_SLACK
    };
    if before.is_some_and(is_current) {
        return Ok(TaskState::Idle);
    }
    let mut tx = db.write().await?;
    tx.lock("clock", Lock::Exclusive).await?;
    let newest_record = sql!("SELECT created_at FROM bq_records ORDER BY id DESC LIMIT 1");
    let first = Belief { trusted: tx.optional(newest_record).await?.unwrap_or(now), doubted: None };
    let before = Belief::read(&mut tx).await?.unwrap_or(first);
    let Belief { trusted, doubted } = after(before);
    if before.doubted.unwrap_or(before.trusted) > now + CLOCK_SLACK {
        rewind(&mut tx).await?;
    } else if doubted.is_some() && doubted != before.doubted {
        tracing::warn!("the clock is {} past its last reading, so pruning waits for a day", span(now.since(trusted)));
    }
    tx.set_counter(TRUSTED, Some(trusted)).await?;
    tx.set_counter(DOUBTED, doubted).await?;
    tx.commit().await?;
    Ok(TaskState::Idle)
}

/// Schedules mend their own next slots.
async fn rewind(tx: &mut Tx) -> store::Result<()> {
    tracing::warn!("the clock has gone back, so retries and pauses that were timed by it are brought forward");
    let now = tx.now();
    for mend in [
        "UPDATE bq_tickets SET run_at = $1 + run_at - updated_at, updated_at = $1
         WHERE state = 'delayed' AND run_at > $2 AND updated_at > $2 AND (cause IS NOT NULL OR kind = 'step')",
        "UPDATE bq_throttles SET retry_at = CASE WHEN refused_at > $2 THEN NULL ELSE retry_at END,
         paused_until = CASE WHEN paused_until > $2 THEN $1 ELSE paused_until END",
        "UPDATE bq_bulk_operations SET free_at_micros = $1 * 1000 WHERE free_at_micros / 1000 > $2",
        "DELETE FROM bq_nodes WHERE heartbeat_at > $1 AND heartbeat_at > $2",
    ] {
        tx.execute(sql!(mend, now, now + CLOCK_SLACK)).await?;
    }
    tx.signal(Signal::Changed);
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_leap_is_believed_only_once_it_has_held_for_a_day() {
        let day = |days: u32| Time(0) + DAY * days;
        let trusted_after = |looks: &[u32]| {
            let first = Belief { trusted: day(0), doubted: None };
            looks.iter().fold(first, |belief, days| belief.at(day(*days), Duration::ZERO)).trusted
        };
        assert_eq!(trusted_after(&[1, 3]), day(3));
        assert_eq!(trusted_after(&[365, 365]), day(0));
        assert_eq!(trusted_after(&[365, 366]), day(366));
        assert_eq!(trusted_after(&[365, 1, 366]), day(1));
        assert_eq!(trusted_after(&[7, 14, 21]), day(14));
    }
}
