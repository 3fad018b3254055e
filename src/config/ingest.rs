//! The `[listeners]` and `[smtp]` sections.

use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use globset::{GlobBuilder, GlobMatcher};
use lettre::message::Mailbox;
use serde::Deserialize;

use super::lists::one_or_more;
use super::validate::{validate_name, validate_period};
use super::{Config, Problem, require};
use crate::model::{OffHours, QueueName};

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
    pub(super) fn covers(&self, other: &Self) -> bool {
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
    pub(super) fn validate_ingestion(&self) -> Result<(), Problem> {
        self.listeners.iter().try_for_each(|(name, listener)| self.validate_listener(name, listener))?;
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
}

pub(super) fn validate_encoding(label: Option<&str>, keys: &[&str]) -> Result<(), Problem> {
    let known = label.is_none_or(|label| encoding_rs::Encoding::for_label_no_replacement(label.as_bytes()).is_some());
    require(known, keys, format!("'{}' is not an encoding such as windows-1252", label.unwrap_or_default()))
}
