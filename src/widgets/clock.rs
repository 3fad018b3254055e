//! Times as people are shown them.

use super::text::{Line, plain, toned};
use super::theme::Tone;
use crate::model::{Time, Zone, counted, span};

#[derive(Clone, Copy)]
pub struct ScreenClock {
    pub now: Time,
    pub zone: Zone,
    /// Printed output is read later too, so each of its times has its whole date.
    pub is_printed: bool,
}

impl ScreenClock {
    pub fn brief(self, time: Time) -> String {
        if self.is_printed { self.exact(time) } else { time.brief(self.now, self.zone) }
    }

    pub fn exact(self, time: Time) -> String {
        time.local(self.zone).format(if self.is_printed { "%Y-%m-%d %H:%M:%S" } else { "%-d %b %H:%M:%S" }).to_string()
    }

    pub fn age(self, time: Time) -> String {
        span(self.now.since(time))
    }

    /// `25 Dec 04:10:07 (3h ago)`.
    pub fn full(self, time: Time) -> String {
        if time > self.now {
            format!("{} (in {})", self.exact(time), span(time.since(self.now)))
        } else {
            format!("{} ({} ago)", self.exact(time), self.age(time))
        }
    }

    /// How far off a last day to act is. Such a day is a day in UTC.
    pub fn due(self, last_day: Time) -> Line {
        match (last_day.utc().date_naive() - self.now.utc().date_naive()).num_days() {
            days @ ..0 => toned(Tone::Bad, format_args!("{}d late", -days)),
            0 => toned(Tone::Bad, "today"),
            days @ 1..=3 => toned(Tone::Warning, counted(days, "day")),
            days => plain(counted(days, "day")).into(),
        }
    }

    /// `27 Dec 2026  ▲ 2 days`.
    pub fn due_on(self, last_day: Time) -> Line {
        let mut line = self.due(last_day);
        line.spans.insert(0, plain(last_day.utc().format("%-d %b %Y  ")));
        line
    }
}
