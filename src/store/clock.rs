//! The database's clock, which every node goes by, whatever its own says.

use std::{
    sync::{Mutex, MutexGuard},
    time::{Duration, Instant},
};

use crate::model::{Time, locked};

/// The last reading, carried forward by the monotonic clock.
pub struct Clock(Mutex<ClockReading>, Instant);

struct ClockReading {
    time: Time,
    taken: Instant,
    /// How far a test has moved the clock on.
    ahead: Duration,
}

impl Clock {
    pub fn new() -> Self {
        Self(
            Mutex::new(ClockReading { time: chrono::Utc::now().into(), taken: Instant::now(), ahead: Duration::ZERO }),
            Instant::now(),
        )
    }

    fn reading(&self) -> MutexGuard<'_, ClockReading> {
        locked(&self.0)
    }

    pub fn now(&self) -> Time {
        let reading = self.reading();
        reading.time + reading.taken.elapsed() + reading.ahead
    }

    /// Time that has really passed, whatever any clock was set to.
    pub fn uptime(&self) -> Duration {
        self.1.elapsed() + self.reading().ahead
    }

    /// A reading that was slow to arrive only corrects a clock that it proves wrong.
    pub fn set(&self, time: Time, asked: Instant) {
        let mut reading = self.reading();
        let estimate = reading.time + reading.taken.elapsed();
        if estimate < time || estimate > time + asked.elapsed() + Duration::from_millis(2) {
            (reading.time, reading.taken) = (time, Instant::now());
        }
    }

    #[cfg(test)]
    pub fn advance(&self, by: Duration) {
        self.reading().ahead += by;
    }
}
