//! When a schedule fires.

use std::{fmt, sync::Arc, time::Duration};

use chrono::NaiveDate;
use humantime::format_duration;

use super::{CatchUp, cron::Cron};
use crate::{
    model::{CLOCK_SLACK, DAY, Time, Zone},
    rules::Calendar,
};

/// Counting goes slot by slot, so it stops here.
const MAX_COUNTED: usize = 10_000;
const MAX_LISTED: usize = 100;
/// A slot that is fired later than this was missed.
const ON_TIME: Duration = Duration::from_secs(60);
const INSTANT: Duration = Duration::from_millis(1);

#[derive(Clone, Debug)]
pub enum Timing {
    Every(Duration),
    Cron(Cron, Zone),
    /// This long after the last run ended.
    After(Duration),
    /// At start-up or on request alone.
    Never,
    /// Those of a period's or a cron's slots that fall on the working days of the calendar with this name.
    OnWorkingDays(Box<Timing>, String, Arc<Calendar>, Zone),
}

/// What one firing covers.
#[derive(Debug, PartialEq)]
pub struct Slots {
    pub latest: Time,
    /// False if the latest is among the missed.
    pub is_run: bool,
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
            Self::OnWorkingDays(timing, ..) => timing.first(now).and_then(|first| self.after(first, first - INSTANT)),
        }
    }

    pub fn period(&self) -> Option<Duration> {
        match self {
            Self::Every(period) | Self::After(period) => Some(*period),
            Self::OnWorkingDays(timing, ..) => timing.period(),
            Self::Cron(..) | Self::Never => None,
        }
    }

    /// The first slot after `time`. A period is counted from `slot`.
    fn after(&self, slot: Time, time: Time) -> Option<Time> {
        match self {
            Self::Every(period) => {
                let period = i64::try_from(period.as_millis()).ok()?.max(1);
                Some(Time(time.0 + period - (time.0 - slot.0).rem_euclid(period)))
            }
            Self::Cron(cron, zone) => cron.after(time, *zone),
            Self::After(_) | Self::Never => None,
            Self::OnWorkingDays(timing, _, calendar, zone) => {
                let day = |time: &Time| time.local(*zone).date_naive();
                let on_a_later_day =
                    |time: &Time| timing.after(slot, Time::of_local(day(time).succ_opt()?.into(), *zone) - INSTANT);
                std::iter::successors(timing.after(slot, time), on_a_later_day)
                    .take(1000)
                    .find(|time| calendar.works_on(day(time)))
            }
        }
    }

    /// What a run for this day is told is its slot: a cron's first of the day, or else the day's start.
    pub fn slot_on(&self, day: NaiveDate, zone: Zone) -> Time {
        let start = Time::of_local(day.into(), zone);
        match self {
            Self::Cron(..) => {
                self.after(start, start - INSTANT).filter(|slot| slot.local(zone).date_naive() == day).unwrap_or(start)
            }
            Self::OnWorkingDays(timing, ..) => timing.slot_on(day, zone),
            _ => start,
        }
    }

    /// Whether a stored next slot is one that this timing would give. One that was worked out by a clock that was far
    /// ahead is not, and nor is one from other zone data. A clock that was set back a little must not repeat a slot.
    pub fn allows(&self, next: Time, now: Time) -> bool {
        let soon = now + CLOCK_SLACK;
        match self {
            Self::Every(period) | Self::After(period) => next <= soon + *period,
            Self::Never => false,
            Self::Cron(..) | Self::OnWorkingDays(..) => {
                let is_slot = self.after(next, next - INSTANT) == Some(next);
                next <= now || (is_slot && self.after(next, soon).is_none_or(|latest| next <= latest))
            }
        }
    }

    /// For a cron that has one slot on the date of `time`: that slot, and the date's start.
    fn only_slot_on(&self, time: Time) -> Option<(Time, Time)> {
        let zone = match self {
            Self::Cron(_, zone) => *zone,
            Self::OnWorkingDays(timing, .., zone) if matches!(**timing, Self::Cron(..)) => *zone,
            _ => return None,
        };
        let date = time.local(zone).date_naive();
        let start = Time::of_local(date.into(), zone);
        let is_on_date = |slot: &Time| slot.local(zone).date_naive() == date;
        let slot = self.after(start, start - INSTANT).filter(is_on_date)?;
        self.after(slot, slot).filter(is_on_date).is_none().then_some((slot, start))
    }

    /// A daily time that was moved does not run one date twice: `next`, unless its date has had its run at `last`.
    pub fn not_again(&self, next: Option<Time>, last: Option<Time>) -> Option<Time> {
        match last.and_then(|last| self.only_slot_on(last)) {
            Some((slot, _)) if next == Some(slot) => self.after(slot, slot),
            _ => next,
        }
    }

    /// Nor does it skip one: the slot that has passed on the date for which the old time `owed` a run.
    pub fn still_owed(&self, owed: Time, last: Option<Time>, now: Time) -> Option<Time> {
        let (slot, start) = self.only_slot_on(owed)?;
        (slot <= now && last < Some(start)).then_some(slot)
    }

    /// The slots from `next` on, as far as they can be foreseen.
    pub fn upcoming(&self, next: Option<Time>, now: Time) -> impl Iterator<Item = Time> {
        std::iter::successors(next, move |slot| self.fold(*slot, now.max(*slot)).next)
    }

    pub fn in_words(&self) -> String {
        match self {
            Self::Cron(cron, zone) => format!("{} ({zone})", cron.in_words()),
            Self::OnWorkingDays(timing, name, ..) => format!("{}, on the working days of {name}", timing.in_words()),
            other => other.to_string(),
        }
    }

    pub fn warning(&self) -> Option<String> {
        match self {
            Self::Cron(cron, _) => cron.uneven_step(),
            Self::OnWorkingDays(timing, ..) => timing.warning(),
            _ => None,
        }
    }

    fn onwards(&self, slot: Time) -> impl Iterator<Item = Time> {
        std::iter::successors(Some(slot), |slot| self.after(*slot, *slot))
    }

    /// Folds the slots from `due` up to `now` into one.
    pub fn fold(&self, due: Time, now: Time) -> Slots {
        let passed = |from| self.onwards(from).take_while(|slot| *slot <= now).take(MAX_COUNTED + 1).zip(0..).last();
        let (latest, missed) = match self {
            Self::Every(period) => {
                let missed = u32::try_from(now.since(due).as_millis() / period.as_millis().max(1)).unwrap_or(u32::MAX);
                (due + period.saturating_mul(missed), missed.into())
            }
            _ => match passed(due).unwrap_or((due, 0)) {
                (last, missed) if missed == MAX_COUNTED as i64 => {
                    let lately = |back| passed(self.after(due, now - back)?);
                    let latest = [ON_TIME, ON_TIME * 60, DAY, DAY * 40].into_iter().find_map(lately);
                    (latest.map_or(last, |(slot, _)| slot), missed)
                }
                counted => counted,
            },
        };
        Slots { latest, is_run: true, missed, next: self.after(due, now.max(due)) }
    }

    /// The next firing. Of more than `limit` slots that are each to be run, the oldest are missed.
    pub fn catch_up(&self, due: Time, now: Time, how: CatchUp, limit: usize) -> Slots {
        let folded = self.fold(due, now);
        match how {
            CatchUp::Each => {
                let missed = (folded.missed + 1 - limit as i64).max(0);
                let latest = match self {
                    Self::Every(period) => due + period.saturating_mul(missed as u32),
                    _ => self.onwards(due).nth(missed as usize).unwrap_or(folded.latest),
                };
                Slots { latest, is_run: true, missed, next: self.after(latest, latest) }
            }
            CatchUp::None if now.since(folded.latest) > ON_TIME => {
                Slots { is_run: false, missed: folded.missed + 1, ..folded }
            }
            CatchUp::Once | CatchUp::None => folded,
        }
    }

    /// The first of the `missed` slots from `due` on.
    pub fn listed(&self, due: Time, missed: i64) -> Vec<Time> {
        self.onwards(due).take(MAX_LISTED.min(missed as usize)).collect()
    }
}

impl fmt::Display for Timing {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Every(period) => write!(f, "every {}", format_duration(*period)),
            Self::Cron(cron, zone) => write!(f, "cron {} ({zone})", cron.as_str()),
            Self::After(delay) => write!(f, "{} after the last run", format_duration(*delay)),
            Self::Never => f.write_str("at start-up"),
            Self::OnWorkingDays(timing, name, ..) => write!(f, "{timing}, calendar {name}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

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
        let expected = Slots { latest: Time(0) + hour * 3, is_run: true, missed: 3, next: Some(Time(0) + hour * 4) };
        for timing in [Timing::Every(hour), Timing::Cron("0 * * * *".to_owned().try_into().unwrap(), Zone::UTC)] {
            assert_eq!(timing.fold(Time(0), Time(5) + hour * 3), expected);
        }
    }

    #[test]
    fn catching_up_runs_one_slot_each_or_none() {
        let day = |number| Time(0) + DAY * number;
        for timing in [Timing::Every(DAY), Timing::Cron("0 0 * * *".to_owned().try_into().unwrap(), Zone::UTC)] {
            let firing = |late, how, limit| {
                let Slots { latest, is_run, missed, next } =
                    timing.catch_up(day(0), day(5) + ON_TIME * late, how, limit);
                (is_run.then_some(latest), missed, next.unwrap())
            };
            assert_eq!(firing(9, CatchUp::Once, 9), (Some(day(5)), 5, day(6)));
            assert_eq!(firing(9, CatchUp::Each, 9), (Some(day(0)), 0, day(1)));
            assert_eq!(firing(9, CatchUp::Each, 2), (Some(day(4)), 4, day(5)));
            assert_eq!(firing(9, CatchUp::None, 9), (None, 6, day(6)));
            assert_eq!(firing(1, CatchUp::None, 9), (Some(day(5)), 5, day(6)));
        }
        let each_minute = Timing::Cron("* * * * *".to_owned().try_into().unwrap(), Zone::UTC);
        assert_eq!(each_minute.fold(day(0), day(30)).latest, day(30));
    }

    #[test]
    fn a_calendars_days_off_have_no_slots_to_miss() {
        let zone = "Asia/Tokyo".parse().unwrap();
        let at = |day| format!("2026-12-{day}T01:00:00+09:00").parse().unwrap();
        let calendar: Calendar = toml::from_str("holidays = [2026-12-25, '2026-12-28']").unwrap();
        for timing in [Timing::Every(DAY), Timing::Cron("0 1 * * *".to_owned().try_into().unwrap(), zone)] {
            let timing = Timing::OnWorkingDays(timing.into(), "uk".into(), calendar.clone().into(), zone);
            assert_eq!(
                timing.fold(at(23), at(27)),
                Slots { latest: at(24), is_run: true, missed: 1, next: Some(at(29)) }
            );
            assert_eq!(timing.first(at(25)), Some(at(29)));
            assert!(timing.allows(at(29), at(24)) && !timing.allows(at(25), at(24)) && !timing.allows(at(30), at(24)));
        }
    }
}
