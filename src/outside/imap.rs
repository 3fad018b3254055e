//! A mailbox, over IMAP. The library takes a refused search or fetch for an empty one, so their answers are read here.

use std::{path::Path, time::Duration};

use anyhow::{Context, Result, anyhow, bail};
use async_imap::{
    Authenticator, Client,
    error::Error,
    imap_proto::{AttributeValue, MailboxDatum, Response, Status},
    types::Flag,
};

use super::{
    Web, filled,
    logins::{self, Denied},
    socket::{Cord, Stream, connect, within},
};
use crate::config::{Auth, Certificates, Login, MailboxConfig};

/// A large message is given the time-out anew for each so many bytes.
const BYTES_A_TIMEOUT: u32 = 2 << 20;
/// With these a server refuses a login for a reason other than its credentials (RFC 5530).
const PASSING: [&str; 4] = ["[UNAVAILABLE]", "[INUSE]", "[LIMIT]", "[SERVERBUG]"];

pub struct Mailbox {
    session: async_imap::Session<Box<dyn Stream>>,
    timeout: Duration,
    _cord: Cord,
}

/// The server has answered, and said no. The connection is still good.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct ImapRefusal(String);

#[derive(Default)]
pub struct FetchedMail {
    pub size: Option<u32>,
    /// When the server got it.
    pub arrived: String,
    pub bytes: Option<Vec<u8>>,
}

/// It answers the first challenge. The second carries an error, and wants an empty answer.
struct Xoauth2(String);

impl Authenticator for Xoauth2 {
    type Response = String;

    fn process(&mut self, _: &[u8]) -> String {
        std::mem::take(&mut self.0)
    }
}

pub fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('\\', "\\\\").replace('"', "\\\""))
}

impl Mailbox {
    pub async fn log_in(config: &MailboxConfig, certificates: &Certificates, folder: &Path) -> Result<Self> {
        let (Auth::Token(secret, _) | Auth::Basic(_, secret) | Auth::OAuth2(_, secret)) = &config.auth.auth;
        let account = format!("imap://{}@{}:{}", config.auth.user, config.url.host, config.url.port);
        logins::attempt(account, filled(secret, folder)?, Self::connect(config, certificates, folder)).await
    }

    async fn connect(config: &MailboxConfig, certificates: &Certificates, folder: &Path) -> Result<Self> {
        let Login { user, auth } = &config.auth;
        let secret = Web::with(Some(auth.clone()), certificates.clone()).secret(folder).await?;
        let log_in = async {
            let (stream, cord) = connect(&config.url, certificates).await?;
            let mut client = Client::new(stream);
            client.read_response().await?.context("it closed the connection")?;
            let session = match auth {
                Auth::Basic(..) => client.login(user, &secret).await,
                _ => {
                    let answer = Xoauth2(format!("user={user}\x01auth=Bearer {secret}\x01\x01"));
                    client.authenticate("XOAUTH2", answer).await
                }
            };
            let session = session.map_err(|(error, _)| match error {
                Error::No(said) | Error::Bad(said) if !PASSING.iter().any(|code| said.contains(code)) => {
                    Denied(format!("the user or the password is refused ({})", said.replace(&secret, "****"))).into()
                }
                other => anyhow!("cannot log in: {}", other.to_string().replace(&secret, "****")),
            })?;
            Ok(Self { session, timeout: config.timeout, _cord: cord })
        };
        within(config.timeout, log_in).await
    }

    /// Gives whether a message there can be given this flag for good.
    pub async fn select(&mut self, name: &str, flag: &str) -> Result<bool> {
        let selected = within(self.timeout, async { Ok(self.session.select(name).await?) }).await;
        let lasting = selected.with_context(|| format!("cannot open the mailbox {name}"))?.permanent_flags;
        let is_ours = |own: &Flag| matches!(own, Flag::Custom(own) if own.eq_ignore_ascii_case(flag));
        Ok(lasting.contains(&Flag::MayCreate) || lasting.iter().any(is_ours))
    }

    pub async fn can(&mut self, capability: &str) -> Result<bool> {
        within(self.timeout, async { Ok(self.session.capabilities().await?.has_str(capability)) }).await
    }

    pub async fn command(&mut self, command: String) -> Result<()> {
        self.ask(command, self.timeout, |_| ()).await
    }

    /// Oldest first.
    pub async fn search(&mut self, wanted: &str) -> Result<Vec<u32>> {
        let mut found = Vec::new();
        let keep = |response: &Response| {
            if let Response::MailboxData(MailboxDatum::Search(uids)) = response {
                found.extend(uids);
            }
        };
        self.ask(format!("UID SEARCH {wanted}"), self.timeout, keep).await?;
        found.sort_unstable();
        Ok(found)
    }

    /// `size` is about how much is to come. Nothing is marked as read.
    pub async fn fetch(&mut self, uid: u32, parts: &str, size: u32) -> Result<FetchedMail> {
        let mut fetched = FetchedMail::default();
        let keep = |response: &Response| {
            let Response::Fetch(_, values) = response else { return };
            for value in values.iter().filter(|_| values.contains(&AttributeValue::Uid(uid))) {
                match value {
                    AttributeValue::Rfc822Size(size) => fetched.size = Some(*size),
                    AttributeValue::InternalDate(arrived) => fetched.arrived = arrived.to_string(),
                    AttributeValue::BodySection { data, .. } => fetched.bytes = data.as_deref().map(Vec::from),
                    _ => {}
                }
            }
        };
        self.ask(format!("UID FETCH {uid} ({parts})"), self.timeout * (1 + size / BYTES_A_TIMEOUT), keep).await?;
        Ok(fetched)
    }

    /// A message's bytes, or a little over `limit` of them. The library would hold a large one twice, so that comes in
    /// pieces. Its `size` is only what the server has said.
    pub async fn content(&mut self, uid: u32, size: u32, limit: u32) -> Result<Option<Vec<u8>>> {
        if size <= BYTES_A_TIMEOUT {
            return Ok(self.fetch(uid, "BODY.PEEK[]", size).await?.bytes);
        }
        let mut bytes = Vec::with_capacity(size as usize);
        loop {
            let part = format!("BODY.PEEK[]<{}.{BYTES_A_TIMEOUT}>", bytes.len());
            let Some(piece) = self.fetch(uid, &part, BYTES_A_TIMEOUT).await?.bytes else { return Ok(None) };
            bytes.extend_from_slice(&piece);
            if piece.len() != BYTES_A_TIMEOUT as usize || bytes.len() > limit as usize {
                return Ok(Some(bytes));
            }
        }
    }

    async fn ask(&mut self, command: String, limit: Duration, mut keep: impl FnMut(&Response)) -> Result<()> {
        let ask = async {
            let id = self.session.run_command(&command).await?;
            loop {
                let response = self.session.read_response().await?.context("it closed the connection")?;
                match response.parsed() {
                    Response::Done { tag, status: Status::Ok, .. } if *tag == id => return Ok(()),
                    Response::Done { tag, outcome, .. } if *tag == id => {
                        let verb = Vec::from_iter(command.split(' ').take(2)).join(" ");
                        let why = outcome.information.as_deref().unwrap_or_default();
                        bail!(ImapRefusal(format!("{verb} is refused: {why}")));
                    }
                    other => keep(other),
                }
            }
        };
        within(limit, ask).await
    }
}
