//! A `[brokers.NAME]` section, and the queues and topics that are at one.

use std::{fmt, path::PathBuf, time::Duration};

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Auth, Problem, ServerAddress, ingest::seconds, period::PeriodSetting, require, validate::validate_period};
use crate::rules::Expression;

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct BrokerConfig {
    pub url: ServerAddress,
    pub auth: Option<Auth>,
    pub client_cert: Option<PathBuf>,
    pub client_key: Option<PathBuf>,
    pub ca_cert: Option<PathBuf>,
    /// With a listener's name, it names that listener's durable subscription.
    #[serde(default = "usual_client_id")]
    pub client_id: String,
    /// How long it may say nothing.
    #[serde(default = "seconds::<30>", with = "PeriodSetting")]
    pub timeout: Duration,
}

fn usual_client_id() -> String {
    "batchq".into()
}

impl BrokerConfig {
    pub(super) fn validate(&self, name: &str) -> Result<(), Problem> {
        let at = |key| ["brokers", name, key];
        require(self.url.scheme.starts_with("amqp"), &at("url"), "must start with amqps:// or amqp://")?;
        require(matches!(self.auth, None | Some(Auth::Basic(..))), &at("auth"), "is { user, password_env }")?;
        require(self.client_cert.is_some() || self.client_key.is_none(), &at("client_key"), "needs client_cert")?;
        validate_period(Some(self.timeout), &at("timeout"))
    }
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(try_from = "WrittenSource")]
#[schemars(with = "WrittenSource")]
pub struct JmsDestination {
    pub name: String,
    pub is_topic: bool,
}

impl JmsDestination {
    /// Any other name is an address as it stands.
    pub fn is_bare_topic(&self) -> bool {
        self.is_topic && !self.name.starts_with('/') && !self.name.contains("://")
    }

    /// The same for each way of writing it, and in every release.
    pub fn identity(&self) -> String {
        if self.is_bare_topic() { format!("topic://{}", self.name) } else { self.name.clone() }
    }

    pub fn noun(&self) -> &'static str {
        if self.is_topic { "topic" } else { "queue" }
    }
}

impl fmt::Display for JmsDestination {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} {}", self.noun(), self.name)
    }
}

/// A `jms` listener's `source`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct WrittenSource {
    queue: Option<String>,
    topic: Option<String>,
}

impl TryFrom<WrittenSource> for JmsDestination {
    type Error = &'static str;

    fn try_from(all: WrittenSource) -> Result<Self, Self::Error> {
        match (all.queue, all.topic) {
            (Some(name), None) => Ok(Self { name, is_topic: false }),
            (None, Some(name)) => Ok(Self { name, is_topic: true }),
            _ => Err("set one of queue and topic"),
        }
    }
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(try_from = "WrittenHandler")]
#[schemars(with = "WrittenHandler")]
pub struct JmsHandler {
    pub broker: String,
    pub to: JmsDestination,
    /// In place of the payload. It is written beside `jms`.
    pub json: Option<Expression>,
    /// It gives an object.
    pub properties: Option<Expression>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct WrittenHandler {
    broker: String,
    queue: Option<String>,
    topic: Option<String>,
    properties: Option<Expression>,
}

impl TryFrom<WrittenHandler> for JmsHandler {
    type Error = &'static str;

    fn try_from(all: WrittenHandler) -> Result<Self, Self::Error> {
        let to = WrittenSource { queue: all.queue, topic: all.topic }.try_into()?;
        Ok(Self { broker: all.broker, to, json: None, properties: all.properties })
    }
}
