//! The sections about users' own work: queues, schedules, jobs, and what their handlers run with.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    time::Duration,
};

use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    Auth, BaseUrl, DatabaseUrl, HandlerConfig, Secret,
    cron::Cron,
    lists::{Texts, one_or_more},
    period::PeriodSetting,
    secret::is_secret_variable,
};
use crate::{
    model::{Fingerprint, FinishBy, Limits, OffHours, QueueName, Zone},
    rules::Expression,
};

/// What is left out takes the default for the kind of queue.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct QueueConfig {
    pub handler: Option<HandlerConfig>,
    pub on_completed: Option<QueueName>,
    pub on_failed: Option<QueueName>,
    /// What a key's later records do when one has failed for good.
    pub(super) after_failure: Option<AfterFailure>,
    pub threads: Option<usize>,
    pub max_attempts: Option<u32>,
    #[serde(with = "PeriodSetting")]
    pub retry_delay: Option<Duration>,
    pub retry_factor: Option<f64>,
    #[serde(with = "PeriodSetting")]
    pub timeout: Option<Duration>,
    pub off_hours: Option<OffHours>,
    /// It works only in this calendar's working time.
    pub calendar: Option<String>,
    /// Records a second, over all nodes.
    pub rate: Option<f64>,
    /// Records at once, over all nodes.
    pub max_running: Option<usize>,
    /// Of each record, as it is queued. The higher goes first.
    pub priority: Option<Expression>,
    pub breaker: Option<Breaker>,
    pub access_group: Option<String>,
    /// The other access groups that a record may ask for.
    pub allowed_access_groups: Vec<String>,
    pub node_types: Vec<String>,
    /// In place of `attention.backlog_age`.
    #[serde(with = "PeriodSetting")]
    pub backlog_age: Option<Duration>,
    /// When the records that are due must be done.
    pub finish_by: Option<FinishBy>,
    /// Card numbers in payloads and keys are cut before they are stored.
    pub mask: bool,
}

impl QueueConfig {
    /// Only a user's queue waits by default, and not where `on_failed` deals with the failure.
    pub fn after_failure(&self) -> AfterFailure {
        let waits = self.handler.is_some() && self.on_failed.is_none();
        self.after_failure.unwrap_or(if waits { AfterFailure::Wait } else { AfterFailure::Continue })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum AfterFailure {
    Wait,
    Continue,
}

#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Breaker {
    /// The run of failures that opens it.
    pub failures: u32,
    #[serde(with = "PeriodSetting")]
    pub pause: Duration,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct ScheduleConfig {
    #[serde(with = "PeriodSetting")]
    pub every: Option<Duration>,
    pub cron: Option<Cron>,
    #[serde(with = "PeriodSetting")]
    pub after: Option<Duration>,
    pub at_start: bool,
    pub timezone: Option<Zone>,
    pub handler: Option<HandlerConfig>,
    /// The job of which each run creates and activates a case.
    pub job: Option<String>,
    /// The type of which each run opens a case.
    pub case: Option<String>,
    /// The flow of which each run starts a batch run.
    pub flow: Option<String>,
    /// That job's or flow's parameters, or more of that case's data, from the run's `slot` and `date`.
    pub set: BTreeMap<String, Expression>,
    pub on_completed: Option<QueueName>,
    pub on_failed: Option<QueueName>,
    pub calendar: Option<String>,
    pub catch_up: CatchUp,
    pub catch_up_limit: Option<usize>,
    pub every_node: bool,
    pub node_types: Vec<String>,
    pub access_group: Option<String>,
    pub max_attempts: Option<u32>,
    #[serde(with = "PeriodSetting")]
    pub retry_delay: Option<Duration>,
    #[serde(with = "PeriodSetting")]
    pub timeout: Option<Duration>,
    /// When a run must be done.
    pub finish_by: Option<FinishBy>,
}

/// What becomes of the slots that passed without a run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum CatchUp {
    #[default]
    Once,
    Each,
    None,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct AccessGroup {
    /// Without one, batchq's own.
    pub database: Option<DatabaseUrl>,
    pub env: BTreeMap<String, String>,
    /// The variables of batchq's own that its commands get too.
    pub pass_env: Vec<String>,
    /// Unless it is `false`, SQL in its database commits with a receipt, and so never takes effect twice.
    receipts: Option<bool>,
    pub password_env: Option<String>,
    pub password_file: Option<PathBuf>,
    /// The most that one node opens for its statements and selects.
    pub connections: Option<usize>,
    /// Records and calls a second, over all of its queues and nodes.
    pub(super) rate: Option<f64>,
    /// Records and calls at once, over all of its queues and nodes.
    pub(super) max_running: Option<usize>,
    /// What a handler's `http` goes on from, if that is a path.
    pub url: Option<BaseUrl>,
    pub auth: Option<Auth>,
    pub client_cert: Option<PathBuf>,
    pub client_key: Option<PathBuf>,
    pub ca_cert: Option<PathBuf>,
    /// Of its statements and loads on PostgreSQL; without one, the configured zone.
    pub timezone: Option<Zone>,
}

impl AccessGroup {
    pub fn limits(&self) -> Limits {
        Limits { rate: self.rate, max_running: self.max_running }
    }

    pub fn has_receipts(&self) -> bool {
        self.receipts.unwrap_or(true)
    }

    /// Its passwords and tokens, as far as they can be read, and those of `env` that look like one.
    pub fn secrets(&self, folder: &Path) -> Vec<String> {
        let password = self.password_env.clone().map(Secret::Variable).or(self.password_file.clone().map(Secret::File));
        let auth =
            self.auth.iter().map(|(Auth::Token(secret, _) | Auth::Basic(_, secret) | Auth::OAuth2(_, secret))| secret);
        let given = self.env.iter().filter(|(name, value)| is_secret_variable(name, value));
        let read = auth.chain(&password).filter_map(|secret| secret.read(folder).ok());
        read.chain(given.map(|(_, value)| value.clone())).collect()
    }
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct JobConfig {
    pub access_group: Option<String>,
    pub select: Option<String>,
    /// The select's columns that make a row's key.
    #[serde(default, deserialize_with = "one_or_more")]
    #[schemars(with = "Texts")]
    pub key: Vec<String>,
    /// Bound in this order in the select.
    #[serde(default)]
    pub parameters: Vec<String>,
    /// How long after it was done a key that is selected again is handled again.
    #[serde(default, with = "PeriodSetting")]
    pub repeat_after: Option<Duration>,
    pub handler: HandlerConfig,
    pub on_completed: Option<QueueName>,
    pub on_failed: Option<QueueName>,
    /// When a case of it must be done.
    pub finish_by: Option<FinishBy>,
    /// Of what it selects and does. A URL's credentials are left out, so that they can be changed under a running case.
    #[serde(skip)]
    pub fingerprint: Fingerprint,
}
