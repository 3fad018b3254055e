//! A column of the user's table, and the text that it gets for a value as someone wrote it.

use std::borrow::Cow;

use serde::de::IgnoredAny;

use crate::files::Written;
use crate::model::{Zone, counted};

/// SQLite keeps a decimal as a floating-point number, which is exact to this many digits.
const SQLITE_DIGITS: usize = 15;

#[derive(Clone)]
pub struct Column {
    pub name: String,
    kind: Kind,
    /// The type that text must be cast to; empty on SQLite.
    pub cast: String,
    /// The same with its length or precision. It is no domain, whose checks belong to the table.
    pub staged_as: String,
    not_null: bool,
    has_default: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    /// With the most characters that fit.
    Text(Option<usize>),
    /// With the largest value that fits.
    Integer(i64),
    Decimal(Exactness),
    /// With the largest value that fits.
    Float(f64),
    /// Whether it keeps a time of day that is not midnight, as SQLite does.
    Date(bool),
    /// With the zone whose clocks it shows, if it cannot keep an offset.
    Timestamp(Option<Zone>),
    Time,
    Boolean,
    Uuid,
    Json,
    /// The database judges it.
    Other,
}

/// What a column keeps of a decimal.
#[derive(Clone, Copy, PartialEq)]
enum Exactness {
    Whole,
    Places { before: i64, after: i64 },
    Digits(usize),
}

impl Exactness {
    /// Why the number would be changed or refused, if it would.
    fn objection(self, number: &str) -> Option<String> {
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        let (digits, fraction) = (whole.trim_start_matches(['-', '0']), fraction.trim_end_matches('0'));
        let places = if fraction.is_empty() {
            digits.trim_end_matches('0').len() as i64 - digits.len() as i64
        } else {
            fraction.len() as i64
        };
        match self {
            Self::Places { after, .. } if places > after && digits.len() + fraction.len() > 0 => {
                Some(format!("would be rounded, because the column keeps {}", counted(after, "decimal place")))
            }
            Self::Places { before, .. } if digits.len() as i64 > before.max(0) => {
                Some(format!("is too large for the column, which has {} before the point", counted(before, "digit")))
            }
            Self::Digits(most) if digits.len() + fraction.len() > most && number.parse::<i64>().is_err() => {
                let is_exact = [digits, fraction].concat().trim_matches('0').len() <= most
                    || (fraction.is_empty() && whole.parse::<i64>().is_ok_and(|whole| whole.abs() < 1 << 53));
                (!is_exact).then(|| format!("would be rounded, because SQLite keeps {most} digits; use a text column"))
            }
            _ => None,
        }
    }
}

impl Kind {
    fn of(declared: &str, sqlite: bool, zone: Zone) -> Self {
        let mut words = declared.split(|c: char| !c.is_ascii_alphanumeric() && !"_-".contains(c));
        match words.next().unwrap_or_default() {
            _ if declared.ends_with(']') => Self::Other,
            "smallint" if !sqlite => Self::Integer(i16::MAX.into()),
            "integer" if !sqlite => Self::Integer(i32::MAX.into()),
            "int" | "integer" | "tinyint" | "smallint" | "bigint" | "int4" | "int8" => Self::Integer(i64::MAX),
            "numeric" | "decimal" if sqlite => Self::Decimal(Exactness::Digits(SQLITE_DIGITS)),
            "numeric" => Self::Decimal(match words.filter_map(|word| word.parse().ok()).collect::<Vec<i64>>()[..] {
                [digits, after] => Exactness::Places { before: digits - after, after },
                _ => Exactness::Whole,
            }),
            "money" if sqlite => Self::Decimal(Exactness::Digits(SQLITE_DIGITS)),
            "money" => Self::Decimal(Exactness::Places { before: 16, after: 2 }),
            "real" if !sqlite => Self::Float(f32::MAX.into()),
            "real" | "double" | "float" => Self::Float(f64::MAX),
            "date" => Self::Date(sqlite),
            "datetime" | "timestamp" | "timestamptz" => {
                Self::Timestamp(declared.ends_with("without time zone").then_some(zone).filter(|_| !sqlite))
            }
            "time" if !declared.ends_with("with time zone") => Self::Time,
            "uuid" => Self::Uuid,
            "json" | "jsonb" => Self::Json,
            "boolean" | "bool" => Self::Boolean,
            "character" if !sqlite => Self::Text(words.find_map(|word| word.parse().ok())),
            "" | "text" | "citext" | "char" | "character" | "varchar" | "nvarchar" | "clob" => Self::Text(None),
            _ => Self::Other,
        }
    }
}

impl Column {
    pub(super) fn new([name, declared, not_null, default, cast]: [String; 5], sqlite: bool, zone: Zone) -> Self {
        // Text would be read as money by the server's locale, and a number is not.
        let (staged_as, cast) = match declared.as_str() {
            "money" if !sqlite => ("numeric".into(), "numeric".into()),
            "other" | "citext" => (cast.clone(), cast),
            _ => (declared.clone(), cast),
        };
        Self {
            name,
            kind: Kind::of(&declared, sqlite, zone),
            cast,
            staged_as,
            not_null: not_null == "true",
            has_default: default == "true",
        }
    }

    /// Whether a row can be inserted without it.
    pub(super) fn is_optional(&self) -> bool {
        !self.not_null || self.has_default
    }

    /// Whether the database may refuse a value that [`Column::take`] has passed.
    pub(super) fn is_judged_later(&self) -> bool {
        matches!(self.kind, Kind::Other | Kind::Json | Kind::Uuid | Kind::Float(_))
    }

    pub fn is_number(&self) -> bool {
        matches!(self.kind, Kind::Integer(_) | Kind::Decimal(_) | Kind::Float(_))
    }

    fn keeps_padding(&self, is_key: bool) -> bool {
        matches!(self.kind, Kind::Text(_)) && !is_key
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

    /// Text as it was written; a number, date or truth value in a spelling that both databases read one way.
    /// The error continues a sentence about the value.
    pub fn take<'a>(&self, value: Written<'a>, is_key: bool) -> Result<Cow<'a, str>, Cow<'static, str>> {
        let text = if is_key { value.id()? } else { value.text };
        if text.as_bytes().contains(&0) {
            return Err("holds a NUL character, which databases do not store as text; remove it".into());
        }
        Ok(match self.kind {
            Kind::Text(Some(most)) if text.len() > most && text.trim_end_matches(' ').chars().count() > most => {
                return Err(format!("is longer than the column's {most} characters").into());
            }
            Kind::Text(_) => text.into(),
            Kind::Other => text.trim().into(),
            Kind::Decimal(exactness) => {
                let number = value.decimal()?;
                exactness.objection(&number).map_or(Ok(number), Err)?
            }
            Kind::Integer(most) => {
                let number = value.decimal()?;
                let (whole, fraction) = number.split_once('.').unwrap_or((&number, ""));
                let fits = whole.parse::<i64>().is_ok_and(|whole| (-most - 1..=most).contains(&whole));
                if !fits || fraction.bytes().any(|digit| digit != b'0') {
                    return Err(format!("is not a whole number up to {most}").into());
                }
                if fraction.is_empty() { number } else { whole.to_owned().into() }
            }
            Kind::Float(most) => {
                let number = value.approximate()?;
                number
                    .parse::<f64>()
                    .is_ok_and(|float| float.abs() <= most)
                    .then_some(number)
                    .ok_or("is too large for the column")?
            }
            Kind::Date(keeps_time) => match value.moment()? {
                moment if moment.time.is_none() || (keeps_time && moment.time != Some(Default::default())) => {
                    value.iso()?
                }
                moment => moment.date.to_string().into(),
            },
            Kind::Timestamp(Some(zone)) if value.moment()?.offset.is_some() => {
                value.timestamp(zone)?.naive_local().to_string().into()
            }
            Kind::Timestamp(_) => value.iso()?,
            Kind::Time => value.time()?.to_string().into(),
            Kind::Uuid => {
                let digits = text.trim().trim_matches(['{', '}']).bytes().filter(|byte| *byte != b'-');
                let is_uuid = digits.clone().count() == 32 && digits.clone().all(|byte| byte.is_ascii_hexdigit());
                is_uuid.then_some(text.trim()).ok_or("is not a UUID")?.into()
            }
            Kind::Json => {
                serde_json::from_str::<IgnoredAny>(text).map(|_| text.trim()).map_err(|_| "is not JSON")?.into()
            }
            Kind::Boolean => if value.boolean()? { "1" } else { "0" }.into(),
        })
    }
}
