//! Reading a queue type again after a failure, well before its next slot.

use std::time::Duration;

use anyhow::Result;

use super::{
    VisaEndpoint,
    case::{self, BatchQ},
    hold,
};
use crate::{
    engine::{EngineTx, TaskState, cluster::stops::Stops},
    model::{Backoff, CaseKind, Switch, Time},
    store::{Db, Lock, Tx},
};

/// The pause grows to this. A refused password always waits so long, so that the account is not locked.
const LONGEST_PAUSE: Duration = Duration::from_secs(3600);

/// The queue types whose last reads failed, once the pause has passed for all of them.
async fn due(tx: &mut Tx, connection: &VisaEndpoint) -> Result<Vec<String>> {
    let next = next(tx, connection).await?;
    Ok(next.filter(|(at, _)| *at <= tx.now()).map(|(_, queue_types)| queue_types).unwrap_or_default())
}

/// The end of that pause, and those queue types.
pub(super) async fn next(tx: &mut Tx, connection: &VisaEndpoint) -> Result<Option<(Time, Vec<String>)>> {
    let schedules = Vec::from_iter(connection.schedules());
    let mut failed = BatchQ::last_failed(tx, CaseKind::Visa, schedules.iter()).await?;
    if failed.is_empty() || case::pending_reads(tx, &connection.name).await? > 0 {
        return Ok(None);
    }
    let stops = Stops::read(tx).await?;
    let failing = hold::failing(tx).await?;
    failed.retain(|case| stops.of(&Switch::Schedule(case.name.as_str().into())).is_none());
    let last = failed.iter().map(|case| case.updated_at).max().unwrap_or_default();
    let since =
        failing.iter().filter(|(name, _)| schedules.contains(name)).map(|(_, since)| *since).max().unwrap_or(last);
    let lasted = if failed.iter().any(|case| case.progress.was_refused) { LONGEST_PAUSE } else { last.since(since) };
    let pause = Backoff::doubling(connection.settings.reread_after, LONGEST_PAUSE).after_failing_for(lasted);
    // After the clock has gone back, the last read may lie far ahead.
    let now = tx.now();
    let at = if now.distance(last) >= pause { now } else { last + pause };
    Ok(Some((at, failed.into_iter().rev().map(|case| case.progress.queue_type).collect())))
}

pub(super) async fn reread(db: Db, connection: VisaEndpoint) -> Result<TaskState> {
    if due(&mut db.read().await?, &connection).await?.is_empty() {
        return Ok(TaskState::Idle);
    }
    let mut tx = EngineTx::begin(&db).await?;
    tx.lock("schedules", Lock::Exclusive).await?;
    for queue_type in due(&mut tx, &connection).await? {
        case::open(&mut tx, &connection, &queue_type, "retry").await?;
    }
    tx.commit().await?;
    Ok(TaskState::Busy)
}
