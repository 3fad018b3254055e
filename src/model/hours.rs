//! Off hours: a daily stretch of wall-clock time in which no work starts.

use std::{fmt, str::FromStr, time::Duration};

use chrono::NaiveTime;

use super::{DAY, Misspelt, Time, Zone, serde_as_text};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OffHours {
    from: NaiveTime,
    until: NaiveTime,
}

impl OffHours {
    pub fn bounds(self) -> (NaiveTime, NaiveTime) {
        (self.from, self.until)
    }

    /// When work may start again, if `now` is in off hours.
    pub fn end(self, now: Time, zone: Zone) -> Option<Time> {
        let local = now.local(zone).time();
        let off = if self.from < self.until {
            self.from <= local && local < self.until
        } else {
            self.from <= local || local < self.until
        };
        if !off {
            return None;
        }
        // In the hour that the clocks repeat, the end may come round again today.
        let by_the_clock = (self.until - local).to_std().ok().map(|left| now + left + Duration::from_millis(1));
        let next = now.next_at(self.until, zone);
        Some(by_the_clock.filter(|end| next.since(*end) > Duration::from_secs(7200)).unwrap_or(next))
    }

    /// When the open hours that `now` is in began.
    pub fn last_end(self, now: Time, zone: Zone) -> Time {
        (now - DAY).next_at(self.until, zone).min(now)
    }

    /// When `work` would be done if it ran in the open hours alone. `None` if that is over ten years away.
    pub fn finish(self, mut now: Time, mut work: Duration, zone: Zone) -> Option<Time> {
        for _ in 0..3650 {
            now = self.end(now, zone).unwrap_or(now);
            let closes = now.next_at(self.from, zone);
            match work.checked_sub(closes.since(now)) {
                Some(left) if !left.is_zero() => (now, work) = (closes, left),
                _ => return Some(now + work),
            }
        }
        None
    }
}

impl FromStr for OffHours {
    type Err = Misspelt;

    fn from_str(text: &str) -> Result<Self, Misspelt> {
        let clock = |part: &str| match part.trim() {
            "24:00" => Some(NaiveTime::MIN),
            part => NaiveTime::parse_from_str(part, "%H:%M").ok(),
        };
        text.split_once(['-', '–'])
            .and_then(|(from, until)| Some(Self { from: clock(from)?, until: clock(until)? }))
            .filter(|hours| hours.from != hours.until)
            .ok_or_else(|| Misspelt::new(text, "two different times of day, such as 06:00-22:00"))
    }
}

impl fmt::Display for OffHours {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}-{}", self.from.format("%H:%M"), self.until.format("%H:%M"))
    }
}

serde_as_text!(OffHours);

#[cfg(test)]
mod tests {
    use super::*;

    fn london() -> Zone {
        "Europe/London".parse().unwrap()
    }

    fn at(text: &str) -> Time {
        text.parse().unwrap()
    }

    #[test]
    fn off_hours_may_cross_midnight() {
        let hours: OffHours = "22:00-06:00".parse().unwrap();
        assert_eq!(hours.end(at("2026-07-01T20:59:00Z"), london()), None);
        assert_eq!(hours.end(at("2026-07-01T21:00:00Z"), london()), Some(at("2026-07-02T05:00:00Z")));
        assert_eq!(hours.end(at("2026-07-02T04:59:00Z"), london()), Some(at("2026-07-02T05:00:00Z")));
        assert_eq!(hours.end(at("2026-07-02T05:00:00Z"), london()), None);
    }

    #[test]
    fn off_hours_in_the_repeated_hour_end_that_same_night() {
        let hours: OffHours = "00:00-01:30".parse().unwrap();
        assert!(hours.end(at("2026-10-25T01:10:00Z"), london()).unwrap() < at("2026-10-25T01:31:00Z"));
    }

    #[test]
    fn a_forecast_counts_only_open_hours() {
        let hours: OffHours = "06:00-22:00".parse().unwrap();
        let finish = hours.finish(at("2026-12-01T12:00:00Z"), Duration::from_secs(10 * 3600), london());
        assert_eq!(finish, Some(at("2026-12-03T00:00:00Z")));
    }
}
