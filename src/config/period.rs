//! A length of time, such as `30s`.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error};

use crate::model::parse_duration;

/// For a field's `with`. It is a type and not a module, so that the schema knows it too.
#[derive(JsonSchema)]
#[schemars(with = "String", description = "A length of time, such as 500ms, 30s, 5m, 4h or 30d")]
pub(super) struct PeriodSetting;

impl PeriodSetting {
    pub fn deserialize<'de, T: From<Duration>, D: Deserializer<'de>>(deserializer: D) -> Result<T, D::Error> {
        parse_duration(&String::deserialize(deserializer)?).map(Into::into).map_err(D::Error::custom)
    }

    pub fn serialize<T, S: Serializer>(period: &T, serializer: S) -> Result<S::Ok, S::Error>
    where
        for<'a> humantime_serde::Serde<&'a T>: Serialize,
    {
        humantime_serde::serialize(period, serializer)
    }
}
