//! A scenario's clock, which stands still until it is moved.

use std::{
    sync::atomic::{AtomicI64, Ordering::Relaxed},
    time::Duration,
};

use crate::model::Time;

const UNSET: i64 = i64::MIN;

static NOW: AtomicI64 = AtomicI64::new(UNSET);

/// `None` outside a sandbox.
pub fn now() -> Option<Time> {
    Some(NOW.load(Relaxed)).filter(|now| *now != UNSET).map(Time)
}

pub fn set_time(time: Time) {
    NOW.store(time.0, Relaxed);
}

/// For a pause that is part of the work, such as that between two tries. In a sandbox it moves the clock instead.
pub async fn sleep(pause: Duration) {
    match now() {
        Some(now) => set_time(now + pause.max(Duration::from_millis(1))),
        None => tokio::time::sleep(pause).await,
    }
}
