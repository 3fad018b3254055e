//! What can go wrong in a database, and whether waiting will cure it.

use std::time::Duration;

use crate::model::span;

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error("{}", describe(.0))]
    Driver(sqlx::Error),
    #[error("the database did not answer in {}", span(*.0))]
    Silent(Duration),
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
        sqlx::Error::PoolTimedOut => "the database cannot be reached".to_owned(),
        other => other.to_string(),
    }
}

impl StoreError {
    /// The database is away, full or contended, so the work that met this is not to blame.
    pub fn is_outage(&self) -> bool {
        use sqlx::Error::*;
        match self {
            Self::Silent(_) | Self::Locked(_) => true,
            Self::Driver(Io(_) | Tls(_) | Protocol(_) | PoolTimedOut | PoolClosed | WorkerCrashed) => true,
            // Busy, locked, out of memory, disk error, disk full, cannot open.
            _ if matches!(self.sqlite_code(), Some(5 | 6 | 7 | 10 | 13 | 14)) => true,
            // Connection, deadlock, resources, shutdown, system error, idle too long.
            _ => self.postgres_code().is_some_and(|code| {
                ["08", "40", "53", "57P", "58", "25P03"].iter().any(|class| code.starts_with(class))
            }),
        }
    }

    /// The statement asked for more memory, locks or temporary space than PostgreSQL grants, and would do so again.
    pub fn is_excess(&self) -> bool {
        matches!(self.postgres_code(), Some("53200" | "53400"))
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

    fn postgres_code(&self) -> Option<&str> {
        Some(self.database_error()?.try_downcast_ref::<sqlx::postgres::PgDatabaseError>()?.code())
    }
}

pub fn is_outage(error: &anyhow::Error) -> bool {
    error.downcast_ref().is_some_and(StoreError::is_outage)
}
