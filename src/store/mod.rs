//! SQLite and PostgreSQL behind one small interface.
//!
//! Every query is written once, with `$1` parameters and two column types, `BIGINT` and `TEXT`. Every statement runs
//! in a transaction. On PostgreSQL it stays prepared only where no pooler shares the session.

pub mod audit;
mod begin;
mod cell;
mod clock;
pub mod copy;
mod date_order;
mod db;
mod error;
mod facts;
mod ids;
mod key_file;
mod keys;
mod lock_sign;
mod postgres;
mod read_only;
mod redact;
mod relay;
pub mod reseal;
mod rush;
mod schema;
mod scrub;
mod seal;
mod seal_check;
mod signal;
mod sql;
mod tables;
#[cfg(test)]
pub mod testing;
mod theirs;
mod tx;
mod watch;

pub use cell::{Cell, FromCell, FromRow, Json, Row, ToCell, without_nul};
pub(crate) use cell::{from_row, stored_as_text};
pub use db::{Db, zone_setting};
pub use error::{StoreError, is_outage, is_shortage};
pub use facts::IS_STRICTER;
pub use key_file::KeyFile;
pub use keys::KeyState;
pub use lock_sign::Hold;
pub use postgres::Server;
pub use read_only::ReadOnly;
pub use rush::Rush;
pub use schema::Upgrade;
pub use seal::{Opener, SECRET, Sealer, acting, watching};
pub use signal::Signal;
pub use sql::{Dialect, Rows, Sql};
pub(crate) use sql::{rows, sql};
pub use theirs::{Described, Parameters, Returned};
pub use tx::{Connection, Lock, Tx};
pub use watch::Watch;

pub type Result<T> = std::result::Result<T, StoreError>;
