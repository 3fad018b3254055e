//! The sections about users' own work: queues, schedules, jobs, and what their handlers run with.

use std::{collections::BTreeMap, fmt, time::Duration};

use serde::Deserialize;
use url::Url;

use super::{DatabaseUrl, Timing, cron::Cron};
use crate::model::{Fingerprint, OffHours, Zone};

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "lowercase")]
pub enum HandlerConfig {
    Sql(String),
    Command(Vec<String>),
    Http(WebAddress),
}

/// An http or https URL. It displays without its credentials and its query, either of which may be secret.
#[derive(Clone, Deserialize)]
#[serde(try_from = "String")]
pub struct WebAddress(pub Url);

impl TryFrom<String> for WebAddress {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let url = Url::parse(&text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        url.map(Self).ok_or("this needs a whole URL that starts with https:// or http://")
    }
}

impl WebAddress {
    pub fn is_loopback(&self) -> bool {
        match self.0.host() {
            Some(url::Host::Domain(name)) => name == "localhost",
            Some(url::Host::Ipv4(address)) => address.is_loopback(),
            Some(url::Host::Ipv6(address)) => address.is_loopback(),
            None => false,
        }
    }
}

impl fmt::Display for WebAddress {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}://{}", self.0.scheme(), &self.0[url::Position::BeforeHost..url::Position::AfterPath])
    }
}

impl fmt::Debug for WebAddress {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// What is left out takes the default for the kind of queue.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct QueueConfig {
    pub handler: Option<HandlerConfig>,
    pub threads: Option<usize>,
    pub max_attempts: Option<u32>,
    #[serde(with = "humantime_serde")]
    pub retry_delay: Option<Duration>,
    pub retry_factor: Option<f64>,
    #[serde(with = "humantime_serde")]
    pub timeout: Option<Duration>,
    pub off_hours: Option<OffHours>,
    /// Records a second, over all nodes.
    pub rate: Option<f64>,
    pub breaker: Option<Breaker>,
    pub access_group: Option<String>,
    /// The other access groups that a record may ask for.
    pub allowed_access_groups: Vec<String>,
    pub node_types: Vec<String>,
    /// In place of `attention.backlog_age`.
    #[serde(with = "humantime_serde")]
    pub backlog_age: Option<Duration>,
    /// Card numbers in payloads and keys are cut before they are stored.
    pub mask: bool,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Breaker {
    /// The run of failures that opens it.
    pub failures: u32,
    #[serde(with = "humantime_serde")]
    pub pause: Duration,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct ScheduleConfig {
    #[serde(with = "humantime_serde")]
    pub every: Option<Duration>,
    pub cron: Option<Cron>,
    #[serde(with = "humantime_serde")]
    pub after: Option<Duration>,
    pub at_start: bool,
    pub timezone: Option<Zone>,
    pub handler: Option<HandlerConfig>,
    /// The job of which each run creates and activates a case.
    pub job: Option<String>,
    pub every_node: bool,
    pub node_types: Vec<String>,
    pub access_group: Option<String>,
    pub max_attempts: Option<u32>,
    #[serde(with = "humantime_serde")]
    pub retry_delay: Option<Duration>,
    #[serde(with = "humantime_serde")]
    pub timeout: Option<Duration>,
}

impl ScheduleConfig {
    pub fn timing(&self, zone: Zone) -> Timing {
        let cron = self.cron.clone().map(|cron| Timing::Cron(cron, self.timezone.unwrap_or(zone)));
        cron.or(self.every.map(Timing::Every)).or(self.after.map(Timing::After)).unwrap_or(Timing::Never)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct AccessGroup {
    /// Without one, batchq's own.
    pub database: Option<DatabaseUrl>,
    pub env: BTreeMap<String, String>,
    pub receipts: bool,
    /// Of its statements and loads on PostgreSQL; without one, the configured zone.
    pub timezone: Option<Zone>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct JobConfig {
    pub access_group: Option<String>,
    pub select: Option<String>,
    pub handler: HandlerConfig,
}

impl JobConfig {
    /// Of what it selects and does. A URL's credentials are left out, so that they can be changed under a running case.
    pub fn fingerprint(&self) -> Fingerprint {
        let handler = match &self.handler {
            HandlerConfig::Sql(text) => vec!["sql", text],
            HandlerConfig::Command(words) => ["command"].into_iter().chain(words.iter().map(String::as_str)).collect(),
            HandlerConfig::Http(address) => vec![address.0.scheme(), &address.0[url::Position::BeforeHost..]],
        };
        Fingerprint::of(&(&self.select, handler))
    }
}
