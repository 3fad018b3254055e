//! Times of day, and the zones that follow them.

use chrono::{FixedOffset, NaiveDate, NaiveTime};

use crate::model::{Time, Zone};

/// With their hours east of Greenwich. Those that mean several zones, such as CST and IST, are left out.
const ZONES: [(&str, i32); 19] = [
    ("Z", 0),
    ("UTC", 0),
    ("GMT", 0),
    ("WET", 0),
    ("WEST", 1),
    ("BST", 1),
    ("CET", 1),
    ("CEST", 2),
    ("EET", 2),
    ("EEST", 3),
    ("HKT", 8),
    ("SGT", 8),
    ("JST", 9),
    ("EDT", -4),
    ("EST", -5),
    ("MDT", -6),
    ("MST", -7),
    ("PDT", -7),
    ("PST", -8),
];

/// The error continues a sentence about the value.
pub(super) fn parse(text: &str, date: NaiveDate) -> Result<(NaiveTime, Option<FixedOffset>), &'static str> {
    let (clock, rest) =
        text.split_at(text.find(|c: char| !c.is_ascii_digit() && !":.,".contains(c)).unwrap_or(text.len()));
    let rest = rest.trim_start();
    let half = ["am", "pm", "a.m.", "p.m."].into_iter().zip([0, 12, 0, 12]).find_map(|(word, hours)| {
        let (start, after) = rest.split_at_checked(word.len())?;
        (start.eq_ignore_ascii_case(word) && !after.starts_with(char::is_alphabetic)).then_some((hours, after))
    });
    let time = of_clock(clock, half.map(|(hours, _)| hours)).ok_or("has no time of day such as 14:30:00")?;
    match half.map_or(rest, |(_, after)| after).trim() {
        "" => Ok((time, None)),
        zone => match offset(zone, date, time).and_then(FixedOffset::east_opt) {
            None => Err("has no time zone such as +02:00 or Europe/London"),
            offset => Ok((time, offset)),
        },
    }
}

/// `half` is the hour at which its half of the day starts.
fn of_clock(text: &str, half: Option<u32>) -> Option<NaiveTime> {
    let (whole, fraction) = text.split_once(['.', ',']).unwrap_or((text, ""));
    let parts = match whole.len() {
        4 | 6 if !whole.contains(':') => Vec::from_iter((0..whole.len()).step_by(2).map(|at| &whole[at..at + 2])),
        _ => whole.split(':').collect(),
    };
    let number = |text: &str| text.parse::<u32>().ok().filter(|_| text.len() <= 2);
    let (hour, minute, second) = match parts[..] {
        [hour] if half.is_some() && fraction.is_empty() => (number(hour)?, 0, 0),
        [hour, minute] if fraction.is_empty() => (number(hour)?, number(minute)?, 0),
        [hour, minute, second] => (number(hour)?, number(minute)?, number(second)?),
        _ => return None,
    };
    let hour = half.map_or(Some(hour), |half| (1..=12).contains(&hour).then_some(hour % 12 + half))?;
    let nanos = if fraction.is_empty() { 0 } else { format!("{fraction:0<9.9}").parse().ok()? };
    NaiveTime::from_hms_nano_opt(hour, minute, second, nanos)
}

/// In seconds east of Greenwich, as people mean `UTC+02:00`. PostgreSQL would read that as west.
fn offset(zone: &str, date: NaiveDate, time: NaiveTime) -> Option<i32> {
    if zone.contains('/') {
        let zone: Zone = zone.parse().ok()?;
        return Some(Time::of_local(date.and_time(time), zone).local(zone).offset().local_minus_utc());
    }
    let named =
        |name: &str| ZONES.iter().find(|(own, _)| own.eq_ignore_ascii_case(name)).map(|(_, hours)| hours * 3600);
    let Some((name, size)) = zone.split_once(['+', '-']) else { return named(zone) };
    let (hours, minutes) =
        size.split_once(':').or(size.split_at_checked(2).filter(|_| size.len() == 4)).unwrap_or((size, "0"));
    let hours = hours.parse::<u8>().ok().filter(|hours| *hours < 16)?;
    let minutes = minutes.parse::<u8>().ok().filter(|minutes| *minutes < 60)?;
    let seconds = (i32::from(hours) * 60 + i32::from(minutes)) * 60;
    (name.is_empty() || named(name.trim()) == Some(0)).then_some(if zone.contains('-') { -seconds } else { seconds })
}
