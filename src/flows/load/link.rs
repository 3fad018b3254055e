//! A load's own connection to the user's database. Dropping it undoes whatever was not committed.

use std::time::Duration;

use sqlx::sqlite::SqliteConnectOptions;
use sqlx::{AssertSqlSafe, ConnectOptions, PgConnection, Row, SqliteConnection};
use tokio::time::timeout;

use super::batch::{Batch, Datum};
use crate::config::DatabaseUrl;
use crate::model::Zone;
use crate::store::{Result, Server, StoreError, Watch, zone_setting};

/// SQLite allows 32,766, but is fastest with statements of about this many.
const PARAMETERS_PER_INSERT: usize = 4000;

/// For a table that cannot even be read. Nothing has been staged yet, so giving up costs little.
const FIRST_LOCK_WAIT: Duration = Duration::from_secs(5);

pub enum Link {
    Sqlite(SqliteConnection),
    Postgres(PgConnection, Box<Watch>),
}

impl Link {
    /// On PostgreSQL everything is one transaction, so that a pooler keeps the temporary tables with it.
    /// One that is to change a row of ours cannot be of a stricter level than ours.
    pub async fn open(url: &DatabaseUrl, zone: Zone, patience: Duration, at_our_level: bool) -> Result<Self> {
        let server = match url {
            DatabaseUrl::Sqlite(path) if !path.exists() => {
                return Err(StoreError::Refused("there is no such file; correct the access group's `database`".into()));
            }
            DatabaseUrl::Sqlite(path) => {
                let options = SqliteConnectOptions::new().filename(path).busy_timeout(patience);
                let options = options.pragma("temp_store", "FILE");
                return Ok(Self::Sqlite(options.disable_statement_logging().connect().await?));
            }
            DatabaseUrl::Postgres(url) => Server(url.clone()),
        };
        let (mut connection, options) = server.connect_if_room().await?;
        let begin = async {
            let idle = patience.as_millis().saturating_mul(2).min(i32::MAX as u128);
            let level = if at_our_level { " ISOLATION LEVEL READ COMMITTED" } else { "" };
            let begin = format!(
                "BEGIN{level}; SET LOCAL idle_in_transaction_session_timeout = {idle}; SET LOCAL lock_timeout = {}; {}",
                FIRST_LOCK_WAIT.as_millis(),
                zone_setting(zone)
            );
            let watch = Watch::after(&begin, &mut connection, options, patience).await?;
            Ok(Self::Postgres(connection, Box::new(watch)))
        };
        timeout(patience, begin).await.map_err(|_| StoreError::Silent(patience))?
    }

    pub fn is_sqlite(&self) -> bool {
        matches!(self, Self::Sqlite(_))
    }

    /// The number of rows changed.
    pub async fn execute(&mut self, sql: String) -> Result<i64> {
        let sql = sqlx::raw_sql(AssertSqlSafe(sql));
        let changed = match self {
            Self::Sqlite(connection) => sql.execute(connection).await?.rows_affected(),
            Self::Postgres(connection, watch) => watch.over(sql.execute(connection)).await?.rows_affected(),
        };
        Ok(changed.cast_signed())
    }

    pub async fn begin_attempt(&mut self) -> Result<()> {
        self.execute("SAVEPOINT attempt".into()).await.map(drop)
    }

    /// Keeps what was done since [`Link::begin_attempt`]; or, if a row was at fault, undoes it and says why.
    pub async fn end_attempt<T>(&mut self, outcome: Result<T>) -> Result<std::result::Result<T, String>> {
        match outcome {
            Ok(done) => self.execute("RELEASE attempt".into()).await.map(|_| Ok(done)),
            Err(error) if error.is_a_rows() => {
                match self.execute("ROLLBACK TO attempt; RELEASE attempt".into()).await {
                    Ok(_) => Ok(Err(error.to_string())),
                    Err(lost) => Err(if lost.is_outage() { lost } else { error }),
                }
            }
            Err(error) => Err(error),
        }
    }

    /// Runs a statement whose parameters and results are all text.
    pub async fn query(&mut self, sql: String, parameters: &[&str]) -> Result<Vec<Vec<String>>> {
        macro_rules! fetch {
            ($connection:expr) => {
                (parameters.iter())
                    .fold(sqlx::query(AssertSqlSafe(sql)).persistent(false), |query, text| query.bind(*text))
                    .try_map(|row| texts(&row))
                    .fetch_all($connection)
            };
        }
        match self {
            Self::Sqlite(connection) => Ok(fetch!(connection).await?),
            Self::Postgres(connection, watch) => watch.over(fetch!(connection)).await,
        }
    }

    /// Adds a batch to a staging table, numbering its rows from `first`. `columns` are the quoted names of its values.
    pub async fn append(&mut self, table: &str, columns: &str, batch: &Batch, first: i64) -> Result<()> {
        match self {
            Self::Sqlite(connection) => {
                let width = batch.columns.len() + 1;
                let row = format!("({})", vec!["?"; width].join(","));
                let (mut values, mut lines, mut left) = (batch.values(), batch.lines.iter(), batch.rows());
                while left > 0 {
                    // Powers of two keep the statements few enough to stay prepared.
                    let rows = 1 << left.min(PARAMETERS_PER_INSERT.div_ceil(width)).ilog2();
                    let sql = format!(
                        "INSERT INTO {table} ({columns}, batchq_line) VALUES {}",
                        vec![row.as_str(); rows].join(",")
                    );
                    let query = lines.by_ref().take(rows).fold(sqlx::query(AssertSqlSafe(sql)), |query, line| {
                        let query = values.by_ref().take(width - 1).fold(query, |query, value| match value {
                            Datum::Number(digits) if let Ok(whole) = digits.parse::<i64>() => query.bind(whole),
                            Datum::Number(digits) if let Ok(real) = digits.parse::<f64>() => query.bind(real),
                            other => query.bind(other.text()),
                        });
                        query.bind(line)
                    });
                    query.execute(&mut *connection).await?;
                    left -= rows;
                }
            }
            Self::Postgres(connection, watch) => {
                let text = copy_text(batch, first);
                let copy = async {
                    let mut copy = connection
                        .copy_in_raw(&format!("COPY {table} ({columns}, batchq_row, batchq_line) FROM STDIN"))
                        .await?;
                    copy.send(text.as_bytes()).await?;
                    copy.finish().await
                };
                watch.over(copy).await?;
            }
        }
        Ok(())
    }
}

fn texts<R: Row>(row: &R) -> sqlx::Result<Vec<String>>
where
    usize: sqlx::ColumnIndex<R>,
    for<'r> String: sqlx::Decode<'r, R::Database>,
{
    (0..row.len()).map(|index| row.try_get_unchecked(index)).collect()
}

fn copy_text(batch: &Batch, first: i64) -> String {
    let is_special = |byte| matches!(byte, b'\\' | b'\t' | b'\n' | b'\r');
    // Without a branch, this is done many bytes at a time.
    let is_plain = !batch.text().bytes().fold(false, |found, byte| found | is_special(byte));
    let (mut text, mut values, mut digits) =
        (String::with_capacity(batch.text().len() * 3 / 2), batch.values(), itoa::Buffer::new());
    for (row, line) in (first..).zip(&batch.lines) {
        for value in values.by_ref().take(batch.columns.len()) {
            match value.text() {
                None => text.push_str("\\N"),
                Some(value) if is_plain || !value.bytes().any(is_special) => text.push_str(value),
                Some(value) => {
                    text.push_str(
                        &value.replace('\\', "\\\\").replace('\t', "\\t").replace('\n', "\\n").replace('\r', "\\r"),
                    );
                }
            }
            text.push('\t');
        }
        text.push_str(digits.format(row));
        text.push('\t');
        text.push_str(digits.format(*line));
        text.push('\n');
    }
    text
}
