//! A transaction. Dropping one rolls it back.
//!
//! What reaches the driver gives a boxed future. Otherwise the compiler proves the driver's whole future `Send` again
//! at every caller, which takes minutes.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::{Duration, Instant},
};

use futures_util::{TryStreamExt, future::BoxFuture};
use sqlx::{AssertSqlSafe, Connection as _, Either, Executor, Sqlite, pool::PoolConnection};

use super::{Db, FromRow, Opener, Result, Row, Sealer, Signal, Sql, StoreError, Watch, postgres::Pooled, seal};
use crate::model::Time;

/// Writers share this, and a rotation takes it in order to change the key that seals a number.
pub(super) const KEY_LOCK: &str = "key";

pub enum Connection {
    Sqlite(PoolConnection<Sqlite>),
    Postgres(Pooled),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Lock {
    Shared,
    Exclusive,
}

pub struct Tx {
    db: Db,
    /// `None` once the transaction has ended.
    connection: Option<Connection>,
    began: Instant,
    patience: Duration,
    /// While statements may take long, on PostgreSQL.
    watch: Option<Arc<Watch>>,
    /// A statement is under way or the link has failed, so the connection cannot be used again.
    unsound: bool,
    /// A statement failed. PostgreSQL would answer a commit with success and keep nothing.
    aborted: bool,
    /// Statements are prepared once and kept until the transaction ends.
    repeating: bool,
    /// Set to interrupt SQLite, where dropping a future does not stop its statement.
    interrupt: Option<Arc<AtomicBool>>,
    pub(super) locks: Vec<(String, Lock)>,
    signals: Vec<Signal>,
    /// The last record id that it has drawn, on SQLite.
    pub(super) last_id: Option<i64>,
    pub(super) is_write: bool,
    /// Read at its first card number.
    pub(super) sealer: Option<Sealer>,
}

crate::model::proved_once!(Tx: Send {
    db, connection, began, patience, watch, unsound, aborted, repeating, interrupt, locks, signals, last_id, is_write,
    sealer,
});

/// Runs `$body` with `$query` built for whichever database `$connection` leads to.
macro_rules! run {
    ($tx:ident, $sql:ident, |$query:ident, $connection:ident| $body:expr) => {{
        let $sql = $tx.sealed($sql).await?;
        let (repeating, is_plain) = ($tx.repeating, $tx.watch.is_none() && !$tx.db.theirs);
        $tx.guarded(async |connection| match connection {
            Connection::Sqlite($connection) => {
                let (text, arguments) = $sql.for_sqlite()?;
                let ($query, $connection) = (sqlx::query_with(AssertSqlSafe(text), arguments), &mut **$connection);
                $body
            }
            Connection::Postgres($connection) => {
                let is_kept = is_plain && $connection.is_direct && $sql.is_about_our_tables();
                let (text, arguments) = $sql.for_postgres(is_kept)?;
                let $query = sqlx::query_with(AssertSqlSafe(text), arguments).persistent(repeating || is_kept);
                let $connection = &mut $connection.driver;
                $body
            }
        })
        .await
    }};
}

pub(super) fn statement_timeout(limit: Duration) -> String {
    format!("SET LOCAL statement_timeout = {}", limit.as_millis().clamp(1, i32::MAX.unsigned_abs().into()))
}

/// The name is sent as a number, so that the statement takes one round trip and no parameter.
pub(super) fn lock_statement(name: &str, mode: Lock) -> String {
    let function = if mode == Lock::Shared { "pg_advisory_xact_lock_shared" } else { "pg_advisory_xact_lock" };
    let digest = <sha2::Sha256 as sha2::Digest>::digest(name);
    let key = digest.iter().take(7).fold(0_i64, |key, byte| key << 8 | i64::from(*byte));
    format!("SELECT {function}({key})")
}

impl Tx {
    pub(super) async fn begin(db: &Db, connection: Connection, begin: &str) -> Result<Self> {
        let mut tx = Self {
            db: db.clone(),
            connection: Some(connection),
            began: Instant::now(),
            patience: db.patience,
            watch: None,
            unsound: false,
            aborted: false,
            repeating: false,
            interrupt: None,
            locks: Vec::new(),
            signals: Vec::new(),
            last_id: None,
            is_write: false,
            sealer: None,
        };
        // Short waits, often renewed, catch the brief gaps between another process's writes.
        loop {
            match tx.script(begin).await {
                Err(error) if error.is_busy() && tx.began.elapsed() < tx.patience => tx.aborted = false,
                Err(error) if error.is_busy() => return Err(StoreError::Locked(tx.began.elapsed())),
                other => return other.map(|()| tx),
            }
        }
    }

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

    fn opener(&self, sql: &Sql) -> Option<Opener> {
        sql.is_sealed()
            .then(|| Opener { file: self.db.key_file.clone(), is_lenient: !self.is_write && seal::is_watching() })
    }

    /// Runs `work` on the driver's own connection, for what only one database can do, such as COPY.
    pub async fn guarded<T>(&mut self, work: impl AsyncFnOnce(&mut Connection) -> Result<T>) -> Result<T> {
        let connection = self.connection.as_mut().filter(|_| !self.unsound).ok_or(StoreError::Aborted)?;
        self.unsound = true;
        let result = match connection {
            Connection::Sqlite(_) => work(connection).await,
            Connection::Postgres(_) => {
                let watched = async {
                    match &self.watch {
                        Some(watch) => watch.over(work(connection)).await,
                        None => work(connection).await,
                    }
                };
                tokio::time::timeout(self.patience, watched).await.unwrap_or(Err(StoreError::Silent(self.patience)))
            }
        };
        self.unsound = !self.is_sqlite() && result.as_ref().is_err_and(StoreError::spoils_connection);
        self.aborted |= result.is_err();
        result
    }

    /// Statements without values, several if need be.
    pub fn script<'a>(&'a mut self, text: &'a str) -> BoxFuture<'a, Result<()>> {
        Box::pin(async move {
            let script = sqlx::raw_sql(AssertSqlSafe(text.to_owned()));
            self.guarded(async |connection| match connection {
                Connection::Sqlite(connection) => Ok(script.execute(&mut **connection).await.map(drop)?),
                Connection::Postgres(connection) => Ok(script.execute(&mut connection.driver).await.map(drop)?),
            })
            .await
        })
    }

    /// Gives the number of rows changed.
    pub fn execute(&mut self, sql: Sql) -> BoxFuture<'_, Result<usize>> {
        Box::pin(async move {
            if sql.is_vacuous() {
                return Ok(0);
            }
            run!(self, sql, |query, connection| Ok(query.execute(connection).await?.rows_affected() as usize))
        })
    }

    /// Runs a user's statement. Says whether it changed or gave a row, and gives the first. On SQLite, what its triggers
    /// change counts.
    pub(super) fn first_row(&mut self, mut sql: Sql) -> BoxFuture<'_, Result<(bool, Option<Row>)>> {
        Box::pin(async move {
            let is_sqlite = self.is_sqlite();
            if is_sqlite {
                sql.surround("SELECT total_changes();", "\n; SELECT total_changes()");
            }
            // The first two rows and the last.
            let (mut rows, mut changed) = (Vec::new(), 0);
            run!(self, sql, |query, connection| {
                let mut steps = connection.fetch_many(query);
                while let Some(step) = steps.try_next().await? {
                    match step {
                        Either::Left(done) => changed += done.rows_affected(),
                        Either::Right(row) => {
                            rows.truncate(2);
                            rows.push(Row::from(row));
                        }
                    }
                }
                Ok(())
            })?;
            if is_sqlite && let [before, .., after] = &mut rows[..] {
                changed = after.take::<i64>()?.abs_diff(before.take()?);
                rows.pop();
                rows.remove(0);
            }
            Ok((changed > 0 || !rows.is_empty(), rows.into_iter().next()))
        })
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
        take: &'a mut (dyn FnMut(Row) -> Result<()> + Send),
    ) -> BoxFuture<'a, Result<()>> {
        Box::pin(async move {
            if sql.is_vacuous() {
                return Ok(());
            }
            let opener = self.opener(&sql);
            run!(self, sql, |query, connection| {
                let mut rows = query.fetch(connection);
                while let Some(row) = rows.try_next().await? {
                    take(Row::from(row).opened_by(opener.as_ref()))?;
                }
                Ok(())
            })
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
    pub async fn stream<T: FromRow>(
        &mut self,
        sql: Sql,
        size: usize,
        to: tokio::sync::mpsc::Sender<Vec<T>>,
    ) -> Result<()> {
        let watch = self.watch.clone();
        let opener = self.opener(&sql);
        run!(self, sql, |query, connection| {
            let mut chunks = query.fetch(connection).try_chunks(size);
            while let Some(chunk) = chunks.try_next().await.map_err(|error| error.1)? {
                watch.iter().for_each(|watch| watch.hear());
                let chunk = chunk.into_iter().map(|row| T::from_row(&mut Row::from(row).opened_by(opener.as_ref())));
                let chunk = chunk.collect::<Result<_>>()?;
                if to.send(chunk).await.is_err() {
                    break;
                }
            }
            Ok(())
        })
    }

    /// Holds a named lock until the transaction ends. SQLite's one writer already excludes everyone.
    pub fn lock<'a>(&'a mut self, name: &'a str, mode: Lock) -> BoxFuture<'a, Result<()>> {
        Box::pin(async move {
            if self.is_sqlite() || self.locks.iter().any(|(held, as_mode)| held == name && *as_mode >= mode) {
                return Ok(());
            }
            self.script(&lock_statement(name, mode)).await?;
            self.locks.push((name.to_owned(), mode));
            Ok(())
        })
    }

    /// For statements that scan, or that a user wrote: the database plans as it likes, and has until `limit` from now.
    pub fn limit_statements(&mut self, limit: Duration) -> BoxFuture<'_, Result<()>> {
        Box::pin(async move {
            if !self.is_sqlite() {
                let planner =
                    ["enable_seqscan", "enable_bitmapscan", "enable_hashjoin", "enable_mergejoin", "plan_cache_mode"];
                let reset: String = planner.iter().map(|setting| format!("SET LOCAL {setting} TO DEFAULT;")).collect();
                let script = format!("{reset} {}", statement_timeout(limit));
                let patience = self.db.patience;
                let watch = self.guarded(async |connection| match connection {
                    Connection::Postgres(connection) => {
                        let options = connection.options.clone();
                        Watch::after(&script, &mut connection.driver, options, patience).await.map(Some)
                    }
                    Connection::Sqlite(_) => Ok(None),
                });
                (self.watch, self.patience) = (watch.await?.map(Arc::new), limit + patience);
                return Ok(());
            }
            let (interrupt, deadline) = (Arc::new(AtomicBool::new(false)), Instant::now() + limit);
            self.interrupt = Some(interrupt.clone());
            self.set_progress_handler(Some(move || !interrupt.load(Ordering::Relaxed) && Instant::now() < deadline))
                .await
        })
    }

    /// Undoes [`Tx::limit_statements`], before our own statements go on in the same transaction.
    pub fn lift_limit(&mut self) -> BoxFuture<'_, Result<()>> {
        Box::pin(async move {
            (self.watch, self.patience) = (None, self.db.patience);
            if !self.is_sqlite() {
                let settings = self.db.settings.clone();
                return self.script(&format!("SET LOCAL statement_timeout TO DEFAULT; {settings}")).await;
            }
            if self.interrupt.take().is_some() { self.set_progress_handler(None::<fn() -> bool>).await } else { Ok(()) }
        })
    }

    async fn set_progress_handler(&mut self, go_on: Option<impl FnMut() -> bool + Send + 'static>) -> Result<()> {
        if let Some(Connection::Sqlite(connection)) = &mut self.connection {
            let mut handle = connection.lock_handle().await?;
            match go_on {
                Some(go_on) => handle.set_progress_handler(10_000, go_on),
                None => handle.remove_progress_handler(),
            }
        }
        Ok(())
    }

    /// For a statement that is run many times over: prepares each once, until the transaction ends.
    pub fn expect_repeats(&mut self) {
        self.repeating = !self.is_sqlite();
    }

    pub async fn savepoint(&mut self) -> Result<()> {
        self.script("SAVEPOINT batchq").await
    }

    /// Undoes what followed the last savepoint, a failed statement included.
    pub async fn rollback_to_savepoint(&mut self) -> Result<()> {
        self.script("ROLLBACK TO SAVEPOINT batchq").await?;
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
            let notify =
                if self.is_sqlite() { String::new() } else { self.signals.iter().map(Signal::notify).collect() };
            if self.interrupt.is_some() {
                self.lift_limit().await?;
            }
            if self.repeating {
                self.guarded(async |connection| match connection {
                    Connection::Postgres(connection) => Ok(connection.driver.clear_cached_statements().await?),
                    Connection::Sqlite(_) => Ok(()),
                })
                .await?;
            }
            self.script(&format!("{notify} COMMIT")).await?;
            self.last_id.inspect(|id| self.db.note_last_id(*id));
            self.connection = None;
            self.signals.drain(..).for_each(|signal| self.db.signal_here(signal));
            Ok(())
        })
    }

    /// For one of a long run of transactions. SQLite has no queue for its lock: others must find it free.
    pub async fn commit_and_give_way(self) -> Result<()> {
        let (is_sqlite, began) = (self.is_sqlite(), self.began);
        self.commit().await?;
        if is_sqlite {
            tokio::time::sleep(began.elapsed().min(Duration::from_millis(10))).await;
        }
        Ok(())
    }

    /// Unlike dropping it, this returns only when its locks are gone.
    pub async fn roll_back(mut self) -> Result<()> {
        self.script("ROLLBACK").await?;
        self.connection = None;
        Ok(())
    }

    pub(super) fn is_sqlite(&self) -> bool {
        self.db.dialect() == super::Dialect::Sqlite
    }
}

impl Drop for Tx {
    fn drop(&mut self) {
        let (Some(connection), Ok(runtime)) = (self.connection.take(), tokio::runtime::Handle::try_current()) else {
            return;
        };
        if let Some(interrupt) = &self.interrupt {
            interrupt.store(true, Ordering::Relaxed);
        }
        let (unsound, repeating, limited, patience) =
            (self.unsound, self.repeating, self.interrupt.is_some(), self.db.patience);
        // A connection that cannot be rolled back is closed, which rolls it back too.
        runtime.spawn(async move {
            match connection {
                Connection::Sqlite(mut connection) => {
                    if limited && let Ok(mut handle) = connection.lock_handle().await {
                        handle.remove_progress_handler();
                    }
                    if sqlx::raw_sql("ROLLBACK").execute(&mut *connection).await.is_err() {
                        connection.close().await.ok();
                    }
                }
                Connection::Postgres(connection) if unsound => drop(Pooled::take(connection)),
                Connection::Postgres(mut connection) => {
                    let rollback = async {
                        if repeating {
                            connection.driver.clear_cached_statements().await?;
                        }
                        sqlx::raw_sql("ROLLBACK").execute(&mut connection.driver).await
                    };
                    if !matches!(tokio::time::timeout(patience, rollback).await, Ok(Ok(_))) {
                        drop(Pooled::take(connection));
                    }
                }
            }
        });
    }
}
