//! The `[listeners]`, `[flows]` and `[smtp]` sections.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use globset::{GlobBuilder, GlobMatcher};
use lettre::message::Mailbox;
use serde::Deserialize;

use super::lists::one_or_more;
use super::validate::{validate_name, validate_period};
use super::{Config, DatabaseUrl, Problem, require};
use crate::model::{DateOrder, DecimalMark, FileFormat, OffHours, QueueName};

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ListenerConfig {
    pub kind: ListenerKind,
    pub folder: PathBuf,
    pub pattern: Option<Pattern>,
    #[serde(default)]
    pub tokens: bool,
    #[serde(default = "seconds::<5>", with = "humantime_serde")]
    pub poll: Duration,
    /// How long a case waits for its files.
    #[serde(default, with = "humantime_serde")]
    pub deadline: Option<Duration>,
    /// How long a case keeps trying a database that is busy or cannot be reached.
    #[serde(default = "seconds::<900>", with = "humantime_serde")]
    pub outage: Duration,
    pub off_hours: Option<OffHours>,
    #[serde(default)]
    pub node_types: Vec<String>,
    #[serde(default)]
    pub on_success: Disposal,
    #[serde(default)]
    pub on_error: Disposal,
    pub archive_folder: Option<PathBuf>,
    pub error_folder: Option<PathBuf>,
    #[serde(default)]
    pub notify: Notify,
    pub encoding: Option<String>,

    // Only for a `file` listener.
    pub queue: Option<QueueName>,
    /// The column that becomes each record's key.
    pub key: Option<String>,
    /// The columns that a row must have a value in.
    #[serde(default)]
    pub required: Vec<String>,
    /// Without tokens, a file is complete once it has not changed for this long.
    #[serde(default = "seconds::<2>", with = "humantime_serde")]
    pub settle: Duration,
}

fn seconds<const N: u64>() -> Duration {
    Duration::from_secs(N)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum ListenerKind {
    Manifest,
    File,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Disposal {
    #[default]
    #[serde(alias = "archive")]
    Move,
    Delete,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Notify {
    #[serde(default, deserialize_with = "one_or_more")]
    pub email: Vec<Address>,
    pub queue: Option<QueueName>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct FlowConfig {
    pub access_group: Option<String>,
    #[serde(default)]
    pub tolerance: Tolerance,
    #[serde(default = "yes")]
    pub staging: bool,
    /// The flows that this one runs, in place of a table of its own.
    #[serde(default)]
    pub flows: Vec<String>,

    #[serde(default)]
    pub table: String,
    #[serde(default, deserialize_with = "one_or_more")]
    pub key: Vec<String>,
    #[serde(default)]
    pub operation: Operation,
    /// Which of a manifest's files are this flow's.
    pub files: Option<Pattern>,
    /// From a file's column to the table's, where their names differ.
    #[serde(default)]
    pub columns: BTreeMap<String, String>,
    /// A file's columns that are not loaded.
    #[serde(default)]
    pub ignore: Vec<String>,
    /// Only the rows with one of these values in each of these columns are loaded.
    #[serde(default)]
    pub filter: BTreeMap<String, Values>,
    /// The rows with one of these values in any of these columns are not.
    #[serde(default)]
    pub exclude: BTreeMap<String, Values>,
    pub encoding: Option<String>,
    pub date_order: Option<DateOrder>,
    pub decimal_mark: Option<DecimalMark>,
}

fn yes() -> bool {
    true
}

impl FlowConfig {
    pub fn format(&self, listener: &ListenerConfig) -> FileFormat {
        let encoding = self.encoding.clone().or_else(|| listener.encoding.clone());
        FileFormat { encoding, date_order: self.date_order, decimal_mark: self.decimal_mark }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Operation {
    #[default]
    Upsert,
    Delete,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Values(#[serde(deserialize_with = "one_or_more")] pub Vec<String>);

/// How many records may be missing, extra or rejected.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(try_from = "toml::Value")]
pub enum Tolerance {
    Records(u32),
    Percent(f64),
}

impl Tolerance {
    pub fn of(self, expected: i64) -> i64 {
        match self {
            Self::Records(records) => records.into(),
            // The addend makes up for a share such as 0.7% being a little less in binary.
            Self::Percent(percent) => (expected as f64 * percent / 100.0 + 1e-6) as i64,
        }
    }
}

impl Default for Tolerance {
    fn default() -> Self {
        Self::Records(0)
    }
}

impl TryFrom<toml::Value> for Tolerance {
    type Error = &'static str;

    fn try_from(value: toml::Value) -> Result<Self, &'static str> {
        let records = || value.as_integer()?.try_into().ok().map(Self::Records);
        let percent =
            || value.as_str()?.strip_suffix('%')?.trim().parse().ok().filter(|share| (0.0..=100.0).contains(share));
        records()
            .or_else(|| percent().map(Self::Percent))
            .ok_or("expected a number of records, or a share such as \"0.5%\"")
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SmtpConfig {
    pub host: String,
    pub port: Option<u16>,
    #[serde(default)]
    pub tls: SmtpTls,
    pub ca_cert: Option<PathBuf>,
    pub from: Address,
    pub user: Option<String>,
    pub password_env: Option<String>,
    pub password_file: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum SmtpTls {
    #[default]
    Starttls,
    Implicit,
    /// For a relay on loopback only.
    None,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct Address(pub Mailbox);

impl TryFrom<String> for Address {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse().map(Self).map_err(|_| format!("`{text}` is not an e-mail address"))
    }
}

/// A file name pattern such as `*.csv`, which ignores case.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct Pattern(GlobMatcher);

impl Pattern {
    pub fn matches(&self, name: &str) -> bool {
        self.0.is_match(name)
    }

    /// Whether it matches every name that `other` does. It is tried on names that only wildcards can match.
    fn covers(&self, other: &Self) -> bool {
        let (ours, theirs) = (self.to_string(), other.to_string());
        let names = ["", "\u{1}", &"\u{1}".repeat(64)].map(|any| theirs.replace('*', any).replace('?', "\u{2}"));
        // With a class or a choice in either, only what stands before it can be compared.
        let by_start = ours.strip_suffix('*').is_some_and(|start| {
            !start.contains(['[', '{', '\\']) && theirs.to_lowercase().starts_with(&start.to_lowercase())
        });
        let plain = !ours.contains('[') && !theirs.contains(['[', '{', '\\']);
        ours.eq_ignore_ascii_case(&theirs) || by_start || (plain && names.iter().all(|name| self.matches(name)))
    }
}

impl TryFrom<String> for Pattern {
    type Error = globset::Error;

    fn try_from(text: String) -> Result<Self, globset::Error> {
        Ok(Self(GlobBuilder::new(&text).case_insensitive(true).build()?.compile_matcher()))
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.glob().fmt(f)
    }
}

impl Config {
    /// The flows that a process type runs, in their order.
    pub fn flows_of<'a>(&'a self, flow: &'a FlowConfig) -> Vec<&'a FlowConfig> {
        if flow.flows.is_empty() {
            vec![flow]
        } else {
            flow.flows.iter().filter_map(|name| self.flows.get(name)).collect()
        }
    }

    /// The access group of a process type: its own, or else that of the flows that it runs.
    pub fn group_of<'a>(&'a self, flow: &'a FlowConfig) -> Option<&'a str> {
        [flow].into_iter().chain(self.flows_of(flow)).find_map(|flow| flow.access_group.as_deref())
    }

    pub fn database_of(&self, flow: &FlowConfig) -> &DatabaseUrl {
        self.group_of(flow).and_then(|name| self.access_groups.get(name)?.database.as_ref()).unwrap_or(&self.database)
    }

    pub(super) fn validate_ingestion(&self) -> Result<(), Problem> {
        self.listeners.iter().try_for_each(|(name, listener)| self.validate_listener(name, listener))?;
        self.flows.iter().try_for_each(|(name, flow)| self.validate_flow(name, flow))?;
        let Some(smtp) = &self.smtp else { return Ok(()) };
        let loopback =
            smtp.host == "localhost" || smtp.host.parse::<std::net::IpAddr>().is_ok_and(|ip| ip.is_loopback());
        require(smtp.tls != SmtpTls::None || loopback, &["smtp", "tls"], "mail without TLS is for loopback only")?;
        let passwords = usize::from(smtp.password_env.is_some()) + usize::from(smtp.password_file.is_some());
        let advice = "set user together with one of password_env and password_file";
        require(passwords == usize::from(smtp.user.is_some()), &["smtp", "user"], advice)
    }

    fn validate_listener(&self, name: &str, listener: &ListenerConfig) -> Result<(), Problem> {
        let at = |key| ["listeners", name, key];
        validate_name(&["listeners", name])?;
        validate_period(Some(listener.poll), &at("poll"))?;
        validate_encoding(listener.encoding.as_deref(), &at("encoding"))?;
        let queues_rows = listener.kind == ListenerKind::File;
        require(listener.queue.is_some() || !queues_rows, &at("queue"), "a file listener needs a queue for its rows")?;
        let row_keys = listener.queue.is_some() || listener.key.is_some() || !listener.required.is_empty();
        require(queues_rows || !row_keys, &at("kind"), "queue, key and required are for kind = \"file\"")?;
        self.require_queue(listener.queue.as_ref(), &at("queue"))?;
        self.require_queue(listener.notify.queue.as_ref(), &at("notify"))?;
        require(
            listener.notify.email.is_empty() || self.smtp.is_some(),
            &at("notify"),
            "e-mail needs an [smtp] section",
        )
    }

    fn validate_flow(&self, name: &str, flow: &FlowConfig) -> Result<(), Problem> {
        let at = |key| ["flows", name, key];
        self.require_group(flow.access_group.as_ref(), &at("access_group"))?;
        validate_encoding(flow.encoding.as_deref(), &at("encoding"))?;
        require(flow.table.is_empty() != flow.flows.is_empty(), &at("table"), "set one of table and flows")?;
        require(
            flow.table.is_empty() == flow.key.is_empty(),
            &at("key"),
            "a table needs a key, and a key needs a table",
        )?;
        let targets: BTreeSet<_> = flow.columns.values().collect();
        require(targets.len() == flow.columns.len(), &at("columns"), "maps two columns to one")?;
        flow.flows.iter().enumerate().try_for_each(|(position, name)| {
            let files = |name: &String| self.flows.get(name)?.files.as_ref();
            let covers =
                |earlier: &&String| files(earlier).zip(files(name)).is_some_and(|(first, then)| first.covers(then));
            if let Some(earlier) = flow.flows[..position].iter().find(covers) {
                let message =
                    format!("no file can reach {name}, because {earlier} comes first and takes all of its files");
                return require(false, &at("flows"), format!("{message}; change their order or their `files`"));
            }
            let part = self.flows.get(name).filter(|part| part.flows.is_empty());
            require(part.is_some(), &at("flows"), format!("there is no [flows.{name}] with a table"))?;
            require(
                part.is_some_and(|part| part.files.is_some()),
                &at("flows"),
                format!("[flows.{name}] needs `files`"),
            )?;
            let together = part
                .is_some_and(|part| part.access_group.is_none() || self.database_of(part) == self.database_of(flow));
            require(together, &at("flows"), "these flows load in one transaction, so they need one database")
        })
    }
}

fn validate_encoding(label: Option<&str>, keys: &[&str]) -> Result<(), Problem> {
    let known = label.is_none_or(|label| encoding_rs::Encoding::for_label_no_replacement(label.as_bytes()).is_some());
    require(known, keys, format!("'{}' is not an encoding such as windows-1252", label.unwrap_or_default()))
}
