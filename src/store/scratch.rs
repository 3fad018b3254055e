//! Throw-away databases on a PostgreSQL server, for `batchq test`.

use sqlx::{AssertSqlSafe, Connection};

use super::{Result, postgres::PostgresServer};
use crate::config::PostgresUrl;

/// The database of `server` itself is only connected to.
pub async fn create(server: &PostgresUrl) -> Result<PostgresUrl> {
    let name = format!("batchq_test_{:016x}", fastrand::u64(..));
    run(server, format!("CREATE DATABASE {name} TEMPLATE template0 ENCODING 'UTF8'")).await?;
    let mut url = server.clone();
    for host in &mut url.hosts {
        // Either option would lead to other tables.
        let options =
            Vec::from_iter(host.query_pairs().into_owned().filter(|(key, _)| key != "dbname" && key != "options"));
        host.query_pairs_mut().clear().extend_pairs(options);
        host.set_path(&name);
    }
    Ok(url)
}

pub async fn remove(server: &PostgresUrl, created: &PostgresUrl) -> Result<()> {
    let name = created.hosts.first().map_or("", |host| host.path().trim_start_matches('/'));
    run(server, format!("DROP DATABASE {name} WITH (FORCE)")).await
}

/// Outside a transaction, as these statements must be.
async fn run(server: &PostgresUrl, statement: String) -> Result<()> {
    let (mut connection, _) = PostgresServer(server.clone()).connect().await?;
    sqlx::raw_sql(AssertSqlSafe(statement)).execute(&mut connection).await?;
    Ok(connection.close().await?)
}
