//! A `[listeners.NAME]` section: the keys that every kind has, and each kind's own.

use std::{collections::BTreeMap, net::SocketAddr, path::PathBuf, time::Duration};

use reqwest::header::HeaderName;
use schemars::JsonSchema;
use serde::{
    Deserialize,
    de::{IgnoredAny, IntoDeserializer},
};
use toml::{
    Spanned,
    de::{DeTable, DeValue, Error},
};

use super::{
    Config, FolderConfig, JmsDestination, Login, Problem, Secret, ServerAddress,
    cron::Cron,
    format,
    ingest::seconds,
    period::PeriodSetting,
    require, section,
    validate::{validate_name, validate_period},
    web::header_name,
    yes,
};
use crate::{
    model::{OffHours, QueueName},
    rules::Expression,
};

#[derive(Clone, Debug)]
pub struct ListenerConfig {
    pub common: Common,
    pub own: SourceConfig,
}

const COMMON: [&str; 7] = ["kind", "queue", "key", "node_types", "off_hours", "expect_by", "poll"];

#[derive(Clone, Debug, Deserialize, JsonSchema)]
pub struct Common {
    pub kind: ListenerKind,
    pub queue: Option<QueueName>,
    /// A file's column, or else an expression.
    pub key: Option<String>,
    #[serde(default)]
    pub node_types: Vec<String>,
    pub off_hours: Option<OffHours>,
    pub expect_by: Option<Cron>,
    #[serde(default, with = "PeriodSetting")]
    poll: Option<Duration>,
}

impl Common {
    /// Zero for a kind to which deliveries come by themselves.
    pub fn poll(&self) -> Duration {
        self.poll.unwrap_or(Duration::from_secs(match self.kind {
            ListenerKind::Manifest | ListenerKind::File | ListenerKind::Email => 5,
            ListenerKind::Table => 1,
            ListenerKind::Http | ListenerKind::Jms => 0,
        }))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema, strum::Display, strum::VariantArray)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum ListenerKind {
    Manifest,
    File,
    Table,
    Http,
    Email,
    Jms,
}

#[derive(Clone, Debug)]
pub enum SourceConfig {
    Folder(Box<FolderConfig>),
    Table(OutboxConfig),
    Http(HookConfig),
    Email(MailboxConfig),
    Jms(SubscriptionConfig),
}

/// Takes the listeners out of a document. A tagged enum would do, but could not name the line of a mistake.
pub(super) fn take(document: &mut DeTable) -> Result<BTreeMap<String, ListenerConfig>, Error> {
    let mut listeners = BTreeMap::new();
    let sections = document.remove("listeners").map(table).transpose()?;
    for (name, section) in sections.into_iter().flat_map(Spanned::into_inner) {
        let mut own = table(section)?;
        let common = Common::deserialize(own.clone().into_deserializer())?;
        COMMON.iter().for_each(|key| drop(own.get_mut().remove(*key)));
        let has_files = matches!(common.kind, ListenerKind::Manifest | ListenerKind::File);
        let format = if has_files { format::take(own.get_mut())? } else { Default::default() };
        let own = own.into_deserializer();
        let own = match common.kind {
            ListenerKind::Manifest | ListenerKind::File => {
                SourceConfig::Folder(FolderConfig { format, ..Deserialize::deserialize(own)? }.into())
            }
            ListenerKind::Table => SourceConfig::Table(Deserialize::deserialize(own)?),
            ListenerKind::Http => SourceConfig::Http(Deserialize::deserialize(own)?),
            ListenerKind::Email => SourceConfig::Email(Deserialize::deserialize(own)?),
            ListenerKind::Jms => SourceConfig::Jms(Deserialize::deserialize(own)?),
        };
        listeners.insert(name.into_inner().into_owned(), ListenerConfig { common, own });
    }
    Ok(listeners)
}

fn table(value: Spanned<DeValue>) -> Result<Spanned<DeTable>, Error> {
    BTreeMap::<String, IgnoredAny>::deserialize(value.clone().into_deserializer())?;
    Ok(Spanned::new(value.span(), value.get_ref().as_table().cloned().unwrap_or_default()))
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct OutboxConfig {
    pub access_group: Option<String>,
    /// It and the columns are written as in SQL.
    pub table: String,
    #[serde(default = "usual_id")]
    pub id: String,
    /// Without it, a row is deleted.
    pub mark: Option<OutboxMark>,
}

fn usual_id() -> String {
    "id".into()
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(untagged, deny_unknown_fields, expecting = "a column for the time, or { column, waiting, queued }")]
pub enum OutboxMark {
    /// It is NULL until the row is queued.
    Time(String),
    Status {
        column: String,
        waiting: String,
        queued: String,
    },
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct HookConfig {
    pub listen: SocketAddr,
    #[serde(default = "usual_path")]
    pub path: String,
    token_env: Option<String>,
    token_file: Option<PathBuf>,
    pub hmac: Option<Hmac>,
    /// What a request is known again by: an expression over the payload and `headers`.
    pub id: Option<Expression>,
    #[serde(default)]
    open: bool,
    pub tls: Option<ServerTls>,
}

fn usual_path() -> String {
    "/".into()
}

impl HookConfig {
    pub fn token(&self) -> Option<Secret> {
        self.token_env.clone().map(Secret::Variable).or(self.token_file.clone().map(Secret::File))
    }
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(try_from = "WrittenHmac")]
#[schemars(with = "WrittenHmac")]
pub struct Hmac {
    pub scheme: Scheme,
    pub header: HeaderName,
    pub secret: Secret,
    pub tolerance: Duration,
}

/// What is signed, and how the signature is written.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Scheme {
    #[default]
    Body,
    StandardWebhooks,
    Stripe,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct WrittenHmac {
    #[serde(default)]
    scheme: Scheme,
    /// The one that has the signature. Each scheme but `body` has its usual one.
    header: Option<String>,
    secret_env: Option<String>,
    secret_file: Option<PathBuf>,
    /// How far a signature's time may be from the node's.
    #[serde(default, with = "PeriodSetting")]
    tolerance: Option<Duration>,
}

impl TryFrom<WrittenHmac> for Hmac {
    type Error = String;

    fn try_from(all: WrittenHmac) -> Result<Self, String> {
        let secret =
            Secret::either("secret", all.secret_env, all.secret_file)?.ok_or("hmac needs secret_env or secret_file")?;
        let usual = match all.scheme {
            Scheme::Body if all.tolerance.is_some() => return Err("tolerance needs a scheme that signs a time".into()),
            Scheme::Body => None,
            Scheme::StandardWebhooks => Some("webhook-signature"),
            Scheme::Stripe => Some("stripe-signature"),
        };
        let header = header_name(all.header.as_deref().or(usual).ok_or("hmac needs header or scheme")?)?;
        Ok(Self { scheme: all.scheme, header, secret, tolerance: all.tolerance.unwrap_or(seconds::<300>()) })
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ServerTls {
    pub cert: PathBuf,
    pub key: PathBuf,
    /// With it, a client must have a certificate from this authority.
    pub client_ca: Option<PathBuf>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct MailboxConfig {
    pub url: ServerAddress,
    pub auth: Login,
    pub attachments: Option<PathBuf>,
    /// The mailbox that a message is moved to. Without it, the message gets `flag`.
    pub move_to: Option<String>,
    pub flag: Option<String>,
    /// Whether a message that would feed a mail loop is kept as a failed record.
    #[serde(default = "yes")]
    pub loop_guard: bool,
    pub client_cert: Option<PathBuf>,
    pub client_key: Option<PathBuf>,
    pub ca_cert: Option<PathBuf>,
    #[serde(default = "seconds::<30>", with = "PeriodSetting")]
    pub timeout: Duration,
}

impl MailboxConfig {
    pub fn mailbox(&self) -> &str {
        if self.url.path.is_empty() { "INBOX" } else { &self.url.path }
    }

    pub fn flag(&self) -> &str {
        self.flag.as_deref().unwrap_or("batchq")
    }

    fn validate(&self, name: &str) -> Result<(), Problem> {
        let at = |key| ["listeners", name, key];
        require(self.url.scheme.starts_with("imap"), &at("url"), "must start with imaps:// or imap://")?;
        require(self.move_to.is_none() || self.flag.is_none(), &at("flag"), "set move_to or flag, not both")?;
        let is_word = |letter: char| letter.is_ascii_alphanumeric() || "$_-".contains(letter);
        require(!self.flag().is_empty() && self.flag().chars().all(is_word), &at("flag"), "must be one word")?;
        let is_plain = |name: &str| name.chars().all(|letter| (' '..='~').contains(&letter));
        let advice = "write a mailbox's name in ASCII, as the server lists it";
        require(is_plain(self.mailbox()) && self.move_to.as_deref().is_none_or(is_plain), &at("url"), advice)?;
        let is_elsewhere = self.move_to.as_ref().is_none_or(|to| !to.eq_ignore_ascii_case(self.mailbox()));
        require(is_elsewhere, &at("move_to"), "must be another mailbox")?;
        require(self.client_cert.is_some() || self.client_key.is_none(), &at("client_key"), "needs client_cert")?;
        validate_period(Some(self.timeout), &at("timeout"))
    }
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SubscriptionConfig {
    pub broker: String,
    pub source: JmsDestination,
    pub selector: Option<String>,
}

impl Config {
    pub(super) fn validate_listener(&self, name: &str, listener: &ListenerConfig) -> Result<(), Problem> {
        let ListenerConfig { common, own } = listener;
        let kind = common.kind;
        let at = |key| ["listeners", name, key];
        validate_name(&["listeners", name])?;
        validate_period(common.poll, &at("poll"))?;
        if matches!(kind, ListenerKind::Http | ListenerKind::Jms) {
            let advice = format!("is not for kind = \"{kind}\", which takes a delivery as it comes");
            require(common.poll.is_none(), &at("poll"), advice)?;
        }
        let is_file = kind == ListenerKind::File;
        let has_flow = matches!(own, SourceConfig::Folder(folder) if folder.flow.is_some());
        let takes_rows = kind != ListenerKind::Manifest && !has_flow;
        if takes_rows {
            let advice =
                format!("a {kind} listener needs a queue for its rows{}", if is_file { ", or a flow" } else { "" });
            require(common.queue.is_some(), &at("queue"), advice)?;
            self.require_queue(common.queue.as_ref(), &at("queue"))?;
        }
        if let Some(key) = common.key.as_ref().filter(|_| !matches!(own, SourceConfig::Folder(_))) {
            key.parse::<Expression>().map_err(|error| Problem::at(&at("key"), error.to_string()))?;
        }
        match own {
            SourceConfig::Folder(folder) => {
                let row_keys = common.queue.is_some() || common.key.is_some() || !folder.required.is_empty();
                require(!has_flow || is_file, &at("flow"), "is for kind = \"file\"; a manifest names its own")?;
                require(!has_flow || !row_keys, &at("flow"), "cannot stand with queue, key or required")?;
                require(takes_rows || !row_keys, &at("kind"), "queue, key and required are for kind = \"file\"")?;
                self.validate_folder(name, folder)
            }
            SourceConfig::Table(outbox) => {
                if let Some(OutboxMark::Status { waiting, queued, .. }) = &outbox.mark {
                    require(waiting != queued, &at("mark"), "waiting and queued must differ")?;
                }
                self.require_group(outbox.access_group.as_ref(), &at("access_group"))
            }
            SourceConfig::Http(hook) => self.validate_hook(name, hook),
            SourceConfig::Email(mail) => mail.validate(name),
            SourceConfig::Jms(jms) => section(&self.brokers, "brokers", &jms.broker, &at("broker")).map(drop),
        }
    }

    fn validate_hook(&self, name: &str, hook: &HookConfig) -> Result<(), Problem> {
        let at = |key| ["listeners", name, key];
        let is_path = hook.path.starts_with('/') && !hook.path.contains(['?', '#', ' ']);
        require(is_path, &at("path"), "must be a path such as /claims")?;
        validate_period(hook.hmac.as_ref().map(|hmac| hmac.tolerance), &at("hmac"))?;
        require(hook.listen.port() != 0, &at("listen"), "needs a port")?;
        let advice = "without TLS this is for loopback only; set tls = { cert, key }";
        require(hook.tls.is_some() || hook.listen.ip().is_loopback(), &at("listen"), advice)?;
        let token = Secret::either("token", hook.token_env.clone(), hook.token_file.clone());
        let token = token.map_err(|why| Problem::at(&at("token_file"), why))?;
        let is_guarded = token.is_some() || hook.hmac.is_some();
        require(is_guarded != hook.open, &at("open"), "set token_env or hmac, or else open = true to let anyone post")?;
        for (other, listener) in self.listeners.iter().filter(|(other, _)| *other != name) {
            if let SourceConfig::Http(theirs) = &listener.own
                && theirs.listen == hook.listen
            {
                let advice = format!("listener {other} has this address and path too");
                require(theirs.path != hook.path, &at("path"), advice)?;
                let advice = format!("must be that of listener {other}, which has this address too");
                require(theirs.tls == hook.tls, &at("tls"), advice)?;
            }
        }
        Ok(())
    }
}
