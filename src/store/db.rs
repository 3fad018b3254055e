//! Connecting to a database, and beginning its transactions.

use std::{
    fs::{self, OpenOptions, Permissions},
    io,
    os::unix::fs::{OpenOptionsExt, PermissionsExt},
    path::Path,
    sync::Arc,
    time::{Duration, Instant},
};

use sqlx::{
    ConnectOptions, Connection as _, PgPool, SqlitePool,
    pool::PoolOptions,
    postgres::PgConnectOptions,
    sqlite::{SqliteConnectOptions, SqliteSynchronous},
};
use tokio::sync::broadcast;

use super::{Connection, Result, Signal, StoreError, Tx, Upgrade, clock::Clock, sql};
use crate::{config::DatabaseUrl, model::Time};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const POSTGRES_CONNECTIONS: u32 = 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    Sqlite,
    Postgres,
}

#[derive(Clone)]
pub(super) enum Pools {
    /// The one writer connection is handed out in turn, so no kind of work can starve another.
    Sqlite {
        writer: SqlitePool,
        readers: SqlitePool,
    },
    Postgres(PgPool),
}

/// A handle that is cheap to clone.
#[derive(Clone)]
pub struct Db {
    pub(super) pools: Pools,
    pub(super) clock: Arc<Clock>,
    pub(super) signals: broadcast::Sender<Signal>,
    /// How long a statement or a lock is waited for.
    pub(super) patience: Duration,
    /// What begins each of our own transactions on PostgreSQL.
    settings: Arc<str>,
}

impl Db {
    /// Opens batchq's own database, and sets it up if it is new.
    pub async fn open(url: &DatabaseUrl, node_timeout: Duration, upgrade: Upgrade) -> Result<Self> {
        let open = async {
            if let DatabaseUrl::Sqlite(path) = url
                && upgrade != Upgrade::NorSetUp
            {
                create_private(path).map_err(sqlx::Error::Io)?;
            }
            // Every statement of ours finds its rows by index. A planner left to choose scans whenever its
            // statistics lag a burst. The time-out takes a frozen node's locks away.
            let settings = format!(
                "SELECT set_config('enable_seqscan', 'off', true), set_config('enable_bitmapscan', 'off', true), \
                 set_config('enable_hashjoin', 'off', true), set_config('enable_mergejoin', 'off', true), \
                 set_config('jit', 'off', true), set_config('idle_in_transaction_session_timeout', '{}', true)",
                node_timeout.as_millis()
            );
            let patience = node_timeout.max(Duration::from_secs(10));
            let db = Self::new(connect(url, Duration::from_millis(20)).await?, patience, &settings);
            db.set_up(upgrade).await?;
            db.read().await?.read_clock().await?;
            Ok(db)
        };
        open.await
            .map_err(|error: StoreError| StoreError::Refused(format!("cannot open {url}: {error}{}", error.remedy())))
    }

    /// Connects to a user's database, and leaves its files and settings as they are.
    pub async fn connect(url: &DatabaseUrl) -> Result<Self> {
        Ok(Self::new(connect(url, CONNECT_TIMEOUT).await?, Duration::from_secs(30), ""))
    }

    fn new(pools: Pools, patience: Duration, settings: &str) -> Self {
        let signals = broadcast::Sender::new(256);
        Self { pools, clock: Arc::new(Clock::new()), signals, patience, settings: settings.into() }
    }

    /// The same database on a connection of its own, for work that must not queue behind the rest.
    pub fn reserved(&self) -> Self {
        match &self.pools {
            Pools::Postgres(pool) => {
                let pool = pool_options(1).connect_lazy_with((*pool.connect_options()).clone());
                Self { pools: Pools::Postgres(pool), ..self.clone() }
            }
            Pools::Sqlite { .. } => self.clone(),
        }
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

    pub(super) fn settings(&self) -> Arc<str> {
        self.settings.clone()
    }

    /// One consistent view. Hold it briefly: an open reader keeps SQLite's WAL from being reused.
    pub async fn read(&self) -> Result<Tx> {
        match &self.pools {
            Pools::Sqlite { readers, .. } => {
                Tx::begin(self, Connection::Sqlite(readers.acquire().await?), "BEGIN").await
            }
            Pools::Postgres(pool) => self.begin_postgres(pool, "REPEATABLE READ READ ONLY").await,
        }
    }

    /// On SQLite this is the only writer, so hold it across no network call, and never begin a second inside it.
    pub async fn write(&self) -> Result<Tx> {
        match &self.pools {
            Pools::Sqlite { writer, .. } => {
                let started = Instant::now();
                let connection = writer.acquire().await.map_err(|error| match error {
                    sqlx::Error::PoolTimedOut => StoreError::Locked(started.elapsed()),
                    other => other.into(),
                })?;
                Tx::begin(self, Connection::Sqlite(connection), "BEGIN IMMEDIATE").await
            }
            Pools::Postgres(pool) => self.begin_postgres(pool, "READ COMMITTED").await,
        }
    }

    async fn begin_postgres(&self, pool: &PgPool, mode: &str) -> Result<Tx> {
        let begin = format!("BEGIN ISOLATION LEVEL {mode}; {}", self.settings);
        let mut spare_tries = POSTGRES_CONNECTIONS;
        loop {
            // `BEGIN` is the test of a pooled connection. After a restart of the server, all of them are dead.
            match Tx::begin(self, Connection::Postgres(pool.acquire().await?), &begin).await {
                Err(error @ StoreError::Driver(_)) if error.is_outage() && spare_tries > 0 => spare_tries -= 1,
                other => return other,
            }
        }
    }

    /// False for a read-only PostgreSQL role or standby, and for a SQLite file that this user may only read.
    pub async fn is_writable(&self) -> Result<bool> {
        if let Pools::Sqlite { writer, .. } = &self.pools {
            return Ok(
                nix::unistd::access(writer.connect_options().get_filename(), nix::unistd::AccessFlags::W_OK).is_ok()
            );
        }
        let writable = "SELECT 1 WHERE has_table_privilege('bq_audit', 'INSERT') AND NOT pg_is_in_recovery()
                        AND current_setting('default_transaction_read_only') = 'off'";
        self.read().await?.exists(sql!(writable)).await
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

impl Tx {
    /// Sets this process's idea of the time by the database's clock.
    pub async fn read_clock(&mut self) -> Result<Time> {
        let asked = Instant::now();
        let time = self.one(sql!("SELECT @now")).await?;
        self.db().clock.set(time, asked);
        Ok(self.now())
    }
}

fn pool_options<D: sqlx::Database>(connections: u32) -> PoolOptions<D> {
    PoolOptions::new().max_connections(connections).acquire_timeout(CONNECT_TIMEOUT).test_before_acquire(false)
}

/// Connects once by hand first, because a pool reports any failure as a time-out.
async fn connect(url: &DatabaseUrl, writer_busy_timeout: Duration) -> Result<Pools> {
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
            // PgBouncer refuses a connection that sets extra_float_digits.
            let options = PgConnectOptions::from_url(url)?.extra_float_digits(None).disable_statement_logging();
            let options = options.application_name("batchq");
            let first = tokio::time::timeout(CONNECT_TIMEOUT, options.connect()).await;
            first.map_err(|_| StoreError::Silent(CONNECT_TIMEOUT))??.close().await?;
            Ok(Pools::Postgres(pool_options(POSTGRES_CONNECTIONS).connect_lazy_with(options)))
        }
    }
}

/// Creates the file for its owner and group alone. SQLite gives its WAL the same permissions.
fn create_private(path: &Path) -> io::Result<()> {
    if path.exists() {
        return Ok(());
    }
    path.parent().map(fs::create_dir_all).transpose()?;
    match OpenOptions::new().write(true).create_new(true).mode(0o660).open(path) {
        Ok(file) => file.set_permissions(Permissions::from_mode(0o660)),
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(()),
        Err(error) => Err(error),
    }
}
