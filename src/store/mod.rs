//! Databases behind one small interface: ours, on SQLite or PostgreSQL, and users', on any that has a driver.
//!
//! Every query is written once, with `$1` parameters and two column types, `BIGINT` and `TEXT`. Every statement runs
//! in a transaction. On PostgreSQL it stays prepared only where no pooler shares the session.

pub mod audit;
mod batch;
mod cell;
mod clock;
pub mod copy;
mod db;
mod driver;
mod error;
mod facts;
mod ids;
mod key_file;
mod keys;
mod lock_sign;
mod offline;
mod pipeline;
mod postgres;
mod read_only;
mod redact;
mod relay;
pub mod reseal;
mod schema;
mod scrub;
mod seal;
mod seal_check;
mod signal;
mod sql;
mod sqlite;
mod tables;
#[cfg(test)]
pub mod testing;
mod tx;
mod user_sql;
mod vacuum;

use std::sync::Arc;

pub use batch::{Batch, Datum};
pub use cell::{Cell, DbRow, FromCell, FromRow, Json, ToCell, without_nul};
pub(crate) use cell::{from_row, stored_as_text};
pub use db::{Db, Dialect};
pub use driver::{DbCommand, DbQuestion, Driver, DriverSpec, Lock, TableColumn};
pub use error::{StoreError, is_outage, is_shortage};
pub use key_file::KeyFile;
pub use keys::KeyState;
pub use lock_sign::LockState;
pub use pipeline::Pipeline;
pub use postgres::scratch;
pub use read_only::ReadOnly;
pub use schema::Upgrade;
pub use seal::{SECRET, Sealer, Unsealer, acting, watching};
pub use signal::Signal;
pub use sql::{Rows, Sql, literal, quoted};
pub(crate) use sql::{rows, sql};
pub use tx::Tx;
pub use user_sql::{Described, Parameters, Returned};
pub use vacuum::{DeadRows, SnapshotHolder};

use crate::{config::DatabaseUrl, sandbox};

pub type Result<T> = std::result::Result<T, StoreError>;

/// The list of drivers.
async fn connect(url: &DatabaseUrl, purpose: driver::Purpose) -> Result<Arc<dyn Driver>> {
    if sandbox::current().is_some_and(|sandbox| !sandbox.databases.contains(&url.to_string())) {
        sandbox::forbid(|| format!("open {url}")).map_err(|error| StoreError::Refused(error.to_string()))?;
    }
    Ok(match url {
        DatabaseUrl::Sqlite(path) => Arc::new(sqlite::Sqlite::connect(path, purpose).await?),
        DatabaseUrl::Postgres(url) => Arc::new(postgres::Postgres::connect(url, purpose).await?),
    })
}

impl From<sqlx::Error> for StoreError {
    fn from(error: sqlx::Error) -> Self {
        let drivers = [sqlite::diagnose, postgres::diagnose];
        let diagnosis = error.as_database_error().and_then(|error| drivers.iter().find_map(|diagnose| diagnose(error)));
        Self::Driver(error, diagnosis)
    }
}
