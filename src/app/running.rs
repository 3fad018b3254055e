//! A process that lives on: its service, which a reload replaces, and its node if it has one.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, anyhow};
use tokio::{
    sync::{Notify, watch},
    time::timeout,
};

use super::config_watch::ConfigWatch;
use crate::{
    cli,
    config::{Config, ConfigSource},
    engine::{RunningNode, cluster::reloads, limits},
    handlers,
    model::{ConfigChanges, Reloaded, Unloaded, printable, storable},
    outside::logins,
    service::Service,
    store::Signal,
};

/// How often the file and the requests to reload are looked at.
const LOOK_EVERY: Duration = Duration::from_secs(1);

pub struct Running {
    pub service: watch::Sender<Arc<Service>>,
    pub node: Option<RunningNode>,
    /// Asks this node alone to reload.
    pub hang_up: Notify,
    source: ConfigSource,
    /// The last request that was made before the node started.
    asked_before: i64,
}

impl Running {
    pub fn attached(service: Arc<Service>, source: &ConfigSource) -> Self {
        // The file that was found at the start stays the one, even if it goes missing.
        let source = ConfigSource { config: service.config.file.clone(), database: source.database.clone() };
        Self { service: watch::Sender::new(service), node: None, hang_up: Notify::new(), source, asked_before: 0 }
    }

    pub async fn with_node(
        service: &Arc<Service>,
        source: &ConfigSource,
        types: Vec<String>,
        until_idle: bool,
    ) -> Result<Self> {
        let bar = cli::progress("Sealing card numbers, row");
        service.prepare_key(&|rows| bar.set_position(rows)).await?;
        drop(bar);
        let work = service.workloads(&types)?;
        let asked_before = reloads::last_asked(&mut service.db.read().await?).await?;
        service.claim_database().await?;
        let node = RunningNode::start(&service.db, work, types, service.config.node_timeout, until_idle).await?;
        Ok(Self { node: Some(node), asked_before, ..Self::attached(service.clone(), source) })
    }

    pub fn service(&self) -> Arc<Service> {
        self.service.borrow().clone()
    }

    /// A node changes only when it is asked to. A console without one goes by the file, as each command does.
    pub async fn follow_configuration(&self) -> ! {
        let db = self.service().db.clone();
        let mut answered = self.asked_before;
        let mut reported = None;
        let mut watch = ConfigWatch::default();
        // A file that is sound in itself may be refused when it is tried. That holds until it changes.
        let mut refusal: Option<(ConfigChanges, String)> = None;
        loop {
            let hung_up = timeout(LOOK_EVERY, self.hang_up.notified()).await.is_ok();
            let Some(node) = &self.node else {
                self.reload().await.ok();
                continue;
            };
            let asked = async { reloads::last_asked(&mut db.read().await?).await }.await.unwrap_or(answered);
            let before = self.service().config.clone();
            let outcome = if hung_up || asked != answered { Some(self.reload().await) } else { None };
            if !watch.is_due(&before).await && outcome.is_none() && reported.is_none() {
                continue;
            }
            let started = Instant::now();
            let edits = self.read().await.map(|(_, changes)| changes);
            watch.rest(started.elapsed());
            if let Some(outcome) = &outcome {
                logins::forget_refusals();
                refusal = edits.as_ref().ok().cloned().zip(outcome.as_ref().err().map(words));
            }
            let unloaded = match (edits, &refusal) {
                (Err(error), _) => Some(Unloaded::Refused(words(&error))),
                (Ok(edits), _) if edits.is_empty() => None,
                (Ok(edits), Some((tried, why))) if edits == *tried => Some(Unloaded::Refused(why.clone())),
                (Ok(edits), _) => Some(Unloaded::Edited(edits)),
            };
            if outcome.is_some() || unloaded != reported {
                reported.clone_from(&unloaded);
                node.report(unloaded).await;
            }
            if let Some(outcome) = outcome
                && self.answer(node, asked, hung_up, outcome, &before).await.is_ok()
            {
                answered = asked;
            }
        }
    }

    /// The file may be on a slow share.
    async fn read(&self) -> Result<(Config, ConfigChanges)> {
        let source = self.source.clone();
        let config = tokio::task::spawn_blocking(move || source.load()).await??;
        let changes = self.service().config.changes_to(&config)?;
        if config.environment != self.service().config.environment {
            self.service().admit(&config).await?;
        }
        Ok((config, changes))
    }

    async fn reload(&self) -> Result<ConfigChanges> {
        let (config, changes) = self.read().await?;
        if !changes.is_empty() {
            let service = self.service().reloaded(config)?;
            if let Some(node) = &self.node {
                let work = service.workloads(node.types())?;
                service.claim_database().await?;
                node.reload(work).await?;
            }
            service.apply_limits();
            self.service.send_replace(service);
        }
        Ok(changes)
    }

    async fn answer(
        &self,
        node: &RunningNode,
        number: i64,
        hung_up: bool,
        outcome: Result<ConfigChanges>,
        before: &Config,
    ) -> Result<()> {
        let refused = outcome.as_ref().err().map(words);
        let answer = Reloaded { node: node.name().into(), changes: outcome.unwrap_or_default(), refused };
        tracing::info!("asked to reload; {}", printable(&answer.to_string()));
        let mut tx = self.service().db.write().await?;
        reloads::answer(&mut tx, node.id(), number, &answer).await?;
        if hung_up || answer.refused.is_some() || !answer.changes.is_empty() {
            let result = [vec![answer.to_string()], before.differences(&self.service().config)].concat().join("; ");
            tx.audit("batchq", "node reload", node.name(), hung_up.then_some("SIGHUP"), &result).await?;
        }
        tx.signal(Signal::Changed);
        Ok(tx.commit().await?)
    }

    pub async fn shut_down(&self, drain: Duration, hand_back: Duration) -> Result<()> {
        let Some(node) = &self.node else { return Ok(()) };
        node.stop_working(drain).await;
        handlers::commands_ended().await;
        let done = timeout(hand_back, node.shut_down(Duration::ZERO)).await;
        limits::all_given_back().await;
        self.service().db.close().await;
        let done = done.unwrap_or_else(|_| Err(anyhow!("the database did not answer")));
        done.context("the work in flight was not handed back; it comes back by itself after node_timeout")
    }
}

fn words(error: &anyhow::Error) -> String {
    storable(&format!("{error:#}"))
}
