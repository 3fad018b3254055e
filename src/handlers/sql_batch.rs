//! Running a handler's statements for many records in one transaction, so that each record's failure is its own.

use std::{
    collections::{BTreeMap, HashMap, VecDeque},
    time::{Duration, Instant},
};

use humantime::format_duration;
use serde_json::Value;

use super::{
    input::Input,
    judge::{Answer, Judge},
    sql_receipts::{Expected, Keeping},
};
use crate::{
    engine::{Claimed, Failure, Outcome},
    model::{JsonSize, RecordId},
    outside::{Book, Receipt},
    store::{self, Db, Described, Dialect, Returned, Rush, StoreError, Tx},
};

/// A transaction starts no more statements after this long, so that others get their turn at the locks.
const TURN: Duration = Duration::from_millis(200);

/// Nor once its results weigh this much.
const MAX_RESULTS_WEIGHT: usize = 4 << 20;

/// For fewer calls than this, a [`Rush`] spares no round trips.
const LEAST_RUSH: usize = 24;

const APPLIED_BEFORE_EDIT: &str = "its statement had taken effect with the payload from before the edit; \
                                   a retry runs it again with the edited one";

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
pub enum Fault {
    Ours(anyhow::Error),
    Theirs(StoreError),
    /// It had written, and could keep no receipt of that.
    NoReceipts(Failure),
}

impl From<StoreError> for Fault {
    fn from(error: StoreError) -> Self {
        Self::Theirs(error)
    }
}

pub struct Batch<'a> {
    statements: Vec<(&'a str, Described)>,
    calls: Vec<(Input<'a>, Vec<Value>)>,
    /// So many of the last calls wait behind earlier ones, so they run only while nothing has failed.
    pub followers: usize,
    judge: Judge<'a>,
    limit: Duration,
    /// The records that are not to be run: they have failed, or have a receipt.
    known: BTreeMap<RecordId, Answer>,
    /// What the others did in the latest pass.
    ran: Vec<(RecordId, Returned)>,
    /// The position of the furthest failure.
    failed_at: Option<usize>,
    started: Option<Instant>,
    may_rush: bool,
}

impl<'a> Batch<'a> {
    pub fn new(statements: Vec<(&'a str, Described)>, judge: Judge<'a>, limit: Duration) -> Self {
        let (calls, followers, known, ran, failed_at, started) = Default::default();
        Self { statements, calls, followers, judge, limit, known, ran, failed_at, started, may_rush: true }
    }

    pub fn add(&mut self, input: Input<'a>, values: Result<Vec<Value>, Failure>) {
        let values = values.map_err(|failure| self.known.insert(input.id, failure.into()));
        self.calls.push((input, values.unwrap_or_default()));
    }

    pub fn leave_followers(&mut self) {
        self.calls.truncate(self.calls.len() - std::mem::take(&mut self.followers));
    }

    /// `None` asks for another pass in a new transaction. The first pass spares the savepoints, which double the
    /// round trips; after a failure, each record has one.
    pub async fn pass(&mut self, tx: &mut Tx) -> store::Result<Option<Vec<Answer>>> {
        let (started, careful) = (*self.started.get_or_insert_with(Instant::now), self.failed_at.is_some());
        let sqlite = tx.db().dialect() == Dialect::Sqlite;
        // SQLite's limit is for all of the statements together.
        let limit = if sqlite { self.limit + TURN } else { self.limit };
        tx.limit_statements(limit).await?;
        if self.calls.len() > 1 {
            tx.expect_repeats();
        }
        let (mut answers, mut has_failed, mut rushed) = (Vec::<Answer>::new(), false, VecDeque::new());
        let mut weight = 0;
        self.ran.clear();
        for (at, (input, values)) in self.calls.iter().enumerate() {
            has_failed |= answers.last().is_some_and(|answer| matches!(answer.outcome, Outcome::Failed(_)));
            let must_wait = has_failed && at >= self.calls.len() - self.followers;
            weight += answers.last().map_or(0, |answer| JsonSize::weight_of(&answer.result));
            let is_full = weight > MAX_RESULTS_WEIGHT || started.elapsed() > TURN;
            let is_late = rushed.is_empty() && at > self.failed_at.unwrap_or(0) && is_full;
            if must_wait || is_late {
                break;
            }
            if at == 1 && self.suits_a_rush() {
                let calls = self.calls[at..].iter().map(|(_, values)| values.as_slice()).collect();
                let rush = Rush { statements: &self.statements, calls, end: started + TURN, limit };
                let Some(changed) = rush.run(tx).await? else {
                    (self.may_rush, self.started) = (false, None);
                    return Ok(None);
                };
                rushed = changed.into();
            }
            if let Some(answer) = self.known.get(&input.id) {
                answers.push(answer.clone());
                continue;
            }
            if careful {
                tx.savepoint().await?;
            }
            let called = match rushed.pop_front() {
                Some(touched) => Ok(Returned { touched, first: None }),
                None => self.call(tx, values, careful).await,
            };
            let failed = match called {
                Ok(returned) => match self.judged(*input, &returned) {
                    failed @ Answer { outcome: Outcome::Failed(_), .. } => failed,
                    answer => {
                        answers.push(answer);
                        self.ran.push((input.id, returned));
                        continue;
                    }
                },
                Err(error) if error.is_timeout() => Failure::new(
                    "sql-timeout",
                    format!("the statement was ended after {}", format_duration(self.limit)),
                )
                .into(),
                // On SQLite, this is how the driver refuses a parameter such as :name.
                Err(error @ StoreError::Driver(sqlx::Error::Protocol(_))) if sqlite => {
                    Failure::new("sql-error", error).into()
                }
                Err(error) if !error.is_the_statements() => return Err(error),
                Err(error) => Failure::new("sql-error", error).into(),
            };
            // Some errors make SQLite roll the whole transaction back.
            let goes_on = careful && tx.rollback_to_savepoint().await.is_ok();
            if !goes_on && !sqlite {
                // A pooler that has lost its server may have answered in its place.
                tx.script("SELECT").await.err().filter(StoreError::is_outage).map_or(Ok(()), Err)?;
            }
            self.known.insert(input.id, failed.clone());
            self.failed_at = self.failed_at.max(Some(at));
            if !goes_on {
                return Ok(None);
            }
            answers.push(failed);
        }
        match tx.check_deferred().await {
            Err(error) if error.is_the_statements() && !careful => {
                self.failed_at = Some(0);
                return Ok(None);
            }
            checked => checked?,
        }
        tx.lift_limit().await?;
        Ok(Some(answers))
    }

    /// The first call has shown whether the statements give rows.
    fn suits_a_rush(&self) -> bool {
        let only_change = self.ran.iter().all(|(_, returned)| returned.first.is_none())
            && self.statements.iter().all(|(text, _)| counts_rows(text));
        self.may_rush
            && only_change
            && self.failed_at.is_none()
            && self.known.is_empty()
            && self.calls.len() >= LEAST_RUSH
    }

    async fn call(&self, tx: &mut Tx, values: &[Value], careful: bool) -> store::Result<Returned> {
        let mut all = Returned::default();
        for (text, described) in &self.statements {
            let statement = tx.bind(text, described, values).await?;
            let Returned { touched, first } = tx.run_theirs(statement).await?;
            all = Returned { touched: all.touched || touched || !counts_rows(text), first: all.first.or(first) };
        }
        if careful {
            tx.check_deferred().await?;
        }
        Ok(all)
    }

    fn judged(&self, input: Input, returned: &Returned) -> Answer {
        let outcome = if returned.touched {
            Outcome::COMPLETED
        } else {
            Outcome::Skipped { note: Some("no row changed".into()) }
        };
        self.judge.judge(input, Answer::new(outcome, returned.first.clone().unwrap_or_default()))
    }

    /// With the receipts, if there are any. `records` is empty for a flow's calls.
    pub async fn commit_in(&mut self, db: &Db, keeping: &Keeping, records: &[Claimed]) -> Result<Vec<Answer>, Fault> {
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
                    return Err(Fault::NoReceipts(failure.clone()));
                }
            } else if let Some(book) = &keeping.book {
                let receipt = |(input, Returned { touched, first }): &(RecordId, Returned)| {
                    Some((
                        (*present.get(input)?).clone(),
                        Receipt { changed: (*touched).into(), result: first.clone() },
                    ))
                };
                let receipts = Vec::from_iter(self.ran.iter().filter_map(receipt));
                if !book.write(&mut tx, &receipts).await? {
                    continue;
                }
                let confirmed = match records.is_empty() {
                    true => book.confirm_running(&Vec::from_iter(receipts.into_iter().map(|(id, _)| id))).await,
                    false => book.confirm_claim(records).await,
                };
                confirmed.map_err(Fault::Ours)?;
            }
            tx.commit().await?;
            keeping.book.iter().for_each(Book::note_use);
            return Ok(answers);
        }
    }

    /// Answers those that have a receipt, so that they are not run.
    async fn recall(&mut self, tx: &mut Tx, book: &Book, expected: &[Expected]) -> store::Result<()> {
        let ids = Vec::from_iter(expected.iter().flat_map(|expected| &expected.ids).cloned());
        let found = book.find(tx, &ids).await?;
        for Expected { input, ids } in expected.iter().filter(|_| !found.is_empty()) {
            let Some((input, _)) = self.calls.iter().find(|(call, _)| call.id == *input) else { continue };
            let answer = match ids.last().and_then(|id| found.get(id)) {
                Some(Receipt { changed, result }) => {
                    let first = result.clone().filter(|result| !result.is_null());
                    self.judged(*input, &Returned { touched: *changed != 0, first })
                }
                None if ids.iter().filter_map(|id| found.get(id)).any(|receipt| receipt.changed != 0) => {
                    Answer::new(Outcome::Investigate { note: Some(APPLIED_BEFORE_EDIT.into()) }, Value::Null)
                }
                None => continue,
            };
            self.known.insert(input.id, answer);
        }
        Ok(())
    }
}
