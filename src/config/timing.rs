//! When a schedule fires.

use std::{fmt, time::Duration};

use humantime::format_duration;

use super::cron::Cron;
use crate::model::{CLOCK_SLACK, Time, Zone};

#[derive(Clone, Debug)]
pub enum Timing {
    Every(Duration),
    Cron(Cron, Zone),
    /// This long after the last run ended.
    After(Duration),
    /// At start-up or on request alone.
    Never,
}

/// What one firing covers.
#[derive(Debug, PartialEq)]
pub struct Slots {
    pub latest: Time,
    pub missed: i64,
    pub next: Option<Time>,
}

impl Timing {
    /// The first slot of a new schedule.
    pub fn first(&self, now: Time) -> Option<Time> {
        match self {
            Self::Every(_) | Self::After(_) => Some(now),
            Self::Cron(cron, zone) => cron.after(now, *zone),
            Self::Never => None,
        }
    }

    /// Whether a stored next slot is one that this timing would give. One that was worked out by a clock that was far
    /// ahead is not, and nor is one from other zone data. A clock that was set back a little must not repeat a slot.
    pub fn allows(&self, next: Time, now: Time) -> bool {
        let soon = now + CLOCK_SLACK;
        match self {
            Self::Every(period) | Self::After(period) => next <= soon + *period,
            Self::Cron(cron, zone) => {
                let is_slot = cron.after(next - Duration::from_secs(1), *zone) == Some(next);
                next <= now || (is_slot && cron.after(soon, *zone).is_none_or(|latest| next <= latest))
            }
            Self::Never => false,
        }
    }

    /// The slots from `next` on, as far as they can be foreseen.
    pub fn upcoming(&self, next: Option<Time>, now: Time) -> impl Iterator<Item = Time> {
        std::iter::successors(next, move |slot| self.fold(*slot, now.max(*slot)).next)
    }

    pub fn in_words(&self) -> String {
        match self {
            Self::Cron(cron, zone) => format!("{} ({zone})", cron.in_words()),
            other => other.to_string(),
        }
    }

    pub fn warning(&self) -> Option<String> {
        if let Self::Cron(cron, _) = self { cron.uneven_step() } else { None }
    }

    /// Folds the slots from `due` up to `now` into one.
    pub fn fold(&self, due: Time, now: Time) -> Slots {
        /// Counting goes slot by slot, so it stops here.
        const MOST_MISSED: usize = 10_000;
        match self {
            Self::Every(period) => {
                let missed = u32::try_from(now.since(due).as_millis() / period.as_millis().max(1)).unwrap_or(u32::MAX);
                let latest = due + period.saturating_mul(missed);
                Slots { latest, missed: missed.into(), next: Some(latest + *period) }
            }
            Self::Cron(cron, zone) => {
                let slots = std::iter::successors(Some(due), |slot| cron.after(*slot, *zone));
                let passed = slots.take_while(|slot| *slot <= now).take(MOST_MISSED + 1);
                let (latest, missed) = passed.zip(0..).last().unwrap_or((due, 0));
                Slots { latest, missed, next: cron.after(now, *zone) }
            }
            Self::After(_) | Self::Never => Slots { latest: due, missed: 0, next: None },
        }
    }
}

impl fmt::Display for Timing {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Every(period) => write!(f, "every {}", format_duration(*period)),
            Self::Cron(cron, zone) => write!(f, "cron {} ({zone})", cron.as_str()),
            Self::After(delay) => write!(f, "{} after the last run", format_duration(*delay)),
            Self::Never => f.write_str("at start-up"),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use chrono::NaiveDate;
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;
    use crate::model::DAY;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 24, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn a_daily_time_fires_once_a_day_across_daylight_saving(
            zone in prop::sample::select(vec!["Europe/London", "America/New_York", "Australia/Lord_Howe"]),
            hour in 0..4_u32,
            minute in 0..60_u32,
        ) {
            let zone = zone.parse().unwrap();
            let timing = Timing::Cron(format!("{minute} {hour},13 * * *").try_into().unwrap(), zone);
            let start = Time::of_local(NaiveDate::from_ymd_opt(2026, 3, 1).unwrap().into(), zone) - Duration::from_secs(1);
            let mut per_day = BTreeMap::<NaiveDate, u32>::new();
            let mut due = timing.first(start).unwrap();
            while due < start + DAY * 260 {
                *per_day.entry(due.local(zone).date_naive()).or_default() += 1;
                let slots = timing.fold(due, due + Duration::from_millis(700));
                prop_assert_eq!(slots.missed, 0);
                due = slots.next.unwrap();
            }
            prop_assert!(per_day.len() >= 260);
            prop_assert!(per_day.values().take(259).all(|count| *count == 2), "{per_day:?}");
        }
    }

    #[test]
    fn missed_slots_fold_into_the_latest() {
        let hour = Duration::from_secs(3600);
        let expected = Slots { latest: Time(0) + hour * 3, missed: 3, next: Some(Time(0) + hour * 4) };
        for timing in [Timing::Every(hour), Timing::Cron("0 * * * *".to_owned().try_into().unwrap(), Zone::UTC)] {
            assert_eq!(timing.fold(Time(0), Time(5) + hour * 3), expected);
        }
    }
}
