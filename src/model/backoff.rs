//! How long to wait before trying again.

use std::time::Duration;

/// A pause that grows from `first` to `max`. One that starts above `max` stays as it starts.
#[derive(Clone, Copy, Debug)]
pub struct Backoff {
    pub first: Duration,
    pub factor: f64,
    pub max: Duration,
}

impl Backoff {
    pub const fn doubling(first: Duration, max: Duration) -> Self {
        Self { first, factor: 2.0, max }
    }

    /// The pause after this many failures in a row.
    pub fn after_failures(self, failures: u32) -> Duration {
        let growth = self.factor.powi(failures.saturating_sub(1).min(100) as i32);
        self.bounded(Duration::try_from_secs_f64(self.first.as_secs_f64() * growth).unwrap_or(Duration::MAX))
    }

    /// The pause that follows this one.
    pub fn after_pause(self, last: Duration) -> Duration {
        self.bounded(last.mul_f64(self.factor))
    }

    /// For a caller that keeps no count. To wait as long as the trouble has lasted doubles the pause each time.
    pub fn after_failing_for(self, lasted: Duration) -> Duration {
        self.bounded(lasted)
    }

    fn bounded(self, pause: Duration) -> Duration {
        pause.min(self.max).max(self.first)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pause_grows_between_its_bounds() {
        let seconds = Duration::from_secs;
        let backoff = Backoff::doubling(seconds(2), seconds(10));
        assert_eq!(
            [1, 2, 3, 4, u32::MAX].map(|failures| backoff.after_failures(failures)),
            [2, 4, 8, 10, 10].map(seconds)
        );
        assert_eq!([0, 3, 8].map(|last| backoff.after_pause(seconds(last))), [2, 6, 10].map(seconds));
        assert_eq!(Backoff::doubling(seconds(60), seconds(10)).after_failures(3), seconds(60));
    }
}
