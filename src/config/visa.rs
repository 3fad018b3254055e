//! The sections about Visa and disputes.

use std::{collections::BTreeMap, path::PathBuf, time::Duration};

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Timing, WebAddress, cron::Cron, ingest::seconds, period::PeriodSetting};
use crate::{
    model::{FileFormat, QueueName, Role, Zone},
    rules::Expression,
};

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct VisaConnection {
    pub role: Role,
    pub url: WebAddress,
    pub user: String,
    pub password_env: Option<String>,
    pub password_file: Option<PathBuf>,
    pub client_cert: Option<PathBuf>,
    pub client_key: Option<PathBuf>,
    pub ca_cert: Option<PathBuf>,
    #[serde(default = "default_queue_types")]
    pub queues: Vec<String>,
    #[serde(default, with = "PeriodSetting")]
    pub every: Option<Duration>,
    pub cron: Option<Cron>,
    /// For the queue types that have their own.
    #[serde(default)]
    pub timing: BTreeMap<String, ReadTiming>,
    /// What else is copied from each item onto its dispute.
    #[serde(default)]
    pub fields: BTreeMap<String, Expression>,
    #[serde(default = "seconds::<30>", with = "PeriodSetting")]
    pub timeout: Duration,
    /// The pause before a call's second try. It doubles for the third and last.
    #[serde(default = "default_retry_delay", with = "PeriodSetting")]
    pub retry_delay: Duration,
    #[serde(default = "default_read_operation")]
    pub read_operation: String,
    #[serde(default = "default_mark_operation")]
    pub mark_operation: String,
    #[serde(default = "default_mark_limit")]
    pub mark_limit: usize,
    /// How long a queue type that cannot be read holds the connection's new records back.
    // The default is long enough for one more round of reads at the default period.
    #[serde(default = "seconds::<{ 6 * 3600 }>", with = "PeriodSetting")]
    pub hold: Duration,
    /// The least time from a failed read to the next try.
    #[serde(default = "seconds::<120>", with = "PeriodSetting")]
    pub reread_after: Duration,
    /// The user's queue that receives every dispute move.
    pub outcomes: Option<QueueName>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ReadTiming {
    #[serde(default, with = "PeriodSetting")]
    pub every: Option<Duration>,
    pub cron: Option<Cron>,
}

impl VisaConnection {
    pub fn timing_of(&self, queue_type: &str, zone: Zone) -> Timing {
        match self.timing.get(queue_type).map_or((&self.cron, self.every), |own| (&own.cron, own.every)) {
            (Some(cron), _) => Timing::Cron(cron.clone(), zone),
            (None, every) => Timing::Every(every.unwrap_or(Duration::from_secs(4 * 3600))),
        }
    }
}

fn default_queue_types() -> Vec<String> {
    let types = [
        "AWAITING_ACTION_BQ_DISPUTE",
        "AWAITING_ACTION_BQ_PRE_FILING",
        "INCOMING_BQ_PREARBITRATIONS",
        "INCOMING_BQ_ACCEPTANCES_RECEIVED",
        "INCOMING_BQ_RECALLS",
        "INCOMING_BQ_ARBITRATIONS",
        "INCOMING_BQ_PRECOMPLIANCES",
        "INCOMING_BQ_COMPLIANCES",
        "INCOMING_BQ_REJECTS",
    ];
    types.map(Into::into).into()
}

fn default_retry_delay() -> Duration {
    Duration::from_millis(500)
}

fn default_read_operation() -> String {
    "SIGetBatchQueue".into()
}

fn default_mark_operation() -> String {
    "SIMarkBatchQueueItemAsRead".into()
}

fn default_mark_limit() -> usize {
    400
}

/// A bank's own files in place of the built-in tables.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct DecisionTables {
    pub accept: Option<PathBuf>,
    pub owner: Option<PathBuf>,
    pub resume: Option<PathBuf>,
    #[serde(default, rename = "a file's settings")]
    #[schemars(flatten)]
    pub format: FileFormat,
}
