//! What can go wrong in a database, and whether waiting will cure it.

use std::time::Duration;

use nix::errno::Errno;

use self::DbErrorKind::*;
use crate::model::span;

const NO_CONNECTION: &str = "no connection to the database is free";

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error("{}", describe(.0))]
    Driver(sqlx::Error, Option<Diagnosis>),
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

/// What a driver makes of its database's error code.
#[derive(Clone, Copy, Debug)]
pub struct Diagnosis {
    pub kind: DbErrorKind,
    /// See [`StoreError::is_the_statements`].
    pub is_the_statements: bool,
}

/// The methods of [`StoreError`] say what each means.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DbErrorKind {
    Outage,
    Locked,
    Conflict,
    ReadOnly,
    Timeout,
    Values,
    DeferredKey,
    RowRefused,
    NeedsTypes,
    Other,
}

fn describe(error: &sqlx::Error) -> String {
    match error {
        sqlx::Error::Database(error) => error.message().to_owned(),
        sqlx::Error::Io(error) => format!("the database cannot be reached: {error}"),
        other => other.to_string(),
    }
}

impl StoreError {
    fn kind(&self) -> DbErrorKind {
        use sqlx::Error::*;
        match self {
            Self::Driver(_, Some(diagnosis)) => diagnosis.kind,
            Self::Driver(Io(_) | Tls(_) | Protocol(_) | PoolTimedOut | PoolClosed | WorkerCrashed, _) => Outage,
            Self::Silent(_) | Self::Unreachable(_) | Self::NoConnection(_) => Outage,
            Self::Locked(_) => Locked,
            Self::Unexpected(_) => Values,
            Self::Driver(..) | Self::Aborted | Self::Refused(_) => Other,
        }
    }

    /// The database is away, full or contended, so the work that met this is not to blame.
    pub fn is_outage(&self) -> bool {
        matches!(self.kind(), Outage | Locked | Conflict | ReadOnly)
    }

    /// For a user's statement: the database is well, and refuses this.
    pub fn is_the_statements(&self) -> bool {
        if let Self::Driver(_, Some(diagnosis)) = self { diagnosis.is_the_statements } else { !self.is_outage() }
    }

    /// For a statement of our own: the values that it was given are at fault, so it would fail again.
    pub fn is_the_values(&self) -> bool {
        matches!(self.kind(), Values | DeferredKey)
    }

    /// For a load: some row's values are at fault, by a type, a constraint or a trigger.
    pub fn is_a_rows(&self) -> bool {
        self.is_the_values() || self.kind() == RowRefused
    }

    /// A deferred foreign key, which SQLite checks only as the transaction commits.
    pub fn is_deferred_key(&self) -> bool {
        self.kind() == DeferredKey
    }

    /// A serialisation failure or a deadlock, after which the transaction is simply run again.
    pub fn is_conflict(&self) -> bool {
        self.kind() == Conflict
    }

    /// As for `$1 + $2`, where the parameters' types must come from their values.
    pub fn needs_types(&self) -> bool {
        self.kind() == NeedsTypes
    }

    /// Somebody else held a lock for as long as it was waited for.
    pub fn is_lock_timeout(&self) -> bool {
        self.kind() == Locked
    }

    pub fn is_read_only(&self) -> bool {
        self.kind() == ReadOnly
    }

    /// The statement ran past [`Tx::limit_statements`](super::Tx::limit_statements).
    pub fn is_timeout(&self) -> bool {
        self.kind() == Timeout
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
