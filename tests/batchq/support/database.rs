//! SQL from outside the product, with every value as text.

use std::path::Path;

use sqlx::sqlite::SqliteConnectOptions;
use sqlx::{AssertSqlSafe, Connection, PgConnection, Row, SqliteConnection};
use tokio::runtime::Runtime;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Backend {
    Sqlite,
    Postgres,
}

#[derive(Clone)]
pub struct Database {
    pub backend: Backend,
    pub url: String,
}

impl Database {
    pub fn sqlite(file: &Path) -> Self {
        Self { backend: Backend::Sqlite, url: format!("sqlite://{}", file.display()) }
    }

    pub fn postgres(url: String) -> Self {
        Self { backend: Backend::Postgres, url }
    }

    /// Runs one or more statements and returns their rows. NULL reads as `NULL`.
    #[track_caller]
    pub fn sql(&self, sql: &str) -> Vec<Vec<String>> {
        self.connect().sql(sql)
    }

    /// The first column of each row.
    #[track_caller]
    pub fn column(&self, sql: &str) -> Vec<String> {
        self.sql(sql).into_iter().map(|mut row| row.swap_remove(0)).collect()
    }

    #[track_caller]
    pub fn number(&self, sql: &str) -> i64 {
        self.column(sql)[0].parse().unwrap()
    }

    /// Changes one of PostgreSQL's defaults for this database, as its administrator would.
    pub fn set_default(&self, setting: &str) {
        let name = &self.column("SELECT current_database()")[0];
        self.sql(&format!("SET default_transaction_read_only = off; COMMIT; ALTER DATABASE {name} SET {setting}"));
    }

    /// A connection that stays open, to hold a transaction or a lock until it is dropped.
    pub fn connect(&self) -> Session {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let link = runtime.block_on(async {
            match self.backend {
                Backend::Postgres => Link::Postgres(PgConnection::connect(&self.url).await.unwrap()),
                Backend::Sqlite => {
                    let options: SqliteConnectOptions = self.url.parse().unwrap();
                    let options = options.create_if_missing(true).busy_timeout(super::timeout());
                    Link::Sqlite(SqliteConnection::connect_with(&options).await.unwrap())
                }
            }
        });
        Session { link, runtime }
    }
}

pub struct Session {
    link: Link,
    runtime: Runtime,
}

enum Link {
    Sqlite(SqliteConnection),
    Postgres(PgConnection),
}

impl Session {
    #[track_caller]
    pub fn sql(&mut self, sql: &str) -> Vec<Vec<String>> {
        let statements = sqlx::raw_sql(AssertSqlSafe(sql.to_owned()));
        let rows = match &mut self.link {
            Link::Sqlite(link) => self.runtime.block_on(statements.fetch_all(link)).map(as_text),
            Link::Postgres(link) => self.runtime.block_on(statements.fetch_all(link)).map(as_text),
        };
        rows.unwrap_or_else(|error| panic!("{sql}: {error}"))
    }
}

fn as_text<R: Row>(rows: Vec<R>) -> Vec<Vec<String>>
where
    usize: sqlx::ColumnIndex<R>,
    for<'r> String: sqlx::Decode<'r, R::Database>,
{
    let cell = |row: &R, index| row.get_unchecked::<Option<String>, _>(index).unwrap_or_else(|| "NULL".into());
    rows.iter().map(|row| (0..row.len()).map(|index| cell(row, index)).collect()).collect()
}
