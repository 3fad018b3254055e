//! A business calendar: the days and hours in which work is done.

use std::{collections::BTreeSet, path::PathBuf};

use chrono::{Datelike, NaiveDate, Weekday};
use serde::{Deserialize, Deserializer, de::Error};

use crate::model::{DateOrder, OffHours};

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Calendar {
    #[serde(default = "weekdays")]
    pub days: Vec<Weekday>,
    /// The working hours of each; without them, all day.
    pub hours: Option<OffHours>,
    #[serde(default, deserialize_with = "dates")]
    pub holidays: BTreeSet<NaiveDate>,
    /// Its dates are added to `holidays` as the configuration is read.
    pub holidays_file: Option<PathBuf>,
    pub date_order: Option<DateOrder>,
    pub encoding: Option<String>,
}

fn weekdays() -> Vec<Weekday> {
    vec![Weekday::Mon, Weekday::Tue, Weekday::Wed, Weekday::Thu, Weekday::Fri]
}

/// With quotes or, as TOML allows, without.
fn dates<'de, D: Deserializer<'de>>(deserializer: D) -> Result<BTreeSet<NaiveDate>, D::Error> {
    let date = |value: toml::Value| {
        let text = value.as_str().map_or_else(|| value.to_string(), Into::into);
        text.parse().map_err(|_| D::Error::custom(format!("'{text}' is not a date such as 2026-12-25")))
    };
    Vec::deserialize(deserializer)?.into_iter().map(date).collect()
}

impl Calendar {
    pub fn works_on(&self, day: NaiveDate) -> bool {
        self.days.contains(&day.weekday()) && !self.holidays.contains(&day)
    }
}
