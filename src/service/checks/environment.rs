//! A database belongs to one environment, and no other's configuration may work it.

use anyhow::{Result, bail, ensure};
use serde::Serialize;

use crate::{
    config::{Config, ConfigError},
    engine::cluster::nodes,
    service::access,
    store::{Db, KeyFile, Lock, Tx, Upgrade},
};

#[derive(Serialize)]
pub struct Environments {
    pub database: Option<String>,
    pub configuration: Option<String>,
}

/// Why a database is to be given to another environment.
#[derive(Clone, Copy, PartialEq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Transfer {
    /// It is a copy, and must not pass for its original with those whom both call.
    Adopt,
    /// It stays the same installation, so its keys and receipts stay too.
    Rename,
}

/// The database, whatever its environment.
pub(in crate::service) async fn open(config: &Config, upgrade: Upgrade) -> Result<Db> {
    Ok(Db::open(&config.database, KeyFile::new(config.key_file_places()), config.node_timeout, upgrade).await?)
}

pub(super) fn is_same(stored: &str, named: Option<&str>) -> bool {
    named.is_some_and(|named| named.eq_ignore_ascii_case(stored))
}

pub(super) fn in_words(environment: Option<&str>) -> &str {
    environment.unwrap_or("no environment")
}

/// Refuses a configuration of another environment, or of none.
pub(in crate::service) fn admit(stored: Option<&str>, config: &Config) -> Result<(), ConfigError> {
    let named = config.environment.as_deref();
    let Some(stored) = stored.filter(|stored| !is_same(stored, named)) else { return Ok(()) };
    let ours = match &config.file {
        Some(file) => format!("{} names {}", file.display(), in_words(named)),
        None => "no configuration was found".into(),
    };
    Err(ConfigError(format!(
        "the database {} belongs to the environment {stored}, and {ours}. Use the file of {stored}, or another \
         database. If it is a copy that you restored here, see `batchq environment --help`",
        config.database
    )))
}

/// Gives the configuration's environment to a database that has none. `by` is for the audit log.
pub(in crate::service) async fn claim(db: &Db, config: &Config, by: Option<&str>) -> Result<()> {
    let stored = db.read().await?.environment().await?;
    let Some(name) = config.environment.as_ref().filter(|_| stored.is_none()) else {
        return Ok(admit(stored.as_deref(), config)?);
    };
    let (mut tx, stored) = lock(db).await?;
    if stored.is_some() {
        return Ok(admit(stored.as_deref(), config)?);
    }
    tx.set_environment(Some(name)).await?;
    if let Some(by) = by {
        tx.audit(by, "environment set", name, None, &format!("The database now belongs to {name}")).await?;
    }
    Ok(tx.commit().await?)
}

async fn lock(db: &Db) -> Result<(Tx, Option<String>)> {
    let mut tx = db.write().await?;
    tx.lock("environment", Lock::Exclusive).await?;
    let stored = tx.environment().await?;
    Ok((tx, stored))
}

pub async fn show(config: &Config) -> Result<Environments> {
    let db = open(config, Upgrade::Untouched).await?;
    let database = db.read().await?.environment().await?;
    db.close().await;
    Ok(Environments { database, configuration: config.environment.clone() })
}

/// Gives the database of `from` to the configuration's environment, and says what was done, or would be.
pub async fn transfer(
    config: &Config,
    how: Transfer,
    from: &str,
    reason: Option<&str>,
    dry_run: bool,
) -> Result<String> {
    let session = access::session(config, None);
    let to = config.environment.as_deref();
    if let Some(why) = session.read_only {
        bail!("{why}");
    }
    ensure!(config.file.is_some(), "no configuration was found; name the new environment's with --config");
    ensure!(dry_run || reason.is_some_and(|reason| !reason.trim().is_empty()), "this needs a --reason");
    let db = open(config, Upgrade::Refused).await?;
    let (mut tx, stored) = lock(&db).await?;
    ensure!(
        is_same(from, stored.as_deref()),
        "the database belongs to {}, and not to {from}",
        in_words(stored.as_deref())
    );
    ensure!(!is_same(from, to), "the configuration names {from} too, so there is nothing to change");
    if let Some(node) = nodes::list(&mut tx).await?.into_iter().find(|node| node.alive) {
        bail!("node {} of {from} is working this database; if it is the one that you mean, stop its nodes", node.name);
    }
    let keys = if how == Transfer::Adopt { "as a new installation" } else { "as the same installation" };
    let what = format!("{} from {from} to {}, {keys}", config.database, in_words(to));
    if dry_run {
        return Ok(format!("Would give {what}"));
    }
    tx.set_environment(to).await?;
    if how == Transfer::Adopt {
        tx.renew_installation().await?;
    }
    let result = format!("Gave {what}");
    tx.audit(&session.user, &format!("environment {how}"), in_words(to), reason, &result).await?;
    tx.commit().await?;
    db.close().await;
    Ok(result)
}
