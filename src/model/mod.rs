//! Plain types and pure rules. Time is passed in.

mod alert;
mod approval;
mod attention;
mod audit;
mod auto_traits;
mod backoff;
mod cards;
mod case;
mod case_change;
mod case_kind;
mod cause;
mod charset;
mod difference;
mod dispute;
mod erasure;
mod file_format;
mod file_trial;
mod flow;
mod handover;
mod histogram;
mod hours;
mod ids;
mod intent;
mod job;
mod json_size;
mod key;
mod limits;
mod log;
mod mutex;
mod names;
mod outlook;
mod part;
mod plan;
mod priority;
mod queue;
mod record;
mod reload;
mod report;
mod request;
mod running;
mod schedule;
mod search_value;
mod speed;
pub mod sql_text;
mod state;
mod subject;
mod text;
mod time;
mod trace;
mod tuning;
mod unmask;
mod user_case;
mod work;
mod zone;

pub use alert::*;
pub use approval::*;
pub use attention::*;
pub use audit::*;
pub(crate) use auto_traits::proved_once;
pub use backoff::*;
pub use cards::*;
pub use case::*;
pub use case_change::*;
pub use case_kind::*;
pub use cause::*;
pub use charset::*;
pub use difference::*;
pub use dispute::*;
pub use erasure::*;
pub use file_format::*;
pub use file_trial::*;
pub use flow::*;
pub use handover::*;
pub use histogram::*;
pub use hours::*;
pub use ids::*;
pub use intent::*;
pub use job::*;
pub use json_size::*;
pub use key::*;
pub use limits::*;
pub use log::*;
pub use mutex::*;
pub use names::*;
pub use outlook::*;
pub use part::*;
pub use plan::*;
pub use priority::*;
pub use queue::*;
pub use record::*;
pub use reload::*;
pub use report::*;
pub use request::*;
pub use running::*;
pub use schedule::*;
pub use search_value::*;
pub use speed::*;
pub use state::*;
pub use subject::*;
pub use text::*;
pub use time::*;
pub use trace::*;
pub use tuning::*;
pub use unmask::*;
pub use user_case::*;
pub use work::*;
pub use zone::*;

/// Serialises a type as the text that it displays as, and reads it back by parsing.
macro_rules! serde_as_text {
    ($type:ty) => {
        impl serde::Serialize for $type {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl schemars::JsonSchema for $type {
            fn schema_name() -> std::borrow::Cow<'static, str> {
                stringify!($type).into()
            }

            fn json_schema(generator: &mut schemars::SchemaGenerator) -> schemars::Schema {
                String::json_schema(generator)
            }
        }

        impl<'de> serde::Deserialize<'de> for $type {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
            }
        }
    };
}
pub(crate) use serde_as_text;

/// Text that does not spell the value that was asked for.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("'{}' is not {expected}", printable(.text))]
pub struct Misspelt {
    text: String,
    expected: &'static str,
}

impl Misspelt {
    pub fn new(text: &str, expected: &'static str) -> Self {
        Self { text: text.to_owned(), expected }
    }
}
