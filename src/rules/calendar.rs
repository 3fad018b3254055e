//! A business calendar: the days and hours in which work is done.

use schemars::JsonSchema;
use std::{
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
    time::Duration,
};

use chrono::{Datelike, NaiveDate, NaiveTime, Weekday};
use serde::{Deserialize, Deserializer, de::Error};

use crate::model::{DAY, FileFormat, OffHours, Time, Zone};

pub type Calendars = BTreeMap<String, Calendar>;

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Calendar {
    #[serde(default = "weekdays")]
    #[schemars(with = "Vec<String>")]
    pub days: Vec<Weekday>,
    /// The working hours of each; without them, all day.
    pub hours: Option<OffHours>,
    #[serde(default, deserialize_with = "dates")]
    #[schemars(with = "Vec<String>")]
    pub holidays: BTreeSet<NaiveDate>,
    /// Its dates are added to `holidays` as the configuration is read.
    pub holidays_file: Option<PathBuf>,
    #[serde(default, rename = "a file's settings")]
    #[schemars(flatten)]
    pub format: FileFormat,
}

fn weekdays() -> Vec<Weekday> {
    vec![Weekday::Mon, Weekday::Tue, Weekday::Wed, Weekday::Thu, Weekday::Fri]
}

/// With quotes or, as TOML allows, without.
fn dates<'de, D: Deserializer<'de>>(deserializer: D) -> Result<BTreeSet<NaiveDate>, D::Error> {
    let date = |value: toml::Value| {
        let text = value.as_str().map_or_else(|| value.to_string(), Into::into);
        text.parse().map_err(|_| D::Error::custom(format!("'{text}' is not a date such as 2026-12-25")))
    };
    Vec::deserialize(deserializer)?.into_iter().map(date).collect()
}

impl Calendar {
    pub fn works_on(&self, day: NaiveDate) -> bool {
        self.days.contains(&day.weekday()) && !self.holidays.contains(&day)
    }

    /// Hours that end at or before their start end on the next day.
    fn bounds(&self) -> (NaiveTime, NaiveTime) {
        self.hours.map_or((NaiveTime::MIN, NaiveTime::MIN), OffHours::bounds)
    }

    pub(super) fn day_length(&self) -> Duration {
        let (from, until) = self.bounds();
        (from - until).to_std().map_or_else(|_| (until - from).to_std().unwrap_or(DAY), |closed| DAY - closed)
    }

    /// Each of these days' working time.
    fn shifts(&self, days: impl Iterator<Item = NaiveDate>, zone: Zone) -> impl Iterator<Item = (Time, Time)> {
        const MAX_DAYS: usize = 300_000;
        let (from, until) = self.bounds();
        days.take(MAX_DAYS).filter(|day| self.works_on(*day)).filter_map(move |day| {
            let last = if until <= from { day.succ_opt()? } else { day };
            Some((Time::of_local(day.and_time(from), zone), Time::of_local(last.and_time(until), zone)))
        })
    }

    fn ahead(&self, now: Time, zone: Zone) -> impl Iterator<Item = (Time, Time)> {
        let shifts = self.shifts((now - DAY * 2).local(zone).date_naive().iter_days(), zone);
        shifts.filter(move |(_, end)| *end > now).map(move |(start, end)| (start.max(now), end))
    }

    fn behind(&self, now: Time, zone: Zone) -> impl Iterator<Item = (Time, Time)> {
        let shifts = self.shifts(std::iter::successors(Some(now.local(zone).date_naive()), NaiveDate::pred_opt), zone);
        shifts.filter(move |(start, _)| *start <= now).map(move |(start, end)| (start, end.min(now)))
    }

    /// When work starts again, if `now` is not working time.
    pub fn closed_until(&self, now: Time, zone: Zone) -> Option<Time> {
        self.ahead(now, zone).next().map(|(start, _)| start).filter(|start| *start > now)
    }

    /// When the latest working day began.
    pub fn opened(&self, now: Time, zone: Zone) -> Time {
        self.behind(now, zone).next().map_or(now, |(start, _)| start)
    }

    /// When so much working time will have passed.
    pub fn after(&self, start: Time, work: Duration, zone: Zone) -> Time {
        spend(self.ahead(start, zone), work).map_or(start + work, |((from, _), left)| from + left)
    }

    /// The latest time since which so much working time has passed.
    pub fn before(&self, now: Time, work: Duration, zone: Zone) -> Time {
        spend(self.behind(now, zone), work).map_or(now - work, |((_, until), left)| until - left)
    }
}

/// The shift in which the work ends, and how much of the work is left for it.
fn spend(mut shifts: impl Iterator<Item = (Time, Time)>, mut work: Duration) -> Option<((Time, Time), Duration)> {
    let last = shifts.find(|(start, end)| {
        let ends_here = work <= end.since(*start);
        work -= if ends_here { Duration::ZERO } else { end.since(*start) };
        ends_here
    });
    Some((last?, work))
}
