//! Beginning transactions.

use std::{sync::LazyLock, time::Instant};

use futures_util::future::BoxFuture;

use super::{
    Connection, Db, Lock, Result, StoreError, Tx,
    db::Pools,
    postgres::Pool,
    tx::{KEY_LOCK, lock_statement},
};

static SHARE_KEY: LazyLock<String> = LazyLock::new(|| lock_statement(KEY_LOCK, Lock::Shared));

impl Db {
    /// One consistent view. Hold it briefly: an open reader keeps SQLite's WAL from being reused.
    pub fn read(&self) -> BoxFuture<'_, Result<Tx>> {
        Box::pin(async move {
            match &self.pools {
                Pools::Sqlite { readers, .. } => {
                    Tx::begin(self, Connection::Sqlite(readers.acquire().await?), "BEGIN").await
                }
                Pools::Postgres(pool) => self.begin_postgres(pool, "REPEATABLE READ", "READ ONLY", "").await,
            }
        })
    }

    /// On SQLite this is the only writer, so hold it across no network call, and never begin a second inside it.
    pub fn write(&self) -> BoxFuture<'_, Result<Tx>> {
        Box::pin(async move {
            let mut tx = match &self.pools {
                Pools::Sqlite { writer, .. } => {
                    let started = Instant::now();
                    let connection = writer.acquire().await.map_err(|error| match error {
                        sqlx::Error::PoolTimedOut => StoreError::Locked(started.elapsed()),
                        other => other.into(),
                    })?;
                    Tx::begin(self, Connection::Sqlite(connection), "BEGIN IMMEDIATE").await?
                }
                Pools::Postgres(pool) if self.locks_key => {
                    let settings = format!("{}; {}", self.write_settings, *SHARE_KEY);
                    let mut tx = self.begin_postgres(pool, "READ COMMITTED", "", &settings).await?;
                    tx.locks.push((KEY_LOCK.into(), Lock::Shared));
                    tx
                }
                Pools::Postgres(pool) => self.begin_postgres(pool, "READ COMMITTED", "", &self.write_settings).await?,
            };
            tx.is_write = true;
            Ok(tx)
        })
    }

    async fn begin_postgres(&self, pool: &Pool, level: &str, mode: &str, settings: &str) -> Result<Tx> {
        let level = if self.theirs { String::new() } else { format!("ISOLATION LEVEL {level}") };
        let begin = format!("BEGIN {level} {mode}; {settings}; {}", self.settings);
        let mut spare_tries = pool.size();
        loop {
            // `BEGIN` is the test of a pooled connection. After a restart of the server, all of them are dead.
            match Tx::begin(self, Connection::Postgres(pool.get().await?), &begin).await {
                Err(error @ StoreError::Driver(_)) if error.spoils_connection() && spare_tries > 0 => spare_tries -= 1,
                other => return other,
            }
        }
    }
}
