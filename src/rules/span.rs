//! A length of time that keeps its months and days apart from its hours. Those are the calendar's, and on a business
//! calendar a day is a working day.

use std::{fmt, str::FromStr, time::Duration};

use chrono::{Days, Months, NaiveDateTime};

use super::Calendar;
use crate::model::{CAPITAL_M, DAY, Misspelt, Time, Zone, has_capital_m, serde_as_text};

/// humantime's, of 30.44 days. It serves for a part of a month, and for telling which of two lengths is the longer.
const MONTH: Duration = Duration::from_secs(2_630_016);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct CalendarSpan {
    months: u32,
    /// In thousandths, for such as 0.5d.
    weeks: u32,
    days: u32,
    rest: Duration,
    has_capital_m: bool,
}

impl FromStr for CalendarSpan {
    type Err = Misspelt;

    /// It takes `M` for months, because stored steps may have it. [`CalendarSpan::check`] does not.
    fn from_str(text: &str) -> Result<Self, Misspelt> {
        let misspelt = || Misspelt::new(text, "a length of time such as 30m, 4h or 2d");
        humantime::parse_duration(text).ok().filter(|whole| *whole <= DAY * 36_525).ok_or_else(misspelt)?;
        let mut span = Self { has_capital_m: has_capital_m(text), ..Self::default() };
        let mut rest = text;
        while let Some(start) = rest.find(char::is_alphabetic) {
            let end = rest[start..].find(|next: char| !next.is_alphabetic()).map_or(rest.len(), |at| start + at);
            let count: f64 = rest[..start].replace(' ', "").parse().map_err(|_| misspelt())?;
            match &rest[start..end] {
                unit if unit.starts_with('y') => span.add_months(count * 12.0),
                "M" | "month" | "months" => span.add_months(count),
                unit if unit.starts_with('w') => span.weeks += (count * 1000.0).round() as u32,
                unit if unit.starts_with('d') => span.days += (count * 1000.0).round() as u32,
                _ => span.rest += humantime::parse_duration(&rest[..end]).map_err(|_| misspelt())?,
            }
            rest = &rest[end..];
        }
        Ok(span)
    }
}

impl fmt::Display for CalendarSpan {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let rest = Self { months: 0, ..*self }.length(None);
        let parts = [
            (self.months >= 12).then(|| format!("{}y", self.months / 12)),
            (!self.months.is_multiple_of(12))
                .then(|| humantime::format_duration(MONTH * (self.months % 12)).to_string()),
            (rest >= DAY).then(|| format!("{}d", rest.as_secs() / DAY.as_secs())),
            Some(Duration::new(rest.as_secs() % DAY.as_secs(), rest.subsec_nanos()))
                .filter(|hours| !hours.is_zero() || self.length(None).is_zero())
                .map(|hours| humantime::format_duration(hours).to_string()),
        ];
        f.write_str(&Vec::from_iter(parts.into_iter().flatten()).join(" "))
    }
}

serde_as_text!(CalendarSpan);

impl CalendarSpan {
    fn add_months(&mut self, count: f64) {
        self.months += count as u32;
        self.weeks += (count.fract() * MONTH.div_duration_f64(DAY * 7) * 1000.0).round() as u32;
    }

    pub fn check(self) -> Result<(), Misspelt> {
        if self.has_capital_m { Err(Misspelt::new(&format!("{}M", self.months), CAPITAL_M)) } else { Ok(()) }
    }

    pub fn has_months(self) -> bool {
        self.months > 0 || self.has_capital_m
    }

    /// In working time, if there is a calendar. Its months make it approximate.
    pub fn length(self, calendar: Option<&Calendar>) -> Duration {
        let (day, week) = calendar.map_or((DAY, 7), |calendar| (calendar.day_length(), calendar.days.len() as u32));
        let months = (day * week).mul_f64(MONTH.div_duration_f64(DAY * 7)) * self.months;
        months + day * (self.weeks * week + self.days) / 1000 + self.rest
    }

    /// Its whole days, and what is left besides its months.
    fn days_and_rest(self) -> (Days, Duration) {
        let thousandths = self.weeks * 7 + self.days;
        (Days::new((thousandths / 1000).into()), DAY * (thousandths % 1000) / 1000 + self.rest)
    }

    pub fn after(self, start: Time, calendar: Option<&Calendar>, zone: Zone) -> Time {
        let start = on_wall_clock(start, zone, |local| local.checked_add_months(Months::new(self.months)));
        if let Some(calendar) = calendar {
            return calendar.after(start, Self { months: 0, ..self }.length(Some(calendar)), zone);
        }
        let (days, rest) = self.days_and_rest();
        on_wall_clock(start, zone, |local| local.checked_add_days(days)) + rest
    }

    /// The latest start from which it has passed by `end`. It must have no months.
    pub fn before(self, end: Time, calendar: Option<&Calendar>, zone: Zone) -> Time {
        if let Some(calendar) = calendar {
            return calendar.before(end, self.length(Some(calendar)), zone);
        }
        let (days, rest) = self.days_and_rest();
        on_wall_clock(end - rest, zone, |local| local.checked_sub_days(days))
    }
}

fn on_wall_clock(time: Time, zone: Zone, shift: impl Fn(NaiveDateTime) -> Option<NaiveDateTime>) -> Time {
    let local = time.local(zone).naive_local();
    shift(local).filter(|shifted| *shifted != local).map_or(time, |shifted| Time::of_local(shifted, zone))
}
