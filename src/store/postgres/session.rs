//! A transaction on PostgreSQL.

use std::{ops::DerefMut, sync::Arc, time::Duration};

use async_trait::async_trait;
use futures_util::TryStreamExt;
use serde_json::Value;
use sqlx::{
    Arguments, AssertSqlSafe, Column, Connection, Either, Execute, Executor, SqlSafeStr, Statement,
    postgres::{PgArguments, PgTypeInfo, types::Oid},
};
use tokio::time::timeout;

use super::{
    pipeline,
    pool::Pooled,
    server::Reached,
    settings::{self, statement_timeout},
    values::{self, UNSTATED},
    watch::ConnectionWatch,
};
use crate::store::{
    Batch, Cell, DbRow, Described, Pipeline, Result, Returned, Signal, Sql, StoreError,
    driver::{DbSession, Executed, RowSink, TxOptions},
    sql::{Spelled, SqlWords},
    user_sql::COMPILE_LIMIT,
};

/// Each connection of a pool would otherwise keep a buffer for the largest statement that it has ever sent.
const LARGE_STATEMENT_BYTES: usize = 2 << 20;

const WORDS: SqlWords = SqlWords {
    for_update: "FOR UPDATE",
    skip_locked: "FOR UPDATE SKIP LOCKED",
    now: "CAST(extract(epoch FROM clock_timestamp()) * 1000 AS BIGINT)",
    column: |at| format!("c{at}"),
    // The condition always holds, but makes the planner expect one row. It then looks each row up by index, where
    // stale statistics would have it compare every row with the whole table.
    rows: |first, count| {
        let arrays = Vec::from_iter((first..first + count).map(|at| format!("${at}"))).join(", ");
        let names = Vec::from_iter((0..count).map(|at| format!("c{at}"))).join(", ");
        format!("unnest({arrays}) WITH ORDINALITY AS u ({names}, n) WHERE n * 0 = 0 AND n / n = 1")
    },
};

pub enum SessionConnection {
    Pooled(Pooled),
    /// Closing it rolls it back.
    Dedicated(Box<Reached>),
}

pub struct PostgresSession {
    /// `None` once the transaction has ended.
    connection: Option<SessionConnection>,
    options: TxOptions,
    /// What the server gives each statement.
    limit: Duration,
    /// How long we wait for one.
    timeout: Duration,
    /// While statements may take long.
    watch: Option<Arc<ConnectionWatch>>,
    /// A statement is under way or the link has failed, so the connection cannot be used again.
    unsound: bool,
    /// Statements are prepared once and kept until the transaction ends.
    repeating: bool,
    /// A pipeline could have read what users' statements have given so far.
    has_simple_results: bool,
}

impl PostgresSession {
    pub fn new(connection: SessionConnection, options: TxOptions) -> Self {
        Self {
            connection: Some(connection),
            options,
            limit: Duration::ZERO,
            timeout: options.timeout,
            watch: None,
            unsound: false,
            repeating: false,
            has_simple_results: true,
        }
    }

    async fn guarded<T>(&mut self, work: impl AsyncFnOnce(&mut Reached) -> Result<T>) -> Result<T> {
        let reached = match self.connection.as_mut().filter(|_| !self.unsound).ok_or(StoreError::Aborted)? {
            SessionConnection::Pooled(pooled) => pooled.deref_mut(),
            SessionConnection::Dedicated(reached) => reached,
        };
        self.unsound = true;
        let watched = async {
            match &self.watch {
                Some(watch) => watch.over(work(reached)).await,
                None => work(reached).await,
            }
        };
        let result = timeout(self.timeout, watched).await.unwrap_or(Err(StoreError::Silent(self.timeout)));
        self.unsound = result.as_ref().is_err_and(StoreError::spoils_connection);
        result
    }

    /// Runs `script`. From then on a statement may take `limit`, as long as the server is seen to work on it.
    pub async fn watch_after(&mut self, script: &str, limit: Duration) -> Result<()> {
        let timeout = self.options.timeout;
        let start = async |reached: &mut Reached| {
            ConnectionWatch::after(script, &mut reached.driver, reached.options.clone(), timeout).await
        };
        self.watch = Some(self.guarded(start).await?.into());
        self.timeout = limit.saturating_add(timeout);
        Ok(())
    }

    /// `query` is told whether the session is ours alone.
    async fn fetch<Q: Execute<'static, sqlx::Postgres> + 'static>(
        &mut self,
        query: impl FnOnce(bool) -> Result<Q>,
        rows: &mut dyn RowSink,
    ) -> Result<Executed> {
        let watch = self.watch.clone();
        self.guarded(async |reached| {
            let answer = reached.driver.fetch_many(query(reached.is_direct)?).map_ok(|step| {
                watch.iter().for_each(|watch| watch.hear());
                step.map_left(|done| done.rows_affected()).map_right(DbRow::new)
            });
            Executed::read(answer, rows).await
        })
        .await
    }

    /// `stated` has the parameters' types.
    pub async fn describe(&mut self, text: &str, stated: &[u32]) -> Result<Described> {
        self.limit_statements(COMPILE_LIMIT, Duration::ZERO).await?;
        // This makes the transaction forget the statement as it ends, as a pooler needs.
        self.expect_repeats();
        let statement = AssertSqlSafe(text.to_owned()).into_sql_str();
        let infos = Vec::from_iter(stated.iter().map(|id| PgTypeInfo::with_oid(Oid(*id))));
        let prepared = self.guarded(async |reached| Ok(reached.driver.prepare_with(statement, &infos).await?)).await?;
        let mut types = Vec::new();
        for (found, stated) in prepared.parameters().and_then(Either::left).unwrap_or_default().iter().zip(stated) {
            types.push(match found.oid().filter(|_| *stated == UNSTATED) {
                Some(oid) => Some(values::read_type(self, oid.0).await?),
                None => None,
            });
        }
        Ok(Described { columns: prepared.columns().iter().map(|column| column.name().to_owned()).collect(), types })
    }
}

#[async_trait]
impl DbSession for PostgresSession {
    async fn script_with_rows(&mut self, text: &str, rows: &mut dyn RowSink) -> Result<Executed> {
        self.fetch(|_| Ok(sqlx::raw_sql(AssertSqlSafe(text.to_owned()))), rows).await
    }

    async fn run(&mut self, sql: Sql, rows: &mut dyn RowSink) -> Result<Executed> {
        let may_keep = self.watch.is_none() && !self.options.has_default_isolation && sql.is_about_our_tables();
        let repeating = self.repeating;
        let is_large = sql.text_bytes() > LARGE_STATEMENT_BYTES;
        let query = |is_direct: bool| {
            let is_kept = may_keep && is_direct;
            let (text, arguments) = arguments(sql.spell(&WORDS), is_kept)?;
            Ok(sqlx::query_with(AssertSqlSafe(text), arguments).persistent(repeating || is_kept))
        };
        let executed = self.fetch(query, rows).await?;
        if is_large {
            let shrink = async |reached: &mut Reached| {
                sqlx::Connection::shrink_buffers(&mut reached.driver);
                Ok(())
            };
            self.guarded(shrink).await?;
        }
        Ok(executed)
    }

    async fn bind(&mut self, text: &str, described: &Described, values: &[Value]) -> Result<Sql> {
        values::bind(self, text, described, values).await
    }

    async fn run_user_sql(&mut self, statement: Sql) -> Result<Returned> {
        let (returned, is_simple) = values::run_user_sql(self, statement).await?;
        self.has_simple_results &= is_simple;
        Ok(returned)
    }

    async fn pipeline(&mut self, pipeline: &Pipeline<'_>) -> Result<Option<Vec<Returned>>> {
        if pipeline.gives_rows && !(self.has_simple_results && pipeline.statements.len() == 1) {
            return Ok(Some(Vec::new()));
        }
        let limit = self.limit;
        pipeline::run(pipeline, self, limit).await.map(Some)
    }

    async fn append(&mut self, staging: &str, columns: &str, batch: &Batch, first: i64) -> Result<()> {
        let statement = format!("COPY {staging} ({columns}, batchq_row, batchq_line) FROM STDIN");
        let text = copy_text(batch, first);
        self.guarded(async |reached| {
            let mut copy = reached.driver.copy_in_raw(&statement).await?;
            copy.send(text.as_bytes()).await?;
            Ok(copy.finish().await.map(drop)?)
        })
        .await
    }

    async fn limit_statements(&mut self, limit: Duration, _: Duration) -> Result<()> {
        self.limit = limit;
        self.watch_after(&format!("{} {}", settings::DEFAULT_PLANNER, statement_timeout(limit)), limit).await
    }

    async fn lift_limit(&mut self) -> Result<()> {
        self.watch = None;
        self.timeout = self.options.timeout;
        let script = format!("SET LOCAL statement_timeout TO DEFAULT; {}", settings::usual(self.options));
        self.script(&script).await.map(drop)
    }

    fn expect_repeats(&mut self) {
        self.repeating = true;
    }

    async fn end(&mut self, statement: &str, signals: &[Signal]) -> Result<()> {
        if self.repeating {
            self.guarded(async |reached| Ok(reached.driver.clear_cached_statements().await?)).await?;
        }
        let notify: String = signals.iter().map(Signal::notify).collect();
        self.script(&format!("{notify} {statement}")).await?;
        self.connection = None;
        Ok(())
    }
}

impl Drop for PostgresSession {
    fn drop(&mut self) {
        let Some(SessionConnection::Pooled(mut connection)) = self.connection.take() else { return };
        let Ok(runtime) = tokio::runtime::Handle::try_current() else { return };
        let Self { unsound, repeating, options, .. } = *self;
        runtime.spawn(async move {
            if unsound {
                return drop(Pooled::take(connection));
            }
            let rollback = async {
                if repeating {
                    connection.driver.clear_cached_statements().await?;
                }
                sqlx::raw_sql("ROLLBACK").execute(&mut connection.driver).await
            };
            // A connection that cannot be rolled back is closed, which rolls it back too.
            if !matches!(timeout(options.timeout, rollback).await, Ok(Ok(_))) {
                drop(Pooled::take(connection));
            }
        });
    }
}

/// sqlx knows a statement that it keeps by its text, which must therefore show its values' types.
fn arguments(Spelled { mut text, values, columns }: Spelled, is_kept: bool) -> Result<(String, PgArguments)> {
    if is_kept {
        let cells = values.iter().chain(columns.iter().filter_map(|column| column.first()));
        text.push_str("\n-- ");
        text.extend(cells.map(|cell| if matches!(cell, Cell::Int(_)) { 'i' } else { 't' }));
    }
    let mut arguments = PgArguments::default();
    for cell in values {
        match cell {
            Cell::Int(value) => arguments.add(value),
            Cell::Text(value) => arguments.add(value),
            Cell::Real(value) => arguments.add(value),
            Cell::Typed(value) => arguments.add(value),
        }
        .map_err(sqlx::Error::Encode)?;
    }
    for column in columns {
        let integers = column.iter().map(|cell| if let Cell::Int(value) = cell { *value } else { None });
        let texts = column.iter().map(|cell| if let Cell::Text(value) = cell { value.as_deref() } else { None });
        match column.first() {
            Some(Cell::Int(_)) => arguments.add(integers.collect::<Vec<_>>()),
            _ => arguments.add(texts.collect::<Vec<_>>()),
        }
        .map_err(sqlx::Error::Encode)?;
    }
    Ok((text, arguments))
}

fn copy_text(batch: &Batch, first: i64) -> String {
    let is_special = |byte| matches!(byte, b'\\' | b'\t' | b'\n' | b'\r');
    // Without a branch, this is done many bytes at a time.
    let is_plain = !batch.text().bytes().fold(false, |found, byte| found | is_special(byte));
    let mut text = String::with_capacity(batch.text().len() * 3 / 2);
    let mut values = batch.values();
    let mut digits = itoa::Buffer::new();
    for (row, line) in (first..).zip(&batch.lines) {
        for value in values.by_ref().take(batch.columns.len()) {
            match value.text() {
                None => text.push_str("\\N"),
                Some(value) if is_plain || !value.bytes().any(is_special) => text.push_str(value),
                Some(value) => {
                    text.push_str(
                        &value.replace('\\', "\\\\").replace('\t', "\\t").replace('\n', "\\n").replace('\r', "\\r"),
                    );
                }
            }
            text.push('\t');
        }
        text.push_str(digits.format(row));
        text.push('\t');
        text.push_str(digits.format(*line));
        text.push('\n');
    }
    text
}
