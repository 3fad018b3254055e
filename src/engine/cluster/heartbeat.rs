//! Keeping a node alive in the others' eyes, and judging them.

use std::{pin::pin, sync::Arc, time::Duration};

use tokio::{
    sync::watch,
    time::{sleep, timeout},
};

use super::nodes::{BEATS, Identity, Streak};
use crate::{
    model::Time,
    store::{Db, Dialect, LockState, StoreError},
};

/// A shorter one is a lost connection.
const MIN_OUTAGE: Duration = Duration::from_secs(2);
const MAX_RETRY_PAUSE: Duration = Duration::from_secs(1);

/// Judging can wait for locks, so it runs beside the beats and never delays them.
pub(super) async fn keep_alive(node: Arc<Identity>, reserved: Db) {
    let (beats, mut beaten) = watch::channel(Default::default());
    let beat = async {
        let mut streak = Streak::default();
        loop {
            let since = node.db.now();
            let mut beat = pin!(beat_at_last(&node, &reserved));
            let now = match timeout(node.timeout / BEATS, &mut beat).await {
                Ok(now) => now,
                Err(_) => {
                    let _sign = node.db.announce(LockState::Locked, since);
                    beat.await
                }
            };
            beats.send_replace((streak.beat(now, node.timeout), now));
            sleep(node.timeout / BEATS).await;
        }
    };
    let judge = async {
        while beaten.changed().await.is_ok() {
            let (steady_since, last_beat) = *beaten.borrow_and_update();
            if let Err(error) = node.judge(steady_since, last_beat).await {
                node.note_trouble("looking for dead nodes", None, &error, node.timeout);
            }
        }
    };
    tokio::join!(beat, judge);
}

async fn beat_at_last(node: &Identity, db: &Db) -> Time {
    let limit = node.timeout.max(Duration::from_secs(5));
    let mut away_since = None;
    loop {
        let asked = db.now();
        // A lock that is held for long is no outage, and has a rule of its own.
        let is_away = match timeout(limit, node.beat(db)).await {
            Ok(Ok(until)) => {
                if let Some(since) = away_since.filter(|since| until.since(*since) >= MIN_OUTAGE)
                    && let Ok(Err(error)) = timeout(limit, db.note_outage(since..until, node.timeout)).await
                {
                    tracing::warn!("the outage was not noted: {error}");
                }
                return until;
            }
            Ok(Err(error)) => {
                tracing::warn!("a heartbeat failed: {error}");
                !matches!(error, StoreError::Locked(_))
            }
            Err(_) => {
                tracing::warn!("a heartbeat got no answer");
                db.dialect() == Dialect::Postgres
            }
        };
        away_since = away_since.or(is_away.then_some(asked));
        sleep((node.timeout / BEATS).min(MAX_RETRY_PAUSE)).await;
    }
}
