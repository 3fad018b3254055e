//! The deliveries that have opened cases, for as long as their source may still offer them.

use std::collections::HashMap;

use crate::{
    model::{CaseId, QueueName, SourceId},
    outside::folder::{FileName, Version},
    store::{Lock, Result, Tx, sql},
};

/// Each identity that a case has, with the version that a resolved case left behind.
pub(super) struct KnownArrivals {
    arrivals: HashMap<String, Option<String>>,
    /// See [`taken`].
    pub taken: i64,
}

/// The queue of the steps of a listener's cases.
pub fn steps(listener: &str) -> QueueName {
    QueueName::steps(&format!("listener/{listener}"))
}

fn counter(source: &SourceId) -> String {
    format!("taken from {source}")
}

/// How often a case has taken an arrival. One that is taken during a fetch may be in it, and yet be done and gone.
pub(super) async fn taken(tx: &mut Tx, source: &SourceId) -> Result<i64> {
    Ok(tx.counter(&counter(source)).await?.unwrap_or(0))
}

impl KnownArrivals {
    pub async fn read(tx: &mut Tx, source: &SourceId) -> Result<Self> {
        let arrivals = tx.all(sql!("SELECT name, left_behind FROM bq_arrivals WHERE source = $1", source)).await?;
        Ok(Self { arrivals: arrivals.into_iter().collect(), taken: taken(tx, source).await? })
    }

    pub fn has(&self, name: &FileName, version: &Version) -> bool {
        let is_this_version = |left: &String| serde_json::to_string(version).is_ok_and(|version| version == *left);
        self.arrivals.get(name.as_str()).is_some_and(|left| left.as_ref().is_none_or(is_this_version))
    }
}

/// Whoever changes an arrival takes this first, and so does every write to a case that has one.
pub async fn lock(tx: &mut Tx) -> Result<()> {
    tx.lock("ingestion", Lock::Exclusive).await
}

pub(super) async fn remember(tx: &mut Tx, source: &SourceId, identity: &str, case: CaseId) -> Result<()> {
    tx.count_on(&counter(source), 1).await?;
    let insert = "INSERT INTO bq_arrivals (source, name, case_id) VALUES ($1, $2, $3)
                  ON CONFLICT (source, name) DO UPDATE SET case_id = $3, left_behind = NULL";
    tx.execute(sql!(insert, source, identity, case)).await.map(drop)
}

/// For a case that has ended. A version that it has `left_behind` at the source opens no other case.
pub async fn release(
    tx: &mut Tx,
    source: &SourceId,
    identity: &str,
    case: CaseId,
    left_behind: Option<String>,
) -> Result<()> {
    let ours = "source = $1 AND name = $2 AND case_id = $3";
    let change = match left_behind {
        Some(version) => {
            sql!(format!("UPDATE bq_arrivals SET left_behind = $4 WHERE {ours}"), source, identity, case, version)
        }
        None => sql!(format!("DELETE FROM bq_arrivals WHERE {ours}"), source, identity, case),
    };
    tx.execute(change).await.map(drop)
}

/// For a case that is retried. False if what it left behind has gone, or has opened another case.
pub async fn reclaim(tx: &mut Tx, source: &SourceId, identity: &str, case: CaseId) -> Result<bool> {
    tx.count_on(&counter(source), 1).await?;
    let update = "UPDATE bq_arrivals SET left_behind = NULL WHERE source = $1 AND name = $2 AND case_id = $3";
    Ok(tx.execute(sql!(update, source, identity, case)).await? == 1)
}
