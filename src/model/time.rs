//! Instants, and how people write them.

use std::{fmt, ops::Add, ops::Sub, str::FromStr, time::Duration};

use chrono::{DateTime, FixedOffset, NaiveDate, NaiveDateTime, NaiveTime, SecondsFormat, TimeZone, Utc};
use jiff::{
    Timestamp,
    tz::{self, AmbiguousOffset},
};

use super::{Misspelt, Zone, serde_as_text};

pub const MINUTE: Duration = Duration::from_secs(60);
pub const HOUR: Duration = Duration::from_secs(3600);
pub const DAY: Duration = Duration::from_secs(24 * 3600);
/// A stored time that is further ahead than this was written while the clock was wrong.
pub const CLOCK_SLACK: Duration = Duration::from_secs(600);

/// Milliseconds since the Unix epoch, on the database's clock.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Time(pub i64);

impl Time {
    /// Zero if `earlier` is in fact later.
    pub fn since(self, earlier: Time) -> Duration {
        Duration::from_millis(self.0.saturating_sub(earlier.0).max(0).unsigned_abs())
    }

    /// How far apart the two are. A stored time lies ahead only after the clock was wrong, and is then no more recent
    /// than one that lies as far back.
    pub fn distance(self, other: Time) -> Duration {
        Duration::from_millis(self.0.abs_diff(other.0))
    }

    pub fn utc(self) -> DateTime<Utc> {
        DateTime::from_timestamp_millis(self.0).unwrap_or_default()
    }

    pub fn timestamp(self) -> Timestamp {
        Timestamp::from_millisecond(self.0).unwrap_or(if self.0 < 0 { Timestamp::MIN } else { Timestamp::MAX })
    }

    pub fn local(self, zone: Zone) -> DateTime<FixedOffset> {
        let offset = FixedOffset::east_opt(zone.rules().to_offset(self.timestamp()).seconds());
        offset.map_or_else(|| self.utc().fixed_offset(), |offset| self.utc().with_timezone(&offset))
    }

    /// The first instant at which the wall clock shows `local` or, on the night that skips it, has passed it.
    pub fn of_local(local: NaiveDateTime, zone: Zone) -> Time {
        let rules = zone.rules();
        let as_utc = Time::from(local.and_utc());
        let by = |offset: tz::Offset| Time(as_utc.0 - i64::from(offset.seconds()) * 1000);
        match rules.to_ambiguous_timestamp(tz::Offset::UTC.to_datetime(as_utc.timestamp())).offset() {
            AmbiguousOffset::Unambiguous { offset } | AmbiguousOffset::Fold { before: offset, .. } => by(offset),
            AmbiguousOffset::Gap { after, .. } => {
                let change = rules.following(by(after).timestamp()).next();
                change.map_or(by(after), |change| Time(change.timestamp().as_millisecond()))
            }
        }
    }

    /// `04:10` for today, otherwise `26 Dec 04:10`.
    pub fn brief(self, now: Time, zone: Zone) -> String {
        if self.distance(now) > DAY * 180 {
            return self.dated(zone);
        }
        let local = self.local(zone);
        let today = local.date_naive() == now.local(zone).date_naive();
        local.format(if today { "%H:%M" } else { "%-d %b %H:%M" }).to_string()
    }

    /// `26 Dec 2026 04:10`.
    pub fn dated(self, zone: Zone) -> String {
        self.local(zone).format("%-d %b %Y %H:%M").to_string()
    }

    /// For a plan whose words must differ whenever the time does.
    pub fn exact(self, zone: Zone) -> String {
        format!("{} {}", self.local(zone).format("%-d %b %Y %H:%M:%S%.3f"), zone.abbreviation(self.timestamp()))
    }

    /// Reads RFC 3339, a local `2026-12-25 22:00`, the next `22:00`, or a delay such as `10m`.
    pub fn typed(text: &str, now: Time, zone: Zone) -> Result<Time, Misspelt> {
        let text = text.trim();
        let dated = || {
            let formats = ["%Y-%m-%d %H:%M:%S", "%Y-%m-%d %H:%M", "%Y-%m-%dT%H:%M:%S", "%Y-%m-%dT%H:%M"];
            let local = formats.iter().find_map(|format| NaiveDateTime::parse_from_str(text, format).ok());
            local.or_else(|| text.parse::<NaiveDate>().ok().map(Into::into)).map(|local| Time::of_local(local, zone))
        };
        let on_the_clock = || text.parse().ok().map(|clock| now.next_at(clock, zone));
        let delayed = || {
            let delay = parse_duration(text.trim_start_matches("in ").trim_start_matches('+'));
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

    /// As [`Time::typed`], looking back: the last `06:00`, `today`, `yesterday`, or `8h` ago.
    pub fn typed_past(text: &str, now: Time, zone: Zone) -> Result<Time, Misspelt> {
        let word = text.trim().to_lowercase();
        let today = now.local(zone).date_naive();
        let on = |day: Option<NaiveDate>, clock| day.map(|day| Time::of_local(day.and_time(clock), zone));
        let ago = parse_duration(word.trim_end_matches("ago").trim()).ok();
        let ago = ago.filter(|ago| *ago < DAY * 36_500 && !has_capital_m(text));
        match (word.as_str(), word.parse()) {
            ("today", _) => on(Some(today), NaiveTime::MIN),
            ("yesterday", _) => on(today.pred_opt(), NaiveTime::MIN),
            (_, Ok(clock)) => on(Some(today), clock).filter(|time| *time <= now).or(on(today.pred_opt(), clock)),
            _ => ago.map(|ago| now - ago).or(Self::typed(text, now, zone).ok()),
        }
        .ok_or_else(|| Misspelt::new(text, "a time such as 06:00, yesterday, 2026-12-01, 2026-12-25T22:00:00Z or 8h"))
    }

    /// The start of the span of this length that it lies in.
    pub fn floor(self, span: Duration) -> Time {
        Time(self.0 - self.0.rem_euclid(millis(span).max(1)))
    }

    /// The next time, after this one, that the wall clock shows `clock`.
    pub fn next_at(self, clock: NaiveTime, zone: Zone) -> Time {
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
        f.write_str(&self.utc().to_rfc3339_opts(SecondsFormat::Millis, true))
    }
}

impl FromStr for Time {
    type Err = Misspelt;

    fn from_str(text: &str) -> Result<Self, Misspelt> {
        DateTime::parse_from_rfc3339(text).map(Time::from).map_err(|_| Misspelt::new(text, "an RFC 3339 time"))
    }
}

serde_as_text!(Time);

/// A length of time such as `1h 30m`.
pub fn parse_duration(text: &str) -> Result<Duration, Misspelt> {
    if has_capital_m(text) {
        return Err(Misspelt::new(text, CAPITAL_M));
    }
    humantime::parse_duration(text).map_err(|_| Misspelt::new(text, "a length of time such as 30s, 5m, 4h or 2d"))
}

/// Continues "is not".
pub const CAPITAL_M: &str = "clear: write m for minutes, or months for months";

/// humantime reads `15M` as months, and most people mean minutes.
pub fn has_capital_m(text: &str) -> bool {
    text.split(|character: char| !character.is_alphabetic()).any(|unit| unit == "M")
}

/// A length of time in its largest unit: `12s`, `5m`, `3h`, `2d`.
pub fn span(duration: Duration) -> String {
    match duration.as_secs() {
        seconds @ ..120 => format!("{seconds}s"),
        seconds @ ..7200 => format!("{}m", seconds / 60),
        seconds @ ..172_800 => format!("{}h", seconds / 3600),
        seconds => format!("{}d", seconds / 86_400),
    }
}

/// The same for what may be short, and to two units: `40ms`, `1.5s`, `6m 12s`, `3h 5m`.
pub fn fine_span(duration: Duration) -> String {
    match (duration.as_millis(), duration.as_secs()) {
        (0, _) => "<1ms".into(),
        (millis @ ..1000, _) => format!("{millis}ms"),
        (millis, seconds @ ..10) => format!("{seconds}.{}s", millis % 1000 / 100),
        (_, seconds @ ..60) => format!("{seconds}s"),
        (_, seconds @ ..3600) => format!("{}m {}s", seconds / 60, seconds % 60),
        (_, seconds @ ..172_800) => format!("{}h {}m", seconds / 3600, seconds / 60 % 60),
        _ => span(duration),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn london() -> Zone {
        "Europe/London".parse().unwrap()
    }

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
            assert_eq!(Time::typed(typed, now, london()), expected.parse(), "{typed}");
        }
        assert!(Time::typed("03/04/2026", now, london()).is_err());
    }
}
