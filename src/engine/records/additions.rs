//! Adding very many records, all or none, without a long transaction for the workers to wait behind.
//!
//! They are stored part by part, which holds no lane, and count once the addition is complete. Each part is then
//! queued in a transaction of its own, by whoever added it or by any node.

use std::{collections::HashSet, time::Duration};

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use crate::{
    engine::{Destination, EngineTx, NewRecord, Start, TaskState, records},
    model::{CaseId, Priority, QueueName, RecordId, RecordKind, Time},
    store::{self, Db, Json, Lock, Tx, sql, without_nul},
};

/// Its key, its payload and, if it was given or worked out, its priority.
#[derive(Serialize, Deserialize)]
pub struct AddedRecord(pub Option<String>, pub String, #[serde(default)] pub Option<Priority>);

pub type AdditionPart = Vec<AddedRecord>;

/// What the records share.
#[derive(Serialize, Deserialize)]
pub struct AdditionTerms {
    pub by: String,
    pub access_group: Option<String>,
    pub after: Option<CaseId>,
    pub not_before: Option<Time>,
    /// A record is dropped if its key has had one within this time.
    pub unique_for: Option<Duration>,
}

impl AdditionTerms {
    pub async fn enqueue(&self, tx: &mut EngineTx, queue: &QueueName, mut part: AdditionPart) -> Result<Vec<RecordId>> {
        if let Some(period) = self.unique_for {
            tx.lock_lane(queue, 0, Lock::Exclusive).await?;
            let keys = Vec::from_iter(part.iter().filter_map(|record| record.0.as_deref()));
            let since = tx.now() - period;
            let mut seen: HashSet<_> =
                records::since(tx, queue, &keys, since).await?.into_iter().map(|(key, _)| key).collect();
            part.retain(|AddedRecord(key, ..)| key.as_deref().is_none_or(|key| seen.insert(without_nul(key))));
        }
        // They were masked before they were stored.
        let to = Destination {
            by: Some(self.by.clone()),
            access_group: self.access_group.clone(),
            ..Destination::new(queue.clone(), RecordKind::Message)
        };
        let records = part.into_iter().map(|AddedRecord(key, payload, priority)| NewRecord {
            priority,
            start: self.after.map_or(Start::InTurn, Start::After),
            not_before: self.not_before,
            ..NewRecord::new(key, payload)
        });
        tx.enqueue(&to, records.collect()).await
    }
}

pub struct AdditionId(i64);

impl AdditionId {
    pub async fn begin(db: &Db, queue: &QueueName, terms: &AdditionTerms) -> store::Result<Self> {
        let mut tx = db.write().await?;
        let insert = "INSERT INTO bq_additions (queue, terms, at, complete) VALUES ($1, $2, $3, 0) RETURNING id";
        let id = tx.one(sql!(insert, queue, Json(terms), tx.now())).await?;
        tx.commit().await.map(|()| Self(id))
    }

    pub async fn store(&self, db: &Db, part: &AdditionPart) -> store::Result<()> {
        let part = Json(part);
        let mut tx = db.write().await?;
        tx.execute(sql!("INSERT INTO bq_addition_parts (addition_id, records) VALUES ($1, $2)", self.0, part)).await?;
        tx.commit_and_give_way().await
    }

    /// How many of its records were repeats, once all of its parts are queued.
    pub async fn dropped(&self, tx: &mut Tx) -> store::Result<Option<i64>> {
        tx.optional(sql!("SELECT dropped FROM bq_additions WHERE id = $1 AND complete = 2", self.0)).await
    }

    pub async fn complete(&self, tx: &mut Tx) -> Result<()> {
        let found = tx.execute(sql!("UPDATE bq_additions SET complete = 1 WHERE id = $1", self.0)).await?;
        ensure!(found == 1, "nothing was queued, because storing the records took over a day");
        Ok(())
    }
}

/// The queues that have complete additions with parts still to be queued, and since when.
pub async fn unfinished(tx: &mut Tx) -> store::Result<Vec<(QueueName, Time)>> {
    tx.all(sql!("SELECT queue, min(at) FROM bq_additions WHERE complete = 1 GROUP BY queue")).await
}

/// Queues the next part of the queue's oldest addition, and gives its size: `None` when there is no addition left.
pub async fn carry_on(db: &Db, queue: &QueueName) -> Result<Option<usize>> {
    let next = sql!("SELECT id, terms FROM bq_additions WHERE queue = $1 AND complete = 1 ORDER BY id LIMIT 1", queue);
    let next: Option<(i64, Json<AdditionTerms>)> = db.read().await?.optional(next).await?;
    let Some((id, Json(terms))) = next else { return Ok(None) };
    let mut tx = EngineTx::begin(db).await?;
    tx.lock(&format!("addition {id}"), Lock::Exclusive).await?;
    let take = "DELETE FROM bq_addition_parts WHERE id = (SELECT id FROM bq_addition_parts
                WHERE addition_id = $1 ORDER BY addition_id, id LIMIT 1) RETURNING records";
    let size = match tx.optional(sql!(take, id)).await? {
        Some(Json::<AdditionPart>(part)) => {
            let size = part.len();
            let dropped = size - terms.enqueue(&mut tx, queue, part).await?.len();
            tx.execute(sql!("UPDATE bq_additions SET dropped = dropped + $2 WHERE id = $1", id, dropped)).await?;
            size
        }
        None => tx.execute(sql!("UPDATE bq_additions SET complete = 2 WHERE id = $1", id)).await.map(|_| 0)?,
    };
    tx.commit_and_give_way().await?;
    Ok(Some(size))
}

/// Finishes the additions whose commands were cut off.
pub(in crate::engine) async fn finish_abandoned(db: Db) -> Result<TaskState> {
    let queues = unfinished(&mut db.read().await?).await?;
    for (queue, _) in &queues {
        carry_on(&db, queue).await?;
    }
    Ok(TaskState::asleep_unless(!queues.is_empty()))
}
