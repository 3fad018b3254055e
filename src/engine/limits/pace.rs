//! Keeping to a rate.

use std::time::Duration;

use crate::{model::Time, store::from_row};

/// A rate limit: the moment until which the allowance is spent.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(in crate::engine) struct Pace {
    pub free_at_micros: i64,
}

impl Pace {
    /// Lateness that may be made up for, and also the length of a burst.
    const SLACK_MICROS: i64 = 100_000;

    /// How long one who has its turn gets to take it.
    pub const TURN: Duration = Duration::from_millis(20);

    /// What was spent under a lower rate, or before the clock went back, must not hold this one up.
    pub fn follow(&mut self, rate: f64, now: Time) {
        if self.free_at_micros - now.0 * 1000 > (1e6 / rate + 2e6) as i64 {
            self.free_at_micros = 0;
        }
    }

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
