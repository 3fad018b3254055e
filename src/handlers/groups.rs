//! Access groups: which database a handler works in.

use std::{collections::BTreeMap, sync::Arc};

use anyhow::{Context, Result, anyhow};
use tokio::sync::OnceCell;

use crate::{config::Config, store::Db};

pub struct AccessGroups {
    own: Db,
    config: Arc<Config>,
    connected: BTreeMap<String, OnceCell<Db>>,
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
        Arc::new(Self { own: own.clone(), config: config.clone(), connected })
    }

    pub fn config(&self) -> &Arc<Config> {
        &self.config
    }

    /// Connects on first use. A failure is never an outage of our own database, so the error is no `StoreError`.
    pub async fn database(&self, group: Option<&str>) -> Result<Database> {
        let Some(name) = group else { return Ok(Database::Own(self.own.clone())) };
        let known = self.config.access_groups.get(name).zip(self.connected.get(name));
        let (group, connected) =
            known.with_context(|| format!("unknown access group '{name}'; add [access_groups.{name}]"))?;
        match group.database.as_ref().filter(|url| **url != self.config.database) {
            None => Ok(Database::Own(self.own.clone())),
            Some(url) => match connected.get_or_try_init(|| Db::connect(url)).await {
                Ok(db) => Ok(Database::Other(db.clone())),
                Err(error) => Err(anyhow!("cannot open {url}, the database of access group {name}: {error}")),
            },
        }
    }
}
