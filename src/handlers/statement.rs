//! Asking a database what it makes of a user's statement, and running a user's select.

use std::time::Duration;

use anyhow::{Result, anyhow};
use sqlx::{AssertSqlSafe, Column, Executor, Postgres, SqlSafeStr, Statement, Type};
use tokio::sync::mpsc::Sender;

use crate::{
    engine::BATCH,
    store::{self, Connection, Db, Sql, sql},
};

const COMPILE_LIMIT: Duration = Duration::from_secs(30);
const SELECT_LIMIT: Duration = Duration::from_secs(3600);

/// Compiles a statement without running it, and gives the names of its columns.
pub async fn compile(db: &Db, text: &str) -> store::Result<Vec<String>> {
    fn names(statement: impl Statement) -> Vec<String> {
        statement.columns().iter().map(|column| column.name().to_owned()).collect()
    }
    let statement = AssertSqlSafe(text.to_owned()).into_sql_str();
    let mut tx = db.read().await?;
    tx.limit_statements(COMPILE_LIMIT).await?;
    // This makes the transaction forget the statement as it ends, as a pooler needs.
    tx.expect_repeats();
    tx.guarded(async |connection| match connection {
        Connection::Sqlite(connection) => Ok(names(connection.prepare(statement).await?)),
        Connection::Postgres(connection) => {
            let (text, number) = (<str as Type<Postgres>>::type_info, <i64 as Type<Postgres>>::type_info);
            Ok(names(connection.0.prepare_with(statement, &[text(), text(), number()]).await?))
        }
    })
    .await
}

/// A job's select that its database has accepted. Its errors are never a `StoreError`.
pub struct Select {
    db: Db,
    keys: Sql,
}

impl Select {
    pub async fn new(db: &Db, text: &str) -> Result<Self> {
        let refused = |error| anyhow!("the select is refused: {error}");
        let text = text.trim_end_matches(|character: char| character == ';' || character.is_whitespace());
        let columns = compile(db, text).await.map_err(refused)?;
        let named = columns.iter().find(|name| name.eq_ignore_ascii_case("key"));
        let key = named.or(columns.first().filter(|_| columns.len() == 1));
        let key = key.ok_or_else(|| anyhow!("the select needs a column named key, as in SELECT id AS key FROM …"))?;
        let keys =
            format!("SELECT CAST(selected.\"{}\" AS TEXT) FROM (\n{text}\n) AS selected", key.replace('"', "\"\""));
        // Only running it shows whether it may be run.
        let none = sql!(format!("{keys} LIMIT 0")).verbatim();
        async { db.read().await?.execute(none).await }.await.map_err(refused)?;
        Ok(Self { db: db.at_its_own_level(), keys: sql!(keys).verbatim() })
    }

    pub async fn stream(self, to: Sender<Vec<Option<String>>>) -> Result<()> {
        let stream = async {
            let mut tx = self.db.read().await?;
            tx.limit_statements(SELECT_LIMIT).await?;
            tx.stream(self.keys, BATCH, to).await
        };
        stream.await.map_err(|error| anyhow!("the select failed: {error}"))
    }
}
