//! `batchq.toml`: what it may hold, and reading it. `docs/configuration.md` describes every key.

mod broker;
mod case_rules;
mod case_steps;
mod cases;
mod cron;
mod database;
mod desk;
mod difference;
mod expressions;
mod flow_rules;
mod flow_steps;
mod flow_targets;
mod flows;
mod format;
mod group_urls;
mod handler;
mod include;
mod ingest;
mod isolation;
mod listeners;
pub mod lists;
mod load;
mod merge;
mod paths;
mod period;
mod pgp;
mod postgres;
mod repository;
pub mod schema;
mod secret;
mod sections;
mod server;
mod service_level;
mod shown;
mod timing;
mod topology;
mod unchecked;
mod uses;
mod validate;
mod visa;
mod web;
mod work;

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use anyhow::Context;
pub use broker::*;
pub use case_steps::*;
pub use cases::*;
pub use database::DatabaseUrl;
pub use desk::*;
pub use difference::Difference;
pub use flow_steps::*;
pub use flow_targets::*;
pub use flows::*;
pub use handler::*;
pub use include::with_included;
pub use ingest::*;
pub use listeners::*;
pub use load::ConfigSource;
pub use postgres::{PostgresUrl, SessionKind};
pub use repository::*;
use schemars::JsonSchema;
pub use secret::Secret;
use serde::Deserialize;
pub use server::*;
pub use service_level::*;
pub use timing::{Slots, Timing};
pub use validate::MAX_THREADS;
pub use visa::*;
pub use web::*;
pub use work::*;

use self::period::PeriodSetting;
pub use self::pgp::*;
use crate::{
    model::{Assignment, DAY, QueueName, ScheduleName, Zone},
    rules::{Calendar, Calendars},
};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Config {
    /// The file that this was read from.
    #[serde(skip)]
    pub file: Option<PathBuf>,
    /// The files that it includes, however indirectly.
    #[serde(skip)]
    pub included: Vec<PathBuf>,
    /// What relative paths are relative to.
    #[serde(skip)]
    pub folder: PathBuf,
    #[serde(skip)]
    sections: BTreeMap<String, toml::Value>,
    pub database: DatabaseUrl,
    /// The file of the key that seals card numbers.
    key_file: Option<PathBuf>,
    pub timezone: Zone,
    pub environment: Option<String>,
    #[serde(with = "PeriodSetting")]
    pub node_timeout: Duration,
    #[serde(with = "PeriodSetting")]
    pub shutdown_timeout: Duration,
    #[serde(with = "PeriodSetting")]
    pub retention: Duration,
    pub keep_days: u32,
    pub max_running_schedules: usize,
    pub log_folder: Option<PathBuf>,
    pub access: Access,
    pub attention: AttentionConfig,
    pub visa: BTreeMap<String, VisaConnection>,
    pub decision_tables: DecisionTables,
    pub service_levels: BTreeMap<Assignment, ServiceLevel>,
    pub queues: BTreeMap<QueueName, QueueConfig>,
    pub schedules: BTreeMap<ScheduleName, ScheduleConfig>,
    pub calendars: Arc<Calendars>,
    pub access_groups: BTreeMap<String, AccessGroup>,
    pub cases: BTreeMap<String, Arc<CaseConfig>>,
    pub jobs: BTreeMap<String, JobConfig>,
    /// They are read apart, each by its kind.
    #[serde(skip)]
    pub listeners: BTreeMap<String, ListenerConfig>,
    pub brokers: BTreeMap<String, BrokerConfig>,
    pub repositories: BTreeMap<String, RepositoryConfig>,
    pub flows: BTreeMap<String, FlowConfig>,
    pub smtp: Option<SmtpConfig>,
}

crate::model::proved_once!(Config: Send + Sync {
    file, included, folder, sections, database, key_file, timezone, environment, node_timeout, shutdown_timeout, retention, keep_days,
    max_running_schedules, log_folder, access, attention, visa, decision_tables, service_levels, queues, schedules,
    calendars, access_groups, cases, jobs, listeners, brokers, repositories, flows, smtp,
});

impl Default for Config {
    fn default() -> Self {
        Self {
            file: None,
            included: Vec::new(),
            folder: PathBuf::new(),
            sections: BTreeMap::new(),
            database: DatabaseUrl::Sqlite(data_folder().join("batchq.db")),
            key_file: None,
            timezone: Zone::of_system(),
            environment: None,
            node_timeout: Duration::from_secs(30),
            shutdown_timeout: Duration::from_secs(20),
            retention: DAY * 30,
            keep_days: 7,
            max_running_schedules: 5,
            log_folder: None,
            access: Access::default(),
            attention: AttentionConfig::default(),
            visa: BTreeMap::new(),
            decision_tables: DecisionTables::default(),
            service_levels: BTreeMap::new(),
            queues: BTreeMap::new(),
            schedules: BTreeMap::new(),
            calendars: Arc::default(),
            access_groups: BTreeMap::new(),
            cases: BTreeMap::new(),
            jobs: BTreeMap::new(),
            listeners: BTreeMap::new(),
            brokers: BTreeMap::new(),
            repositories: BTreeMap::new(),
            flows: BTreeMap::new(),
            smtp: None,
        }
    }
}

impl Config {
    /// A path from the configuration, as seen from anywhere.
    pub fn path(&self, path: &Path) -> PathBuf {
        self.folder.join(path)
    }

    /// The password that a section's `password_env` or `password_file` points to.
    pub fn password(&self, variable: Option<&str>, file: Option<&Path>) -> anyhow::Result<String> {
        let secret = variable.map(|name| Secret::Variable(name.into())).or(file.map(|file| Secret::File(file.into())));
        secret.context("set password_env or password_file")?.read(&self.folder)
    }

    pub fn certificates(&self, [client_cert, client_key, ca_cert]: [&Option<PathBuf>; 3]) -> Certificates {
        let path = |file: &Option<PathBuf>| file.as_ref().map(|file| self.path(file));
        Certificates { client_cert: path(client_cert), client_key: path(client_key), ca_cert: path(ca_cert) }
    }

    pub fn calendar(&self, name: Option<&String>) -> Option<&Calendar> {
        self.calendars.get(name?)
    }

    pub fn timing_of(&self, schedule: &ScheduleConfig) -> Timing {
        let zone = schedule.timezone.unwrap_or(self.timezone);
        let cron = schedule.cron.clone().map(|cron| Timing::Cron(cron, zone));
        let timing =
            cron.or(schedule.every.map(Timing::Every)).or(schedule.after.map(Timing::After)).unwrap_or(Timing::Never);
        match schedule.calendar.as_ref().and_then(|name| self.calendars.get_key_value(name)) {
            Some((name, calendar)) => Timing::OnWorkingDays(timing.into(), name.clone(), calendar.clone().into(), zone),
            None => timing,
        }
    }

    /// A queue's section, which a built-in queue need not have.
    pub fn queue(&self, name: &QueueName) -> QueueConfig {
        self.queues.get(name).cloned().unwrap_or_default()
    }

    pub fn zone_of(&self, group: Option<&str>) -> Zone {
        group.and_then(|name| self.access_groups.get(name)?.timezone).unwrap_or(self.timezone)
    }

    /// A handler's `http` as it is in an access group.
    pub fn whole_url<'a>(&'a self, url: &'a UrlTemplate, group: Option<&str>) -> Result<WholeUrl<'a>, String> {
        let base = group.and_then(|name| self.access_groups.get(name)?.url.as_ref());
        url.under(base).ok_or_else(|| match group {
            Some(name) => format!("http is a path, and [access_groups.{name}] has no url; add one"),
            None => "http is a path, so it needs an access_group that has a url".into(),
        })
    }

    /// Those of its queues, schedules, jobs and flows' calls.
    pub fn handlers(&self) -> impl Iterator<Item = &HandlerConfig> {
        let queues = self.queues.values().filter_map(|queue| queue.handler.as_ref());
        let schedules = self.schedules.values().filter_map(|schedule| schedule.handler.as_ref());
        let calls = self.flows.values().flat_map(FlowConfig::calls).map(|call| &call.handler);
        queues.chain(schedules).chain(self.jobs.values().map(|job| &job.handler)).chain(calls)
    }

    pub fn is_users_queue(&self, name: &QueueName) -> bool {
        self.queues.get(name).is_some_and(|queue| queue.handler.is_some())
    }

    pub fn log_folder(&self) -> PathBuf {
        self.log_folder.as_ref().map_or_else(|| data_folder().join("logs"), |folder| self.path(folder))
    }

    /// Where the key file may be. A service often cannot write beside its configuration.
    pub fn key_file_places(&self) -> Vec<PathBuf> {
        const NAME: &str = "batchq.key";
        if let Some(file) = &self.key_file {
            return vec![self.path(file)];
        }
        let beside_this = self.file.iter().map(|file| file.with_file_name(NAME));
        match &self.database {
            DatabaseUrl::Sqlite(file) => {
                std::path::absolute(file).iter().map(|file| file.with_file_name(NAME)).chain(beside_this).collect()
            }
            _ => beside_this.chain([state_folder().join(NAME)]).collect(),
        }
    }
}

/// The variable is systemd's, for a service whose user may have no home.
fn state_folder() -> PathBuf {
    std::env::var_os("STATE_DIRECTORY").map_or_else(data_folder, PathBuf::from)
}

fn data_folder() -> PathBuf {
    dirs::data_dir().unwrap_or_default().join("batchq")
}

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct ConfigError(pub String);

/// A mistake in the configuration, with the keys that lead to it.
#[derive(Debug)]
pub struct Problem {
    keys: Vec<String>,
    message: String,
}

impl Problem {
    fn at(keys: &[&str], message: impl Into<String>) -> Self {
        Self { keys: keys.iter().map(|&key| key.into()).collect(), message: message.into() }
    }
}

/// Fails with a [`Problem`] at `keys` unless `sound`.
fn require(sound: bool, keys: &[&str], message: impl Into<String>) -> Result<(), Problem> {
    if sound { Ok(()) } else { Err(Problem::at(keys, message)) }
}

/// The section `[kind.name]`, which the setting at `keys` refers to.
fn section<'a, T>(all: &'a BTreeMap<String, T>, kind: &str, name: &str, keys: &[&str]) -> Result<&'a T, Problem> {
    all.get(name).ok_or_else(|| Problem::at(keys, format!("there is no [{kind}.{name}]; add one")))
}

fn yes() -> bool {
    true
}
