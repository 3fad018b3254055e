//! The driver for SQLite.

use std::{
    path::Path,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::{Duration, Instant},
};

use async_trait::async_trait;
use futures_util::TryStreamExt;
use rust_decimal::Decimal;
use serde_json::{Number, Value, json};
use sqlx::{
    Arguments, AssertSqlSafe, Column, ConnectOptions, Execute, Executor, Row as _, SqlSafeStr, SqlitePool, Statement,
    TypeInfo, ValueRef,
    error::DatabaseError,
    pool::PoolConnection,
    sqlite::{SqliteArguments, SqliteConnectOptions, SqliteError, SqlitePoolOptions, SqliteRow, SqliteSynchronous},
};

use super::{
    Batch, Cell, Datum, DbRow, Described, Json, Parameters, Pipeline, Result, Returned, Signal, Sql, StoreError,
    ToCell,
    cell::DriverRow,
    driver::*,
    error::{DbErrorKind, Diagnosis},
    literal,
    pipeline::QUICK,
    quoted, sql,
    sql::{Spelled, SqlWords},
    user_sql::{COMPILE_LIMIT, as_text},
};
use crate::model::{
    Zone,
    sql_text::{self, SqlSyntax, SqlTokenKind},
};

const BUSY_TIMEOUT: Duration = Duration::from_secs(10);
/// SQLite allows 32,766, but is fastest with statements of about this many.
const PARAMETERS_PER_INSERT: usize = 4000;
/// It counts what triggers change too.
const CHANGES: &str = "\n; SELECT total_changes()";

const SPEC: DriverSpec = DriverSpec {
    name: "SQLite",
    has_one_writer: true,
    rounds_decimals: true,
    time_functions: Some(&["julianday", "unixepoch", "datetime", "strftime"]),
    hex_function: Some("hex"),
    select_columns: r#"SELECT 'main."' || replace($1, '"', '""') || '"', name, lower(type), "notnull",
        dflt_value IS NOT NULL, NULL FROM pragma_table_info($1) ORDER BY cid"#,
    select_write_mark: "SELECT total_changes() + schema_version FROM pragma_schema_version",
    row_version: "''",
    in_list: "IN (SELECT value FROM json_each($1))",
    for_update: "",
    overriding: "",
    staging_row: "_rowid_",
};

const WORDS: SqlWords = SqlWords {
    for_update: "",
    skip_locked: "",
    now: "CAST(unixepoch('subsec') * 1000 AS INTEGER)",
    column: |at| format!("value ->> {at}"),
    rows: |first, _| format!("jsonb_each(${first})"),
};

pub struct Sqlite {
    /// The one writer connection is handed out in turn, so no kind of work can starve another.
    pub writer: SqlitePool,
    pub readers: SqlitePool,
}

fn pool_options(connections: u32) -> SqlitePoolOptions {
    SqlitePoolOptions::new().max_connections(connections).acquire_timeout(BUSY_TIMEOUT).test_before_acquire(false)
}

impl Sqlite {
    pub async fn connect(path: &Path, purpose: Purpose) -> Result<Self> {
        if matches!(path.try_exists(), Ok(false)) {
            return Err(StoreError::Refused("there is no such file".into()));
        }
        let is_own = matches!(purpose, Purpose::Engine);
        let options = SqliteConnectOptions::new()
            .filename(path)
            .synchronous(if crate::sandbox::is_on() { SqliteSynchronous::Off } else { SqliteSynchronous::Full })
            .row_buffer_size(1024)
            .disable_statement_logging();
        let readers = pool_options(8).connect_with(options.clone().pragma("query_only", "on")).await?;
        let writing = options
            .busy_timeout(if is_own { Duration::from_millis(20) } else { BUSY_TIMEOUT })
            // What is pruned or erased must leave the file.
            .pragma("secure_delete", if is_own { "on" } else { "off" })
            .pragma("cache_size", "-16000")
            // Each statement on many rows keeps a journal of its own, which would go to a file.
            .pragma("temp_store", "memory")
            .pragma("wal_autocheckpoint", "8000")
            .pragma("journal_size_limit", "67108864");
        let writer = pool_options(1).acquire_timeout(Duration::from_secs(30)).connect_lazy_with(writing);
        Ok(Self { writer, readers })
    }

    pub fn file(&self) -> std::path::PathBuf {
        self.writer.connect_options().get_filename().into()
    }

    pub fn is_writable(&self) -> bool {
        nix::unistd::access(&self.file(), nix::unistd::AccessFlags::W_OK).is_ok()
    }

    /// A pool that is made here goes with its one connection.
    async fn connection(&self, mode: TxMode, timeout: Duration) -> Result<PoolConnection<sqlx::Sqlite>> {
        let pool = match mode {
            TxMode::Read => self.readers.clone(),
            TxMode::Write => self.writer.clone(),
            TxMode::LongRead(rows) => {
                let options = SqliteConnectOptions::clone(&self.readers.connect_options());
                pool_options(1).connect_lazy_with(options.row_buffer_size(rows))
            }
            TxMode::Load if !self.file().exists() => {
                return Err(StoreError::Refused("there is no such file; correct the access group's `database`".into()));
            }
            TxMode::Load => {
                let options = SqliteConnectOptions::new().filename(self.file()).busy_timeout(timeout);
                let options = options.pragma("temp_store", "FILE").disable_statement_logging();
                pool_options(1).acquire_timeout(timeout + BUSY_TIMEOUT).connect_lazy_with(options)
            }
        };
        let started = Instant::now();
        pool.acquire().await.map_err(|error| match error {
            sqlx::Error::PoolTimedOut if mode == TxMode::Write => StoreError::Locked(started.elapsed()),
            other => other.into(),
        })
    }

    async fn session(&self, mode: TxMode, timeout: Duration) -> Result<SqliteSession> {
        let connection = Some(self.connection(mode, timeout).await?);
        let mut session = SqliteSession { connection, limit: Duration::ZERO, interrupt: None };
        let begin = match mode {
            TxMode::Read | TxMode::LongRead(_) => "BEGIN",
            TxMode::Write => "BEGIN IMMEDIATE",
            TxMode::Load => return Ok(session),
        };
        let began = Instant::now();
        // Short waits, often renewed, catch the brief gaps between another process's writes.
        loop {
            match session.script(begin).await {
                Err(error) if error.is_lock_timeout() && began.elapsed() < timeout => {}
                Err(error) if error.is_lock_timeout() => return Err(StoreError::Locked(began.elapsed())),
                other => return other.map(|_| session),
            }
        }
    }
}

#[async_trait]
impl Driver for Sqlite {
    fn spec(&self) -> &'static DriverSpec {
        &SPEC
    }

    async fn begin(&self, mode: TxMode, options: TxOptions) -> Result<Box<dyn DbSession>> {
        let session = self.session(mode, options.timeout);
        Ok(Box::new(match options.lock_wait {
            Some(wait) => tokio::time::timeout(wait, session).await.unwrap_or(Err(StoreError::Locked(wait)))?,
            None => session.await?,
        }))
    }

    async fn describe(&self, text: &str, _: Parameters, options: TxOptions) -> Result<Described> {
        let mut session = self.session(TxMode::Read, options.timeout).await?;
        session.interrupt_after(COMPILE_LIMIT).await?;
        let prepared = session.connection()?.prepare(AssertSqlSafe(text.to_owned()).into_sql_str()).await?;
        let columns = prepared.columns().iter().map(|column| column.name().to_owned()).collect();
        Ok(Described { columns, types: Vec::new() })
    }

    fn assume(&self, _: Parameters) -> Option<Described> {
        Some(Described::default())
    }

    fn command(&self, command: DbCommand) -> Option<Sql> {
        use DbCommand::*;
        Some(sql!(match command {
            // Its one writer needs no locks, it has no zones, and it checks a deferred key only as it commits.
            Lock(..) | LockTable(_) | SetZone(_) | CheckDeferred | StopDeferring => return None,
            AnalyzeStaging { .. } | IndexStagingByRow(_) => return None,
            StartLoading(_) => "BEGIN IMMEDIATE".into(),
            CreateStaging { staging, table, columns } => {
                let columns = Vec::from_iter(columns.iter().map(|column| quoted(&column.name))).join(", ");
                format!("CREATE TEMP TABLE {staging} AS SELECT {columns}, 0 AS batchq_line FROM {table} LIMIT 0")
            }
            IndexStagingByKey { staging, key } => format!("CREATE INDEX {staging}_by_key ON {staging} ({key})"),
            ClearStaging(staging) => format!("DELETE FROM {staging}"),
        }))
    }

    fn question(&self, question: DbQuestion) -> Option<Sql> {
        use DbQuestion::*;
        match question {
            IsReadOnly => (!self.is_writable()).then(|| sql!("SELECT 1")),
            HasTable(table) => Some(sql!("SELECT 1 FROM sqlite_master WHERE name = $1", table)),
            ReusesIds(table) => Some(sql!(
                "SELECT 1 FROM sqlite_master WHERE name = $1 COLLATE NOCASE
                 AND sql LIKE '%INTEGER PRIMARY KEY%' AND sql NOT LIKE '%AUTOINCREMENT%'",
                table
            )),
            IsStricter | HasOtherEncoding | IsForbidden(_) | HasUniqueKey { .. } => None,
        }
    }

    fn row_as_json(&self, columns: &[String]) -> String {
        let field = |name: &String| {
            let value = format!("selected.{}", quoted(name));
            format!("{}, CASE typeof({value}) WHEN 'blob' THEN hex({value}) ELSE {value} END", literal(name))
        };
        format!("json_object({})", Vec::from_iter(columns.iter().map(field)).join(", "))
    }

    fn rows_from_json(&self, columns: &[&TableColumn]) -> String {
        let values =
            columns.iter().enumerate().map(|(at, column)| format!("value ->> {at} AS {}", quoted(&column.name)));
        format!("SELECT {} FROM json_each($1)", Vec::from_iter(values).join(", "))
    }

    /// Every integer and float has 64 bits, and no text has a limit.
    fn standard_type<'a>(&self, declared: &'a str) -> &'a str {
        match declared.split(|c: char| !c.is_ascii_alphanumeric() && !"_-".contains(c)).next() {
            _ if declared.ends_with(']') => declared,
            Some("smallint" | "integer") => "bigint",
            Some("real") => "double",
            Some("money") => "numeric",
            Some("character") => "text",
            Some("") => "any",
            _ => declared,
        }
    }

    fn remark(&self, _: Zone) -> String {
        "foreign keys are enforced".into()
    }

    /// Lets SQLite fold its WAL into the database file.
    async fn close(&self) {
        self.readers.close().await;
        self.writer.close().await;
    }
}

struct SqliteSession {
    /// `None` once the transaction has ended.
    connection: Option<PoolConnection<sqlx::Sqlite>>,
    /// For all of the statements together.
    limit: Duration,
    /// Set to interrupt a statement, which dropping its future does not stop.
    interrupt: Option<Arc<AtomicBool>>,
}

impl SqliteSession {
    fn connection(&mut self) -> Result<&mut sqlx::SqliteConnection> {
        self.connection.as_deref_mut().ok_or(StoreError::Aborted)
    }

    async fn fetch(
        &mut self,
        query: impl Execute<'static, sqlx::Sqlite> + 'static,
        rows: &mut dyn RowSink,
    ) -> Result<Executed> {
        let answer = self.connection()?.fetch_many(query);
        Executed::read(answer.map_ok(|step| step.map_left(|done| done.rows_affected()).map_right(DbRow::new)), rows)
            .await
    }

    async fn interrupt_after(&mut self, limit: Duration) -> Result<()> {
        let interrupt = self.interrupt.insert(Arc::default()).clone();
        let deadline = Instant::now() + limit;
        let go_on = move || !interrupt.load(Ordering::Relaxed) && Instant::now() < deadline;
        self.connection()?.lock_handle().await?.set_progress_handler(10_000, go_on);
        Ok(())
    }
}

#[async_trait]
impl DbSession for SqliteSession {
    async fn script_with_rows(&mut self, text: &str, rows: &mut dyn RowSink) -> Result<Executed> {
        self.fetch(sqlx::raw_sql(AssertSqlSafe(text.to_owned())), rows).await
    }

    async fn run(&mut self, sql: Sql, rows: &mut dyn RowSink) -> Result<Executed> {
        let Spelled { text, mut values, columns } = sql.spell(&WORDS);
        if let Some(first) = columns.first() {
            let row = |at: usize| Vec::from_iter(columns.iter().map(|column| &column[at]));
            values.push(Json(Vec::from_iter((0..first.len()).map(row))).to_cell());
        }
        let mut arguments = SqliteArguments::default();
        for cell in values {
            match cell {
                Cell::Int(value) => arguments.add(value),
                Cell::Text(value) => arguments.add(value),
                Cell::Real(value) => arguments.add(value),
                Cell::Typed(value) => arguments.add(value.bytes),
            }
            .map_err(sqlx::Error::Encode)?;
        }
        self.fetch(sqlx::query_with(AssertSqlSafe(text), arguments), rows).await
    }

    async fn bind(&mut self, text: &str, _: &Described, values: &[Value]) -> Result<Sql> {
        Ok(Sql::new(text.to_owned(), values.iter().map(to_cell).collect()).verbatim())
    }

    async fn run_user_sql(&mut self, mut statement: Sql) -> Result<Returned> {
        statement.surround("SELECT total_changes();", CHANGES);
        // The count before, the statement's first row if it has one, and the count after.
        let mut rows = Vec::new();
        let mut keep = |row: DbRow| {
            rows.truncate(2);
            rows.push(row);
            Ok(())
        };
        self.run(statement, &mut keep).await.map_err(|error| match error {
            // This is how sqlx refuses a parameter such as :name.
            StoreError::Driver(sqlx::Error::Protocol(_), _) => StoreError::Refused(error.to_string()),
            other => other,
        })?;
        let [before, own @ .., after] = &mut rows[..] else {
            return Ok(Returned { touched: !rows.is_empty(), first: None });
        };
        let first = own.first().map(DbRow::cells).transpose()?;
        let first = first.map(|cells| cells.into_iter().map(|(name, cell)| (name, json!(cell))).collect());
        Ok(Returned { touched: first.is_some() || before.take::<i64>()? != after.take::<i64>()?, first })
    }

    /// A script repeats the statements, with their parameters numbered on from call to call.
    async fn pipeline(&mut self, pipeline: &Pipeline<'_>) -> Result<Option<Vec<Returned>>> {
        let used = pipeline.used();
        let mut changed = Vec::new();
        let text = Vec::from_iter(pipeline.statements.iter().map(|(text, _)| *text)).join("\n;") + CHANGES;
        let Some((pieces, end)) = around_parameters(&text, used.len()).filter(|_| !pipeline.gives_rows) else {
            return Ok(Some(changed));
        };
        self.interrupt_after(self.limit.min(pipeline.end.saturating_duration_since(Instant::now()) + QUICK)).await?;
        while let Some(calls) = pipeline.after(changed.len(), usize::MAX) {
            let mut script = CHANGES.to_owned();
            let mut cells = Vec::new();
            for call in calls {
                script.push(';');
                script.extend(pieces.iter().map(|(before, number)| format!("{before}${}", cells.len() + number)));
                script += end;
                cells
                    .extend(call.iter().zip(&used).map(|(value, used)| if *used { to_cell(value) } else { str::NULL }));
            }
            let mut totals = Vec::<i64>::new();
            let mut keep = |mut row: DbRow| row.take().map(|total| totals.push(total));
            match self.run(Sql::new(script, cells).verbatim(), &mut keep).await {
                Ok(_) if totals.len() == calls.len() + 1 => {
                    changed.extend(totals.windows(2).map(|pair| Returned { touched: pair[0] != pair[1], first: None }))
                }
                Err(error) if !error.is_the_statements() => return Err(error),
                _ => return Ok(None),
            }
        }
        self.interrupt_after(self.limit).await.map(|()| Some(changed))
    }

    /// SQLite numbers the rows itself.
    async fn append(&mut self, staging: &str, columns: &str, batch: &Batch, _: i64) -> Result<()> {
        let width = batch.columns.len() + 1;
        let row = format!("({})", vec!["?"; width].join(","));
        let mut values = batch.values();
        let mut lines = batch.lines.iter();
        while lines.len() > 0 {
            // Powers of two keep the statements few enough to stay prepared.
            let rows = 1 << lines.len().min(PARAMETERS_PER_INSERT.div_ceil(width)).ilog2();
            let sql =
                format!("INSERT INTO {staging} ({columns}, batchq_line) VALUES {}", vec![row.as_str(); rows].join(","));
            let query = lines.by_ref().take(rows).fold(sqlx::query(AssertSqlSafe(sql)), |query, line| {
                let query = values.by_ref().take(width - 1).fold(query, |query, value| match value {
                    Datum::Number(digits) if let Ok(whole) = digits.parse::<i64>() => query.bind(whole),
                    Datum::Number(digits) if let Ok(real) = digits.parse::<f64>() => query.bind(real),
                    other => query.bind(other.text()),
                });
                query.bind(line)
            });
            query.execute(self.connection()?).await?;
        }
        Ok(())
    }

    async fn native_upsert(&mut self, insert: &str, key: &str, changing: &[String]) -> Result<Option<String>> {
        let set = Vec::from_iter(changing.iter().map(|name| format!("{name} = excluded.{name}"))).join(", ");
        let upsert = format!("{insert} ORDER BY s._rowid_ ON CONFLICT ({key}) DO UPDATE SET {set}");
        // It does not compile without a unique index on the key.
        Ok(self.script(&format!("EXPLAIN QUERY PLAN {upsert}")).await.is_ok().then_some(upsert))
    }

    async fn limit_statements(&mut self, limit: Duration, spread: Duration) -> Result<()> {
        self.limit = limit + spread;
        self.interrupt_after(self.limit).await
    }

    async fn lift_limit(&mut self) -> Result<()> {
        if self.interrupt.take().is_some() {
            self.connection()?.lock_handle().await?.remove_progress_handler();
        }
        Ok(())
    }

    /// Other processes notice the commit by themselves.
    async fn end(&mut self, statement: &str, _: &[Signal]) -> Result<()> {
        self.lift_limit().await?;
        self.script(statement).await?;
        self.connection = None;
        Ok(())
    }
}

impl Drop for SqliteSession {
    fn drop(&mut self) {
        let (Some(mut connection), Ok(runtime)) = (self.connection.take(), tokio::runtime::Handle::try_current())
        else {
            return;
        };
        let is_limited = self.interrupt.take().inspect(|interrupt| interrupt.store(true, Ordering::Relaxed)).is_some();
        runtime.spawn(async move {
            if is_limited && let Ok(mut handle) = connection.lock_handle().await {
                handle.remove_progress_handler();
            }
            // A connection that cannot be rolled back is closed, which rolls it back too.
            if sqlx::raw_sql("ROLLBACK").execute(&mut *connection).await.is_err() {
                connection.close().await.ok();
            }
        });
    }
}

impl DriverRow for SqliteRow {
    fn width(&self) -> usize {
        self.len()
    }

    fn cell(&self, at: usize) -> Result<Cell> {
        let value = self.try_get_raw(at)?;
        Ok(match value.type_info().name() {
            _ if value.is_null() => Cell::Text(None),
            "INTEGER" => Cell::Int(self.try_get_unchecked(at)?),
            _ => Cell::Text(self.try_get(at)?),
        })
    }

    fn named_cell(&self, at: usize) -> Result<(String, Cell)> {
        let name = self.try_column(at)?.name();
        let value = self.try_get_raw(at)?;
        let bytes = || self.try_get_unchecked::<&[u8], _>(at);
        let blame =
            |_| StoreError::Refused(format!("the column {name} holds text that is not UTF-8; select hex({name})"));
        let cell = match value.type_info().name() {
            _ if value.is_null() => Cell::Text(None),
            "INTEGER" => Cell::Int(self.try_get_unchecked(at)?),
            "REAL" => Cell::Real(self.try_get_unchecked(at)?),
            "BLOB" => Cell::Text(Some(bytes()?.iter().map(|byte| format!("{byte:02X}")).collect())),
            _ => Cell::Text(Some(str::from_utf8(bytes()?).map_err(blame)?.into())),
        };
        Ok((name.into(), cell))
    }
}

pub fn diagnose(error: &dyn DatabaseError) -> Option<Diagnosis> {
    use DbErrorKind::*;
    error.try_downcast_ref::<SqliteError>()?;
    let (kind, is_the_statements) = match error.code()?.parse::<u32>().ok()? & 0xff {
        5 => (Locked, false),
        // A table is locked, or a file that the statement names cannot be opened.
        6 | 14 => (Outage, true),
        // Out of memory, disk error, disk full.
        7 | 10 | 13 => (Outage, false),
        8 => (ReadOnly, false),
        9 => (Timeout, true),
        19 if error.is_foreign_key_violation() => (DeferredKey, true),
        // Too big, constraint.
        18 | 19 => (Values, true),
        // A row id that is no integer.
        20 => (RowRefused, true),
        _ => (Other, true),
    };
    Some(Diagnosis { kind, is_the_statements })
}

/// SQLite takes any text to be greater than any number, so a fraction is bound as a float where that keeps its value.
fn to_cell(value: &Value) -> Cell {
    let exact = |text: &str| Decimal::from_str_exact(text).or_else(|_| Decimal::from_scientific(text)).ok();
    let fraction = |number: &Number| {
        let kept = |real: &f64| exact(&real.to_string()).is_some_and(|kept| Some(kept) == exact(number.as_str()));
        number.as_f64().filter(|real| real.abs() < 1e15).filter(kept)
    };
    match value {
        Value::Null => Cell::Text(None),
        Value::Bool(value) => value.to_cell(),
        Value::Number(number) if number.is_i64() => Cell::Int(number.as_i64()),
        Value::Number(number) if let Some(real) = fraction(number) => Cell::Real(real),
        other => Cell::Text(Some(as_text(other))),
    }
}

/// Each parameter's number with the text before it, and the text after the last. `None` unless all are `$1` to `$count`.
fn around_parameters(text: &str, count: usize) -> Option<(Vec<(&str, usize)>, &str)> {
    let mut pieces = Vec::new();
    let mut rest = text;
    for token in sql_text::tokens(text, SqlSyntax::BracketNames).filter(|token| token.kind == SqlTokenKind::Parameter) {
        // To SQLite, `$01`, `$1::a` and `$1(a)` are other names than `$1`.
        let is_plain = !token.text.starts_with("$0") && !token.rest.starts_with([':', '(']);
        let number = token.number().filter(|number| is_plain && *number <= count)?;
        pieces.push((&rest[..rest.len() - token.rest.len() - token.text.len()], number));
        rest = token.rest;
    }
    Some((pieces, rest))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_real_parameter_is_found() {
        let before = "SELECT 'it''s $1', \"$1\", [$1], `$1`, a$1, '$.a' -- it's $1\n/* ?\n$1 */, f(";
        assert_eq!(around_parameters(&format!("{before}$2,$1)"), 2), Some((vec![(before, 2), (",", 1)], ")")));
        for other in ["?", "?1", "$0", "$01", "$3", "$name", "$1::a", "$1(a)"] {
            assert_eq!(around_parameters(&format!("SELECT $1, {other}"), 2), None, "{other}");
        }
    }
}
