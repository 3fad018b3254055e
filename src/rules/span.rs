//! A length of time that keeps its days apart from its hours, since on a calendar a day is a working day.

use std::{fmt, str::FromStr, time::Duration};

use super::Calendar;
use crate::model::{DAY, Misspelt, Time, Zone, serde_as_text};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Span {
    weeks: u32,
    days: u32,
    rest: Duration,
}

impl FromStr for Span {
    type Err = Misspelt;

    fn from_str(text: &str) -> Result<Self, Misspelt> {
        let whole = humantime::parse_duration(text).ok().filter(|whole| *whole <= DAY * 36_500);
        let whole = whole.ok_or_else(|| Misspelt::new(text, "a length of time such as 30m, 4h or 2d"))?;
        let count = |unit: char| {
            let before =
                text.match_indices(unit).filter_map(|(at, _)| text[..at].trim_end().rsplit(char::is_alphabetic).next());
            before.filter_map(|number| number.trim().parse::<f64>().ok()).sum::<f64>()
        };
        // In thousandths, for such as 0.5d.
        let [weeks, days] = ['w', 'd'].map(|unit| (count(unit) * 1000.0).round() as u32);
        Ok(Self { weeks, days, rest: whole.saturating_sub(DAY * (weeks * 7 + days) / 1000) })
    }
}

impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        humantime::format_duration(self.length(None)).fmt(f)
    }
}

serde_as_text!(Span);

impl Span {
    /// In working time, if there is a calendar.
    pub fn length(self, calendar: Option<&Calendar>) -> Duration {
        let (day, week) = calendar.map_or((DAY, 7), |calendar| (calendar.day_length(), calendar.days.len() as u32));
        day * (self.weeks * week + self.days) / 1000 + self.rest
    }

    pub fn after(self, start: Time, calendar: Option<&Calendar>, zone: Zone) -> Time {
        calendar.map_or(start + self.length(None), |own| own.after(start, self.length(calendar), zone))
    }
}
