//! All that batchq asks of a kind of database. What works on a user's database goes through this alone.
//!
//! A driver is a [`Driver`] and its [`DbSession`], and is listed in `store/mod.rs`. The statements that callers write
//! themselves are standard SQL, with `$1` parameters and `"quoted"` names.

use std::{any::Any, time::Duration};

use async_trait::async_trait;
use futures_util::{Stream, TryStreamExt};
use sqlx::Either;

use super::{Batch, DbRow, Described, Parameters, Pipeline, Result, Returned, Signal, Sql, from_row};
use crate::model::Zone;

/// A database and its pool of connections.
#[async_trait]
pub trait Driver: Any + Send + Sync {
    fn spec(&self) -> &'static DriverSpec;

    async fn begin(&self, mode: TxMode, options: TxOptions) -> Result<Box<dyn DbSession>>;

    /// Compiles a statement without running it.
    async fn describe(&self, text: &str, parameters: Parameters, options: TxOptions) -> Result<Described>;

    /// What binding needs to know of any statement with these parameters. `None` if it has to be described.
    fn assume(&self, parameters: Parameters) -> Option<Described>;

    /// `None` where there is nothing to do.
    fn command(&self, command: DbCommand) -> Option<Sql>;

    /// A select that gives a row for yes. `None` where the answer is no.
    fn question(&self, question: DbQuestion) -> Option<Sql>;

    /// An expression for a row of a table or a select that is called `selected`.
    fn row_as_json(&self, columns: &[String]) -> String;

    /// A select of the rows in `$1`, a JSON array of arrays, as these columns.
    fn rows_from_json(&self, columns: &[&TableColumn]) -> String;

    /// PostgreSQL's name for a type that behaves like this one, or `any` for one that keeps whatever it is given.
    fn standard_type<'a>(&self, declared: &'a str) -> &'a str;

    /// What `batchq check` says of a sound database.
    fn remark(&self, zone: Zone) -> String;

    async fn close(&self);
}

/// A connection with an open transaction. Dropping it rolls that back.
#[async_trait]
pub trait DbSession: Send + Sync {
    /// Statements without values, several if need be, in one round trip.
    async fn script_with_rows(&mut self, text: &str, rows: &mut dyn RowSink) -> Result<Executed>;

    async fn script(&mut self, text: &str) -> Result<Executed> {
        self.script_with_rows(text, &mut ignore).await
    }

    async fn run(&mut self, sql: Sql, rows: &mut dyn RowSink) -> Result<Executed>;

    /// A user's statement with its values. Every number keeps its digits.
    async fn bind(&mut self, text: &str, described: &Described, values: &[serde_json::Value]) -> Result<Sql>;

    async fn run_user_sql(&mut self, statement: Sql) -> Result<Returned>;

    /// Makes the first few calls, or none. After `None` it must be rolled back.
    async fn pipeline(&mut self, _: &Pipeline<'_>) -> Result<Option<Vec<Returned>>> {
        Ok(Some(Vec::new()))
    }

    /// Adds a batch to a staging table, numbering its rows from `first`. `columns` are the quoted names of its values.
    async fn append(&mut self, staging: &str, columns: &str, batch: &Batch, first: i64) -> Result<()>;

    /// An insert of staged rows as an upsert, if the table has one that is faster than an update and an insert.
    /// `changing` are the quoted names of the columns that are not in the key.
    async fn native_upsert(&mut self, _insert: &str, _key: &str, _changing: &[String]) -> Result<Option<String>> {
        Ok(None)
    }

    /// Ends a statement that runs for `limit`. The statements will start within `spread` from now.
    async fn limit_statements(&mut self, limit: Duration, spread: Duration) -> Result<()>;

    async fn lift_limit(&mut self) -> Result<()>;

    /// For a statement that is run many times over: prepares each once, until the transaction ends.
    fn expect_repeats(&mut self) {}

    /// Runs `COMMIT` or `ROLLBACK`, and gives the connection back. Only batchq's own database gets signals.
    async fn end(&mut self, statement: &str, signals: &[Signal]) -> Result<()>;
}

/// What a driver's database is like, and its pieces of SQL.
pub struct DriverSpec {
    pub name: &'static str,
    /// A write transaction keeps every other one out.
    pub has_one_writer: bool,
    /// It keeps a decimal as a floating-point number.
    pub rounds_decimals: bool,
    /// Where times are text: the functions that read such text as a time.
    pub time_functions: Option<&'static [&'static str]>,
    /// Where text may hold any bytes: the function that gives them in hexadecimal.
    pub hex_function: Option<&'static str>,
    /// Selects the quoted name of the table `$1` beside each [`TableColumn`] that can be written.
    pub select_columns: &'static str,
    /// Selects a number that changes when the transaction first writes.
    pub select_write_mark: &'static str,
    /// Text that tells the row `selected` from a later one that is just like it.
    pub row_version: &'static str,
    /// The test that a value is in the list `$1`.
    pub in_list: &'static str,
    pub for_update: &'static str,
    /// Lets an insert set an identity column.
    pub overriding: &'static str,
    /// The column that numbers a staging table's rows.
    pub staging_row: &'static str,
}

#[derive(Clone, Copy)]
pub enum Purpose {
    Engine,
    Heartbeat,
    /// With the access group's `connections`.
    Users(Option<usize>),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum TxMode {
    Read,
    /// For a long result whose rows may be large: the driver reads only so many ahead.
    LongRead(usize),
    Write,
    /// On a connection of its own, with which its temporary tables go. Its statements may take any time.
    /// It locks nothing until [`DbCommand::StartLoading`].
    Load,
}

#[derive(Clone, Copy, Default)]
pub struct TxOptions {
    /// How long a statement or a lock is waited for.
    pub timeout: Duration,
    /// A shorter wait for a write's locks.
    pub lock_wait: Option<Duration>,
    pub zone: Option<Zone>,
    /// A write that has been idle this long is ended, so a frozen node loses its locks.
    pub idle_limit: Option<Duration>,
    /// The same for every transaction in batchq's own database, and only set there.
    pub own_idle_limit: Option<Duration>,
    /// It runs at the database's own isolation level. Our statements need the levels that they name.
    pub has_default_isolation: bool,
    /// A write takes this named lock as it begins.
    pub shared_lock: Option<&'static str>,
    /// Its statements are planned without their values, and those plans are used again for a moment.
    pub keeps_plans: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Lock {
    Shared,
    Exclusive,
}

/// Tables and columns are quoted. Locks and settings last until the transaction ends.
pub enum DbCommand<'a> {
    Lock(&'a str, Lock),
    /// Keeps batchq's other writers out of a table.
    LockTable(&'a str),
    SetZone(Zone),
    /// Checks deferred constraints now, and leaves them deferred.
    CheckDeferred,
    /// Checks them at each statement from now on.
    StopDeferring,
    /// A load is about to write, and waits this long for a lock.
    StartLoading(Duration),
    /// A temporary table with the types of `table` and none of its constraints, and with a column `batchq_line`.
    CreateStaging {
        staging: &'a str,
        table: &'a str,
        columns: &'a [&'a TableColumn],
    },
    /// Its rows are about to be joined with their table.
    AnalyzeStaging {
        staging: &'a str,
        key: &'a str,
    },
    /// Each of the table's keys is about to be looked for in it.
    IndexStagingByKey {
        staging: &'a str,
        key: &'a str,
    },
    /// Its rows are about to be read a few at a time.
    IndexStagingByRow(&'a str),
    ClearStaging(&'a str),
}

pub enum DbQuestion<'a> {
    IsReadOnly,
    /// Whether the database's own isolation level is above the one that our statements need.
    IsStricter,
    /// Whether its encoding is not UTF-8. The row names it.
    HasOtherEncoding,
    HasTable(&'a str),
    /// Whether the account may not select from this table, or not insert into it.
    IsForbidden(&'a str),
    /// Whether this table gives a deleted row's id to a new one.
    ReusesIds(&'a str),
    /// Whether a unique index on some of these columns would stop an insert at once. No is always a safe answer.
    HasUniqueKey {
        table: &'a str,
        key: &'a [&'a str],
    },
}

/// A column of a user's table, as its database describes it.
#[derive(Clone)]
pub struct TableColumn {
    pub name: String,
    /// Its type, in lower case, with its length or precision.
    pub declared: String,
    pub not_null: bool,
    pub has_default: bool,
    /// The type that text must be cast to. Without one, a staging table takes any value.
    pub cast: Option<String>,
}

from_row!(TableColumn { name, declared, not_null, has_default, cast });

#[async_trait]
pub trait RowSink: Send {
    /// False if no more are wanted.
    async fn take(&mut self, row: DbRow) -> Result<bool>;
}

#[async_trait]
impl<F: FnMut(DbRow) -> Result<()> + Send> RowSink for F {
    async fn take(&mut self, row: DbRow) -> Result<bool> {
        self(row).map(|()| true)
    }
}

/// The sink for a statement whose rows are not wanted.
pub(super) fn ignore(_: DbRow) -> Result<()> {
    Ok(())
}

#[derive(Default)]
pub struct Executed {
    /// How many rows each statement changed.
    pub changed: Vec<u64>,
    pub gave_rows: bool,
}

impl Executed {
    /// Reads a database's answer, in which a count ends each statement's rows.
    pub(super) async fn read(
        mut answer: impl Stream<Item = sqlx::Result<Either<u64, DbRow>>> + Unpin,
        rows: &mut dyn RowSink,
    ) -> Result<Self> {
        let mut executed = Self::default();
        while let Some(step) = answer.try_next().await? {
            match step {
                Either::Left(count) => executed.changed.push(count),
                Either::Right(row) => {
                    executed.gave_rows = true;
                    if !rows.take(row).await? {
                        break;
                    }
                }
            }
        }
        Ok(executed)
    }

    pub fn total(&self) -> u64 {
        self.changed.iter().sum()
    }
}
