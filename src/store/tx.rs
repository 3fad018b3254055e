//! A transaction. Dropping one rolls it back.
//!
//! What is called from many places gives a boxed future, so that it is compiled once.

use std::time::{Duration, Instant};

use async_trait::async_trait;
use futures_util::future::BoxFuture;
use serde_json::Value;
use tokio::sync::mpsc::Sender;

use super::{
    Batch, Db, DbCommand, DbQuestion, DbRow, Described, FromRow, Lock, Pipeline, Result, Returned, Sealer, Signal, Sql,
    StoreError, Unsealer,
    driver::{DbSession, RowSink, TxMode, TxOptions, ignore},
    seal, sql,
};
use crate::model::Time;

pub struct Tx {
    db: Db,
    session: Box<dyn DbSession>,
    began: Instant,
    /// A statement is under way. If its future is dropped, no other can follow.
    is_running: bool,
    /// A statement failed. A server might answer a commit with success and keep nothing.
    aborted: bool,
    locks: Vec<(String, Lock)>,
    signals: Vec<Signal>,
    /// The last record id that it has drawn, on SQLite.
    pub(super) last_id: Option<i64>,
    pub(super) is_write: bool,
    /// Read at its first card number.
    pub(super) sealer: Option<Sealer>,
}

crate::model::proved_once!(Tx: Send + Sync { db, session, began, is_running, aborted, locks, signals, last_id, is_write, sealer });

impl Db {
    /// One consistent view. Hold it briefly: an open reader keeps SQLite's WAL from being reused.
    pub fn read(&self) -> BoxFuture<'_, Result<Tx>> {
        self.begin(TxMode::Read, self.options)
    }

    /// For a long result whose rows may be large.
    pub fn read_ahead(&self, rows: usize) -> BoxFuture<'_, Result<Tx>> {
        self.begin(TxMode::LongRead(rows), self.options)
    }

    /// On SQLite this is the only writer, so hold it across no network call, and never begin a second inside it.
    pub fn write(&self) -> BoxFuture<'_, Result<Tx>> {
        self.begin(TxMode::Write, self.options)
    }

    /// One statement in a transaction of its own. Gives the number of rows changed.
    pub async fn execute(&self, sql: Sql) -> Result<usize> {
        let mut tx = self.write().await?;
        let changed = tx.execute(sql).await?;
        tx.commit().await.map(|()| changed)
    }

    /// A write that waits only so long for a lock.
    pub fn write_within(&self, wait: Duration) -> BoxFuture<'_, Result<Tx>> {
        self.begin(TxMode::Write, TxOptions { lock_wait: Some(wait), ..self.options })
    }

    /// See [`TxMode::Load`].
    pub fn load(&self, timeout: Duration) -> BoxFuture<'_, Result<Tx>> {
        self.begin(TxMode::Load, TxOptions { timeout, ..self.options })
    }

    fn begin(&self, mode: TxMode, options: TxOptions) -> BoxFuture<'_, Result<Tx>> {
        Box::pin(async move {
            let session = self.driver().begin(mode, options).await?;
            let is_write = mode == TxMode::Write;
            let lock = options.shared_lock.filter(|_| is_write).map(|name| (name.into(), Lock::Shared));
            Ok(Tx {
                db: self.clone(),
                session,
                began: Instant::now(),
                is_running: false,
                aborted: false,
                locks: Vec::from_iter(lock),
                signals: Vec::new(),
                last_id: None,
                is_write,
                sealer: None,
            })
        })
    }
}

impl Tx {
    pub fn db(&self) -> &Db {
        &self.db
    }

    pub fn now(&self) -> Time {
        self.db.now()
    }

    pub(super) fn age(&self) -> Duration {
        self.began.elapsed()
    }

    async fn sealed(&mut self, mut sql: Sql) -> Result<Sql> {
        for text in sql.texts_to_seal() {
            let secrets = seal::secrets(text);
            if !secrets.is_empty() && self.sealer.is_none() {
                self.sealer().await?;
            }
            *text = match &self.sealer {
                Some(sealer) if !secrets.is_empty() => sealer.seal_at(text, &secrets)?.into_owned(),
                _ if seal::has_mark(text) => seal::escaped(text).into_owned(),
                _ => continue,
            };
        }
        Ok(sql)
    }

    fn opener(&self, sql: &Sql) -> Option<Unsealer> {
        sql.is_sealed()
            .then(|| Unsealer { file: self.db.key_file.clone(), is_lenient: !self.is_write && seal::is_watching() })
    }

    /// The only way to the driver.
    async fn guarded<'a, T>(
        &'a mut self,
        work: impl FnOnce(&'a mut dyn DbSession) -> BoxFuture<'a, Result<T>>,
    ) -> Result<T> {
        if std::mem::replace(&mut self.is_running, true) {
            return Err(StoreError::Aborted);
        }
        let result = work(&mut *self.session).await;
        self.is_running = false;
        self.aborted |= result.is_err();
        result
    }

    /// Statements without values, several if need be.
    pub fn script<'a>(&'a mut self, text: &'a str) -> BoxFuture<'a, Result<()>> {
        Box::pin(async move { self.execute_script(text).await.map(drop) })
    }

    /// The same, giving the number of rows changed.
    pub async fn execute_script(&mut self, text: &str) -> Result<i64> {
        Ok(self.guarded(|session| session.script(text)).await?.total().cast_signed())
    }

    fn run<'a>(&'a mut self, sql: Sql, rows: &'a mut dyn RowSink) -> BoxFuture<'a, Result<usize>> {
        Box::pin(async move {
            if sql.is_vacuous() {
                return Ok(0);
            }
            let sql = self.sealed(sql).await?;
            Ok(self.guarded(|session| session.run(sql, rows)).await?.total() as usize)
        })
    }

    /// Gives the number of rows changed.
    pub fn execute(&mut self, sql: Sql) -> BoxFuture<'_, Result<usize>> {
        Box::pin(async move { self.run(sql, &mut ignore).await })
    }

    pub async fn all<T: FromRow>(&mut self, sql: Sql) -> Result<Vec<T>> {
        let mut found = Vec::new();
        self.each_row(sql, &mut |mut row| T::from_row(&mut row).map(|value| found.push(value))).await?;
        Ok(found)
    }

    /// For a result that is too long to hold.
    pub async fn for_each<T: FromRow>(&mut self, sql: Sql, mut take: impl FnMut(T) + Send) -> Result<()> {
        self.each_row(sql, &mut |mut row| T::from_row(&mut row).map(&mut take)).await
    }

    pub(super) fn each_row<'a>(
        &'a mut self,
        sql: Sql,
        take: &'a mut (dyn FnMut(DbRow) -> Result<()> + Send),
    ) -> BoxFuture<'a, Result<()>> {
        Box::pin(async move {
            let opener = self.opener(&sql);
            self.run(sql, &mut |row: DbRow| take(row.opened_by(opener.as_ref()))).await.map(drop)
        })
    }

    pub async fn optional<T: FromRow>(&mut self, sql: Sql) -> Result<Option<T>> {
        Ok(self.all(sql).await?.into_iter().next())
    }

    pub async fn one<T: FromRow>(&mut self, sql: Sql) -> Result<T> {
        self.optional(sql).await?.ok_or_else(|| StoreError::Unexpected("no row where one should be".into()))
    }

    pub async fn exists(&mut self, sql: Sql) -> Result<bool> {
        Ok(self.optional::<i64>(sql).await?.is_some())
    }

    /// Sends the rows of a long result on, `size` at a time, as fast as they are taken. It ends early if nobody listens.
    pub async fn stream<T: FromRow>(&mut self, sql: Sql, size: usize, to: Sender<Vec<T>>) -> Result<()> {
        let mut chunks = RowChunks { chunk: Vec::new(), size, to, opener: self.opener(&sql) };
        self.run(sql, &mut chunks).await?;
        if !chunks.chunk.is_empty() {
            chunks.to.send(chunks.chunk).await.ok();
        }
        Ok(())
    }

    pub async fn perform(&mut self, command: DbCommand<'_>) -> Result<()> {
        let Some(sql) = self.db.driver().command(command) else { return Ok(()) };
        match sql.as_script() {
            Some(text) => self.script(text).await,
            None => self.execute(sql.verbatim()).await.map(drop),
        }
    }

    pub async fn ask(&mut self, question: DbQuestion<'_>) -> Result<bool> {
        let Some(select) = self.db.driver().question(question) else { return Ok(false) };
        self.exists(select.verbatim()).await
    }

    pub async fn bind(&mut self, text: &str, described: &Described, values: &[Value]) -> Result<Sql> {
        self.guarded(|session| session.bind(text, described, values)).await
    }

    pub async fn run_user_sql(&mut self, statement: Sql) -> Result<Returned> {
        self.guarded(|session| session.run_user_sql(statement)).await
    }

    /// See [`DbSession::pipeline`].
    pub async fn pipeline(&mut self, pipeline: &Pipeline<'_>) -> Result<Option<Vec<Returned>>> {
        self.guarded(|session| session.pipeline(pipeline)).await
    }

    /// See [`DbSession::append`].
    pub async fn append(&mut self, staging: &str, columns: &str, batch: &Batch, first: i64) -> Result<()> {
        self.guarded(|session| session.append(staging, columns, batch, first)).await
    }

    /// See [`DbSession::native_upsert`].
    pub async fn native_upsert(&mut self, insert: &str, key: &str, changing: &[String]) -> Result<Option<String>> {
        self.guarded(|session| session.native_upsert(insert, key, changing)).await
    }

    /// A number that changes when the transaction first writes.
    pub async fn write_mark(&mut self) -> Result<i64> {
        self.one(sql!(self.db.spec().select_write_mark)).await
    }

    /// Holds a named lock until the transaction ends. A database's only writer already excludes everyone.
    pub fn lock<'a>(&'a mut self, name: &'a str, mode: Lock) -> BoxFuture<'a, Result<()>> {
        Box::pin(async move {
            let is_held = self.locks.iter().any(|(held, as_mode)| held == name && *as_mode >= mode);
            if !is_held && !self.db.spec().has_one_writer {
                self.perform(DbCommand::Lock(name, mode)).await?;
                self.locks.push((name.to_owned(), mode));
            }
            Ok(())
        })
    }

    /// For statements that scan, or that a user wrote: the database plans as it likes, and has until `limit` from now.
    pub fn limit_statements(&mut self, limit: Duration) -> BoxFuture<'_, Result<()>> {
        self.limit_each_statement(limit, Duration::ZERO)
    }

    /// The same for statements that start within `spread` from now.
    pub fn limit_each_statement(&mut self, limit: Duration, spread: Duration) -> BoxFuture<'_, Result<()>> {
        Box::pin(self.guarded(move |session| session.limit_statements(limit, spread)))
    }

    /// Undoes [`Tx::limit_statements`], before our own statements go on in the same transaction.
    pub fn lift_limit(&mut self) -> BoxFuture<'_, Result<()>> {
        Box::pin(self.guarded(|session| session.lift_limit()))
    }

    /// See [`DbSession::expect_repeats`].
    pub fn expect_repeats(&mut self) {
        self.session.expect_repeats();
    }

    pub async fn savepoint(&mut self) -> Result<()> {
        self.script("SAVEPOINT batchq").await
    }

    /// Undoes what followed the last savepoint, a failed statement included.
    pub async fn rollback_to_savepoint(&mut self) -> Result<()> {
        self.undo("ROLLBACK TO SAVEPOINT batchq").await
    }

    /// Ends the last savepoint. Keeps what was done since; or, if a row was at fault, undoes it and says why.
    pub async fn end_attempt<T>(&mut self, outcome: Result<T>) -> Result<std::result::Result<T, String>> {
        match outcome {
            Ok(done) => self.script("RELEASE SAVEPOINT batchq").await.map(|()| Ok(done)),
            Err(error) if error.is_a_rows() => {
                match self.undo("ROLLBACK TO SAVEPOINT batchq; RELEASE SAVEPOINT batchq").await {
                    Ok(()) => Ok(Err(error.to_string())),
                    Err(lost) => Err(if lost.is_outage() { lost } else { error }),
                }
            }
            Err(error) => Err(error),
        }
    }

    async fn undo(&mut self, rollback: &str) -> Result<()> {
        self.script(rollback).await?;
        self.aborted = false;
        self.locks.clear();
        self.sealer = None;
        Ok(())
    }

    /// Tells every node, once this transaction has committed.
    pub fn signal(&mut self, signal: Signal) {
        if !self.signals.contains(&signal) {
            self.signals.push(signal);
        }
    }

    pub fn commit(mut self) -> BoxFuture<'static, Result<()>> {
        Box::pin(async move {
            if self.aborted {
                return Err(StoreError::Aborted);
            }
            let signals = std::mem::take(&mut self.signals);
            self.guarded(|session| session.end("COMMIT", &signals)).await?;
            self.last_id.inspect(|id| self.db.note_last_id(*id));
            signals.into_iter().for_each(|signal| self.db.signal_here(signal));
            Ok(())
        })
    }

    /// For one of a long run of transactions. SQLite has no queue for its lock: others must find it free.
    pub async fn commit_and_give_way(self) -> Result<()> {
        let has_one_writer = self.db.spec().has_one_writer;
        let began = self.began;
        self.commit().await?;
        if has_one_writer && !crate::sandbox::is_on() {
            tokio::time::sleep(began.elapsed().min(Duration::from_millis(10))).await;
        }
        Ok(())
    }

    /// Unlike dropping it, this returns only when its locks are gone.
    pub async fn roll_back(mut self) -> Result<()> {
        self.guarded(|session| session.end("ROLLBACK", &[])).await
    }
}

struct RowChunks<T> {
    chunk: Vec<T>,
    size: usize,
    to: Sender<Vec<T>>,
    opener: Option<Unsealer>,
}

#[async_trait]
impl<T: FromRow> RowSink for RowChunks<T> {
    async fn take(&mut self, row: DbRow) -> Result<bool> {
        self.chunk.push(T::from_row(&mut row.opened_by(self.opener.as_ref()))?);
        Ok(self.chunk.len() < self.size || self.to.send(std::mem::take(&mut self.chunk)).await.is_ok())
    }
}
