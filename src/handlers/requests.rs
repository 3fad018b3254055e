//! The HTTP requests that may be sent again, so that neither the clock nor a reload changes a key or its body.
//!
//! A first attempt that can be worked out again from its record is stored only if it does not succeed.

use std::{sync::Arc, time::Duration};

use anyhow::Result;

use super::input::{HandlerInput, History};
use crate::{
    engine::{BATCH, Failure, PeriodicTask, TaskState, cases, maintenance::prune, records, task_fn},
    model::{CaseId, RecordId},
    store::{self, Db, Lock, Sql, Tx, from_row, rows, sql},
};

/// What every attempt has in common.
#[derive(Clone)]
pub struct RequestContent {
    pub key: String,
    pub body: Option<String>,
    /// The handler's settings that made them.
    pub definition: String,
    pub revision: i64,
}

from_row!(RequestContent { key, body, definition, revision });

/// One attempt at a request.
pub struct RequestAttempt<'a> {
    db: &'a Db,
    name: &'a str,
    owner: (Option<RecordId>, Option<CaseId>),
    pub content: RequestContent,
    is_stored: bool,
}

impl<'a> RequestAttempt<'a> {
    /// `make` gives the content of a revision by today's settings; it `varies` if it would not do so twice alike.
    pub async fn begin(
        db: &'a Db,
        name: &'a str,
        input: HandlerInput<'_>,
        varies: bool,
        make: impl Fn(i64) -> Result<RequestContent, Failure>,
    ) -> Result<Self> {
        let mut attempt = Self { db, name, owner: input.owner(), content: make(0)?, is_stored: false };
        let select =
            sql!("SELECT in_doubt, idempotency_key, body, definition, revision FROM bq_requests WHERE name = $1", name);
        // A record's history says nothing of its flow's calls.
        attempt.is_stored = varies
            || input.history != History::New
            || (input.call.is_some() && db.read().await?.exists(select.clone()).await?);
        if !attempt.is_stored {
            return Ok(attempt);
        }
        let mut tx = db.write().await?;
        tx.lock(&format!("request {name}"), Lock::Exclusive).await?;
        let in_doubt = match tx.optional::<(i64, RequestContent)>(select).await? {
            // Nothing can have come of it, so mended settings may make a new request in its place.
            Some((0, stored)) if stored.definition != attempt.content.definition => {
                attempt.content = make(stored.revision + 1)?;
                0
            }
            Some((in_doubt, stored)) => {
                attempt.content = stored;
                in_doubt
            }
            None => i64::from(input.history == History::Interrupted),
        };
        let update =
            "UPDATE SET idempotency_key = $4, body = $5, definition = $6, revision = $7, in_doubt = $8, at = $9";
        tx.execute(attempt.insert(in_doubt + 1, update)).await?;
        tx.commit().await?;
        Ok(attempt)
    }

    /// It did not succeed. It `was_refused` if the receiver has certainly not acted on it.
    pub async fn keep(&self, was_refused: bool) -> store::Result<()> {
        let change = match (self.is_stored, was_refused) {
            (true, false) => return Ok(()),
            (true, true) => sql!("UPDATE bq_requests SET in_doubt = in_doubt - 1 WHERE name = $1", self.name),
            (false, _) => self.insert(i64::from(!was_refused), "UPDATE SET in_doubt = bq_requests.in_doubt + $8"),
        };
        self.db.execute(change).await.map(drop)
    }

    fn insert(&self, in_doubt: i64, on_conflict: &str) -> Sql {
        let RequestContent { key, body, definition, revision } = &self.content;
        let (record, case) = self.owner;
        let insert = format!(
            "INSERT INTO bq_requests (name, record_id, case_id, idempotency_key, body, definition, revision, in_doubt, at)
             VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9) ON CONFLICT (name) DO {on_conflict}"
        );
        sql!(insert, self.name, record, case, key, body, definition, revision, in_doubt, self.db.now())
    }
}

/// For records and runs that have been erased.
pub async fn forget_requests(tx: &mut Tx, records: &[RecordId], runs: &[CaseId]) -> store::Result<()> {
    let delete = |owner: &str| sql!(format!("DELETE FROM bq_requests WHERE {owner} IN (SELECT id FROM @rows)"));
    tx.execute(delete("record_id").with(rows!(records, |id| { id: id }))).await?;
    tx.execute(delete("case_id").with(rows!(runs, |id| { id: id }))).await.map(drop)
}

/// A request is kept for as long as its record or its run.
pub fn request_pruner(db: &Db, retention: Duration) -> Arc<dyn PeriodicTask> {
    task_fn("pruning requests", prune::pause(retention), db, move |db| prune_requests(db, retention))
}

async fn prune_requests(db: Db, retention: Duration) -> Result<TaskState> {
    let orphans = format!(
        "SELECT q.name FROM bq_requests q WHERE q.at < $1
         AND NOT EXISTS (SELECT 1 FROM {} r WHERE r.id = q.record_id)
         AND NOT EXISTS (SELECT 1 FROM {} c WHERE c.id = q.case_id) LIMIT $2",
        records::IDS,
        cases::VIEW
    );
    let cutoff = db.now() - retention;
    if !db.read().await?.exists(sql!(format!("SELECT 1 FROM ({orphans}) o"), cutoff, 1_i64)).await? {
        return Ok(TaskState::Idle);
    }
    let mut tx = db.write().await?;
    let delete = sql!(format!("DELETE FROM bq_requests WHERE name IN ({orphans})"), cutoff, BATCH);
    let deleted = tx.execute(delete).await?;
    tx.commit_and_give_way().await?;
    Ok(TaskState::busy_if(deleted == BATCH))
}
