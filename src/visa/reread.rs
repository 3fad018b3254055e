//! Reading a queue type again after a failure, well before its next slot.

use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;

use super::{Connection, case, hold, progress::BatchQ};
use crate::{
    engine::{Duty, DutyState, Txn, stops::Stops},
    model::{CaseKind, Switch},
    store::{Db, Lock, Tx},
};

/// The pause grows to this. A refused password always waits so long, so that the account is not locked.
const LONGEST_PAUSE: Duration = Duration::from_secs(3600);

pub(super) struct Reread {
    pub db: Db,
    pub connection: Connection,
}

impl Reread {
    /// The queue types whose last reads failed, once the pause has passed for all of them.
    async fn due(&self, tx: &mut Tx) -> Result<Vec<String>> {
        let schedules = Vec::from_iter(self.connection.schedules());
        let mut failed = BatchQ::last_failed(tx, CaseKind::Visa, schedules.iter()).await?;
        if failed.is_empty() || case::pending_reads(tx, &self.connection.name).await? > 0 {
            return Ok(Vec::new());
        }
        let (stops, failing) = (Stops::read(tx).await?, hold::failing(tx).await?);
        failed.retain(|case| stops.of(&Switch::Schedule(case.name.as_str().into())).is_none());
        let last = failed.iter().map(|case| case.updated_at).max().unwrap_or_default();
        let since =
            failing.iter().filter(|(name, _)| schedules.contains(name)).map(|(_, since)| *since).max().unwrap_or(last);
        let grown = if failed.iter().any(|case| case.progress.was_refused) { LONGEST_PAUSE } else { last.since(since) };
        let is_due = tx.now().distance(last) >= grown.min(LONGEST_PAUSE).max(self.connection.settings.reread_after);
        Ok(failed.into_iter().rev().filter(|_| is_due).map(|case| case.progress.queue_type).collect())
    }
}

#[async_trait]
impl Duty for Reread {
    fn name(&self) -> String {
        format!("failed reads of visa.{}", self.connection.name)
    }

    fn pause(&self) -> Duration {
        (self.connection.settings.reread_after / 4).clamp(Duration::from_millis(100), Duration::from_secs(10))
    }

    async fn run(&self) -> Result<DutyState> {
        if self.due(&mut self.db.read().await?).await?.is_empty() {
            return Ok(DutyState::Idle);
        }
        let mut tx = Txn::begin(&self.db).await?;
        tx.lock("schedules", Lock::Exclusive).await?;
        for queue_type in self.due(&mut tx).await? {
            case::open(&mut tx, &self.connection, &queue_type, "retry").await?;
        }
        tx.commit().await?;
        Ok(DutyState::Busy)
    }
}
