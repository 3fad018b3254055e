//! What the engine asks of whoever does a queue's work.

use std::{collections::HashMap, sync::Arc, time::Duration};

use anyhow::{Context, Result};
use async_trait::async_trait;
use serde_json::Value;
use tokio::sync::{Mutex, OwnedSemaphorePermit};
use tokio_util::task::TaskTracker;

use super::{
    memory::{self, Reservation},
    transcript::Transcript,
};
use crate::{
    config::CaseHandler,
    engine::{EngineTx, Given, Stale, Ticket, limits::Permit},
    model::{CaseId, Cause, EXPRESSION_ERROR, Excess, Provenance, RecordId, Replay, State, Time},
    rules::ExpressionError,
    sandbox::StubFailure,
    store::{self, Db, StoreError, is_shortage, sql},
};

#[async_trait]
pub trait Handler: Send + Sync {
    /// How many records are claimed for it at once. No two of them have the same key.
    fn batch_size(&self) -> usize {
        1
    }

    /// Whether it limits its own statements and calls, so that the engine runs no clock against it. One that works in
    /// [`Work::tx`] should: waiting for our own database is no fault of a record's.
    fn keeps_own_time(&self) -> bool {
        false
    }

    /// How many more records of each key it takes along with `count` others, which spares them their claims. They come after the
    /// claimed ones, in order. After a key's failure, it must answer the rest of that key with [`Outcome::Later`] or not
    /// at all. Nothing keeps an operator from changing a follower meanwhile, so its effects must be in [`Work::tx`].
    fn followers(&self, _first: &Claimed, _count: usize) -> usize {
        0
    }

    /// Whether all of its effects are in [`Work::tx`]. It may then get followers that are ready, and of other keys.
    fn commits_with_outcomes(&self) -> bool {
        false
    }

    /// Gives an outcome for each record, or for the first few: the rest are handed back untouched.
    ///
    /// An error or a panic rolls the transaction back. A failure of our own statements charges no attempt. Otherwise
    /// a batch is tried again record by record, and a single record fails, with the [`Failure`] if the error is one.
    async fn handle(&self, work: &mut Work, records: &[Claimed]) -> Result<Vec<Outcome>>;

    /// Called in the transaction that settles, with the tickets as they are being saved. This is also how a handler
    /// learns of a record that failed without reaching it, having crashed too many nodes.
    async fn settled(&self, _tx: &mut EngineTx, _records: &[Claimed]) -> Result<()> {
        Ok(())
    }
}

#[derive(Clone, Debug)]
pub struct Claimed {
    pub ticket: Ticket,
    /// JSON text.
    pub payload: Arc<str>,
    pub case: Option<CaseId>,
    /// See [`NewRecord::kept_by`](crate::engine::NewRecord::kept_by).
    pub kept_by: Option<CaseId>,
    pub replay: Option<Replay>,
    pub access_group: Option<String>,
    /// From when it was due until it was taken.
    pub waited: Duration,
    pub transcript: Arc<Transcript>,
    pub permit: Option<Arc<Permit>>,
    /// The ready records that its claim reaches over.
    pub reached: Option<Arc<[Ticket]>>,
}

impl Claimed {
    /// See [`Handler::followers`].
    pub fn is_follower(&self) -> bool {
        self.ticket.state != State::Running
    }

    /// As the one who did something.
    pub fn title(&self) -> String {
        format!("record {} of {}", self.ticket.id, self.ticket.queue)
    }
}

#[derive(Clone, Debug)]
pub enum Outcome {
    Completed {
        note: Option<String>,
    },
    Skipped {
        note: Option<String>,
    },
    Investigate {
        note: Option<String>,
    },
    Failed(Failure),
    /// Come back then. It keeps its place, holds no worker meanwhile, and is charged no attempt.
    Later(Time),
    /// The same, with what it waits for. That may wake it sooner.
    Waits(Time, String),
    /// The engine has ended it for an operator, as this note says.
    Cancelled(String),
}

impl Outcome {
    pub const COMPLETED: Self = Self::Completed { note: None };
}

#[derive(Clone, Debug, thiserror::Error)]
#[error("{error}")]
pub struct Failure {
    pub cause: Cause,
    pub error: String,
    /// Trying again cannot help.
    pub is_final: bool,
    /// It is not the record's fault: no attempt is charged, and it is tried again soon.
    pub is_excused: bool,
    /// The least that the other side asked us to wait.
    pub retry_after: Option<Duration>,
}

impl Failure {
    pub const UNAVAILABLE: &str = "sql-unavailable";
    pub const REPOSITORY_AWAY: &str = "repository-unavailable";

    pub fn new(cause: &str, error: impl ToString) -> Self {
        Self { cause: cause.into(), error: error.to_string(), is_final: false, is_excused: false, retry_after: None }
    }

    /// For what a handler has returned, which may be a failure already.
    pub fn of_handler(error: anyhow::Error) -> Self {
        error.downcast().unwrap_or_else(|error| Self::new("handler-error", format!("{error:#}")))
    }

    /// For an error on the way to the other side, which may be that this node has run out of something.
    pub fn on_the_way(cause: &str, error: impl ToString) -> Self {
        let error = error.to_string();
        if is_shortage(&error) { Self::new("no-resources", error).excused() } else { Self::new(cause, error) }
    }

    /// For an error of a user's database, which must not pass for one of ours.
    pub fn of_user_db(what: &str, error: &StoreError) -> Self {
        Self::on_the_way(if error.is_outage() { Self::UNAVAILABLE } else { "sql-error" }, format!("{what}: {error}"))
    }

    /// Waiting may cure it.
    pub fn is_outage(&self) -> bool {
        self.is_excused || [Self::UNAVAILABLE, Self::REPOSITORY_AWAY].contains(&self.cause.as_str())
    }

    pub fn excused(self) -> Self {
        Self { is_excused: true, ..self }
    }

    pub fn for_good(self) -> Self {
        Self { is_final: true, ..self }
    }
}

impl From<ExpressionError> for Failure {
    fn from(error: ExpressionError) -> Self {
        Self::new(EXPRESSION_ERROR, error).for_good()
    }
}

impl From<StubFailure> for Failure {
    fn from(StubFailure { cause, error, is_final, retry_after }: StubFailure) -> Self {
        Self { is_final, retry_after, ..Self::new(&cause, error) }
    }
}

impl From<Excess> for Failure {
    fn from(excess: Excess) -> Self {
        Self::new("payload-too-large", excess).for_good()
    }
}

/// Where a handler reaches users' cases and flows, which are built above it.
#[derive(Clone)]
pub struct Apis {
    pub cases: Arc<dyn CaseApi>,
    pub flows: Arc<dyn FlowApi>,
}

/// A case that is to be opened.
pub struct NewCase {
    pub by: String,
    pub data: Value,
    pub key: Result<Option<String>, Failure>,
    pub provenance: Option<Provenance>,
}

#[async_trait]
pub trait CaseApi: Send + Sync {
    /// Refuses data with which a case of the type with this name could not be opened.
    fn admit(&self, name: &str, data: &Value) -> Result<(), Failure>;

    /// Works out its key, which can take long, so call it before a transaction begins.
    fn prepare(&self, name: &str, by: String, data: Value) -> NewCase;

    async fn open(&self, tx: &mut EngineTx, name: &str, all: Vec<NewCase>) -> Result<Vec<(Outcome, Option<CaseId>)>>;

    /// Takes the handler's action on the case that has each record's key. It may answer only the first few.
    async fn act(
        &self,
        tx: &mut EngineTx,
        handler: &CaseHandler,
        records: Vec<(&Claimed, Value)>,
    ) -> Result<Vec<(Outcome, Option<CaseId>)>>;
}

#[async_trait]
pub trait FlowApi: Send + Sync {
    /// Takes each row to its destinations, and gives it as it was after the steps. `group` serves a flow that has none.
    async fn run(
        &self,
        work: &mut Work,
        name: &str,
        group: Option<&str>,
        rows: Vec<(Origin, Value)>,
    ) -> Result<Vec<(Outcome, Value)>>;
}

/// The record that a row came in, or its place in a batch run.
#[derive(Clone)]
pub struct Origin {
    pub id: RecordId,
    /// No other row has it, and it is the same at every attempt.
    pub name: String,
    pub key: Option<String>,
    pub attempt: i64,
}

impl Origin {
    /// `None` for a row of a batch run, or of a call.
    pub fn record(&self) -> Option<RecordId> {
        (self.name == self.id.to_string()).then_some(self.id)
    }
}

/// One call of a handler.
pub struct Work {
    db: Db,
    timeout: Duration,
    /// The first record, and the claim that all of them share.
    claim: Option<(RecordId, Option<i64>)>,
    pub(in crate::engine) tx: Option<EngineTx>,
    permit: Option<OwnedSemaphorePermit>,
    pub apis: Option<Apis>,
    /// They are stored with the outcomes.
    pub results: HashMap<RecordId, Arc<Given>>,
    /// What takes a moment to end after the call is dropped, as a command does, holds a token of this.
    pub stragglers: TaskTracker,
    /// Its records have a share of the memory for heavy work.
    is_heavy: bool,
    answer: Mutex<Vec<Reservation>>,
    has_progressed: bool,
    transcripts: Arc<[Arc<Transcript>]>,
}

crate::model::proved_once!(Work: Send { db, timeout, claim, tx, permit, apis, results, stragglers, is_heavy, answer, has_progressed, transcripts });

impl Work {
    pub fn new(db: &Db, timeout: Duration, records: &[Claimed]) -> Self {
        Self {
            db: db.clone(),
            timeout,
            claim: records.first().map(|record| (record.ticket.id, record.ticket.claim)),
            tx: None,
            permit: None,
            apis: None,
            results: HashMap::new(),
            stragglers: TaskTracker::new(),
            is_heavy: records.iter().any(|record| memory::is_heavy(record.ticket.weight)),
            answer: Mutex::default(),
            has_progressed: false,
            transcripts: records.iter().map(|record| record.transcript.clone()).collect(),
        }
    }

    /// For a part of this work that commits by itself, under the same claim.
    pub fn apart(&self, timeout: Duration) -> Self {
        Self {
            claim: self.claim,
            is_heavy: self.is_heavy,
            apis: self.apis.clone(),
            stragglers: self.stragglers.clone(),
            transcripts: self.transcripts.clone(),
            ..Self::new(&self.db, timeout, &[])
        }
    }

    /// Where a call for this record tells what it does. A flow's run has one for all of its rows.
    pub fn transcript(&self, record: RecordId) -> Arc<Transcript> {
        match &*self.transcripts {
            [only] => only.clone(),
            all => all.iter().find(|own| own.record == Some(record)).cloned().unwrap_or_default(),
        }
    }

    pub fn apis(&self) -> Result<Apis> {
        self.apis.clone().context("this node runs no cases and no flows")
    }

    pub fn db(&self) -> &Db {
        &self.db
    }

    /// Has [`Work::tx`] begin on other connections to our database, and keeps the permit there until it has ended.
    pub fn move_to(&mut self, db: &Db, permit: OwnedSemaphorePermit) {
        (self.db, self.permit) = (db.clone(), Some(permit));
    }

    /// How long one record may take. A handler that keeps to it can name the cause better than the engine.
    pub fn timeout(&self) -> Duration {
        self.timeout
    }

    /// The transaction that will commit with the records' outcomes, begun on first use.
    pub async fn tx(&mut self) -> store::Result<&mut EngineTx> {
        let tx = self.take_tx().await?;
        Ok(self.tx.insert(tx))
    }

    pub fn has_begun(&self) -> bool {
        self.tx.is_some()
    }

    /// For work that has no record, and so commits by itself.
    pub async fn take_tx(&mut self) -> store::Result<EngineTx> {
        match self.tx.take() {
            Some(tx) => Ok(tx),
            None => EngineTx::begin(&self.db).await,
        }
    }

    /// Waits until the node has the memory for an answer of this weight, and keeps that for as long as the work lasts.
    pub async fn make_room_for_answer(&self, weight: usize) {
        let mut reserved = self.answer.lock().await;
        reserved.clear();
        reserved.push(memory::reserve_for_answer(weight).await);
        if !self.is_heavy {
            reserved.push(memory::give_way(weight).await);
        }
    }

    /// The next checkpoint commits something that no later attempt has to do again, so it forgives the record's crashes.
    /// Work that starts anew at each attempt must not say so, or it could kill its nodes for ever.
    pub fn note_progress(&mut self) {
        self.has_progressed = true;
    }

    /// Commits what long work has done so far, or fails with [`Stale`] if the claim is no longer ours.
    pub async fn checkpoint(&mut self) -> Result<()> {
        let Some((id, claim)) = self.claim else { return Ok(self.take_tx().await?.commit().await?) };
        let crashes = if std::mem::take(&mut self.has_progressed) { "0" } else { "crashes" };
        let fence = sql!(format!("UPDATE bq_tickets SET crashes = {crashes} WHERE id = $1 AND claim = $2"), id, claim);
        let ours = self.tx().await?.execute(fence).await? == 1;
        Ok(self.tx.take().filter(|_| ours).ok_or(Stale)?.commit().await?)
    }

    /// Undoes what was done since the last checkpoint.
    pub fn roll_back(&mut self) {
        self.tx = None;
        self.has_progressed = false;
    }
}
