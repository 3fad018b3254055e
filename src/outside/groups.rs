//! Access groups: which database a handler works in, and how it calls web services.

use std::{collections::BTreeMap, sync::Arc};

use anyhow::{Context, Result, anyhow};
use tokio::sync::{OnceCell, Semaphore};

use super::{
    Web,
    receipts::{ReceiptBook, Receipts},
};
use crate::{
    config::{AccessGroup, Config, DatabaseUrl},
    engine::{
        Failure, TaskState,
        limits::{CallGate, GroupLimits},
    },
    store::{Db, StoreError},
};

/// How many transactions users' statements may have open in one database with many writers, from one node.
const PERMITS: usize = 20;

pub struct AccessGroups {
    own: Db,
    config: Arc<Config>,
    /// `None` is for what has no group.
    connected: BTreeMap<Option<String>, Arc<Connections>>,
    gates: BTreeMap<String, Arc<CallGate>>,
}

crate::model::proved_once!(AccessGroups: Send + Sync { own, config, connected, gates });

#[derive(Default)]
struct Connections {
    database: OnceCell<Database>,
    web: Web,
}

/// A database as users' statements reach it.
#[derive(Clone)]
pub struct Database {
    pub db: Db,
    /// Work in batchq's own can commit with the record.
    pub is_own: bool,
    pub permits: Arc<Semaphore>,
    /// The permits are all that there is room for.
    pub is_capped: bool,
    /// Where they are kept, or may have to be.
    pub receipts: Option<Arc<Receipts>>,
}

impl AccessGroups {
    pub fn new(own: &Db, config: &Arc<Config>) -> Arc<Self> {
        Self { own: own.clone(), config: config.clone(), connected: BTreeMap::new(), gates: BTreeMap::new() }
            .reloaded(config)
    }

    /// For another configuration. A group that has not changed keeps its connections.
    pub fn reloaded(&self, config: &Arc<Config>) -> Arc<Self> {
        let kept = |name: Option<String>| {
            let [old, new] = [&self.config, config].map(|config| config.access_groups.get(name.as_ref()?));
            let fresh = || Connections {
                web: new.map(|group| Web::new(config, group)).unwrap_or_default(),
                ..Connections::default()
            };
            let connected = self.connected.get(&name).filter(|_| old == new).cloned().unwrap_or_else(|| fresh().into());
            (name, connected)
        };
        let connected = config.access_groups.keys().cloned().map(Some).chain([None]).map(kept).collect();
        let gate = |name: &String| {
            let fresh = || Some(CallGate::new(&self.own, GroupLimits::of(config, name)?, config.node_timeout).into());
            Some((name.clone(), self.gates.get(name).cloned().or_else(fresh)?))
        };
        let gates = config.access_groups.keys().filter_map(gate).collect();
        Arc::new(Self { own: self.own.clone(), config: config.clone(), connected, gates })
    }

    /// Once a reload can no longer be refused: gives its limits to the calls of all work, old and new.
    pub fn apply_limits(&self) {
        for (name, gate) in &self.gates {
            GroupLimits::of(&self.config, name).into_iter().for_each(|limits| gate.configure(limits));
        }
    }

    fn connections(&self, group: Option<&str>) -> Result<&Connections> {
        Ok(self.connected.get(&group.map(Into::into)).context("the access group is gone")?)
    }

    pub fn web(&self, group: Option<&str>) -> Result<&Web> {
        Ok(&self.connections(group)?.web)
    }

    pub fn gate(&self, group: Option<&str>) -> Option<&CallGate> {
        self.gates.get(group?).map(Arc::as_ref)
    }

    pub fn config(&self) -> &Arc<Config> {
        &self.config
    }

    pub fn own(&self) -> &Db {
        &self.own
    }

    pub fn group(&self, name: &str) -> Result<&AccessGroup> {
        let group = self.config.access_groups.get(name);
        group.with_context(|| format!("unknown access group '{name}'; add [access_groups.{name}]"))
    }

    /// `None` where the group works in batchq's own database.
    pub fn other_url(&self, group: Option<&str>) -> Result<Option<&DatabaseUrl>> {
        let url = group.map(|name| self.group(name)).transpose()?.and_then(|group| group.database.as_ref());
        Ok(url.filter(|url| !url.is(&self.config.database)))
    }

    /// Connects on first use. A failure is never an outage of our own database, so the error is no `StoreError`.
    pub async fn database(&self, group: Option<&str>) -> Result<Database> {
        anyhow::ensure!(!self.own.is_offline(), "no database is opened with --offline");
        let url = self.other_url(group)?;
        let name = group.unwrap_or_default();
        let max = self.config.access_groups.get(name).and_then(|group| group.connections);
        let connected = &self.connections(group.filter(|_| url.is_some() || max.is_some()))?.database;
        let connect = || async {
            let db = match url {
                Some(url) => Db::connect(url, max).await.map(|db| db.with_idle_limit(self.config.node_timeout)),
                None => self.own.for_users(max),
            };
            let url_shown = url.unwrap_or(&self.config.database);
            let db =
                db.map_err(|error| anyhow!("cannot open {url_shown}, the database of access group {name}: {error}"))?;
            let permits = Semaphore::new(if db.spec().has_one_writer { 1 } else { max.unwrap_or(PERMITS) }).into();
            let place = url.map_or("batchq's own database".into(), |_| format!("the database of access group {name}"));
            let has_receipts = url.is_none() || self.group(name)?.has_receipts();
            let receipts = has_receipts.then(|| Receipts::new(&self.own, &db, place).into());
            anyhow::Ok(Database { db, is_own: url.is_none(), permits, is_capped: max.is_some(), receipts })
        };
        let database = connected.get_or_try_init(connect).await?;
        Ok(Database { db: database.db.in_zone(self.config.zone_of(group)), ..database.clone() })
    }

    pub async fn sweep_receipts(self: Arc<Self>) -> Result<TaskState> {
        let mut swept = Ok(TaskState::Idle);
        for connected in self.connected.values() {
            if let Some(Database { receipts: Some(receipts), .. }) = connected.database.get() {
                swept = receipts.sweep().await.and(swept);
            }
        }
        swept
    }
}

impl Database {
    /// For an effect that cannot commit with our own books. `None` where the access group does without receipts.
    pub async fn book(&self) -> Result<Option<ReceiptBook>> {
        let Some(receipts) = &self.receipts else { return Ok(None) };
        receipts.book().await.map(Some)
    }

    /// For `batchq check`: what to create, if whatever writes here would have to wait for its receipts' table.
    pub async fn receipts_advice(&self) -> Result<Option<String>> {
        let Some(receipts) = self.receipts.as_ref().filter(|_| !self.is_own) else { return Ok(None) };
        receipts.advice().await
    }

    /// A record is not to blame, and is charged no attempt, when it is batchq's own database that is away.
    pub fn failure(&self, what: &str, error: &StoreError) -> Failure {
        let failure = Failure::of_user_db(what, error);
        if self.is_own && !error.is_the_statements() { failure.excused() } else { failure }
    }
}
