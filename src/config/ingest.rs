//! What a `manifest` or `file` listener has of its own, and the `[smtp]` section.

use std::{fmt, path::PathBuf, time::Duration};

use globset::{GlobBuilder, GlobMatcher};
use lettre::message::Mailbox;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    Config, DecryptConfig, Problem, format,
    lists::{Texts, one_or_more},
    period::PeriodSetting,
    require, section,
    server::is_loopback,
};
use crate::model::{FileFormat, QueueName};

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct FolderConfig {
    pub repository: Option<String>,
    pub folder: PathBuf,
    pub pattern: Option<FilePattern>,
    #[serde(default)]
    pub tokens: bool,
    /// How long a case waits for its files.
    #[serde(default, with = "PeriodSetting")]
    pub deadline: Option<Duration>,
    /// How long a case keeps trying a database that is busy or cannot be reached.
    #[serde(default = "seconds::<900>", with = "PeriodSetting")]
    pub outage: Duration,
    #[serde(default)]
    pub on_success: Disposal,
    #[serde(default)]
    pub on_error: Disposal,
    pub archive_folder: Option<PathBuf>,
    pub error_folder: Option<PathBuf>,
    #[serde(default)]
    pub notify: Notify,
    /// The queue that is told when a file has been loaded, and its records are done.
    pub on_completed: Option<QueueName>,
    /// The queue that is told when a file has failed.
    pub on_failed: Option<QueueName>,
    pub decrypt: Option<DecryptConfig>,
    #[serde(default)]
    pub duplicates: Duplicates,
    #[serde(skip)]
    pub format: FileFormat,

    // Only for a `file` listener.
    /// In place of a queue.
    pub flow: Option<String>,
    /// The columns that a row must have a value in.
    #[serde(default)]
    pub required: Vec<String>,
    /// Without tokens, a file is complete once it has not changed for this long. The default depends on the file.
    #[serde(default, with = "PeriodSetting")]
    pub settle: Option<Duration>,
}

pub(super) fn seconds<const N: u64>() -> Duration {
    Duration::from_secs(N)
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Disposal {
    #[default]
    Move,
    Delete,
    Leave,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Duplicates {
    Accept,
    #[default]
    Refuse,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Notify {
    #[serde(default, deserialize_with = "one_or_more")]
    #[schemars(with = "Texts")]
    pub email: Vec<Address>,
    pub queue: Option<QueueName>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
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

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum SmtpTls {
    #[default]
    Starttls,
    Implicit,
    /// For a relay on loopback only.
    None,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String")]
pub struct Address(pub Mailbox);

impl TryFrom<String> for Address {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse().map(Self).map_err(|_| format!("`{text}` is not an e-mail address"))
    }
}

/// A file name pattern such as `*.csv`, which ignores case.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String")]
pub struct FilePattern(GlobMatcher);

impl FilePattern {
    pub fn matches(&self, name: &str) -> bool {
        self.0.is_match(name)
    }

    /// Whether it matches every name that `other` does. It is tried on names that only wildcards can match.
    pub(super) fn covers(&self, other: &Self) -> bool {
        let ours = self.to_string();
        let theirs = other.to_string();
        let names = ["", "\u{1}", &"\u{1}".repeat(64)].map(|any| theirs.replace('*', any).replace('?', "\u{2}"));
        // With a class or a choice in either, only what stands before it can be compared.
        let by_start = ours.strip_suffix('*').is_some_and(|start| {
            !start.contains(['[', '{', '\\']) && theirs.to_lowercase().starts_with(&start.to_lowercase())
        });
        let plain = !ours.contains('[') && !theirs.contains(['[', '{', '\\']);
        ours.eq_ignore_ascii_case(&theirs) || by_start || (plain && names.iter().all(|name| self.matches(name)))
    }
}

impl TryFrom<String> for FilePattern {
    type Error = globset::Error;

    fn try_from(text: String) -> Result<Self, globset::Error> {
        Ok(Self(GlobBuilder::new(&text).case_insensitive(true).build()?.compile_matcher()))
    }
}

impl fmt::Display for FilePattern {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.glob().fmt(f)
    }
}

impl Config {
    pub(super) fn validate_smtp(&self) -> Result<(), Problem> {
        let Some(smtp) = &self.smtp else { return Ok(()) };
        let is_private = smtp.tls != SmtpTls::None || is_loopback(&smtp.host);
        require(is_private, &["smtp", "tls"], "mail without TLS is for loopback only")?;
        let passwords = usize::from(smtp.password_env.is_some()) + usize::from(smtp.password_file.is_some());
        let advice = "set user together with one of password_env and password_file";
        require(passwords == usize::from(smtp.user.is_some()), &["smtp", "user"], advice)
    }

    pub(super) fn validate_folder(&self, name: &str, listener: &FolderConfig) -> Result<(), Problem> {
        let at = |key| ["listeners", name, key];
        format::validate(&listener.format, ["listeners", name])?;
        self.require_repository(listener.repository.as_ref(), &at("repository"))?;
        let has_keys = |decrypt: &DecryptConfig| !decrypt.key_file.is_empty() || !decrypt.signed_by.is_empty();
        require(listener.decrypt.as_ref().is_none_or(has_keys), &at("decrypt"), "needs key_file or signed_by")?;
        if let Some(flow) = &listener.flow {
            section(&self.flows, "flows", flow, &at("flow"))?;
        }
        self.require_queue(listener.notify.queue.as_ref(), &at("notify"))?;
        self.require_queue(listener.on_completed.as_ref(), &at("on_completed"))?;
        self.require_queue(listener.on_failed.as_ref(), &at("on_failed"))?;
        let can_mail = listener.notify.email.is_empty() || self.smtp.is_some();
        require(can_mail, &at("notify"), "e-mail needs an [smtp] section")
    }
}
