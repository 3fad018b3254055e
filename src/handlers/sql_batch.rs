//! Running a handler's statements for many records in one transaction, so that each record's failure is its own.

use std::{
    collections::{BTreeMap, HashMap, VecDeque},
    time::{Duration, Instant},
};

use humantime::format_duration;
use serde_json::Value;

use super::{
    HandlerInput, JudgedAnswer, Setting,
    sql_receipts::{ExpectedReceipts, Keeping},
};
use crate::{
    engine::{Failure, Outcome},
    model::{JsonSize, RecordId, sql_text},
    outside::{Receipt, ReceiptBook},
    store::{self, Db, DbCommand, Described, Pipeline, Returned, StoreError, Tx},
};

/// A transaction starts no more statements after this long, so that others get their turn at the locks.
const TURN: Duration = Duration::from_millis(200);

/// Nor once its results weigh this much.
const MAX_RESULTS_WEIGHT: usize = 4 << 20;

/// For fewer calls than this, a [`Pipeline`] spares no round trips.
const MIN_PIPELINE: usize = 24;

const APPLIED_BEFORE_EDIT: &str = "its statement had taken effect with the payload from before the edit; \
                                   a retry runs it again with the edited one";

/// Whether the database says how many rows the statement touched. It does not for `CALL`, `DO` or a definition.
fn counts_rows(statement: &str) -> bool {
    let counting = ["insert", "update", "delete", "merge", "replace", "select", "with", "values", "table"];
    sql_text::starts_with(statement, &counting)
}

/// Which database a whole transaction was lost to.
pub enum BatchFault {
    OwnDb(anyhow::Error),
    UserDb(StoreError),
    /// It had written, and could keep no receipt of that.
    NoReceipts(Failure),
}

impl From<StoreError> for BatchFault {
    fn from(error: StoreError) -> Self {
        Self::UserDb(error)
    }
}

#[derive(Default)]
struct PassAnswers {
    all: Vec<JudgedAnswer>,
    /// Of their results.
    weight: usize,
    has_failure: bool,
}

impl PassAnswers {
    fn push(&mut self, answer: JudgedAnswer) {
        self.weight += JsonSize::weight_of(&answer.result);
        self.has_failure |= answer.has_failed();
        self.all.push(answer);
    }
}

pub struct SqlBatch<'a> {
    statements: Vec<(&'a str, Described)>,
    calls: Vec<(HandlerInput<'a>, Vec<Value>)>,
    /// So many of the last calls wait behind earlier ones, so they run only while nothing has failed.
    pub followers: usize,
    setting: Setting<'a>,
    limit: Duration,
    /// The records that are not to be run: they have failed, or have a receipt.
    known: BTreeMap<RecordId, JudgedAnswer>,
    /// What the others did in the latest pass.
    ran: Vec<(RecordId, Returned)>,
    /// The position of the furthest failure.
    failed_at: Option<usize>,
    started: Option<Instant>,
    may_pipeline: bool,
}

impl<'a> SqlBatch<'a> {
    pub fn new(statements: Vec<(&'a str, Described)>, setting: Setting<'a>, limit: Duration) -> Self {
        Self {
            statements,
            calls: Vec::new(),
            followers: 0,
            setting,
            limit,
            known: BTreeMap::new(),
            ran: Vec::new(),
            failed_at: None,
            started: None,
            may_pipeline: true,
        }
    }

    pub fn add(&mut self, input: HandlerInput<'a>, values: Result<Vec<Value>, Failure>) {
        let values = values.map_err(|failure| self.known.insert(input.id, failure.into()));
        self.calls.push((input, values.unwrap_or_default()));
    }

    pub fn leave_followers(&mut self) {
        self.calls.truncate(self.calls.len() - std::mem::take(&mut self.followers));
    }

    /// `None` asks for another pass in a new transaction. The first pass spares the savepoints, which double the
    /// round trips; after a failure, each record has one.
    pub async fn pass(&mut self, tx: &mut Tx) -> store::Result<Option<Vec<JudgedAnswer>>> {
        let end = *self.started.get_or_insert_with(Instant::now) + TURN;
        let with_savepoints = self.failed_at.is_some();
        tx.limit_each_statement(self.limit, TURN).await?;
        if self.calls.len() > 1 {
            tx.expect_repeats();
        }
        self.ran.clear();
        let mut answers = PassAnswers::default();
        // What the calls gave that have been made ahead of their turn.
        let mut pipelined = VecDeque::new();
        for at in 0..self.calls.len() {
            if self.must_wait(at, &answers) || (pipelined.is_empty() && self.stops_before(at, &answers, end)) {
                break;
            }
            if at == 1 && self.suits_a_pipeline() {
                let Some(changed) = self.pipeline(tx, end).await? else { return Ok(None) };
                pipelined = changed.into();
            }
            let Some(answer) = self.answer(tx, at, pipelined.pop_front(), with_savepoints).await? else {
                return Ok(None);
            };
            answers.push(answer);
        }
        // Left to the commit, a deferred constraint would seem to be a failure of ours.
        match tx.perform(DbCommand::CheckDeferred).await {
            Err(error) if error.is_the_statements() && !with_savepoints => {
                self.failed_at = Some(0);
                return Ok(None);
            }
            checked => checked?,
        }
        tx.lift_limit().await?;
        Ok(Some(answers.all))
    }

    /// A pass that is full still goes as far as the furthest failure.
    fn stops_before(&self, at: usize, answers: &PassAnswers, end: Instant) -> bool {
        at > self.failed_at.unwrap_or(0) && (answers.weight > MAX_RESULTS_WEIGHT || Instant::now() > end)
    }

    fn must_wait(&self, at: usize, answers: &PassAnswers) -> bool {
        answers.has_failure && at >= self.calls.len() - self.followers
    }

    /// Makes the calls after the first, or some of them. `None` asks for another pass.
    async fn pipeline(&mut self, tx: &mut Tx, end: Instant) -> store::Result<Option<Vec<Returned>>> {
        let calls = self.calls[1..].iter().map(|(_, values)| values.as_slice()).collect();
        let gives_rows = self.ran.iter().any(|(_, returned)| returned.first.is_some());
        let changed = tx.pipeline(&Pipeline { statements: &self.statements, calls, gives_rows, end }).await?;
        if changed.is_none() {
            self.may_pipeline = false;
            self.started = None;
        }
        Ok(changed)
    }

    /// Makes one call, unless its answer is known or it was `pipelined`. `None` if it failed and cannot be undone alone.
    async fn answer(
        &mut self,
        tx: &mut Tx,
        at: usize,
        pipelined: Option<Returned>,
        with_savepoint: bool,
    ) -> store::Result<Option<JudgedAnswer>> {
        let (input, values) = &self.calls[at];
        if let Some(answer) = self.known.get(&input.id) {
            return Ok(Some(answer.clone()));
        }
        if with_savepoint {
            tx.savepoint().await?;
        }
        let called = match pipelined {
            Some(returned) => Ok(returned),
            None => self.call(tx, values, with_savepoint).await,
        };
        let failed = match called {
            Ok(returned) => match self.judged(*input, &returned) {
                failed @ JudgedAnswer { outcome: Outcome::Failed(_), .. } => failed,
                answer => {
                    self.ran.push((input.id, returned));
                    return Ok(Some(answer));
                }
            },
            Err(error) if error.is_timeout() => {
                let message = format!("the statement was ended after {}", format_duration(self.limit));
                Failure::new("sql-timeout", message).into()
            }
            Err(error) if !error.is_the_statements() => return Err(error),
            Err(error) => Failure::new("sql-error", error).into(),
        };
        // Some errors make SQLite roll the whole transaction back.
        let is_undone = with_savepoint && tx.rollback_to_savepoint().await.is_ok();
        // A pooler that has lost its server may have answered in its place.
        if !is_undone
            && let Err(error) = tx.script("SELECT 1").await
            && error.is_outage()
        {
            return Err(error);
        }
        self.known.insert(input.id, failed.clone());
        self.failed_at = self.failed_at.max(Some(at));
        Ok(is_undone.then_some(failed))
    }

    fn suits_a_pipeline(&self) -> bool {
        self.may_pipeline
            && self.statements.iter().all(|(text, _)| counts_rows(text))
            && self.failed_at.is_none()
            && self.known.is_empty()
            && self.calls.len() >= MIN_PIPELINE
    }

    async fn call(&self, tx: &mut Tx, values: &[Value], checks_deferred: bool) -> store::Result<Returned> {
        let mut all = Returned::default();
        for (text, described) in &self.statements {
            let statement = tx.bind(text, described, values).await?;
            let Returned { touched, first } = tx.run_user_sql(statement).await?;
            all = Returned { touched: all.touched || touched || !counts_rows(text), first: all.first.or(first) };
        }
        if checks_deferred {
            tx.perform(DbCommand::CheckDeferred).await?;
        }
        Ok(all)
    }

    fn judged(&self, input: HandlerInput, returned: &Returned) -> JudgedAnswer {
        let outcome = if returned.touched {
            Outcome::COMPLETED
        } else {
            Outcome::Skipped { note: Some("no row changed".into()) }
        };
        self.setting.judge(input, JudgedAnswer::new(outcome, returned.first.clone().unwrap_or_default()))
    }

    /// With the receipts, if there are any.
    pub async fn commit_in(&mut self, db: &Db, keeping: &Keeping) -> Result<Vec<JudgedAnswer>, BatchFault> {
        let present: HashMap<_, _> =
            keeping.expected.iter().filter_map(|expected| Some((expected.input, expected.ids.last()?))).collect();
        loop {
            let mut tx = db.write().await?;
            if let Some(book) = &keeping.book {
                self.recall(&mut tx, book, &keeping.expected).await?;
            }
            let mark = if keeping.is_lacking() { Some(tx.write_mark().await?) } else { None };
            let Some(answers) = self.pass(&mut tx).await? else { continue };
            if let Some(failure) = keeping.obstacle(&self.ran) {
                // What has changed nothing is safe to repeat, so it needs no receipt.
                if mark != Some(tx.write_mark().await?) {
                    return Err(BatchFault::NoReceipts(failure.clone()));
                }
            } else if let Some(book) = &keeping.book {
                let receipt = |(input, Returned { touched, first }): &(RecordId, Returned)| {
                    let id = *present.get(input)?;
                    Some((id.clone(), Receipt { changed: (*touched).into(), result: first.clone() }))
                };
                let receipts = Vec::from_iter(self.ran.iter().filter_map(receipt));
                if !book.write(&mut tx, &receipts).await? {
                    continue;
                }
                let confirmed = match self.setting.records.first() {
                    Some(record) => book.confirm_claim(&record.ticket).await,
                    None => book.confirm_running(&Vec::from_iter(receipts.into_iter().map(|(id, _)| id))).await,
                };
                confirmed.map_err(BatchFault::OwnDb)?;
            }
            tx.commit().await?;
            keeping.book.iter().for_each(ReceiptBook::note_use);
            return Ok(answers);
        }
    }

    /// Answers those that have a receipt, so that they are not run.
    async fn recall(&mut self, tx: &mut Tx, book: &ReceiptBook, expected: &[ExpectedReceipts]) -> store::Result<()> {
        let ids = Vec::from_iter(expected.iter().flat_map(|expected| &expected.ids).cloned());
        let found = book.find(tx, &ids).await?;
        for ExpectedReceipts { input, ids } in expected.iter().filter(|_| !found.is_empty()) {
            let Some((input, _)) = self.calls.iter().find(|(call, _)| call.id == *input) else { continue };
            let answer = match ids.last().and_then(|id| found.get(id)) {
                Some(Receipt { changed, result }) => {
                    let first = result.clone().filter(|result| !result.is_null());
                    self.judged(*input, &Returned { touched: *changed != 0, first })
                }
                None if ids.iter().filter_map(|id| found.get(id)).any(|receipt| receipt.changed != 0) => {
                    JudgedAnswer::new(Outcome::Investigate { note: Some(APPLIED_BEFORE_EDIT.into()) }, Value::Null)
                }
                None => continue,
            };
            self.known.insert(input.id, answer);
        }
        Ok(())
    }
}
