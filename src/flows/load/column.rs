//! A column of the user's table, and the text that it gets for a value as someone wrote it.

use std::{borrow::Cow, ops::Deref};

use chrono::{NaiveTime, SubsecRound};
use serde::de::IgnoredAny;

use crate::files::{ColumnType, WrittenValue};
use crate::model::{Zone, counted};
use crate::store::{Driver, TableColumn};

/// A floating-point number is exact to this many digits.
const FLOAT_DIGITS: usize = 15;
/// PostgreSQL keeps microseconds.
const SECOND_DIGITS: u16 = 6;

#[derive(Clone)]
pub struct LoadColumn {
    described: TableColumn,
    kind: LoadType,
    /// The places of a second that it keeps, if its type gives them.
    second_digits: Option<u16>,
}

impl Deref for LoadColumn {
    type Target = TableColumn;

    fn deref(&self) -> &TableColumn {
        &self.described
    }
}

#[derive(Clone, Copy, PartialEq)]
enum LoadType {
    /// With the most characters that fit.
    Text(Option<usize>),
    /// It keeps text or a number, whichever it is given.
    Untyped(Exactness),
    /// With the largest value that fits.
    Integer(i64),
    Decimal(Exactness),
    /// With the largest value that fits.
    Float(f64),
    Date,
    /// It keeps no offset, and shows the clocks of this zone.
    Timestamp(Zone),
    /// With the zone of a time that has no offset.
    Instant(Zone),
    Time,
    Boolean,
    Uuid,
    Json,
    /// The database judges it.
    Other,
}

/// What a column keeps of a decimal.
#[derive(Clone, Copy, PartialEq)]
struct Exactness {
    /// The digits before the point, and after it.
    places: Option<(i64, i64)>,
    /// The name of the database, if that keeps it as a floating-point number.
    float_in: Option<&'static str>,
}

impl Exactness {
    /// Why the number would be changed or refused, if it would.
    fn objection(self, number: &str) -> Option<String> {
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        let digits = whole.trim_start_matches(['-', '0']);
        let fraction = fraction.trim_end_matches('0');
        let places = if fraction.is_empty() {
            digits.trim_end_matches('0').len() as i64 - digits.len() as i64
        } else {
            fraction.len() as i64
        };
        match self.places {
            Some((_, after)) if places > after && digits.len() + fraction.len() > 0 => {
                Some(format!("would be rounded, because the column keeps {}", counted(after, "decimal place")))
            }
            Some((before, _)) if digits.len() as i64 > before.max(0) => {
                Some(format!("is too large for the column, which has {} before the point", counted(before, "digit")))
            }
            _ if let Some(database) = self.float_in
                && digits.len() + fraction.len() > FLOAT_DIGITS
                && number.parse::<i64>().is_err() =>
            {
                let is_exact = [digits, fraction].concat().trim_matches('0').len() <= FLOAT_DIGITS
                    || (fraction.is_empty() && whole.parse::<i64>().is_ok_and(|whole| whole.abs() < 1 << 53));
                let why =
                    format!("would be rounded, because {database} keeps {FLOAT_DIGITS} digits; use a text column");
                (!is_exact).then_some(why)
            }
            _ => None,
        }
    }
}

impl LoadType {
    fn of(declared: &str, float_in: Option<&'static str>, zone: Zone) -> Self {
        let mut words = declared.split(|c: char| !c.is_ascii_alphanumeric() && !"_-".contains(c));
        match words.next().unwrap_or_default() {
            _ if declared.ends_with(']') => Self::Other,
            "smallint" => Self::Integer(i16::MAX.into()),
            "integer" => Self::Integer(i32::MAX.into()),
            "int" | "tinyint" | "mediumint" | "bigint" | "int2" | "int4" | "int8" => Self::Integer(i64::MAX),
            "numeric" | "decimal" | "number" => {
                let places = match words.filter_map(|word| word.parse::<i16>().ok()).collect::<Vec<_>>()[..] {
                    [digits, after] => Some((i64::from(digits) - i64::from(after), after.into())),
                    _ => None,
                };
                Self::Decimal(Exactness { places, float_in })
            }
            "money" => Self::Decimal(Exactness { places: Some((16, 2)), float_in }),
            "real" => Self::Float(f32::MAX.into()),
            "double" | "float" | "float4" | "float8" => Self::Float(f64::MAX),
            "date" => Self::Date,
            "timestamptz" => Self::Instant(zone),
            "timestamp" if declared.ends_with("with time zone") => Self::Instant(zone),
            "datetime" | "timestamp" => Self::Timestamp(zone),
            "time" if !declared.ends_with("with time zone") => Self::Time,
            "uuid" => Self::Uuid,
            "json" | "jsonb" => Self::Json,
            "boolean" | "bool" => Self::Boolean,
            "character" => Self::Text(words.find_map(|word| word.parse().ok())),
            "any" => Self::Untyped(Exactness { places: None, float_in }),
            "" | "text" | "citext" | "char" | "varchar" | "nvarchar" | "clob" => Self::Text(None),
            _ => Self::Other,
        }
    }
}

impl LoadColumn {
    pub(super) fn new(described: TableColumn, driver: &dyn Driver, zone: Zone) -> Self {
        let declared = driver.standard_type(&described.declared);
        let kind = LoadType::of(declared, driver.spec().rounds_decimals.then_some(driver.spec().name), zone);
        let second_digits = declared.split(['(', ')']).nth(1).and_then(|digits| digits.trim().parse().ok());
        Self { described, kind, second_digits }
    }

    /// Whether a row can be inserted without it.
    pub(super) fn is_optional(&self) -> bool {
        !self.not_null || self.has_default
    }

    /// Whether a staging table may refuse a value that [`LoadColumn::take`] has passed.
    pub(super) fn is_judged_later(&self) -> bool {
        self.cast.is_some()
            && matches!(self.kind, LoadType::Other | LoadType::Json | LoadType::Uuid | LoadType::Float(_))
    }

    /// Whether 1 and 0 can stand for true and false in it, as they cannot in an amount.
    pub fn holds_flags(&self) -> bool {
        matches!(self.kind, LoadType::Integer(_) | LoadType::Decimal(Exactness { places: None | Some((_, 0)), .. }))
    }

    /// What a file's column that goes into it is judged as.
    pub fn column_type(&self) -> Option<ColumnType> {
        match self.kind {
            LoadType::Integer(_) => Some(ColumnType::Integer),
            LoadType::Decimal(_) | LoadType::Float(_) => Some(ColumnType::Decimal),
            LoadType::Date | LoadType::Timestamp(_) | LoadType::Instant(_) => Some(ColumnType::Date),
            _ => None,
        }
    }

    /// What it gets for a number, if it has no type that would make one of text.
    pub fn take_number<'a>(&self, value: WrittenValue<'a>) -> Option<Result<Cow<'a, str>, Cow<'static, str>>> {
        if let LoadType::Untyped(exactness) = self.kind { Some(exactly(value, exactness)) } else { None }
    }

    fn keeps_padding(&self, is_key: bool) -> bool {
        matches!(self.kind, LoadType::Text(_) | LoadType::Untyped(_)) && !is_key
    }

    /// Whether this text is a value at all.
    pub fn counts(&self, text: &str, is_key: bool) -> bool {
        self.keeps_padding(is_key) || !text.trim().is_empty()
    }

    /// What it gets from a row that has no value for it.
    pub fn instead(&self, is_key: bool) -> Result<Option<&'static str>, String> {
        match self.not_null || is_key {
            false => Ok(None),
            true if self.keeps_padding(is_key) => Ok(Some("")),
            true => Err(format!("{} has no value, and needs one", self.name)),
        }
    }

    /// PostgreSQL would round a time that has more places, even into the next month.
    fn kept<T: SubsecRound + PartialEq + Copy>(&self, time: T) -> Result<T, String> {
        let time = time.round_subsecs(SECOND_DIGITS);
        match self.second_digits.filter(|digits| time.trunc_subsecs(*digits) != time) {
            Some(digits) => Err(format!(
                "would be rounded, because the column keeps {} of a second",
                counted(digits.into(), "decimal place")
            )),
            None => Ok(time),
        }
    }

    /// Text as it was written; any other value in one spelling, since SQLite keeps what it is given.
    /// The error continues a sentence about the value.
    pub fn take<'a>(&self, value: WrittenValue<'a>, is_key: bool) -> Result<Cow<'a, str>, Cow<'static, str>> {
        let text = if is_key { value.id()? } else { value.text };
        if text.as_bytes().contains(&0) {
            return Err("holds a NUL character, which databases do not store as text; remove it".into());
        }
        Ok(match self.kind {
            LoadType::Text(Some(max)) if text.len() > max && text.trim_end_matches(' ').chars().count() > max => {
                return Err(format!("is longer than the column's {max} characters").into());
            }
            LoadType::Text(_) | LoadType::Untyped(_) => text.into(),
            LoadType::Other => text.trim().into(),
            LoadType::Decimal(exactness) => exactly(value, exactness)?,
            LoadType::Integer(max) => {
                let number = value.decimal()?;
                let (whole, fraction) = number.split_once('.').unwrap_or((&number, ""));
                let fits = whole.parse::<i64>().is_ok_and(|whole| (-max - 1..=max).contains(&whole));
                if !fits || fraction.bytes().any(|digit| digit != b'0') {
                    return Err(format!("is not a whole number up to {max}").into());
                }
                if fraction.is_empty() { number } else { whole.to_owned().into() }
            }
            LoadType::Float(max) => {
                let number = value.approximate()?;
                if !number.parse::<f64>().is_ok_and(|float| float.abs() <= max) {
                    return Err("is too large for the column".into());
                }
                number
            }
            LoadType::Date => {
                let moment = value.moment()?;
                if moment.time.is_some_and(|time| time != NaiveTime::MIN) {
                    let why =
                        "has a time of day, which the column cannot keep; to drop that, make it a date in `types`";
                    return Err(why.into());
                }
                moment.date.to_string().into()
            }
            LoadType::Timestamp(zone) => {
                let moment = value.moment()?;
                let local = match moment.offset {
                    Some(_) => value.timestamp(zone)?.naive_local(),
                    None => moment.date.and_time(moment.time.unwrap_or_default()),
                };
                self.kept(local)?.to_string().into()
            }
            LoadType::Instant(zone) => format!("{}+00:00", self.kept(value.timestamp(zone)?.naive_utc())?).into(),
            LoadType::Time => self.kept(value.time()?)?.to_string().into(),
            LoadType::Uuid => uuid(text).ok_or("is not a UUID")?.into(),
            LoadType::Json => {
                serde_json::from_str::<IgnoredAny>(text).map(|_| text.trim()).map_err(|_| "is not JSON")?.into()
            }
            LoadType::Boolean => if value.boolean()? { "1" } else { "0" }.into(),
        })
    }
}

fn exactly(value: WrittenValue<'_>, exactness: Exactness) -> Result<Cow<'_, str>, Cow<'static, str>> {
    let number = value.decimal()?;
    exactness.objection(&number).map_or(Ok(number), |why| Err(why.into()))
}

/// As PostgreSQL writes one.
fn uuid(text: &str) -> Option<String> {
    let mut digits = text.trim().trim_matches(['{', '}']).replace('-', "");
    if digits.len() != 32 || !digits.bytes().all(|byte| byte.is_ascii_hexdigit()) {
        return None;
    }
    digits.make_ascii_lowercase();
    [20, 16, 12, 8].into_iter().for_each(|at| digits.insert(at, '-'));
    Some(digits)
}
