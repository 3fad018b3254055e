//! The `sql` handler: one statement for each record, and many records to a transaction.

use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use anyhow::{Result, anyhow};
use async_trait::async_trait;
use humantime::format_duration;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::{
    kind::{Group, Kind},
    statement::compile,
};
use crate::{
    engine::{BATCH, Claimed, Failure, Outcome, Work},
    model::RecordId,
    outside::{AccessGroups, Database, Receipts},
    store::{self, Db, Dialect, Sql, StoreError, Tx, sql},
};

/// A transaction starts no more statements after this long, so that others get their turn at the locks.
const TURN: Duration = Duration::from_millis(200);
const FIRST_BATCH: usize = 16;
/// How often a transaction is run again at once after a serialisation failure or a deadlock.
const MOST_CONFLICTS: u32 = 8;

pub struct Statement {
    text: String,
    batch_size: AtomicUsize,
    /// A seat of its own, so that no other queue's slow statements can keep it out of a database.
    seat: Arc<Semaphore>,
}

#[async_trait]
impl Kind for Statement {
    fn batch_size(&self) -> usize {
        self.batch_size.load(Relaxed)
    }

    async fn check(&self, group: Group<'_>) -> Result<String> {
        let database = group.all.database(group.name).await?;
        compile(&database.db, &self.text).await.map_err(|error| anyhow!("the statement is refused: {error}"))?;
        let remark = match database.is_own {
            true => "SQL that commits with its record",
            false if database.receipts.is_some() => "SQL that commits with a receipt",
            false => "SQL without receipts: the statement must be safe to repeat, or set receipts = true",
        };
        Ok(remark.into())
    }

    async fn run(&self, group: Group<'_>, work: &mut Work, _: &Claimed, all: &[Claimed]) -> Result<Vec<Outcome>> {
        let outcomes = self.apply(group.all, group.name, work, all).await?;
        // Claims about as many as fit into a turn, and leaves the rest to other threads.
        let size = if outcomes.len() < all.len() { outcomes.len() } else { self.batch_size().max(outcomes.len() * 2) };
        self.batch_size.store(size.clamp(1, BATCH), Relaxed);
        Ok(outcomes)
    }
}

impl Statement {
    pub fn new(text: &str) -> Self {
        Self { text: text.into(), batch_size: FIRST_BATCH.into(), seat: Semaphore::new(1).into() }
    }

    async fn apply(
        &self,
        groups: &AccessGroups,
        group: Option<&str>,
        work: &mut Work,
        records: &[Claimed],
    ) -> Result<Vec<Outcome>> {
        let calls = records.iter().map(|record| {
            (record.ticket.id, bound(&self.text, record.ticket.key.as_deref(), &record.payload, record.ticket.id))
        });
        let mut batch = Batch::new(&self.text, calls.collect(), work.timeout());
        let database = match groups.database(group).await {
            Ok(database) => database,
            Err(error) => return Ok(vec![Outcome::Failed(Failure::on_the_way(UNAVAILABLE, error))]),
        };
        let seat = self.seat_in(&database).await?;
        work.move_to(if database.is_own { &database.db } else { groups.own() }, seat);
        if database.is_own && !work.tx().await?.server_is_stricter().await? {
            loop {
                match batch.pass(work.tx().await?).await? {
                    Some(outcomes) => return Ok(outcomes),
                    None => work.roll_back(),
                }
            }
        }
        // Our own statements cannot share a transaction of a stricter level, so there too a receipt does instead.
        work.roll_back();
        let (db, mut conflicts) = (database.db.at_its_own_level(), 0);
        loop {
            let error = match batch.commit_in(&db, database.receipts.as_deref(), records).await {
                Ok(outcomes) => return Ok(outcomes),
                Err(Fault::Ours(error)) => return Err(error),
                // They come back one at a time, so they meet others less, and an outage fails records slowly.
                Err(Fault::Theirs(_)) if records.len() > 1 => return Ok(Vec::new()),
                Err(Fault::Theirs(error)) => error,
            };
            let failure = match error {
                _ if error.is_conflict() && conflicts < MOST_CONFLICTS => {
                    conflicts += 1;
                    tokio::time::sleep(Duration::from_millis(fastrand::u64(..1 << conflicts))).await;
                    continue;
                }
                _ if error.is_conflict() => Failure::new("sql-conflict", error).excused(),
                _ if error.is_read_only() => Failure::new(UNAVAILABLE, error).excused(),
                _ if database.is_own && error.is_outage() => return Err(error.into()),
                _ => Failure::on_the_way(if error.is_outage() { UNAVAILABLE } else { "sql-error" }, error),
            };
            return Ok(vec![Outcome::Failed(failure)]);
        }
    }

    async fn seat_in(&self, database: &Database) -> Result<OwnedSemaphorePermit> {
        Ok(tokio::select! {
            biased;
            seat = self.seat.clone().acquire_owned(), if database.db.dialect() == Dialect::Postgres => seat,
            seat = database.seats.clone().acquire_owned() => seat,
        }?)
    }
}

/// What the statement would do to each key, in a transaction that is rolled back.
pub async fn rehearse(db: &Db, text: &str, keys: &[String], payload: &str, limit: Duration) -> Result<Vec<Outcome>> {
    let calls = keys.iter().zip((1..).map(RecordId)).map(|(key, id)| (id, bound(text, Some(key), payload, id)));
    let mut batch = Batch::new(text, calls.collect(), limit);
    loop {
        if let Some(outcomes) = batch.pass(&mut db.at_its_own_level().write().await?).await? {
            return Ok(outcomes);
        }
    }
}

fn bound(text: &str, key: Option<&str>, payload: &str, id: RecordId) -> Sql {
    sql!(text.to_owned(), key, payload, id).verbatim()
}

const UNAVAILABLE: &str = "sql-unavailable";

/// Left to the commit, a deferred constraint would seem to be a failure of ours. The savepoint keeps it deferred.
const CHECK_DEFERRED: &str = "SAVEPOINT checked; SET CONSTRAINTS ALL IMMEDIATE; ROLLBACK TO SAVEPOINT checked";

/// Whether the database says how many rows the statement touched. It does not for `CALL`, `DO` or a definition.
fn counts_rows(statement: &str) -> bool {
    let text = statement.trim_start_matches(|character: char| character.is_whitespace() || character == '(');
    for (opening, closing) in [("--", "\n"), ("/*", "*/")] {
        if let Some(comment) = text.strip_prefix(opening) {
            return comment.split_once(closing).is_some_and(|(_, rest)| counts_rows(rest));
        }
    }
    let verb = text.split(|character: char| !character.is_ascii_alphabetic()).next().unwrap_or_default();
    let counting = ["insert", "update", "delete", "merge", "replace", "select", "with", "values", "table"];
    counting.iter().any(|counting| verb.eq_ignore_ascii_case(counting))
}

/// Which database a whole transaction was lost to.
enum Fault {
    Ours(anyhow::Error),
    Theirs(StoreError),
}

impl From<StoreError> for Fault {
    fn from(error: StoreError) -> Self {
        Self::Theirs(error)
    }
}

struct Batch {
    calls: Vec<(RecordId, Sql)>,
    counts_rows: bool,
    limit: Duration,
    /// The records that are not to be run: they have failed, or have a receipt.
    known: BTreeMap<RecordId, Outcome>,
    /// The position of the furthest failure.
    failed_at: Option<usize>,
    started: Option<Instant>,
}

impl Batch {
    fn new(text: &str, calls: Vec<(RecordId, Sql)>, limit: Duration) -> Self {
        Self { calls, counts_rows: counts_rows(text), limit, known: BTreeMap::new(), failed_at: None, started: None }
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
            let error = match self.call(tx, call, careful).await {
                Ok(touched) => {
                    outcomes.push(outcome(touched || !self.counts_rows));
                    continue;
                }
                // On SQLite, this is how the driver refuses a parameter such as :name.
                Err(error @ StoreError::Driver(sqlx::Error::Protocol(_))) if sqlite => error,
                Err(error) if !error.is_the_statements() => return Err(error),
                Err(error) => error,
            };
            let failed = Outcome::Failed(if error.is_timeout() {
                Failure::new("sql-timeout", format!("the statement was ended after {}", format_duration(self.limit)))
            } else {
                Failure::new("sql-error", error)
            });
            // Some errors make SQLite roll the whole transaction back.
            let goes_on = careful && tx.rollback_to_savepoint().await.is_ok();
            if !goes_on && !sqlite {
                // A pooler that has lost its server may have answered in its place.
                tx.script("SELECT").await.err().filter(StoreError::is_outage).map_or(Ok(()), Err)?;
            }
            self.known.insert(*id, failed.clone());
            self.failed_at = self.failed_at.max(Some(at));
            if !goes_on {
                return Ok(None);
            }
            outcomes.push(failed);
        }
        match if sqlite { Ok(()) } else { tx.script(CHECK_DEFERRED).await } {
            Err(error) if error.is_the_statements() && !careful => {
                self.failed_at = Some(0);
                return Ok(None);
            }
            checked => checked?,
        }
        tx.lift_limit().await?;
        Ok(Some(outcomes))
    }

    async fn call(&self, tx: &mut Tx, call: &Sql, careful: bool) -> store::Result<bool> {
        let touched = tx.touches_rows(call.clone()).await?;
        if careful && tx.db().dialect() == Dialect::Postgres {
            tx.script(CHECK_DEFERRED).await?;
        }
        Ok(touched)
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
