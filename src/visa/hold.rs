//! Holding a connection's new records back while one of its queue types cannot be read, since an earlier item of
//! their disputes may be waiting there.

use anyhow::Result;

use super::{VisaEndpoint, case, pages};
use crate::{
    engine::{EngineTx, TaskState, cluster::stops::Stops},
    model::{ScheduleName, Switch, Time},
    store::{self, Db, Lock, Tx, sql},
};

pub struct Hold {
    pub unread: ScheduleName,
    /// How many queue types cannot be read, with that one.
    pub failing: usize,
    pub until: Time,
}

/// The limit counts from the first of a run of failures, so a queue type that stays broken holds only once.
pub async fn current(tx: &mut Tx, connection: &VisaEndpoint) -> store::Result<Option<Hold>> {
    let now = tx.now();
    let limit = connection.settings.hold;
    let mut failing = failing(tx).await?;
    failing.retain(|(name, since)| now.distance(*since) < limit && connection.schedules().any(|ours| ours == *name));
    if !failing.is_empty() {
        let stops = Stops::read(tx).await?;
        failing.retain(|(name, _)| stops.of(&Switch::Schedule(name.clone())).is_none());
    }
    Ok(failing.first().map(|(unread, since)| Hold {
        unread: unread.clone(),
        failing: failing.len(),
        until: *since + limit,
    }))
}

/// The latest to have begun failing first.
pub async fn failing(tx: &mut Tx) -> store::Result<Vec<(ScheduleName, Time)>> {
    tx.all(sql!("SELECT schedule, since FROM bq_failing_reads ORDER BY since DESC")).await
}

pub(super) async fn note_failure(tx: &mut Tx, schedule: &str) -> store::Result<()> {
    let insert = "INSERT INTO bq_failing_reads (schedule, since) VALUES ($1, $2) ON CONFLICT DO NOTHING";
    tx.execute(sql!(insert, schedule, tx.now())).await.map(drop)
}

pub(super) async fn note_whole_read(tx: &mut Tx, schedule: &str) -> store::Result<()> {
    let read = "INSERT INTO bq_reads (schedule, at) VALUES ($1, $2) ON CONFLICT (schedule) DO UPDATE SET at = $2";
    tx.execute(sql!(read, schedule, tx.now())).await?;
    tx.execute(sql!("DELETE FROM bq_failing_reads WHERE schedule = $1", schedule)).await.map(drop)
}

/// Has what was held queued once the hold has ended, without waiting for the next read.
pub(super) async fn release(db: Db, connection: VisaEndpoint) -> Result<TaskState> {
    let name = &connection.name;
    let mut look = db.read().await?;
    let Some((case, _)) = pages::waiting(&mut look, name).await? else { return Ok(TaskState::Asleep) };
    if current(&mut look, &connection).await?.is_some() || case::pending_reads(&mut look, name).await? > 0 {
        return Ok(TaskState::Idle);
    }
    drop(look);
    let mut tx = EngineTx::begin(&db).await?;
    tx.lock_lane(&case::reads_queue(name), 0, Lock::Exclusive).await?;
    if case::pending_reads(&mut tx, name).await? == 0 {
        case::enqueue_read(&mut tx, name, case).await?;
    }
    tx.commit().await?;
    Ok(TaskState::Busy)
}

/// How many marked records wait to be queued.
pub async fn waiting(tx: &mut Tx, connection: &VisaEndpoint) -> store::Result<i64> {
    Ok(pages::waiting(tx, &connection.name).await?.map_or(0, |(_, records)| records))
}
