//! Instants, and how people write them.

use std::{fmt, ops::Add, ops::Sub, str::FromStr, time::Duration};

use chrono::{DateTime, NaiveDate, NaiveDateTime, NaiveTime, SecondsFormat, TimeDelta, TimeZone, Utc};
use chrono_tz::Tz;

use super::{Misspelt, serde_as_text};

pub const DAY: Duration = Duration::from_secs(24 * 3600);

/// Milliseconds since the Unix epoch, on the database's clock.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Time(pub i64);

impl Time {
    /// Zero if `earlier` is in fact later.
    pub fn since(self, earlier: Time) -> Duration {
        Duration::from_millis(self.0.saturating_sub(earlier.0).max(0).unsigned_abs())
    }

    pub fn local(self, zone: Tz) -> DateTime<Tz> {
        DateTime::from_timestamp_millis(self.0).unwrap_or_default().with_timezone(&zone)
    }

    /// The first instant at which the wall clock shows `local` or, on the night that skips it, has passed it.
    pub fn of_local(local: NaiveDateTime, zone: Tz) -> Time {
        let minutes = (0..=24 * 60).filter_map(|minute| local.checked_add_signed(TimeDelta::minutes(minute)));
        let mut instants = minutes.filter_map(|local| zone.from_local_datetime(&local).earliest());
        instants.next().map_or_else(|| local.and_utc().into(), Time::from)
    }

    /// `04:10` for today, otherwise `26 Dec 04:10`.
    pub fn brief(self, now: Time, zone: Tz) -> String {
        let local = self.local(zone);
        let today = local.date_naive() == now.local(zone).date_naive();
        local.format(if today { "%H:%M" } else { "%-d %b %H:%M" }).to_string()
    }

    /// Reads RFC 3339, a local `2026-12-25 22:00`, the next `22:00`, or a delay such as `10m`.
    pub fn typed(text: &str, now: Time, zone: Tz) -> Result<Time, Misspelt> {
        let text = text.trim();
        let dated = || {
            let formats = ["%Y-%m-%d %H:%M:%S", "%Y-%m-%d %H:%M", "%Y-%m-%dT%H:%M:%S", "%Y-%m-%dT%H:%M"];
            let local = formats.iter().find_map(|format| NaiveDateTime::parse_from_str(text, format).ok());
            local.or_else(|| text.parse::<NaiveDate>().ok().map(Into::into)).map(|local| Time::of_local(local, zone))
        };
        let on_the_clock = || text.parse().ok().map(|clock| now.next_at(clock, zone));
        let delayed = || {
            let delay = humantime::parse_duration(text.trim_start_matches("in ").trim_start_matches('+'));
            delay.ok().filter(|delay| *delay < DAY * 36_500).map(|delay| now + delay)
        };
        (text == "now")
            .then_some(now)
            .or_else(|| text.parse().ok())
            .or_else(dated)
            .or_else(on_the_clock)
            .or_else(delayed)
            .ok_or_else(|| Misspelt::new(text, "a time such as 22:00, 2026-12-25 22:00, 2026-12-25T22:00:00Z or 10m"))
    }

    /// The next time, after this one, that the wall clock shows `clock`.
    pub fn next_at(self, clock: NaiveTime, zone: Tz) -> Time {
        let days = self.local(zone).date_naive().iter_days().take(3);
        days.map(|day| Time::of_local(day.and_time(clock), zone)).find(|time| *time > self).unwrap_or(self)
    }
}

fn millis(duration: Duration) -> i64 {
    duration.as_millis().try_into().unwrap_or(i64::MAX)
}

impl Add<Duration> for Time {
    type Output = Time;

    fn add(self, duration: Duration) -> Time {
        Time(self.0.saturating_add(millis(duration)))
    }
}

impl Sub<Duration> for Time {
    type Output = Time;

    fn sub(self, duration: Duration) -> Time {
        Time(self.0.saturating_sub(millis(duration)))
    }
}

impl<Z: TimeZone> From<DateTime<Z>> for Time {
    fn from(time: DateTime<Z>) -> Self {
        Self(time.timestamp_millis())
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let utc = DateTime::<Utc>::from_timestamp_millis(self.0).unwrap_or_default();
        f.write_str(&utc.to_rfc3339_opts(SecondsFormat::Millis, true))
    }
}

impl FromStr for Time {
    type Err = Misspelt;

    fn from_str(text: &str) -> Result<Self, Misspelt> {
        DateTime::parse_from_rfc3339(text).map(Time::from).map_err(|_| Misspelt::new(text, "an RFC 3339 time"))
    }
}

serde_as_text!(Time);

/// A length of time in its largest unit: `12s`, `5m`, `3h`, `2d`.
pub fn span(duration: Duration) -> String {
    match duration.as_secs() {
        seconds @ ..120 => format!("{seconds}s"),
        seconds @ ..7200 => format!("{}m", seconds / 60),
        seconds @ ..172_800 => format!("{}h", seconds / 3600),
        seconds => format!("{}d", seconds / 86_400),
    }
}

#[cfg(test)]
mod tests {
    use chrono_tz::Europe::London;

    use super::*;

    #[test]
    fn typed_times_are_read_in_the_zone() {
        let now: Time = "2026-07-01T12:00:00Z".parse().unwrap();
        for (typed, expected) in [
            ("2026-07-02T09:00:00+02:00", "2026-07-02T07:00:00Z"),
            ("2026-07-02 09:00", "2026-07-02T08:00:00Z"),
            ("22:00", "2026-07-01T21:00:00Z"),
            ("06:00", "2026-07-02T05:00:00Z"),
            ("10m", "2026-07-01T12:10:00Z"),
            ("2027-03-28 01:30", "2027-03-28T01:00:00Z"),
        ] {
            assert_eq!(Time::typed(typed, now, London), expected.parse(), "{typed}");
        }
        assert!(Time::typed("03/04/2026", now, London).is_err());
    }
}
