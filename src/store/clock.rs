//! The database's clock, which every node goes by, whatever its own says.

use std::{
    sync::{Mutex, MutexGuard},
    time::{Duration, Instant},
};

use crate::{
    model::{Time, locked},
    sandbox,
};

/// The last reading, carried forward by the monotonic clock. A sandbox has its own time.
pub struct Clock {
    reading: Mutex<ClockReading>,
    started: Instant,
    started_in_sandbox: Time,
}

struct ClockReading {
    time: Time,
    taken: Instant,
    /// How far a test has moved the clock on.
    ahead: Duration,
}

impl Clock {
    pub fn new() -> Self {
        let started = Instant::now();
        let reading = ClockReading { time: chrono::Utc::now().into(), taken: started, ahead: Duration::ZERO };
        Self { reading: reading.into(), started, started_in_sandbox: sandbox::now().unwrap_or_default() }
    }

    fn reading(&self) -> MutexGuard<'_, ClockReading> {
        locked(&self.reading)
    }

    pub fn now(&self) -> Time {
        if let Some(simulated) = sandbox::now() {
            return simulated;
        }
        let reading = self.reading();
        reading.time + reading.taken.elapsed() + reading.ahead
    }

    /// Time that has really passed, whatever any clock was set to.
    pub fn uptime(&self) -> Duration {
        sandbox::uptime(self.started_in_sandbox).unwrap_or_else(|| self.started.elapsed() + self.reading().ahead)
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
