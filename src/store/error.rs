//! What can go wrong in a database, and whether waiting will cure it.

use std::time::Duration;

use nix::errno::Errno;
use sqlx::postgres::{PgDatabaseError, PgSeverity};

use crate::model::span;

const NO_CONNECTION: &str = "no connection to the database is free";

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error("{}", describe(.0))]
    Driver(sqlx::Error),
    #[error("the database did not answer in {}", span(*.0))]
    Silent(Duration),
    #[error("{0}")]
    Unreachable(String),
    #[error("{NO_CONNECTION}: {0}")]
    NoConnection(String),
    #[error("the database has been locked by another writer for {}", span(*.0))]
    Locked(Duration),
    #[error("the transaction was not committed, because one of its statements had failed")]
    Aborted,
    #[error("the database holds {0}")]
    Unexpected(String),
    #[error("{0}")]
    Refused(String),
}

impl From<sqlx::Error> for StoreError {
    fn from(error: sqlx::Error) -> Self {
        Self::Driver(error)
    }
}

fn describe(error: &sqlx::Error) -> String {
    match error {
        sqlx::Error::Database(error) => error.message().to_owned(),
        sqlx::Error::Io(error) => format!("the database cannot be reached: {error}"),
        other => other.to_string(),
    }
}

impl StoreError {
    /// PostgreSQL has a code for too many connections, of the server, a role or a database. PgBouncer has only words.
    pub(super) fn of_connecting(error: sqlx::Error) -> Self {
        let error = Self::from(error);
        let is_full = error
            .postgres_error()
            .is_some_and(|refusal| refusal.code() == "53300" || refusal.message().ends_with("(max_client_conn)"));
        if is_full { Self::NoConnection(error.to_string()) } else { error }
    }

    /// The database is away, full or contended, so the work that met this is not to blame.
    pub fn is_outage(&self) -> bool {
        use sqlx::Error::*;
        match self {
            Self::Silent(_) | Self::Locked(_) | Self::Unreachable(_) | Self::NoConnection(_) => true,
            Self::Driver(Io(_) | Tls(_) | Protocol(_) | PoolTimedOut | PoolClosed | WorkerCrashed) => true,
            // Busy, locked, out of memory, read-only, disk error, disk full, cannot open.
            _ if matches!(self.sqlite_code(), Some(5 | 6 | 7 | 8 | 10 | 13 | 14)) => true,
            // Connection, deadlock, resources, shutdown, system error, idle too long, read-only, lock time-out.
            _ => self.postgres_code().is_some_and(|code| {
                ["08", "40", "53", "57P", "58", "25P03", "25006", "55P03"].iter().any(|class| code.starts_with(class))
            }),
        }
    }

    /// The connection is gone, or leads to a server that is no longer the one to write to.
    pub(super) fn spoils_connection(&self) -> bool {
        match self.postgres_error() {
            Some(error) => error.severity() != PgSeverity::Error || self.is_read_only(),
            None => self.is_outage(),
        }
    }

    /// For a user's statement: the database is well, and refuses this. A foreign server that is down, or a file that
    /// is missing, has the codes of an outage.
    pub fn is_the_statements(&self) -> bool {
        match self {
            _ if self.postgres_error().is_some() => {
                !self.spoils_connection() && !self.is_conflict() && self.postgres_code() != Some("53100")
            }
            _ => !self.is_outage() || matches!(self.sqlite_code(), Some(6 | 14)),
        }
    }

    /// For a statement of our own: the values that it was given are at fault, so it would fail again.
    pub fn is_the_values(&self) -> bool {
        matches!(self, Self::Unexpected(_))
            || matches!(self.sqlite_code(), Some(18 | 19))
            || self.postgres_code().is_some_and(|code| matches!(code.get(..2), Some("22" | "23" | "54")))
    }

    /// For a load: some row's values are at fault, by a type, a constraint or a trigger.
    pub fn is_a_rows(&self) -> bool {
        self.is_the_values() || self.sqlite_code() == Some(20) || self.postgres_code() == Some("P0001")
    }

    /// A deferred foreign key, which SQLite checks only as the transaction commits.
    pub fn is_deferred_key(&self) -> bool {
        self.sqlite_code().is_some() && self.database_error().is_some_and(|error| error.is_foreign_key_violation())
    }

    /// A serialisation failure or a deadlock, after which the transaction is simply run again.
    pub fn is_conflict(&self) -> bool {
        matches!(self.postgres_code(), Some("40001" | "40P01"))
    }

    /// The parameter, from 0, whose type PostgreSQL cannot tell from the statement.
    pub(super) fn untyped_parameter(&self) -> Option<usize> {
        let message = self.postgres_error().filter(|error| error.code() == "42P18")?.message();
        message
            .split('$')
            .nth(1)?
            .split(|character: char| !character.is_ascii_digit())
            .next()?
            .parse::<usize>()
            .ok()?
            .checked_sub(1)
    }

    /// As for `$1 + $2`, where the parameters' types must come from their values.
    pub fn needs_types(&self) -> bool {
        matches!(self.postgres_code(), Some("42725" | "42P08" | "42P18"))
    }

    /// Somebody else held a lock for as long as it was waited for.
    pub fn is_lock_timeout(&self) -> bool {
        matches!(self, Self::Locked(_)) || self.is_busy() || self.postgres_code() == Some("55P03")
    }

    pub fn is_read_only(&self) -> bool {
        self.sqlite_code() == Some(8) || self.postgres_code() == Some("25006")
    }

    /// The statement ran past [`Tx::limit_statements`](super::Tx::limit_statements).
    pub fn is_timeout(&self) -> bool {
        self.sqlite_code() == Some(9) || self.postgres_code() == Some("57014")
    }

    /// What to add to an error from opening our own database.
    pub(super) fn remedy(&self) -> &'static str {
        match self.postgres_code() {
            Some("28P01") => "; give the password in PGPASSWORD or ~/.pgpass",
            Some("42501") => "; the role must own the database, or be granted what it lacks",
            _ => "",
        }
    }

    pub(super) fn is_busy(&self) -> bool {
        self.sqlite_code() == Some(5)
    }

    fn database_error(&self) -> Option<&dyn sqlx::error::DatabaseError> {
        if let Self::Driver(error) = self { error.as_database_error() } else { None }
    }

    fn sqlite_code(&self) -> Option<u32> {
        let error = self.database_error()?;
        error.try_downcast_ref::<sqlx::sqlite::SqliteError>()?;
        error.code()?.parse::<u32>().ok().map(|extended| extended & 0xff)
    }

    fn postgres_error(&self) -> Option<&PgDatabaseError> {
        self.database_error()?.try_downcast_ref()
    }

    fn postgres_code(&self) -> Option<&str> {
        self.postgres_error().map(PgDatabaseError::code)
    }
}

pub fn is_outage(error: &anyhow::Error) -> bool {
    error.downcast_ref().is_some_and(StoreError::is_outage)
}

/// Whether an error of our own says that this process has run out of files, processes, memory or connections.
/// Libraries wrap the system's error in their own, so it is known by its text.
pub fn is_shortage(error: &str) -> bool {
    let shortages = [Errno::EMFILE, Errno::ENFILE, Errno::EAGAIN, Errno::ENOMEM, Errno::ENOBUFS];
    error.contains(NO_CONNECTION)
        || shortages.into_iter().any(|errno| error.contains(&std::io::Error::from(errno).to_string()))
}
