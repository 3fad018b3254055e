//! The `email` listener. A message is known by its content, so neither its number nor whether a person has read it counts.

mod attachments;
mod html;
mod loops;
mod message;
mod parts;
mod survey;

use std::{collections::VecDeque, path::PathBuf};

use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
use tokio::sync::Semaphore;

use self::{attachments::Saved, loops::LoopGuard};
use super::{
    deliveries,
    source::{FETCH_BYTES, Fetched, Message, Simulation, Source, SourceSession, Taken},
};
use crate::{
    config::{Certificates, Common, Config, MailboxConfig},
    engine::Work,
    model::{SourceId, counted, parsed_or_text},
    outside::imap::{ImapRefusal, Mailbox, quoted},
    sandbox::{self, SimulatedDelivery},
};

const AT_ONCE: usize = 50;
const MAX_BYTES: u32 = 50 << 20;
const LARGE_BYTES: u32 = 2 << 20;

/// Reading a message takes up to four times its size, so a node's large ones take turns.
static LARGE: Semaphore = Semaphore::const_new(1);

#[derive(Clone)]
pub struct Inbox {
    config: MailboxConfig,
    certificates: Certificates,
    folder: PathBuf,
    guard: Option<LoopGuard>,
}

struct MailSession {
    inbox: Inbox,
    source: SourceId,
    mailbox: Mailbox,
    /// From the last search. Their numbers hold until the mailbox is selected again.
    waiting: VecDeque<u32>,
    /// The last of those that the server would not give.
    fault: Option<String>,
    fetched: Vec<(u32, Saved)>,
}

impl Inbox {
    pub fn new(config: &Config, common: &Common, own: &MailboxConfig) -> Self {
        let certificates = config.certificates([&own.client_cert, &own.client_key, &own.ca_cert]);
        let own = MailboxConfig {
            attachments: own.attachments.as_ref().map(|folder| sandbox::place(&config.path(folder))),
            ..own.clone()
        };
        let guarded = common.queue.as_ref().filter(|_| own.loop_guard);
        let guard = guarded.and_then(|queue| LoopGuard::for_queue(config, queue));
        Self { config: own, certificates, folder: config.folder.clone(), guard }
    }

    /// Also saves its attachments.
    async fn read(
        &mut self,
        work: &Work,
        source: &SourceId,
        bytes: Vec<u8>,
        arrived: String,
        oversize: Option<u32>,
    ) -> Result<(Message, Saved)> {
        let folder = self.config.attachments.clone();
        let read = move || (message::read(&bytes, &arrived, oversize, folder.as_deref()), loops::is_generated(&bytes));
        let ((mut message, files), is_generated) = tokio::task::spawn_blocking(read).await?;
        let identities = message.identity.iter().collect();
        let is_new = deliveries::find(&mut work.db().read().await?, source, identities).await?.is_empty();
        if is_new
            && let Some(guard) = &mut self.guard
            && let Some(mail) = message.payloads.first()
        {
            let mail = parsed_or_text(mail);
            message.failure = message.failure.take().or_else(|| guard.judge(&mail, is_generated, work.db().uptime()));
        }
        Ok((message, tokio::task::spawn_blocking(move || attachments::save(files, is_new)).await??))
    }

    async fn log_in(&self) -> Result<Mailbox> {
        let mut mailbox = Mailbox::log_in(&self.config, &self.certificates, &self.folder).await?;
        if self.config.move_to.is_some() {
            ensure!(mailbox.can("MOVE").await?, "it cannot move messages; set flag in place of move_to");
        }
        Ok(mailbox)
    }

    async fn search(&self, mailbox: &mut Mailbox) -> Result<Vec<u32>> {
        let can_flag = mailbox.select(self.config.mailbox(), self.config.flag()).await?;
        if self.config.move_to.is_some() {
            return mailbox.search("UNDELETED").await;
        }
        ensure!(can_flag, "it does not keep flags of our own, so a message could not be marked as taken; set move_to");
        mailbox.search(&format!("UNDELETED UNKEYWORD {}", self.config.flag())).await
    }
}

#[async_trait]
impl Source for Inbox {
    fn place(&self) -> String {
        format!("{} as {}", self.config.url, self.config.auth.user)
    }

    fn definition(&self) -> Option<String> {
        Some(format!("{:?}", (&self.config, &self.certificates, &self.folder, &self.guard)))
    }

    async fn check(&self) -> Result<String> {
        let waiting = async { self.search(&mut self.log_in().await?).await }.await.with_context(|| self.place())?;
        Ok(format!("{} waiting", counted(waiting.len() as i64, "message")))
    }

    async fn open(&self, id: &SourceId) -> Result<Box<dyn SourceSession>> {
        let mailbox = self.log_in().await.with_context(|| self.place())?;
        Ok(Box::new(MailSession {
            inbox: self.clone(),
            source: id.clone(),
            mailbox,
            waiting: VecDeque::new(),
            fault: None,
            fetched: Vec::new(),
        }))
    }

    fn simulation(&self, id: &SourceId) -> Option<Box<dyn Simulation>> {
        Some(Box::new(SimulatedMailbox(self.clone(), id.clone())))
    }
}

struct SimulatedMailbox(Inbox, SourceId);

#[async_trait]
impl Simulation for SimulatedMailbox {
    async fn read(&mut self, delivery: &SimulatedDelivery, work: &Work) -> Result<Fetched> {
        let bytes = delivery.bytes.clone().unwrap_or_default();
        let (message, saved) = self.0.read(work, &self.1, bytes, delivery.number.to_string(), None).await?;
        saved.finish();
        Ok(Fetched { messages: vec![message], ..Fetched::default() })
    }
}

impl MailSession {
    /// `None` if it has gone meanwhile. Otherwise also its size.
    async fn read(&mut self, work: &Work, uid: u32) -> Result<Option<(Message, Saved, usize)>> {
        let facts = self.mailbox.fetch(uid, "RFC822.SIZE INTERNALDATE", 0).await?;
        let Some(size) = facts.size else { return Ok(None) };
        let _turn = if size > LARGE_BYTES { Some(LARGE.acquire().await?) } else { None };
        let content = match size > MAX_BYTES {
            true => self.mailbox.fetch(uid, "BODY.PEEK[HEADER]<0.65536>", 0).await?.bytes,
            false => self.mailbox.content(uid, size, MAX_BYTES).await?,
        };
        let Some(bytes) = content else {
            self.fault = Some(format!("the server gives no content for the message with the UID {uid}"));
            return Ok(None);
        };
        let length = bytes.len();
        let oversize = Some(size.max(length as u32)).filter(|size| *size > MAX_BYTES);
        let (message, saved) = self.inbox.read(work, &self.source, bytes, facts.arrived, oversize).await?;
        Ok(Some((message, saved, length)))
    }

    async fn put_away(&mut self, uids: &str) -> Result<()> {
        let Some(to) = self.inbox.config.move_to.as_deref().map(quoted) else {
            let flag = self.inbox.config.flag();
            return self.mailbox.command(format!("UID STORE {uids} +FLAGS.SILENT ({flag})")).await;
        };
        match self.mailbox.command(format!("UID MOVE {uids} {to}")).await {
            Err(error) if error.is::<ImapRefusal>() => {
                self.mailbox.command(format!("CREATE {to}")).await.or(Err(error))?;
                self.mailbox.command(format!("UID MOVE {uids} {to}")).await
            }
            other => other,
        }
    }
}

#[async_trait]
impl SourceSession for MailSession {
    async fn fetch(&mut self, work: &mut Work) -> Result<Fetched> {
        let mut messages = Vec::new();
        let mut bytes = 0;
        let place = self.inbox.place();
        if self.waiting.is_empty() {
            self.waiting = self.inbox.search(&mut self.mailbox).await.context(place.clone())?.into();
            self.fault = None;
        }
        while messages.len() < AT_ONCE
            && bytes < FETCH_BYTES
            && let Some(uid) = self.waiting.pop_front()
        {
            match self.read(work, uid).await {
                Ok(None) => {}
                Ok(Some((message, saved, length))) => {
                    bytes += length;
                    messages.push(message);
                    self.fetched.push((uid, saved));
                }
                Err(error) if error.is::<ImapRefusal>() => {
                    self.fault = Some(format!("the message with the UID {uid}: {error}"))
                }
                Err(error) => return Err(error.context(place)),
            }
        }
        Ok(Fetched { messages, fault: self.fault.clone(), ..Fetched::default() })
    }

    async fn acknowledge(&mut self, _: Vec<Taken>) -> Result<()> {
        let (uids, saved): (Vec<_>, Vec<_>) =
            self.fetched.drain(..).map(|(uid, saved)| (uid.to_string(), saved)).unzip();
        tokio::task::spawn_blocking(move || saved.into_iter().for_each(Saved::finish)).await?;
        self.put_away(&uids.join(",")).await.with_context(|| self.inbox.place())
    }
}
