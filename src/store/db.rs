//! A handle on a database, and its connections.

use std::{any::Any, fs::Permissions, io, os::unix::fs::PermissionsExt, path::Path, sync::Arc, time::Duration};

use tokio::sync::broadcast;

use super::{
    Described, Driver, KeyFile, Parameters, Result, Signal, StoreError,
    clock::Clock,
    connect,
    driver::{DriverSpec, Purpose, TxOptions},
    postgres::Postgres,
    sqlite::Sqlite,
};
use crate::{
    config::DatabaseUrl,
    model::{Time, Zone},
};

/// Even a healthy node may wait this long for its own database, with a transaction open in another.
const MIN_TIMEOUT: Duration = Duration::from_secs(10);

/// Writers share this, and a rotation takes it in order to change the key that seals a number.
pub(super) const KEY_LOCK: &str = "key";

/// The databases that batchq's own tables can be in. It says nothing of a user's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    Sqlite,
    Postgres,
}

/// A handle that is cheap to clone.
#[derive(Clone)]
pub struct Db {
    driver: Arc<dyn Driver>,
    pub(super) options: TxOptions,
    pub(super) clock: Arc<Clock>,
    pub(super) signals: broadcast::Sender<Signal>,
    pub(super) key_file: Arc<KeyFile>,
}

crate::model::proved_once!(Db: Send + Sync { driver, options, clock, signals, key_file });

impl Db {
    /// Connects to batchq's own database, as it is.
    pub(super) async fn connect_own(url: &DatabaseUrl, node_timeout: Duration, is_node: bool) -> Result<Self> {
        let timeout = node_timeout.max(MIN_TIMEOUT);
        let options = TxOptions {
            timeout,
            // A node's work is taken over and done again, but a command that a busy machine holds up would just fail.
            own_idle_limit: Some(if is_node { node_timeout } else { timeout }),
            // Taken later than at the start, it could deadlock with a rotation.
            shared_lock: Some(KEY_LOCK),
            ..TxOptions::default()
        };
        let db = Self::new(connect(url, Purpose::Engine).await?, options);
        if db.sqlite().is_none() && db.postgres().is_none() {
            return Err(StoreError::Refused("batchq's own tables need SQLite or PostgreSQL".into()));
        }
        Ok(db)
    }

    /// Connects to a user's database, and leaves its files and settings as they are.
    pub async fn connect(url: &DatabaseUrl, max: Option<usize>) -> Result<Self> {
        let options = TxOptions { timeout: Duration::from_secs(30), ..TxOptions::default() };
        Ok(Self::new(connect(url, Purpose::Users(max)).await?, options).at_its_own_level())
    }

    pub(super) fn new(driver: Arc<dyn Driver>, options: TxOptions) -> Self {
        let signals = broadcast::Sender::new(256);
        Self { driver, options, clock: Arc::new(Clock::new()), signals, key_file: Arc::default() }
    }

    /// Our database on a connection of its own, for work that must not queue behind the rest.
    pub fn reserved(&self) -> Result<Self> {
        self.without_key_lock().on_other_connections(Purpose::Heartbeat)
    }

    /// Our database on connections that the engine never waits for.
    pub fn for_users(&self, max: Option<usize>) -> Result<Self> {
        self.on_other_connections(Purpose::Users(max))
    }

    fn on_other_connections(&self, purpose: Purpose) -> Result<Self> {
        let Some(Postgres { pool }) = self.postgres() else { return Ok(self.clone()) };
        Ok(Self { driver: Arc::new(Postgres::new(pool.server(), purpose)?), ..self.clone() })
    }

    fn with(&self, options: TxOptions) -> Self {
        Self { options, ..self.clone() }
    }

    pub fn in_zone(&self, zone: Zone) -> Self {
        self.with(TxOptions { zone: Some(zone), ..self.options })
    }

    /// For a user's database: a server ends a write that has been idle this long, so a frozen node loses its locks.
    pub fn with_idle_limit(&self, limit: Duration) -> Self {
        self.with(TxOptions { idle_limit: Some(limit.max(MIN_TIMEOUT)), ..self.options })
    }

    pub fn at_its_own_level(&self) -> Self {
        self.with(TxOptions { has_default_isolation: true, shared_lock: None, ..self.options })
    }

    /// For a stream of small transactions, in which planning would take a quarter of the database's time. Their
    /// statements must spell out whatever chooses a partial index.
    pub fn keeping_plans(&self) -> Self {
        self.with(TxOptions { keeps_plans: true, ..self.options })
    }

    pub(super) fn without_key_lock(&self) -> Self {
        self.with(TxOptions { shared_lock: None, ..self.options })
    }

    pub fn driver(&self) -> &dyn Driver {
        &*self.driver
    }

    pub fn spec(&self) -> &'static DriverSpec {
        self.driver.spec()
    }

    /// Compiles a user's statement without running it.
    pub async fn describe(&self, text: &str, parameters: Parameters) -> Result<Described> {
        self.driver.describe(text, parameters, self.options).await
    }

    /// Only for batchq's own database.
    pub fn dialect(&self) -> Dialect {
        if self.sqlite().is_some() { Dialect::Sqlite } else { Dialect::Postgres }
    }

    pub(super) fn sqlite(&self) -> Option<&Sqlite> {
        (self.driver() as &dyn Any).downcast_ref()
    }

    pub(super) fn postgres(&self) -> Option<&Postgres> {
        (self.driver() as &dyn Any).downcast_ref()
    }

    pub fn now(&self) -> Time {
        self.clock.now()
    }

    pub fn uptime(&self) -> Duration {
        self.clock.uptime()
    }

    /// Writes a consistent copy of a SQLite database to a new file, while others go on using it.
    pub async fn backup(&self, file: &Path) -> Result<()> {
        let Some(Sqlite { readers, .. }) = self.sqlite() else {
            return Err(StoreError::Refused("backup is for SQLite; back PostgreSQL up with pg_dump".into()));
        };
        let refused = |error: io::Error| StoreError::Refused(format!("cannot write {}: {error}", file.display()));
        let folder = std::path::absolute(file).map_err(refused)?.parent().map(Path::to_owned).unwrap_or_default();
        let copy =
            tempfile::Builder::new().permissions(Permissions::from_mode(0o660)).tempfile_in(folder).map_err(refused)?;
        let mut connection = readers.acquire().await?.detach();
        sqlx::query("PRAGMA query_only = off").execute(&mut connection).await?;
        sqlx::query("VACUUM INTO $1").bind(copy.path().to_string_lossy()).execute(&mut connection).await?;
        copy.as_file().sync_all().map_err(refused)?;
        copy.persist_noclobber(file).map(drop).map_err(|failed| refused(failed.error))
    }

    pub async fn close(&self) {
        // A connection that hangs is not worth waiting for.
        tokio::time::timeout(Duration::from_millis(300), self.driver.close()).await.ok();
    }
}
