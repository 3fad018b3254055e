//! The one lock on cases that come in great numbers.

use crate::store::{Db, Lock, Result, Tx};

/// Whoever changes such cases takes this first, before any lane. Their work runs in queues, so it is held briefly.
pub async fn lock(tx: &mut Tx) -> Result<()> {
    tx.lock("places", Lock::Exclusive).await
}

/// A transaction that has taken [`lock`].
pub async fn begin(db: &Db) -> Result<Tx> {
    let mut tx = db.write().await?;
    lock(&mut tx).await?;
    Ok(tx)
}
