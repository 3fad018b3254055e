//! The `sql` handler: one statement for each record, and many records to a transaction.

use std::{
    collections::BTreeMap,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
    time::{Duration, Instant},
};

use anyhow::Result;
use humantime::format_duration;

use super::{AccessGroups, Database, receipts::Receipts};
use crate::{
    engine::{BATCH, Claimed, Failure, Outcome, Work},
    model::RecordId,
    store::{self, Db, Dialect, Sql, StoreError, Tx, sql},
};

/// A transaction starts no more statements after this long, so that others get their turn at the locks.
const TURN: Duration = Duration::from_millis(200);
const FIRST_BATCH: usize = 16;

pub struct Statement {
    text: String,
    batch_size: AtomicUsize,
}

impl Statement {
    pub fn new(text: &str) -> Self {
        Self { text: text.into(), batch_size: FIRST_BATCH.into() }
    }

    pub fn batch_size(&self) -> usize {
        self.batch_size.load(Relaxed)
    }

    /// Claims about as many as fit into a turn, and leaves the rest to other threads.
    pub fn adapt(&self, claimed: usize, handled: usize) {
        let size = if handled < claimed { handled } else { self.batch_size().max(handled * 2) };
        self.batch_size.store(size.clamp(1, BATCH), Relaxed);
    }

    pub async fn run(
        &self,
        groups: &AccessGroups,
        group: Option<&str>,
        work: &mut Work,
        records: &[Claimed],
    ) -> Result<Vec<Outcome>> {
        let calls = records.iter().map(|record| {
            (record.ticket.id, bound(&self.text, record.ticket.key.as_deref(), &record.payload, record.ticket.id))
        });
        let mut batch = Batch::new(calls.collect(), work.timeout());
        let elsewhere = match groups.database(group).await {
            Ok(Database::Own(_)) => loop {
                match batch.pass(work.tx().await?).await? {
                    Some(outcomes) => return Ok(outcomes),
                    None => work.roll_back(),
                }
            },
            Ok(Database::Other(db)) => {
                batch.commit_in(&db, group.and_then(|name| groups.receipts.get(name)), records).await
            }
            Err(error) => Err(Fault::Theirs(Failure::new(UNAVAILABLE, error))),
        };
        match elsewhere {
            Ok(outcomes) => Ok(outcomes),
            Err(Fault::Ours(error)) => Err(error),
            // They come back one at a time, so a deadlock costs no attempt, and an outage fails records slowly.
            Err(Fault::Theirs(_)) if records.len() > 1 => Ok(Vec::new()),
            Err(Fault::Theirs(failure)) => Ok(vec![Outcome::Failed(failure)]),
        }
    }
}

/// What the statement would do to each key, in a transaction that is rolled back.
pub async fn rehearse(db: &Db, text: &str, keys: &[String], payload: &str, limit: Duration) -> Result<Vec<Outcome>> {
    let calls = keys.iter().zip((1..).map(RecordId)).map(|(key, id)| (id, bound(text, Some(key), payload, id)));
    let mut batch = Batch::new(calls.collect(), limit);
    loop {
        if let Some(outcomes) = batch.pass(&mut db.write().await?).await? {
            return Ok(outcomes);
        }
    }
}

fn bound(text: &str, key: Option<&str>, payload: &str, id: RecordId) -> Sql {
    sql!(text.to_owned(), key, payload, id).verbatim()
}

const UNAVAILABLE: &str = "sql-unavailable";

/// Which database a whole transaction was lost to.
enum Fault {
    Ours(anyhow::Error),
    Theirs(Failure),
}

impl From<StoreError> for Fault {
    fn from(error: StoreError) -> Self {
        Self::Theirs(Failure::new(if error.is_outage() { UNAVAILABLE } else { "sql-error" }, error))
    }
}

struct Batch {
    calls: Vec<(RecordId, Sql)>,
    limit: Duration,
    /// The records that are not to be run: they have failed, or have a receipt.
    known: BTreeMap<RecordId, Outcome>,
    /// The position of the furthest failure.
    failed_at: Option<usize>,
    started: Option<Instant>,
}

impl Batch {
    fn new(calls: Vec<(RecordId, Sql)>, limit: Duration) -> Self {
        Self { calls, limit, known: BTreeMap::new(), failed_at: None, started: None }
    }

    /// `None` asks for another pass in a new transaction. The first pass spares the savepoints, which double the
    /// round trips; after a failure, each record has one.
    async fn pass(&mut self, tx: &mut Tx) -> store::Result<Option<Vec<Outcome>>> {
        let (started, careful) = (*self.started.get_or_insert_with(Instant::now), self.failed_at.is_some());
        let sqlite = tx.db().dialect() == Dialect::Sqlite;
        // SQLite's limit is for all of the statements together.
        tx.limit_statements(if sqlite { self.limit + TURN } else { self.limit }).await?;
        if self.calls.len() > 1 {
            tx.expect_repeats();
        }
        let mut outcomes = Vec::new();
        for (at, (id, call)) in self.calls.iter().enumerate() {
            if at > self.failed_at.unwrap_or(0) && started.elapsed() > TURN {
                break;
            }
            if let Some(outcome) = self.known.get(id) {
                outcomes.push(outcome.clone());
                continue;
            }
            if careful {
                tx.savepoint().await?;
            }
            let error = match tx.execute(call.clone()).await {
                Ok(rows) => {
                    outcomes.push(outcome(rows > 0));
                    continue;
                }
                // On SQLite, this is how the driver refuses a parameter such as :name.
                Err(error @ StoreError::Driver(sqlx::Error::Protocol(_))) if sqlite => error,
                Err(error) if error.is_outage() && !error.is_excess() => return Err(error),
                Err(error) => error,
            };
            let failed = Outcome::Failed(if error.is_timeout() {
                Failure::new("sql-timeout", format!("the statement was ended after {}", format_duration(self.limit)))
            } else {
                Failure::new("sql-error", error)
            });
            self.known.insert(*id, failed.clone());
            self.failed_at = self.failed_at.max(Some(at));
            // Some errors make SQLite roll the whole transaction back.
            if !careful || tx.rollback_to_savepoint().await.is_err() {
                return Ok(None);
            }
            outcomes.push(failed);
        }
        tx.lift_limit().await?;
        Ok(Some(outcomes))
    }

    async fn commit_in(
        &mut self,
        db: &Db,
        receipts: Option<&Receipts>,
        records: &[Claimed],
    ) -> Result<Vec<Outcome>, Fault> {
        let book = match receipts {
            Some(receipts) => Some(receipts.book().await.map_err(Fault::Ours)?.opened_in(db).await?),
            None => None,
        };
        loop {
            let mut tx = db.write().await?;
            if let Some(book) = &book {
                let found = book.find(&mut tx, records).await?;
                self.known.extend(found.into_iter().map(|(id, changed)| (id, outcome(changed))));
            }
            let Some(outcomes) = self.pass(&mut tx).await? else { continue };
            if let Some(book) = &book {
                let ran = self.calls.iter().zip(&outcomes).filter(|((id, _), _)| !self.known.contains_key(id));
                let ran: Vec<_> =
                    ran.map(|((id, _), outcome)| (*id, matches!(outcome, Outcome::Completed { .. }))).collect();
                if !book.write(&mut tx, &ran).await? {
                    continue;
                }
                book.confirm_claim(records).await.map_err(Fault::Ours)?;
            }
            tx.commit().await?;
            book.inspect(|book| book.note_use());
            return Ok(outcomes);
        }
    }
}

fn outcome(changed: bool) -> Outcome {
    if changed { Outcome::COMPLETED } else { Outcome::Skipped { note: Some("no row changed".into()) } }
}
