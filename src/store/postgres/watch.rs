//! Telling a long statement on PostgreSQL from a dead connection, by asking the server over another.

use std::{
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};

use sqlx::{AssertSqlSafe, Connection, PgConnection, Row};
use tokio::{
    runtime::Handle,
    time::{sleep, timeout},
};

use super::server::HostOptions;
use crate::store::{Result, StoreError};

pub struct ConnectionWatch {
    options: Box<HostOptions>,
    /// Picks the transaction out of `pg_stat_activity`.
    session: String,
    timeout: Duration,
    heard: AtomicBool,
}

/// The server would go on with a statement that nobody waits for.
struct Abandoned<'a>(Option<&'a ConnectionWatch>);

impl Drop for Abandoned<'_> {
    fn drop(&mut self) {
        if let (Some(ConnectionWatch { options, session, timeout, .. }), Ok(runtime)) = (self.0, Handle::try_current())
        {
            let watch = ConnectionWatch {
                options: options.clone(),
                session: session.clone(),
                timeout: *timeout,
                heard: false.into(),
            };
            runtime.spawn(async move { watch.ask("pg_terminate_backend(pid)").await });
        }
    }
}

impl ConnectionWatch {
    /// Runs `script`, and watches the transaction that is then open.
    pub async fn after(
        script: &str,
        connection: &mut PgConnection,
        options: Box<HostOptions>,
        timeout: Duration,
    ) -> Result<Self> {
        let session =
            "SELECT format('pid = %s AND (xact_start = %L OR state = ''disabled'')', pg_backend_pid(), now())";
        let rows = sqlx::raw_sql(AssertSqlSafe(format!("{script}; {session}"))).fetch_all(connection).await?;
        let session = rows.last().ok_or(sqlx::Error::RowNotFound)?.try_get(0)?;
        Ok(Self { options, session, timeout, heard: false.into() })
    }

    /// Rows are arriving, so a server that waits for us is no bad sign.
    pub fn hear(&self) {
        self.heard.store(true, Ordering::Relaxed);
    }

    pub async fn over<T, E: Into<StoreError>>(
        &self,
        statement: impl Future<Output = std::result::Result<T, E>>,
    ) -> Result<T> {
        let lost = async {
            let mut misses = 0;
            while misses < 2 {
                sleep(self.timeout / 2).await;
                let working = "state NOT LIKE 'idle%' AND wait_event_type IS DISTINCT FROM 'Client'";
                let alive = self.heard.swap(false, Ordering::Relaxed) || self.ask(working).await;
                misses = if alive { 0 } else { misses + 1 };
            }
        };
        let mut abandoned = Abandoned(Some(self));
        tokio::select! {
            biased;
            result = statement => {
                abandoned.0 = None;
                return result.map_err(Into::into);
            }
            () = lost => abandoned.0 = None,
        }
        // Its locks would hold up the next attempt.
        self.ask("pg_terminate_backend(pid)").await;
        Err(StoreError::Silent(self.timeout))
    }

    /// A server that refuses the question, as when its connections have run out, gets the benefit of the doubt.
    async fn ask(&self, question: &str) -> bool {
        let sql = format!("SELECT 1 FROM pg_stat_activity WHERE CASE WHEN {} THEN {question} END", self.session);
        let answer = async {
            let mut connection = self.options.connect().await?;
            let rows = sqlx::raw_sql(AssertSqlSafe(sql)).fetch_all(&mut connection).await?;
            connection.close().await.ok();
            Ok(!rows.is_empty())
        };
        matches!(timeout(self.timeout / 2, answer).await, Ok(Ok(true) | Err(sqlx::Error::Database(_))))
    }
}
