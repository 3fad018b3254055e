//! A handle on a database, and its connections.

use std::{fs::Permissions, io, os::unix::fs::PermissionsExt, path::Path, sync::Arc, time::Duration};

use sqlx::{
    ConnectOptions, SqlitePool,
    sqlite::{SqliteConnectOptions, SqlitePoolOptions, SqliteSynchronous},
};
use tokio::sync::broadcast;

use super::{Dialect, Result, Server, Signal, StoreError, clock::Clock, postgres::Pool};
use crate::{
    config::DatabaseUrl,
    model::{Time, Zone},
};

const BUSY_TIMEOUT: Duration = Duration::from_secs(10);
/// Even a healthy node may wait this long for its own database, with a transaction open in another.
const LEAST_PATIENCE: Duration = Duration::from_secs(10);
const ENGINE_CONNECTIONS: usize = 20;
/// Users' statements are limited before they ask for a connection, so theirs need no limit here.
const USERS_CONNECTIONS: usize = 10_000;

/// A zone's name is one that the zone data knows, so it needs no quoting.
pub fn zone_setting(zone: Zone) -> String {
    format!("SET LOCAL TimeZone = '{zone}'")
}

#[derive(Clone)]
pub(super) enum Pools {
    /// The one writer connection is handed out in turn, so no kind of work can starve another.
    Sqlite {
        writer: SqlitePool,
        readers: SqlitePool,
    },
    Postgres(Pool),
}

/// A handle that is cheap to clone.
#[derive(Clone)]
pub struct Db {
    pub(super) pools: Pools,
    pub(super) clock: Arc<Clock>,
    pub(super) signals: broadcast::Sender<Signal>,
    /// How long a statement or a lock is waited for.
    pub(super) patience: Duration,
    /// What begins each transaction on PostgreSQL.
    pub(super) settings: Arc<str>,
    /// Its transactions run at the database's own isolation level. Our statements need the levels that they name.
    pub(super) theirs: bool,
    /// What a write transaction on PostgreSQL sets besides.
    pub(super) write_settings: Arc<str>,
}

crate::model::proved_once!(Db: Send + Sync { pools, clock, signals, patience, settings, theirs, write_settings });

impl Db {
    /// Connects to batchq's own database, as it is.
    pub(super) async fn connect_own(url: &DatabaseUrl, node_timeout: Duration, is_node: bool) -> Result<Self> {
        let patience = node_timeout.max(LEAST_PATIENCE);
        // A node's work is taken over and done again, but a command that a busy machine holds up would just fail.
        let idle = if is_node { node_timeout } else { patience };
        // Every statement of ours finds its rows by index. A planner left to choose scans whenever its
        // statistics lag a burst, and a plan that is kept would lag it too. The time-out takes a frozen node's locks away.
        let settings = format!(
            "SELECT set_config('enable_seqscan', 'off', true), set_config('enable_bitmapscan', 'off', true), \
             set_config('enable_hashjoin', 'off', true), set_config('enable_mergejoin', 'off', true), \
             set_config('plan_cache_mode', 'force_custom_plan', true), \
             set_config('jit', 'off', true), set_config('idle_in_transaction_session_timeout', '{}', true)",
            idle.as_millis()
        );
        let pools = connect(url, ENGINE_CONNECTIONS, Duration::from_millis(20)).await?;
        Ok(Self::new(pools, patience, &settings))
    }

    /// Connects to a user's database, and leaves its files and settings as they are.
    pub async fn connect(url: &DatabaseUrl, most: Option<usize>) -> Result<Self> {
        let db = Self::new(
            connect(url, most.unwrap_or(USERS_CONNECTIONS), BUSY_TIMEOUT).await?,
            Duration::from_secs(30),
            "",
        );
        Ok(db.at_its_own_level())
    }

    fn new(pools: Pools, patience: Duration, settings: &str) -> Self {
        let (clock, signals) = (Arc::new(Clock::new()), broadcast::Sender::new(256));
        Self { pools, clock, signals, patience, settings: settings.into(), theirs: false, write_settings: "".into() }
    }

    /// The same database on a connection of its own, for work that must not queue behind the rest.
    pub fn reserved(&self) -> Result<Self> {
        self.on_other_connections(1)
    }

    /// The same database on connections that the engine never waits for.
    pub fn for_users(&self, most: Option<usize>) -> Result<Self> {
        self.on_other_connections(most.unwrap_or(USERS_CONNECTIONS))
    }

    fn on_other_connections(&self, most: usize) -> Result<Self> {
        Ok(match &self.pools {
            Pools::Postgres(pool) => Self { pools: Pools::Postgres(Pool::new(pool.server(), most)?), ..self.clone() },
            Pools::Sqlite { .. } => self.clone(),
        })
    }

    /// For a long result whose rows may be large: SQLite's driver reads only so many ahead, on a connection of its own.
    pub fn reading_ahead(&self, rows: usize) -> Self {
        let Pools::Sqlite { writer, readers } = &self.pools else { return self.clone() };
        let options = SqliteConnectOptions::clone(&readers.connect_options()).row_buffer_size(rows);
        let readers = pool_options(1).connect_lazy_with(options);
        Self { pools: Pools::Sqlite { writer: writer.clone(), readers }, ..self.clone() }
    }

    /// The zone is set for each transaction, because a pooler shares its sessions.
    pub fn in_zone(&self, zone: Zone) -> Self {
        Self { settings: format!("{}; {}", zone_setting(zone), self.settings).into(), ..self.clone() }
    }

    /// For a user's database: PostgreSQL ends a write that has been idle this long, so a frozen node loses its locks.
    pub fn with_idle_limit(&self, limit: Duration) -> Self {
        let millis = limit.max(LEAST_PATIENCE).as_millis().min(i32::MAX.unsigned_abs().into());
        let setting = format!("SET LOCAL idle_in_transaction_session_timeout = {millis}");
        Self { write_settings: setting.into(), ..self.clone() }
    }

    pub fn at_its_own_level(&self) -> Self {
        Self { theirs: true, ..self.clone() }
    }

    pub fn dialect(&self) -> Dialect {
        match self.pools {
            Pools::Sqlite { .. } => Dialect::Sqlite,
            Pools::Postgres(_) => Dialect::Postgres,
        }
    }

    pub fn now(&self) -> Time {
        self.clock.now()
    }

    pub fn uptime(&self) -> Duration {
        self.clock.uptime()
    }

    /// Writes a consistent copy of a SQLite database to a new file, while others go on using it.
    pub async fn backup(&self, file: &Path) -> Result<()> {
        let Pools::Sqlite { readers, .. } = &self.pools else {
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

    /// Lets SQLite fold its WAL into the database file, and PostgreSQL see a clean goodbye.
    pub async fn close(&self) {
        let close = async {
            match &self.pools {
                Pools::Sqlite { writer, readers } => {
                    readers.close().await;
                    writer.close().await;
                }
                Pools::Postgres(pool) => pool.close().await,
            }
        };
        // A connection that hangs is not worth waiting for.
        tokio::time::timeout(Duration::from_millis(300), close).await.ok();
    }
}

fn pool_options(connections: u32) -> SqlitePoolOptions {
    SqlitePoolOptions::new().max_connections(connections).acquire_timeout(BUSY_TIMEOUT).test_before_acquire(false)
}

async fn connect(url: &DatabaseUrl, connections: usize, writer_busy_timeout: Duration) -> Result<Pools> {
    match url {
        DatabaseUrl::Sqlite(path) if matches!(path.try_exists(), Ok(false)) => {
            Err(StoreError::Refused("there is no such file".into()))
        }
        DatabaseUrl::Sqlite(path) => {
            let options = SqliteConnectOptions::new()
                .filename(path)
                .synchronous(SqliteSynchronous::Full)
                .row_buffer_size(1024)
                .disable_statement_logging();
            let reading = options.clone().pragma("query_only", "on");
            let readers = pool_options(8).connect_with(reading).await?;
            let writing = options
                .busy_timeout(writer_busy_timeout)
                .pragma("cache_size", "-16000")
                // Each statement on many rows keeps a journal of its own, which would go to a file.
                .pragma("temp_store", "memory")
                .pragma("wal_autocheckpoint", "8000")
                .pragma("journal_size_limit", "67108864");
            let writer = pool_options(1).acquire_timeout(Duration::from_secs(30)).connect_lazy_with(writing);
            Ok(Pools::Sqlite { writer, readers })
        }
        DatabaseUrl::Postgres(url) => {
            let pool = Pool::new(&Server(url.clone()), connections)?;
            drop(pool.get().await?);
            Ok(Pools::Postgres(pool))
        }
    }
}
