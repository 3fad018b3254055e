//! The order in which work locks databases. No database can see a deadlock that runs through another.
//!
//! Users' databases come first, in the order of their addresses, and batchq's own comes last. So work commits what it
//! has begun in ours before it waits for a user's database, and a locked one never holds ours up.

use std::{collections::BTreeMap, time::Duration};

use anyhow::{Result, ensure};

use crate::{
    config::DatabaseUrl,
    engine::{Failure, Work},
    store::{Db, StoreError, Tx},
};

/// After this long, work that waits for a lock lets go of its own, says so, and tries again later.
const MAX_WAIT: Duration = Duration::from_secs(5);

/// Whatever is about to wait for a user's database asks this first.
pub fn require_ours_free(work: &Work) -> Result<()> {
    ensure!(!work.has_begun(), "a user's database cannot be locked while batchq's own is");
    Ok(())
}

/// Groups these by their databases, in the order in which those are locked.
pub fn in_order<'a, T>(items: impl IntoIterator<Item = (&'a DatabaseUrl, T)>) -> Vec<Vec<T>> {
    let mut groups = BTreeMap::<String, Vec<T>>::new();
    for (url, item) in items {
        groups.entry(url.address()).or_default().push(item);
    }
    groups.into_values().collect()
}

/// Begins a write in a user's database that stays open while another database is written.
pub async fn begin(work: &Work, db: &Db, what: &str) -> Result<Tx> {
    require_ours_free(work)?;
    Ok(db.write_within(MAX_WAIT).await.map_err(|error| failure(what, &error))?)
}

/// For an error of a user's database. A lock that somebody else holds is no record's fault.
pub fn failure(what: &str, error: &StoreError) -> Failure {
    match error.is_lock_timeout() || error.is_conflict() {
        true => Failure::new("sql-locked", format!("{what} is locked by another transaction: {error}")).excused(),
        false => Failure::of_user_db(what, error),
    }
}
