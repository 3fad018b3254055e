//! Dates as people write them, with any time of day.

use chrono::{
    Datelike, FixedOffset, NaiveDate, NaiveTime, Weekday,
    format::{Item, Numeric, Pad, Parsed, StrftimeItems, parse_and_remainder},
};

use super::times;
use crate::model::{DateFormat, DateOrder};

const YEAR_FIRST: [&str; 3] = ["%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d"];
const NAMED_MONTH: [&str; 7] = ["%d %B %Y", "%d-%B-%Y", "%d/%B/%Y", "%d. %B %Y", "%B %d, %Y", "%B %d %Y", "%d %B, %Y"];
const SHORT_YEAR: [&str; 3] = ["%d-%B-%y", "%d %B %y", "%d/%B/%y"];
const SERIAL_NUMBER: &str =
    "is a spreadsheet's serial number for a date; format the column as a date and export the file again";
const NO_DATE: &str = "is not a date such as 2026-03-24; write it so or with an English month, or set `date_format`, or list it in `nulls`";

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Moment {
    pub date: NaiveDate,
    pub time: Option<NaiveTime>,
    pub offset: Option<FixedOffset>,
}

/// The error continues a sentence about the value.
pub(super) fn parse(text: &str, order: Option<DateOrder>, format: Option<&DateFormat>) -> Result<Moment, &'static str> {
    if let Some(moment) = format.and_then(|format| as_told(text, format)) {
        return moment;
    } else if let Some((date, rest)) = iso(text) {
        return with_time(date, rest);
    }
    let plain = plain(text);
    let read = |formats: &[&str]| {
        formats.iter().find_map(|format| {
            let (date, rest) = NaiveDate::parse_and_remainder(&plain, format).ok()?;
            ((1000..=9999).contains(&date.year()) && is_time(rest)).then_some((date, rest))
        })
    };
    let digits = text.bytes().take_while(u8::is_ascii_digit).count();
    let compact = || {
        let (date, rest) = text.split_at_checked(8).filter(|_| matches!(digits, 8 | 12 | 14) && format.is_none())?;
        let date = NaiveDate::parse_from_str(date, "%Y%m%d").ok().filter(|date| date.year() >= 1000)?;
        (digits > 8 || is_time(rest)).then_some((date, rest))
    };
    // Between these, the century could be either.
    let short = || read(&SHORT_YEAR).filter(|(date, _)| !(40..70).contains(&(date.year() % 100)));
    let year_first = || read(&YEAR_FIRST).filter(|_| !is_cut(text));
    let numeric = numeric(&plain);
    let own_order = || year_first().or_else(compact).or_else(|| read(&NAMED_MONTH)).or_else(short);
    let (date, rest) = match numeric.is_none().then(own_order).flatten() {
        Some(date) => date,
        None if format.is_some() && order.is_none() => {
            return Err("is not a date as `date_format` (--date-format) has it");
        }
        None => match (order, numeric.unwrap_or_default()) {
            (None, [Some(one), Some(other)]) if one != other => {
                return Err("is ambiguous; set `date_order` (--date-order) to day-first or month-first");
            }
            (None | Some(DateOrder::DayFirst), [Some(date), _])
            | (None | Some(DateOrder::MonthFirst), [_, Some(date)]) => date,
            (_, [Some(_), _] | [_, Some(_)]) => {
                return Err("is not a date in the order that `date_order` (--date-order) sets");
            }
            _ if digits == 5 && text.len() == 5 => return Err(SERIAL_NUMBER),
            _ => return Err(NO_DATE),
        },
    };
    with_time(date, rest)
}

pub(super) fn is_date(text: &str, format: Option<&DateFormat>) -> bool {
    [DateOrder::DayFirst, DateOrder::MonthFirst].into_iter().any(|order| parse(text, Some(order), format).is_ok())
}

/// For a date such as 03/04/2026: whether it can be day-first, and month-first. One such as 03/03/2026 is neither.
pub(super) fn orders(text: &str) -> Option<[bool; 2]> {
    let readings = numeric(text.trim_start_matches(|c: char| !c.is_ascii_digit()))?;
    Some(readings.map(|reading| reading.is_some() && readings[0] != readings[1]))
}

/// Whether it is a date that would be another with its day and month swapped.
pub(super) fn is_swappable(text: &str) -> bool {
    let date = iso(text).map(|(date, _)| date).or_else(|| parse(text, None, None).ok().map(|moment| moment.date));
    date.is_some_and(|date| date.day() <= 12 && date.day() != date.month())
}

/// Whether it has the format but for the order of day and month, and is not in ISO form.
pub(super) fn is_told_swapped(text: &str, DateFormat(format): &DateFormat) -> bool {
    let swapped = || Vec::from_iter(format.split("%d").map(|part| part.replace("%m", "%d"))).join("%m");
    iso(text).is_none() && as_told(text, &DateFormat(swapped())).is_some()
}

/// A date such as 03/04/2026 and what follows it, if it is day-first and if it is month-first.
fn numeric(text: &str) -> Option<[Option<(NaiveDate, &str)>; 2]> {
    let mark = text.chars().find(|c| !c.is_ascii_digit()).filter(|mark| "/.-".contains(*mark))?;
    let (first, rest) = text.split_once(mark)?;
    let (second, rest) = rest.split_once(mark)?;
    let (year, rest) = rest.trim_start().split_at_checked(4).filter(|(_, rest)| is_time(rest))?;
    let year = year.parse().ok().filter(|year| *year >= 1000)?;
    let number = |text: &str| text.trim_start().parse::<u32>().ok().filter(|_| text.trim_start().len() <= 2);
    let (first, second) = (number(first)?, number(second)?);
    let reading = |day, month| Some((NaiveDate::from_ymd_opt(year, month, day)?, rest));
    Some([reading(first, second), reading(second, first)])
}

/// Such as 2026-03-2, whose month shows that the day should have two digits.
fn is_cut(text: &str) -> bool {
    matches!(text.as_bytes(), [_, _, _, _, b'-', _, _, b'-', _] | [_, _, _, _, _, b'0', _, _, _])
}

fn is_time(rest: &str) -> bool {
    rest.is_empty()
        || rest.starts_with('T')
        || (rest.starts_with([' ', ',']) && (rest.contains(':') || rest.ends_with(['m', 'M'])))
}

fn with_time(date: NaiveDate, rest: &str) -> Result<Moment, &'static str> {
    if rest.is_empty() {
        return Ok(Moment { date, time: None, offset: None });
    }
    let (time, offset) = times::parse(rest.trim_start_matches(['T', ',', ' ']).trim_start_matches("at "), date)?;
    Ok(Moment { date, time: Some(time), offset })
}

/// `None` if it is not written so.
pub(super) fn as_told(text: &str, DateFormat(format): &DateFormat) -> Option<Result<Moment, &'static str>> {
    let mut parsed = Parsed::new();
    let mut rest = text;
    let mut follows_digits = false;
    for item in StrftimeItems::new(format) {
        let after = parse_and_remainder(&mut parsed, rest, [&item].into_iter()).ok()?;
        let width = match &item {
            Item::Numeric(Numeric::Ordinal, Pad::Zero) => 3,
            Item::Numeric(_, Pad::Zero) => 2,
            _ => 0,
        };
        // A number may lack its leading zero only where something else shows its start and its end.
        if rest.len() - after.len() < width && (follows_digits || after.is_empty()) {
            return None;
        }
        rest = after;
        follows_digits = matches!(item, Item::Numeric(..));
    }
    let has_clock = parsed.hour_mod_12().is_some();
    if has_clock && parsed.minute().is_none() && format.matches("%m").count() < 2 {
        parsed.set_minute(0).ok()?;
    }
    let offset = parsed.to_fixed_offset().ok().or(FixedOffset::east_opt(0).filter(|_| parsed.timestamp().is_some()));
    let whole = parsed.to_naive_datetime_with_offset(offset.map_or(0, |offset| offset.local_minus_utc()));
    let date = whole.map(|whole| whole.date()).or(parsed.to_naive_date());
    let date = date.ok().filter(|date| (1000..=9999).contains(&date.year()))?;
    match whole {
        Ok(whole) => rest.is_empty().then_some(Ok(Moment { date, time: Some(whole.time()), offset })),
        Err(_) if has_clock => Some(Err("has a time of day that `date_format` (--date-format) reads only in part")),
        Err(_) => is_time(rest).then(|| with_time(date, rest)),
    }
}

/// Without its weekday, the ending of `24th`, and the end of `Sept.`.
fn plain(text: &str) -> String {
    let word = |word: &'_ str| {
        let (bare, comma) = word.strip_suffix(',').map_or((word, ""), |bare| (bare, ","));
        let number = ["st", "nd", "rd", "th"].iter().find_map(|end| bare.strip_suffix(end)?.parse::<u8>().ok());
        match bare.trim_end_matches('.') {
            name if name.parse::<Weekday>().is_ok() => None,
            name if name.eq_ignore_ascii_case("sept") => Some(format!("Sep{comma}")),
            name if name.len() == 3 && name.chars().all(char::is_alphabetic) => Some(format!("{name}{comma}")),
            _ => Some(number.map_or_else(|| word.replace("-Sept-", "-Sep-"), |number| format!("{number}{comma}"))),
        }
    };
    Vec::from_iter(text.split_whitespace().filter_map(word)).join(" ")
}

/// The usual spelling, read without the cost of a format.
pub(super) fn iso(text: &str) -> Option<(NaiveDate, &str)> {
    let [b'1'..=b'9', _, _, _, b'-', b'0'..=b'1', _, b'-', b'0'..=b'3', _, ..] = text.as_bytes() else { return None };
    let (date, rest) = text.split_at_checked(10).filter(|(_, rest)| is_time(rest))?;
    Some((NaiveDate::from_ymd_opt(date[..4].parse().ok()?, date[5..7].parse().ok()?, date[8..].parse().ok()?)?, rest))
}
