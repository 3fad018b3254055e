//! How long things took, in little room.

use std::{collections::BTreeMap, time::Duration};

use serde::{Deserialize, Serialize};

/// The buckets' upper bounds in microseconds, and then ten times these, and so on.
const BOUNDS: [i64; 10] = [100, 125, 150, 200, 250, 300, 400, 500, 600, 800];
const MAX_MICROS: u128 = 1_000_000_000_000_000;

/// For each bucket's upper bound: how many times fell in it, and their sum in microseconds.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Histogram(BTreeMap<i64, (i64, i64)>);

impl Histogram {
    pub fn add(&mut self, time: Duration) {
        let micros = time.as_micros().min(MAX_MICROS) as i64;
        let mut scale = 1;
        while BOUNDS[BOUNDS.len() - 1] * scale < micros {
            scale *= 10;
        }
        let bound = BOUNDS[BOUNDS.partition_point(|bound| bound * scale < micros)] * scale;
        self.add_to(bound, 1, micros);
    }

    fn add_to(&mut self, bound: i64, count: i64, micros: i64) {
        let bucket = self.0.entry(bound).or_default();
        *bucket = (bucket.0 + count, bucket.1.saturating_add(micros));
    }

    pub fn merge(&mut self, other: &Self) {
        other.0.iter().for_each(|(bound, (count, micros))| self.add_to(*bound, *count, *micros));
    }

    /// What is left when a part of it is taken out.
    pub fn without(mut self, part: &Self) -> Self {
        part.0.iter().for_each(|(bound, (count, micros))| self.add_to(*bound, -count, -micros));
        self.0.retain(|_, (count, _)| *count > 0);
        self
    }

    pub fn count(&self) -> i64 {
        self.0.values().map(|(count, _)| count).sum()
    }

    /// It is exact where `limit` is a bucket's bound.
    pub fn count_up_to(&self, limit: Duration) -> i64 {
        self.0.range(..=limit.as_micros() as i64).map(|(_, (count, _))| count).sum()
    }

    pub fn sum(&self) -> Duration {
        self.0.values().map(|(_, micros)| Duration::from_micros(micros.unsigned_abs())).sum()
    }

    pub fn mean(&self) -> Option<Duration> {
        (self.count() > 0).then(|| self.sum().div_f64(self.count() as f64))
    }

    /// The mean of the bucket that holds it, so it is off by a third at most.
    pub fn percentile(&self, percent: i64) -> Option<Duration> {
        let mut left = (self.count() * percent + 99) / 100;
        let (count, micros) = self.0.values().find(|(count, _)| {
            left -= count;
            left <= 0 && *count > 0
        })?;
        Some(Duration::from_micros((micros / count).unsigned_abs()))
    }

    pub fn summary(&self) -> Option<Percentiles> {
        let seconds = |percent| self.percentile(percent).map(|time| time.as_micros() as f64 / 1e6);
        Some(Percentiles { count: self.count(), median_seconds: seconds(50)?, p95_seconds: seconds(95)? })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Percentiles {
    pub count: i64,
    pub median_seconds: f64,
    pub p95_seconds: f64,
}

impl Percentiles {
    pub fn median(self) -> Duration {
        Duration::from_secs_f64(self.median_seconds)
    }

    pub fn p95(self) -> Duration {
        Duration::from_secs_f64(self.p95_seconds)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::Display, strum::EnumString)]
#[strum(serialize_all = "lowercase")]
pub enum Measure {
    /// From when a record was due until a worker took it.
    Waiting,
    /// In its handler. A batch's time is shared among its records.
    Running,
    /// From a schedule's firing until its work ended.
    Run,
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(millis: impl IntoIterator<Item = u64>) -> Histogram {
        let mut histogram = Histogram::default();
        millis.into_iter().for_each(|millis| histogram.add(Duration::from_millis(millis)));
        histogram
    }

    #[test]
    fn percentiles_are_near_the_true_ones() {
        let histogram = of(1..=10_000);
        for (percent, exact) in [(50, 5.0), (95, 9.5)] {
            let ratio = histogram.percentile(percent).unwrap().as_secs_f64() / exact;
            assert!((0.75..=1.25).contains(&ratio), "{percent}: {ratio}");
        }
        assert_eq!(histogram.count_up_to(Duration::from_secs(1)), 1000);
        assert_eq!(of([1003]).percentile(50), Some(Duration::from_millis(1003)));
        assert_eq!(of([]).summary(), None);
    }

    #[test]
    fn a_part_can_be_taken_out_again() {
        let mut all = of([0, 5, 5]);
        all.merge(&of([5, 900, u64::MAX]));
        assert_eq!(all.without(&of([5, 900, u64::MAX])), of([0, 5, 5]));
    }
}
