//! How fast work goes, and how long it will take.

use std::{fmt, time::Duration};

use super::{DAY, Limits, Time, Tunable};

/// How fast a queue or a job goes.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Speed {
    /// Records finished in a second, lately.
    pub lately: f64,
    /// A record's mean running time.
    pub each: Option<Duration>,
    /// Over all nodes.
    pub threads: usize,
    pub limit: Option<f64>,
    /// If it is tuned: when that ends, and what holds from then on.
    pub then: Option<(Time, Pacing)>,
}

/// What a queue or a job goes by.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Pacing {
    /// Over all nodes.
    pub threads: usize,
    pub limit: Option<f64>,
}

impl Pacing {
    pub fn within(self, limits: Limits) -> Self {
        Self {
            threads: self.threads.min(limits.max_running.unwrap_or(usize::MAX)),
            limit: lesser(self.limit, limits.rate),
        }
    }
}

/// Why work that has begun stands still.
#[derive(Clone, Debug, PartialEq)]
pub enum Halt {
    /// This has been stopped: the work itself, or its queue.
    Stopped(Tunable),
    Unserved,
}

impl fmt::Display for Halt {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Stopped(what) => write!(f, "{what} is stopped"),
            Self::Unserved => f.write_str("no node is running it"),
        }
    }
}

impl Speed {
    /// Records a second.
    pub fn rate(self) -> Option<f64> {
        let unlimited = Some(self.lately).filter(|rate| *rate > 0.0).or(self.by_times(self.threads));
        lesser(unlimited, self.limit)
    }

    /// The same with other settings. It takes the other side to keep up, and the records to have different keys.
    pub fn rate_with(self, Pacing { threads, limit }: Pacing) -> Option<f64> {
        let is_held_back = self.limit.is_some_and(|limit| self.lately >= 0.8 * limit);
        let unlimited = match self.lately > 0.0 && !is_held_back {
            true => Some(self.lately * threads as f64 / self.threads.max(1) as f64),
            false => self.by_times(threads),
        };
        lesser(unlimited, limit)
    }

    /// When so many records would be done at this rate, and at the one that follows its tuning. `after` gives the time at
    /// which so much working time will have passed.
    pub fn finish(self, records: i64, rate: f64, after: impl Fn(Duration) -> Option<Time>) -> Option<Time> {
        let Some((until, pacing)) = self.then else { return after(time_for(records, rate)?) };
        // Off hours may lie between, so the working time that is left to the tuning is searched for.
        let mut tuned = Duration::ZERO;
        for step in (0..30).rev().map(|power| Duration::from_millis(1 << power)) {
            if after(tuned + step).is_some_and(|at| at <= until) {
                tuned += step;
            }
        }
        match records - (rate * tuned.as_secs_f64()) as i64 {
            ..=0 => after(time_for(records, rate)?),
            rest => after(tuned + time_for(rest, self.rate_with(pacing).unwrap_or(rate))?),
        }
    }

    fn by_times(self, threads: usize) -> Option<f64> {
        self.each.filter(|each| !each.is_zero()).map(|each| threads as f64 / each.as_secs_f64())
    }
}

/// Of two limits, where `None` is no limit.
pub fn lesser(one: Option<f64>, other: Option<f64>) -> Option<f64> {
    one.into_iter().chain(other).reduce(f64::min)
}

/// How long so many records take. `None` if there are none, or it is over ten years.
pub fn time_for(records: i64, per_second: f64) -> Option<Duration> {
    Duration::try_from_secs_f64(records as f64 / per_second).ok().filter(|work| records > 0 && *work < DAY * 3650)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_change_helps_only_as_far_as_the_other_limit_allows() {
        let each = Some(Duration::from_millis(100));
        let with = |threads, limit| Pacing { threads, limit };
        let limited = Speed { lately: 2.0, each, threads: 1, limit: Some(2.0), then: None };
        assert_eq!(limited.rate_with(with(8, Some(2.0))), Some(2.0));
        assert_eq!(limited.rate_with(with(1, Some(50.0))), Some(10.0));
        assert_eq!(limited.rate_with(with(4, None)), Some(40.0));
        let busy = Speed { lately: 9.0, limit: None, ..limited };
        assert_eq!(busy.rate_with(with(2, None)), Some(18.0));
        assert_eq!(Speed { threads: 1, ..Speed::default() }.rate(), None);
    }

    #[test]
    fn a_forecast_allows_for_the_end_of_a_tuning() {
        let own = Pacing { threads: 1, limit: Some(10.0) };
        let each = Some(Duration::from_millis(1));
        let slowed = Speed { lately: 1.0, each, threads: 1, limit: Some(1.0), then: Some((Time(60_000), own)) };
        assert_eq!(slowed.finish(30, 1.0, |work| Some(Time(0) + work)), Some(Time(30_000)));
        assert_eq!(slowed.finish(660, 1.0, |work| Some(Time(0) + work)), Some(Time(120_000)));
        // It is closed for the first half of its tuning.
        assert_eq!(slowed.finish(630, 1.0, |work| Some(Time(30_000) + work)), Some(Time(120_000)));
    }
}
