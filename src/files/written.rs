//! A value as it was written, and what it means as an id, a date, a number or a truth value.
//!
//! Each error continues a sentence that names the value.

use std::borrow::Cow;

use chrono::{DateTime, FixedOffset, NaiveDate, NaiveTime};
use serde::{Deserialize, Serialize};

use super::{
    dates::{self, Moment},
    numbers, times,
};
use crate::model::{DateFormat, DateOrder, DecimalMark, FileFormat, Sign, Time, Zone};

/// How a file writes its dates and numbers, as far as that is known.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Spelling {
    pub date_order: Option<DateOrder>,
    pub date_format: Option<DateFormat>,
    pub decimal_mark: Option<DecimalMark>,
    pub credit: Option<Sign>,
    /// Semicolons come from places that write a decimal comma.
    pub has_semicolons: bool,
    /// Without a `decimal_mark`, 1.234 may be a thousand.
    pub points_may_group: bool,
    /// It has no way to write NULL but an empty cell.
    pub is_delimited: bool,
}

static JSON: Spelling = plain(Some(DecimalMark::Point), false);

/// For text beside a file's, which need not be spelt as that is.
static UNKNOWN: [Spelling; 2] = [plain(None, false), plain(None, true)];

const fn plain(decimal_mark: Option<DecimalMark>, points_may_group: bool) -> Spelling {
    Spelling {
        date_order: None,
        date_format: None,
        decimal_mark,
        credit: None,
        has_semicolons: false,
        points_may_group,
        is_delimited: false,
    }
}

impl Spelling {
    /// Whether it reads text that would be ambiguous without it.
    pub fn decides(&self) -> bool {
        self.decimal_mark.is_some() || self.date_order.is_some() || self.date_format.is_some()
    }

    /// For text from elsewhere that stands beside text of this spelling. It guesses nothing that this would contradict.
    pub fn of_other_text(&self) -> &'static Self {
        &UNKNOWN[usize::from(self.decimal_mark == Some(DecimalMark::Comma))]
    }

    pub fn of(format: &FileFormat) -> Self {
        let &FileFormat { date_order, decimal_mark, credit, .. } = format;
        Self { date_order, date_format: format.date_format.clone(), decimal_mark, credit, ..Self::default() }
    }
}

#[derive(Clone, Copy)]
pub struct WrittenValue<'a> {
    /// Padding included.
    pub text: &'a str,
    pub spelling: &'a Spelling,
}

impl<'a> WrittenValue<'a> {
    /// A number as JSON writes it.
    pub fn number(text: &'a str) -> Self {
        Self { text, spelling: &JSON }
    }

    /// Whether it is a number or a date in any spelling.
    pub fn looks_typed(text: &str) -> bool {
        text.contains(|c: char| c.is_ascii_digit()) && (numbers::is_number(text) || dates::is_date(text, None))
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

    pub fn moment(self) -> Result<Moment, &'static str> {
        dates::parse(self.text.trim(), self.spelling.date_order, self.spelling.date_format.as_ref())
    }

    pub fn date(self) -> Result<NaiveDate, &'static str> {
        self.moment().map(|moment| moment.date)
    }

    /// As both databases read it: `2026-03-24 13:05:00`, and any offset. One that is in ISO form already is kept.
    pub fn iso(self) -> Result<Cow<'a, str>, &'static str> {
        let Moment { date, time, offset } = self.moment()?;
        let text = self.text.trim();
        let is_iso = dates::iso(text).is_some_and(|(own, rest)| {
            let zone =
                rest.get(6..).unwrap_or_default().trim_start_matches(|c: char| c.is_ascii_digit() || ":.".contains(c));
            let has_clock = matches!(rest.as_bytes(), [] | [_, b'0'..=b'2', _, b':', _, b'0'..=b'9', ..]);
            own == date && has_clock && matches!(zone.as_bytes(), [] | [b'Z'] | [b'+' | b'-', _, _, b':', _, _])
        });
        Ok(match time {
            _ if is_iso => text.into(),
            None => date.to_string().into(),
            Some(time) => {
                format!("{date} {time}{}", offset.map(|offset| offset.to_string()).unwrap_or_default()).into()
            }
        })
    }

    /// As the clocks of `zone` show it. Without an offset of its own, it is read by them too.
    pub fn timestamp(self, zone: Zone) -> Result<DateTime<FixedOffset>, &'static str> {
        let Moment { date, time, offset } = self.moment()?;
        let local = date.and_time(time.unwrap_or_default());
        // A date alone is its first instant, also where the clocks skip midnight.
        let first = Time::of_local(local, zone).local(zone);
        if offset.is_none() && first.naive_local() > local {
            let why = "is a time that the zone's clocks skip; give it an offset, or set `timezone` to the one it is in";
            return if time.is_some() { Err(why) } else { Ok(first) };
        }
        let own = local.and_local_timezone(offset.unwrap_or(*first.offset())).single().ok_or("is out of range")?;
        Ok(own.with_timezone(Time::from(own.to_utc()).local(zone).offset()))
    }

    /// A time of day that has no zone.
    pub fn time(self) -> Result<NaiveTime, &'static str> {
        match times::parse(self.text.trim(), NaiveDate::default())? {
            (time, None) => Ok(time),
            _ => Err("has a time zone, which a time of day cannot keep"),
        }
    }

    /// Digits with an optional minus and decimal point, such as `-1234.50`.
    pub fn decimal(self) -> Result<Cow<'a, str>, &'static str> {
        match self.spelling.is_delimited && numbers::has_lost_digits(self.text.trim()) {
            true => Err("has lost digits in a spreadsheet; format the column as Text and export the file again"),
            false => self.approximate(),
        }
    }

    /// The same, where digits may have been lost.
    pub fn approximate(self) -> Result<Cow<'a, str>, &'static str> {
        let &Spelling { decimal_mark, has_semicolons, points_may_group, credit, .. } = self.spelling;
        numbers::parse(self.text.trim(), decimal_mark, has_semicolons || points_may_group, credit)
    }

    /// Such as `1.250`, where its spelling does not make that a fraction.
    pub fn may_have_grouping_point(self) -> bool {
        let &Spelling { decimal_mark, has_semicolons, points_may_group, .. } = self.spelling;
        let points_group = decimal_mark.map_or(has_semicolons || points_may_group, |mark| mark == DecimalMark::Comma);
        points_group && self.text.contains('.') && numbers::marks(self.text.trim(), None).0 == [true; 2]
    }

    pub fn boolean(self) -> Result<bool, &'static str> {
        match self.text.trim().to_ascii_lowercase().as_str() {
            "true" | "t" | "yes" | "y" | "on" | "1" => Ok(true),
            "false" | "f" | "no" | "n" | "off" | "0" => Ok(false),
            _ => Err("is neither true nor false"),
        }
    }
}
