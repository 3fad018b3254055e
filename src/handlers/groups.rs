//! Access groups: which database a handler works in.

use std::{collections::BTreeMap, sync::Arc};

use anyhow::{Context, Result, anyhow};
use tokio::sync::OnceCell;

use super::receipts::Receipts;
use crate::{
    config::{AccessGroup, Config, DatabaseUrl},
    store::Db,
};

pub struct AccessGroups {
    own: Db,
    config: Arc<Config>,
    connected: BTreeMap<String, OnceCell<Db>>,
    /// Of the groups that keep them.
    pub(super) receipts: BTreeMap<String, Receipts>,
}

#[derive(Clone)]
pub enum Database {
    /// batchq's own: work in it commits with the record.
    Own(Db),
    Other(Db),
}

impl Database {
    pub fn db(&self) -> &Db {
        let (Self::Own(db) | Self::Other(db)) = self;
        db
    }
}

impl AccessGroups {
    pub fn new(own: &Db, config: &Arc<Config>) -> Arc<Self> {
        let connected = config.access_groups.keys().map(|name| (name.clone(), OnceCell::new())).collect();
        let keeping = config.access_groups.iter().filter(|(_, group)| group.receipts);
        let receipts = keeping.map(|(name, _)| (name.clone(), Receipts::new(own))).collect();
        Arc::new(Self { own: own.clone(), config: config.clone(), connected, receipts })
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
        Ok(url.filter(|url| **url != self.config.database))
    }

    /// Connects on first use. A failure is never an outage of our own database, so the error is no `StoreError`.
    pub async fn database(&self, group: Option<&str>) -> Result<Database> {
        let Some((url, (name, connected))) =
            self.other_url(group)?.zip(group.and_then(|name| self.connected.get_key_value(name)))
        else {
            return Ok(Database::Own(self.own.clone()));
        };
        match connected.get_or_try_init(|| Db::connect(url)).await {
            Ok(db) => Ok(Database::Other(db.clone())),
            Err(error) => Err(anyhow!("cannot open {url}, the database of access group {name}: {error}")),
        }
    }
}
