//! A scenario's clock, which stands still until it is moved.

use std::{
    sync::atomic::{AtomicI64, AtomicU64, Ordering::Relaxed},
    time::Duration,
};

use crate::model::Time;

const UNSET: i64 = i64::MIN;

static NOW: AtomicI64 = AtomicI64::new(UNSET);
static PAUSED_MILLIS: AtomicU64 = AtomicU64::new(0);

/// `None` outside a sandbox.
pub fn now() -> Option<Time> {
    Some(NOW.load(Relaxed)).filter(|now| *now != UNSET).map(Time)
}

pub fn set_time(time: Time) {
    NOW.store(time.0, Relaxed);
}

/// The time that has gone by since `start`, with the pauses. `None` outside a sandbox.
pub fn uptime(start: Time) -> Option<Duration> {
    Some(now()?.since(start) + Duration::from_millis(PAUSED_MILLIS.load(Relaxed)))
}

/// For a pause that is part of the work, such as that between two tries. In a sandbox it counts only for the uptime:
/// the node does nothing else meanwhile, so a clock that went on would pass timers by.
pub async fn sleep(pause: Duration) {
    match now() {
        Some(_) => drop(PAUSED_MILLIS.fetch_add(pause.as_millis() as u64 + 1, Relaxed)),
        None => tokio::time::sleep(pause).await,
    }
}
