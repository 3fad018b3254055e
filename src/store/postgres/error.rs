//! What PostgreSQL's error codes mean.

use sqlx::{
    error::DatabaseError,
    postgres::{PgDatabaseError, PgSeverity},
};

use crate::store::{
    StoreError,
    error::{DbErrorKind, Diagnosis},
};

const DISK_FULL: &str = "53100";

pub fn diagnose(error: &dyn DatabaseError) -> Option<Diagnosis> {
    use DbErrorKind::*;
    let error: &PgDatabaseError = error.try_downcast_ref()?;
    let is_in = |classes: &[&str]| classes.iter().any(|class| error.code().starts_with(class));
    let kind = match error.code() {
        "40001" | "40P01" => Conflict,
        "55P03" => Locked,
        "25006" => ReadOnly,
        "57014" => Timeout,
        "P0001" => RowRefused,
        "42725" | "42P08" | "42P18" => NeedsTypes,
        // Connection, rollback, resources, shutdown, system error, idle too long.
        _ if is_in(&["08", "40", "53", "57P", "58", "25P03"]) => Outage,
        // Data, constraint, limit.
        _ if is_in(&["22", "23", "54"]) => Values,
        _ => Other,
    };
    // A foreign server that is down, or a file that is missing, has the codes of an outage.
    let is_the_statements =
        error.severity() == PgSeverity::Error && !matches!(kind, Conflict | ReadOnly) && error.code() != DISK_FULL;
    Some(Diagnosis { kind, is_the_statements })
}

impl StoreError {
    fn postgres_error(&self) -> Option<&PgDatabaseError> {
        if let Self::Driver(error, _) = self { error.as_database_error()?.try_downcast_ref() } else { None }
    }

    /// PostgreSQL has a code for too many connections, of the server, a role or a database. PgBouncer has only words.
    pub(super) fn of_connecting(error: sqlx::Error) -> Self {
        let error = Self::from(error);
        let is_full = error
            .postgres_error()
            .is_some_and(|refusal| refusal.code() == "53300" || refusal.message().ends_with("(max_client_conn)"));
        if is_full { Self::NoConnection(error.to_string()) } else { error }
    }

    /// The connection is gone, or leads to a server that is no longer the one to write to.
    pub(super) fn spoils_connection(&self) -> bool {
        match self.postgres_error() {
            Some(error) => error.severity() != PgSeverity::Error || self.is_read_only(),
            None => self.is_outage(),
        }
    }

    /// The parameter, from 0, whose type PostgreSQL cannot tell from the statement.
    pub(super) fn untyped_parameter(&self) -> Option<usize> {
        let message = self.postgres_error().filter(|error| error.code() == "42P18")?.message();
        let digits = message.split('$').nth(1)?.split(|character: char| !character.is_ascii_digit()).next()?;
        digits.parse::<usize>().ok()?.checked_sub(1)
    }

    /// What to add to an error from opening our own database.
    pub(in crate::store) fn remedy(&self) -> &'static str {
        match self.postgres_error().map(PgDatabaseError::code) {
            Some("28P01") => "; give the password in PGPASSWORD or ~/.pgpass",
            Some("42501") => "; the role must own the database, or be granted what it lacks",
            _ => "",
        }
    }
}
