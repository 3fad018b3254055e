//! The `http` listener: a POST is answered 202 once its records have committed. Requests that wait commit together.

mod answer;
mod body;
mod id;
mod request;
mod server;
mod signature;

use std::{collections::HashMap, path::PathBuf, sync::Arc};

use anyhow::{Context, Result};
use async_trait::async_trait;
use hyper::HeaderMap;
use tokio::{
    sync::{mpsc, oneshot},
    time::timeout,
};

pub(super) use self::answer::status_of;
use self::{
    body::Room,
    request::{Door, Posted},
    server::HttpServer,
};
use super::source::{FETCH_BYTES, Fetched, ListenerMode, Simulation, Source, SourceSession, Taken, WAIT};
use crate::{
    config::{Config, HookConfig, ServerTls},
    engine::{BATCH, Work},
    model::{SourceId, Zone},
    outside::{filled, tls},
    sandbox::{self, SimulatedDelivery},
};

#[derive(Clone, Debug)]
pub struct Hook {
    config: HookConfig,
    folder: PathBuf,
    zone: Zone,
}

struct Serving {
    server: Arc<HttpServer>,
    door: Arc<Door>,
    posted: mpsc::Receiver<Posted>,
    answers: Vec<(oneshot::Sender<Taken>, Room)>,
}

impl Hook {
    pub fn new(config: &Config, own: &HookConfig) -> Self {
        let mut own = own.clone();
        if let Some(ServerTls { cert, key, client_ca }) = &mut own.tls {
            [cert, key].into_iter().chain(client_ca).for_each(|file| *file = config.path(file));
        }
        Self { config: own, folder: config.folder.clone(), zone: config.timezone }
    }

    /// The token and the HMAC's key.
    fn secrets(&self) -> Result<(Option<String>, Option<Vec<u8>>)> {
        let token = self.config.token().map(|token| filled(&token, &self.folder)).transpose()?;
        Ok((token, self.config.hmac.as_ref().map(|hmac| signature::key(hmac, &self.folder)).transpose()?))
    }
}

#[async_trait]
impl Source for Hook {
    fn place(&self) -> String {
        let scheme = if self.config.tls.is_some() { "https" } else { "http" };
        format!("{scheme}://{}{}", self.config.listen, self.config.path)
    }

    fn mode(&self) -> ListenerMode {
        ListenerMode::Answers
    }

    fn definition(&self) -> Option<String> {
        Some(format!("{self:?}"))
    }

    async fn check(&self) -> Result<String> {
        sandbox::forbid(|| format!("listen on {}", self.config.listen))?;
        self.secrets()?;
        self.config.tls.as_ref().map(tls::server).transpose()?;
        // Any port shows that the address is this host's, and leaves the real one free for a node that is starting.
        std::net::TcpListener::bind((self.config.listen.ip(), 0))
            .with_context(|| format!("cannot listen on {}", self.config.listen))?;
        let from = match &self.config.hmac {
            Some(hmac) => format!(", signed in the header {} by the scheme {}", hmac.header, hmac.scheme),
            None if self.config.token().is_none() => " from anyone".into(),
            None => String::new(),
        };
        Ok(format!("takes POST {}{from}", self.place()))
    }

    async fn open(&self, _: &SourceId) -> Result<Box<dyn SourceSession>> {
        let (sender, posted) = mpsc::channel(BATCH * 2);
        let door = Arc::new(Door::new(self.clone(), sender));
        Ok(Box::new(Serving { server: HttpServer::join(&door)?, door, posted, answers: Vec::new() }))
    }

    fn simulation(&self, _: &SourceId) -> Option<Box<dyn Simulation>> {
        Some(Box::new(self.clone()))
    }
}

/// The token and the signature are taken to be right.
#[async_trait]
impl Simulation for Hook {
    async fn read(&mut self, delivery: &SimulatedDelivery, _: &Work) -> Result<Fetched> {
        let headers = HeaderMap::try_from(&HashMap::<_, _>::from_iter(delivery.headers.clone()))?;
        let bytes = delivery.bytes.clone().unwrap_or_else(|| delivery.content.to_string().into());
        Ok(match request::read(self, &headers, &bytes) {
            Ok((message, _)) => Fetched { messages: vec![message], ..Fetched::default() },
            Err(answer) => Fetched { refused: Some((1, answer::in_words(&answer))), ..Fetched::default() },
        })
    }
}

#[async_trait]
impl SourceSession for Serving {
    async fn fetch(&mut self, _: &mut Work) -> Result<Fetched> {
        let mut messages = Vec::new();
        let mut bytes = 0;
        let mut records = 0;
        let mut next = timeout(WAIT, self.posted.recv()).await.ok().flatten();
        while let Some(posted) = next {
            // A sender who has been told 503, or has gone, will send it again.
            if !posted.answer.is_closed() {
                bytes += posted.message.payloads.iter().map(String::len).sum::<usize>();
                records += posted.message.payloads.len();
                messages.push(posted.message);
                self.answers.push((posted.answer, posted.room));
            }
            next = if records < BATCH && bytes < FETCH_BYTES { self.posted.try_recv().ok() } else { None };
        }
        let fault = self.door.fault().or_else(|| self.server.fault());
        Ok(Fetched { messages, fault, refused: self.door.take_refusals(), ..Fetched::default() })
    }

    async fn acknowledge(&mut self, taken: Vec<Taken>) -> Result<()> {
        self.answers.drain(..).zip(taken).for_each(|((answer, _), taken)| drop(answer.send(taken)));
        Ok(())
    }
}
