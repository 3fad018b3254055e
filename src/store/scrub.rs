//! Getting what has been deleted or overwritten out of the database's files.

use std::time::{Duration, Instant};

use sqlx::{AssertSqlSafe, Row};

use super::{Db, LockState, Result, StoreError, postgres::Postgres, sqlite::Sqlite, tables::OwnTable};

/// A reader that takes longer keeps SQLite's WAL as it is, until it is emptied again or written over.
const READER_WAIT: Duration = Duration::from_secs(5);

impl Db {
    /// SQLite's WAL has the pages as they were before a delete.
    pub async fn empty_wal(&self) -> Result<()> {
        let Some(Sqlite { writer, .. }) = self.sqlite() else { return Ok(()) };
        let started = Instant::now();
        loop {
            let answer = sqlx::raw_sql("PRAGMA wal_checkpoint(TRUNCATE)").fetch_one(writer).await?;
            let is_busy = answer.try_get::<i64, _>(0)? != 0;
            if !is_busy || started.elapsed() > READER_WAIT {
                return Ok(());
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    }

    /// Writes the tables anew, without the free space and the statistics in which old values lie.
    pub(super) async fn compact(&self, tables: &[OwnTable]) -> Result<()> {
        tracing::info!("writing the database anew, so that no deleted card number stays in it");
        let _sign = self.announce(LockState::Busy, self.now());
        let compacted = match (self.sqlite(), self.postgres()) {
            (Some(Sqlite { writer, .. }), _) => {
                // The writer keeps its temporary data in memory, and this has the size of the database.
                let mut connection = writer.acquire().await?.detach();
                let script = "PRAGMA temp_store = file; PRAGMA busy_timeout = 30000; VACUUM";
                sqlx::raw_sql(script).execute(&mut connection).await.map(drop)
            }
            (_, Some(Postgres { pool })) => {
                let names = Vec::from_iter(tables.iter().map(|table| table.name.as_str())).join(", ");
                let vacuum = sqlx::raw_sql(AssertSqlSafe(format!("VACUUM (FULL, ANALYZE) {names}")));
                vacuum.execute(&mut pool.get().await?.driver).await.map(drop)
            }
            _ => Ok(()),
        };
        compacted.map_err(|error| {
            let error = StoreError::from(error);
            StoreError::Refused(format!(
                "the upgrade cannot write the database anew, which needs room for a copy: {error}"
            ))
        })
    }
}
