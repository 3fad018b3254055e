//! A date and time in a zone. Days and longer units are the calendar's; hours and shorter ones are the clock's.
//!
//! It is kept as the wall clock shows it, because jiff's instants end before 9999-12-31, which is a common "never".

use std::{fmt, str::FromStr};

use jiff::{
    SignedDuration, Span, Timestamp,
    civil::{self, DateTime},
    fmt::{strtime, temporal::Pieces},
    tz::{AmbiguousOffset, Offset},
};

use super::budget::{Fault, Result};
use crate::model::{Time, Zone};

const EPOCH: DateTime = civil::date(1970, 1, 1).at(0, 0, 0, 0);

#[derive(Clone, Copy)]
pub struct Date {
    pub local: DateTime,
    offset: Offset,
    pub zone: Zone,
    /// It was written with a fraction of a second, so it is shown with one.
    has_fraction: bool,
}

pub const SECOND: i64 = 1000;
pub const MINUTE: i64 = 60 * SECOND;
pub const HOUR: i64 = 60 * MINUTE;

/// By its length, on the clock or on the calendar.
#[derive(Clone, Copy, PartialEq)]
pub enum TimeUnit {
    Milliseconds(i64),
    Days(i64),
    Months(i64),
}

impl FromStr for TimeUnit {
    type Err = Fault;

    fn from_str(text: &str) -> Result<Self> {
        Ok(match text {
            "millisecond" | "milliseconds" => Self::Milliseconds(1),
            "second" | "seconds" | "s" => Self::Milliseconds(SECOND),
            "minute" | "minutes" | "m" => Self::Milliseconds(MINUTE),
            "hour" | "hours" | "h" => Self::Milliseconds(HOUR),
            "day" | "days" | "d" => Self::Days(1),
            "week" | "weeks" | "w" => Self::Days(7),
            "month" | "months" => Self::Months(1),
            "quarter" | "quarters" => Self::Months(3),
            "year" | "years" | "y" => Self::Months(12),
            _ => return Err("a unit is millisecond, second, minute, hour, day, week, month, quarter or year".into()),
        })
    }
}

fn out_of_range() -> Fault {
    "the date would be outside the years 1 to 9999".into()
}

fn seconds(offset: Offset) -> SignedDuration {
    SignedDuration::from_secs(offset.seconds().into())
}

impl Date {
    /// What making one costs.
    pub const STEPS: usize = 20;

    /// Only spellings that start with the year, since the others can be read in two ways.
    pub fn parse(text: &str, zone: Zone) -> Result<Self> {
        const MAX_BYTES: usize = 100;
        const ADVICE: &str = "text is not a date such as 2026-03-24, 2026-03-24 13:05 or 2026-03-24T13:05:00Z";
        let text = Some(text).filter(|text| text.len() <= MAX_BYTES).ok_or(ADVICE)?.trim();
        let dashed = (text.get(4..5) == Some("/")).then(|| text.replacen('/', "-", 2));
        let pieces = Pieces::parse(dashed.as_deref().unwrap_or(text)).map_err(|_| ADVICE)?;
        let local = pieces.date().to_datetime(pieces.time().unwrap_or_default());
        let date = match pieces.to_numeric_offset() {
            Some(offset) => Self::of_instant(local.duration_since(EPOCH) - seconds(offset), zone)?,
            None if pieces.time_zone_annotation().is_some() => return Err(ADVICE.into()),
            None => Self::of_local(local, zone)?,
        };
        Ok(Self { has_fraction: local.subsec_nanosecond() != 0, ..date })
    }

    pub fn of_time(time: Time, zone: Zone) -> Result<Self> {
        Self::of_instant(SignedDuration::from_millis(time.0), zone)
    }

    fn new(local: DateTime, offset: Offset, zone: Zone) -> Result<Self> {
        if local.year() < 1 { Err(out_of_range()) } else { Ok(Self { local, offset, zone, has_fraction: false }) }
    }

    fn of_instant(instant: SignedDuration, zone: Zone) -> Result<Self> {
        let offset = zone.rules().to_offset(Timestamp::from_duration(instant).unwrap_or(Timestamp::MAX));
        let local = instant.checked_add(seconds(offset)).and_then(|since| EPOCH.checked_add(since).ok());
        Self::new(local.ok_or_else(out_of_range)?, offset, zone)
    }

    /// A time that the clocks skip is moved on by as much. Of one that they repeat, it is the first.
    fn of_local(local: DateTime, zone: Zone) -> Result<Self> {
        match zone.rules().to_ambiguous_timestamp(local).offset() {
            AmbiguousOffset::Unambiguous { offset } | AmbiguousOffset::Fold { before: offset, .. } => {
                Self::new(local, offset, zone)
            }
            AmbiguousOffset::Gap { before, .. } => {
                Self::of_instant(local.duration_since(EPOCH) - seconds(before), zone)
            }
        }
    }

    /// Since 1970.
    pub fn instant(self) -> SignedDuration {
        self.local.duration_since(EPOCH) - seconds(self.offset)
    }

    pub fn in_zone(self, zone: Zone) -> Result<Self> {
        Ok(Self { has_fraction: self.has_fraction, ..Self::of_instant(self.instant(), zone)? })
    }

    pub fn with_local(self, local: DateTime) -> Result<Self> {
        if local == self.local {
            return Ok(self);
        }
        // Within an hour that the clocks repeat, it stays in its own.
        let offsets = self.zone.rules().to_ambiguous_timestamp(local).offset();
        let is_repeated = matches!(offsets, AmbiguousOffset::Fold { after, .. } if after == self.offset);
        if is_repeated && (local.date(), local.hour()) == (self.local.date(), self.local.hour()) {
            return Ok(Self { local, ..self });
        }
        Ok(Self { has_fraction: self.has_fraction, ..Self::of_local(local, self.zone)? })
    }

    /// A month that lacks the day gives its last.
    pub fn add(self, count: i64, unit: TimeUnit) -> Result<Self> {
        let span = match unit {
            TimeUnit::Milliseconds(each) => {
                let instant = self.instant() + SignedDuration::from_millis(count.saturating_mul(each));
                let has_fraction = self.has_fraction || unit == TimeUnit::Milliseconds(1);
                return Ok(Self { has_fraction, ..Self::of_instant(instant, self.zone)? });
            }
            TimeUnit::Days(each) => Span::new().try_days(count.saturating_mul(each)),
            TimeUnit::Months(each) => Span::new().try_months(count.saturating_mul(each)),
        };
        self.with_local(span.and_then(|span| self.local.checked_add(span)).map_err(|_| out_of_range())?)
    }

    /// The first day of its week, month, quarter or year. A week starts on Monday.
    fn first_day(self, unit: TimeUnit) -> Result<civil::Date> {
        let day = self.local.date();
        match unit {
            TimeUnit::Months(each) => civil::Date::new(day.year(), day.month() - (day.month() - 1) % each as i8, 1),
            TimeUnit::Days(7) => day.checked_sub(Span::new().days(day.weekday().to_monday_zero_offset())),
            _ => Ok(day),
        }
        .map_err(|_| out_of_range())
    }

    pub fn start_of(self, unit: TimeUnit) -> Result<Self> {
        let TimeUnit::Milliseconds(each) = unit else {
            return Self::of_local(self.first_day(unit)?.into(), self.zone);
        };
        let past = self.local.duration_since(EPOCH).as_nanos().rem_euclid(i128::from(each) * 1_000_000);
        Self::of_instant(self.instant() - SignedDuration::from_nanos(past as i64), self.zone)
    }

    /// Its last millisecond.
    pub fn end_of(self, unit: TimeUnit) -> Result<Self> {
        let next = self.start_of(unit)?.add(1, unit)?;
        let next = if matches!(unit, TimeUnit::Milliseconds(_)) { next } else { next.start_of(unit)? };
        Self::of_instant(next.instant() - SignedDuration::from_millis(1), self.zone)
    }

    /// The whole units from `start` to it: as many as can be added to that without passing it.
    pub fn since(self, start: Self, unit: TimeUnit) -> Result<i64> {
        let start = start.in_zone(self.zone)?;
        let elapsed = self.instant() - start.instant();
        let months = |date: Self| i64::from(date.local.year()) * 12 + i64::from(date.local.month());
        let count = match unit {
            TimeUnit::Milliseconds(each) => return Ok((elapsed.as_millis() / i128::from(each)) as i64),
            TimeUnit::Days(each) => self.local.date().duration_since(start.local.date()).as_hours() / 24 / each,
            TimeUnit::Months(each) => (months(self) - months(start)) / each,
        };
        let left = self.instant() - start.add(count, unit)?.instant();
        Ok(if i64::from(left.signum()) == -count.signum() { count - count.signum() } else { count })
    }

    pub fn format(self, format: &str) -> Result<String> {
        if !format.contains('%') || format.to_ascii_uppercase().contains("YYYY") {
            return Err("a format is written as for strftime, such as '%Y-%m-%d %H:%M'".into());
        }
        let text = match Timestamp::from_duration(self.instant()) {
            Ok(instant) => strtime::format(format, &instant.to_zoned_datetime(self.zone.rules())),
            Err(_) => strtime::format(format, self.local),
        };
        text.map_err(|error| format!("the format cannot be used: {error}").into())
    }
}

/// RFC 3339.
impl fmt::Display for Date {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if self.has_fraction { write!(f, "{}", self.local) } else { write!(f, "{:.0}", self.local) }?;
        let minutes = self.offset.seconds().unsigned_abs().div_ceil(60);
        match self.offset.seconds() {
            0 => f.write_str("Z"),
            own => write!(f, "{}{:02}:{:02}", if own < 0 { '-' } else { '+' }, minutes / 60, minutes % 60),
        }
    }
}
