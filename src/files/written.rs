//! A value as it was written, and what it means as an id, a date, a number or a truth value.
//!
//! Each error continues a sentence that names the value.

use std::borrow::Cow;

use chrono::{DateTime, FixedOffset, NaiveDate, NaiveDateTime};
use serde::{Deserialize, Serialize};

use super::{dates, numbers};
use crate::model::{DateOrder, DecimalMark, Time, Zone};

/// How a file writes its dates and numbers, as far as that is known.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Spelling {
    pub date_order: Option<DateOrder>,
    pub decimal_mark: Option<DecimalMark>,
    /// Semicolons come from places that write a thousand as 1.000.
    pub has_semicolons: bool,
    /// It has no way to write NULL but an empty cell.
    pub is_delimited: bool,
}

#[derive(Clone, Copy)]
pub struct Written<'a> {
    /// Padding included.
    pub text: &'a str,
    pub spelling: Spelling,
}

impl<'a> Written<'a> {
    /// A number as JSON writes it.
    pub fn number(text: &'a str) -> Self {
        Self { text, spelling: Spelling { decimal_mark: Some(DecimalMark::Point), ..Spelling::default() } }
    }

    /// The trimmed text, unless a spreadsheet has treated it as a number.
    pub fn id(self) -> Result<&'a str, &'static str> {
        let text = self.text.trim();
        if numbers::is_reformatted_id(text) {
            return Err("is an id that a spreadsheet has turned into a number, so digits may be lost; \
                 format the column as Text and export the file again");
        }
        Ok(text)
    }

    /// The date as 2026-03-24, then any time of day as it was written.
    pub fn iso_date(self) -> Result<Cow<'a, str>, &'static str> {
        let (date, time) = self.date()?;
        let text = self.text.trim();
        let already = text.len() == 10 + time.len() && text.as_bytes()[4] == b'-' && text.as_bytes()[7] == b'-';
        Ok(if already { text.into() } else { format!("{date}{time}").into() })
    }

    pub fn date(self) -> Result<(NaiveDate, &'a str), &'static str> {
        dates::parse(self.text.trim(), self.spelling.date_order)
    }

    /// As the clocks of `zone` show it. Without an offset of its own, it is read by them too.
    pub fn timestamp(self, zone: Zone) -> Result<DateTime<FixedOffset>, &'static str> {
        let (date, time) = self.date()?;
        let text = format!("{date} {}", time.get(1..).unwrap_or("00:00").trim());
        let offset_at = |time: Time| *time.local(zone).offset();
        let read = |format: &str| match DateTime::parse_from_str(&text, &format!("{format}%#z")) {
            Ok(time) => Some(time.with_timezone(&offset_at(time.to_utc().into()))),
            Err(_) => {
                let local = NaiveDateTime::parse_from_str(&text, format).ok()?;
                local.and_local_timezone(offset_at(Time::of_local(local, zone))).single()
            }
        };
        let formats = ["%F %H:%M:%S%.f", "%F %H:%M", "%F %I:%M:%S %p", "%F %I:%M %p"];
        formats.into_iter().find_map(read).ok_or("has no time of day such as 14:30:00")
    }

    /// Digits with an optional minus and decimal point, such as `-1234.50`.
    pub fn decimal(self) -> Result<Cow<'a, str>, &'static str> {
        numbers::parse(self.text.trim(), self.spelling.decimal_mark, self.spelling.has_semicolons)
    }

    pub fn boolean(self) -> Result<bool, &'static str> {
        match self.text.trim().to_ascii_lowercase().as_str() {
            "true" | "t" | "yes" | "y" | "on" | "1" => Ok(true),
            "false" | "f" | "no" | "n" | "off" | "0" => Ok(false),
            _ => Err("is neither true nor false"),
        }
    }
}
