//! Dates as people write them.

use chrono::{Datelike, NaiveDate};

use crate::model::DateOrder;

const YEAR_FIRST: [&str; 3] = ["%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d"];
const NAMED_MONTH: [&str; 6] = ["%d %B %Y", "%d-%B-%Y", "%d/%B/%Y", "%d. %B %Y", "%B %d, %Y", "%B %d %Y"];
const DAY_FIRST: [&str; 3] = ["%d/%m/%Y", "%d.%m.%Y", "%d-%m-%Y"];
const MONTH_FIRST: [&str; 3] = ["%m/%d/%Y", "%m.%d.%Y", "%m-%d-%Y"];

/// The date, and any time of day that follows it, as written. The error continues a sentence about the value.
pub(super) fn parse(text: &str, order: Option<DateOrder>) -> Result<(NaiveDate, &str), &'static str> {
    if let Some(date) = iso(text) {
        return Ok((date, ""));
    }
    let read = |formats: &[&str]| {
        formats.iter().find_map(|format| {
            let (date, rest) = NaiveDate::parse_and_remainder(text, format).ok()?;
            let time_follows = rest.starts_with([' ', 'T']) && rest.contains(':');
            ((1000..=9999).contains(&date.year()) && (rest.is_empty() || time_follows)).then_some((date, rest))
        })
    };
    let digits = text.bytes().all(|byte| byte.is_ascii_digit());
    let compact = || if digits && text.len() == 8 { read(&["%Y%m%d"]) } else { None };
    if let Some(date) = read(&YEAR_FIRST).or_else(compact).or_else(|| read(&NAMED_MONTH)) {
        return Ok(date);
    }
    match (order, read(&DAY_FIRST), read(&MONTH_FIRST)) {
        (None, Some(one), Some(other)) if one != other => {
            Err("is ambiguous; set `date_order` (--date-order) to day-first or month-first")
        }
        (None | Some(DateOrder::DayFirst), Some(date), _) | (None | Some(DateOrder::MonthFirst), _, Some(date)) => {
            Ok(date)
        }
        (_, Some(_), _) | (_, _, Some(_)) => Err("is not a date in the order that `date_order` (--date-order) sets"),
        _ if digits && text.len() == 5 => {
            Err("is a spreadsheet's serial number for a date; format the column as a date and export the file again")
        }
        _ => Err("is not a date with a four-digit year; write it as 2026-03-24"),
    }
}

/// The usual spelling, read without the cost of a format.
fn iso(text: &str) -> Option<NaiveDate> {
    let [b'1'..=b'9', _, _, _, b'-', b'0'..=b'1', _, b'-', b'0'..=b'3', _] = text.as_bytes() else { return None };
    NaiveDate::from_ymd_opt(text[..4].parse().ok()?, text[5..7].parse().ok()?, text[8..].parse().ok()?)
}
