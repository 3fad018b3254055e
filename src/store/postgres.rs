//! Reaching PostgreSQL: choosing among a URL's hosts, and keeping connections for use again.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use deadpool::managed::{self, Metrics, Object, PoolError, RecycleResult};
use sqlx::{
    AssertSqlSafe, ConnectOptions, Connection, PgConnection, Row,
    postgres::{PgConnectOptions, PgSslMode},
};
use tokio::{
    sync::Mutex,
    time::{sleep, timeout},
};

use super::{Result, StoreError, date_order};
use crate::config::{PostgresUrl, SessionKind};

/// A connection that has not been used for this long is closed.
const IDLE: Duration = Duration::from_secs(300);

/// Whoever finds no free connection waits up to this long for one that is being opened, or is given back meanwhile.
const OPENING: Duration = Duration::from_millis(50);

/// A pooler starts its own sessions, and then sets what the driver asked for at its start.
const IS_DIRECT: &str = "SELECT count(*) = 4 FROM pg_settings
    WHERE name IN ('application_name', 'client_encoding', 'DateStyle', 'TimeZone') AND source = 'client'";

pub struct Reached {
    pub driver: PgConnection,
    /// Those that reached its host.
    pub options: Box<PgConnectOptions>,
    /// The session is ours alone, so it can keep prepared statements.
    pub is_direct: bool,
}

#[derive(Clone)]
pub struct Server(pub PostgresUrl);

impl Server {
    /// The first host that answers and is of the wanted kind. Every connection chooses anew, so a fail-over needs no restart.
    pub async fn connect(&self) -> Result<(PgConnection, Box<PgConnectOptions>)> {
        let kinds = match self.0.session {
            SessionKind::PreferStandby => vec![SessionKind::Standby, SessionKind::Any],
            kind => vec![kind],
        };
        let (limit, mut failures) = (self.0.connect_timeout, Vec::new());
        for kind in kinds {
            for host in &self.0.hosts {
                let options = self.options(host)?;
                match timeout(limit, connect(&options, kind)).await.unwrap_or(Err(StoreError::Silent(limit))) {
                    Ok(connection) => return Ok((connection, options.into())),
                    Err(error) if self.0.hosts.len() == 1 && kind == self.0.session => return Err(error),
                    Err(error) => failures.push(format!("{}:{}: {error}", options.get_host(), options.get_port())),
                }
            }
        }
        Err(StoreError::Unreachable(failures.join("; ")))
    }

    fn options(&self, host: &url::Url) -> Result<PgConnectOptions> {
        // PgBouncer refuses a connection that sets extra_float_digits.
        let mut options = PgConnectOptions::from_url(host)?.extra_float_digits(None).disable_statement_logging();
        if let Some(secret) = &self.0.password {
            let password = secret.read(Path::new("")).map_err(|error| StoreError::Unreachable(format!("{error:#}")))?;
            options = options.password(&password);
        }
        if options.get_application_name().is_none() {
            options = options.application_name("batchq");
        }
        let usual = || dirs::home_dir().map(|home| home.join(".postgresql/root.crt")).filter(|file| file.exists());
        let named = self.0.root_cert.clone().or_else(|| std::env::var("PGSSLROOTCERT").ok());
        Ok(match (named.map(PathBuf::from).or_else(usual), options.get_ssl_mode()) {
            (Some(file), _) if file.as_os_str() == "system" => {
                options.ssl_root_cert_from_pem(Vec::new()).ssl_mode(PgSslMode::VerifyFull)
            }
            // The driver would take these two for no check at all, and for no TLS at all.
            (Some(file), PgSslMode::Require) => options.ssl_root_cert(file).ssl_mode(PgSslMode::VerifyCa),
            (_, PgSslMode::Allow) => options.ssl_mode(PgSslMode::Prefer),
            (Some(file), _) => options.ssl_root_cert(file),
            (None, _) => options,
        })
    }

    /// Whether whoever wrote the URL chose the schema.
    pub(super) fn names_a_schema(&self) -> bool {
        let sets_path =
            |options: PgConnectOptions| options.get_options().is_some_and(|set| set.contains("search_path"));
        self.0.hosts.iter().any(|host| self.options(host).is_ok_and(sets_path))
    }
}

async fn connect(options: &PgConnectOptions, kind: SessionKind) -> Result<PgConnection> {
    let mut connection = options.connect().await?;
    let test = match kind {
        SessionKind::Any | SessionKind::PreferStandby => return Ok(connection),
        SessionKind::ReadWrite => "SELECT current_setting('transaction_read_only') = 'off'",
        SessionKind::ReadOnly => "SELECT current_setting('transaction_read_only') = 'on'",
        SessionKind::Primary => "SELECT NOT pg_is_in_recovery()",
        SessionKind::Standby => "SELECT pg_is_in_recovery()",
    };
    if sqlx::raw_sql(test).fetch_one(&mut connection).await?.try_get(0)? {
        return Ok(connection);
    }
    connection.close().await.ok();
    Err(StoreError::Unreachable(format!("the server is not {kind}, as target_session_attrs asks")))
}

impl managed::Manager for Server {
    type Type = Reached;
    type Error = StoreError;

    async fn create(&self) -> Result<Self::Type> {
        let ((mut driver, options), limit) = (self.connect().await?, self.0.connect_timeout);
        let asked = timeout(limit, sqlx::raw_sql(IS_DIRECT).fetch_one(&mut driver)).await;
        let answer = asked.map_err(|_| StoreError::Silent(limit))?;
        let is_direct = answer.and_then(|row| row.try_get(0)).unwrap_or(false);
        // For the dates that a user's statement reads by itself, as from its key. A hardened catalog may refuse this.
        let adopt = sqlx::raw_sql(AssertSqlSafe(date_order::adopt(false))).execute(&mut driver);
        timeout(limit, adopt).await.map_err(|_| StoreError::Silent(limit))?.ok();
        Ok(Reached { driver, options, is_direct })
    }

    /// The `BEGIN` that follows is its test.
    async fn recycle(&self, _: &mut Self::Type, _: &Metrics) -> RecycleResult<StoreError> {
        Ok(())
    }
}

#[derive(Clone)]
pub(super) struct Pool {
    connections: managed::Pool<Server>,
    opening: Arc<Mutex<()>>,
}

pub type Pooled = Object<Server>;

impl Pool {
    pub fn new(server: &Server, most: usize) -> Result<Self> {
        let builder = managed::Pool::builder(server.clone()).max_size(most).queue_mode(managed::QueueMode::Lifo);
        let pool = builder.build().map_err(|error| StoreError::Refused(error.to_string()))?;
        let weak = pool.weak();
        tokio::spawn(async move {
            while let Some(unused) = weak.upgrade().map(|pool| pool.retain(|_, used| used.last_used() < IDLE).removed) {
                close_all(unused).await;
                sleep(IDLE).await;
            }
        });
        Ok(Self { connections: pool, opening: Arc::default() })
    }

    pub fn server(&self) -> &Server {
        self.connections.manager()
    }

    pub fn size(&self) -> usize {
        self.connections.status().size
    }

    /// A new session costs the server as much as fifty short transactions, so a burst of those opens one at a time.
    pub async fn get(&self) -> Result<Pooled> {
        let status = self.connections.status();
        let would_open = status.available == 0 && status.size < status.max_size;
        let _turn = if would_open { timeout(OPENING, self.opening.lock()).await.ok() } else { None };
        self.connections.get().await.map_err(|error| match error {
            PoolError::Backend(error) => error,
            _ => sqlx::Error::PoolClosed.into(),
        })
    }

    pub async fn close(&self) {
        let unused = self.connections.retain(|_, _| false).removed;
        self.connections.close();
        close_all(unused).await;
    }
}

/// The server logs a connection that ends without a goodbye.
async fn close_all(connections: Vec<Reached>) {
    for connection in connections {
        timeout(Duration::from_secs(1), connection.driver.close()).await.ok();
    }
}

#[cfg(test)]
mod tests {
    use crate::store::{sql, testing};

    #[tokio::test]
    async fn a_session_of_our_own_keeps_our_statements_apart_by_their_types() {
        let db = testing::postgres().await;
        let (mut tx, select) = (db.read().await.unwrap(), "SELECT CAST($1 AS TEXT) FROM bq_schema");
        for (statement, expected) in [(sql!(select, 7_i64), "7"), (sql!(select, "12345678"), "12345678")] {
            assert_eq!(tx.one::<String>(statement).await.unwrap(), expected);
        }
        tx.execute(sql!(select, "a user's").verbatim()).await.unwrap();
        let kept = sql!("SELECT count(*) FROM pg_prepared_statements WHERE starts_with(statement, $1)", select);
        assert_eq!(tx.one::<i64>(kept).await.unwrap(), 2);
    }
}
