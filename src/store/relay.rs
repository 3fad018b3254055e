//! Passing signals on, within a process and between processes.

use std::time::Duration;

use sqlx::{
    ConnectOptions, Connection, SqlitePool,
    postgres::{PgListener, PgPoolOptions},
};
use tokio::{sync::broadcast, time::sleep};

use super::{Db, Result, Signal, postgres::PostgresServer, signal::CHANNEL};

const SQLITE_POLL: Duration = Duration::from_millis(70);

impl Db {
    pub fn signals(&self) -> broadcast::Receiver<Signal> {
        self.signals.subscribe()
    }

    /// Tells this process alone.
    pub fn signal_here(&self, signal: Signal) {
        // It is no error that nobody listens.
        self.signals.send(signal).ok();
    }

    /// Passes on the signals of other processes, for ever.
    pub async fn relay_signals(&self) {
        loop {
            let ended = match (self.sqlite(), self.postgres()) {
                (Some(sqlite), _) => self.watch_sqlite(&sqlite.readers).await,
                (_, Some(postgres)) => self.listen(postgres.pool.server()).await,
                _ => return,
            };
            tracing::debug!("the signal relay starts again: {ended:?}");
            sleep(Duration::from_secs(1)).await;
        }
    }

    async fn watch_sqlite(&self, readers: &SqlitePool) -> Result<()> {
        let mut connection = readers.connect_options().connect().await?;
        let mut last = 0;
        loop {
            let version: i64 = sqlx::query_scalar("PRAGMA data_version").fetch_one(&mut connection).await?;
            if std::mem::replace(&mut last, version) != version {
                self.signal_here(Signal::Changed);
            }
            sleep(SQLITE_POLL).await;
        }
    }

    async fn listen(&self, server: &PostgresServer) -> Result<()> {
        // The driver's listener takes only a pool, and so a host that has been chosen.
        let (probe, options) = server.connect().await?;
        probe.close().await?;
        let listen =
            |host| async move { PgListener::connect_with(&PgPoolOptions::new().connect_lazy_with(host)).await };
        let mut listener = options.connect_by(listen).await?;
        listener.eager_reconnect(false);
        listener.listen(CHANNEL).await?;
        while let Some(notification) = listener.try_recv().await? {
            self.signal_here(match notification.payload() {
                "" => Signal::Changed,
                queue => Signal::Ready(queue.into()),
            });
        }
        Ok(())
    }
}
