//! Connecting to PostgreSQL, and choosing among a URL's hosts.

use std::{
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use deadpool::managed::{self, Metrics, RecycleResult};
use futures_util::future::BoxFuture;
use sqlx::{
    AssertSqlSafe, ConnectOptions, Connection, PgConnection, Row,
    postgres::{PgConnectOptions, PgSslMode},
};
use tokio::time::timeout;

use super::{budget, date_order, tls::Tunnel};
use crate::{
    config::{PostgresUrl, SessionKind},
    store::{Result, StoreError},
};

/// A pooler starts its own sessions, and then sets what the driver asked for at its start.
const IS_DIRECT: &str = "SELECT count(*) = 4 FROM pg_settings
    WHERE name IN ('application_name', 'client_encoding', 'DateStyle', 'TimeZone') AND source = 'client'";

const PLANS_LAST: Duration = Duration::from_secs(1);

pub struct Reached {
    pub driver: PgConnection,
    /// Those that reached its host.
    pub options: Box<HostOptions>,
    /// The session is ours alone, so it can keep prepared statements.
    pub is_direct: bool,
    /// It has no plan from before this.
    pub planned_at: Instant,
}

impl Reached {
    /// The statement that drops its plans, if they are old. One that was made for an empty table is bad for a full one.
    pub(super) fn renew_plans(&mut self) -> &'static str {
        if !self.is_direct || self.planned_at.elapsed() < PLANS_LAST {
            return "";
        }
        self.planned_at = Instant::now();
        "; DISCARD PLANS"
    }

    /// How many connections its pool may have, which has `size` now. A pooler keeps a budget of its own.
    pub(super) async fn share(&mut self, size: usize) -> usize {
        let share = if self.is_direct { budget::share(&mut self.driver, size).await } else { None };
        share.unwrap_or(usize::MAX)
    }
}

/// The way to one host.
#[derive(Clone)]
pub struct HostOptions {
    driver: PgConnectOptions,
    tunnel: Option<Tunnel>,
}

impl HostOptions {
    pub fn connect(&self) -> BoxFuture<'_, sqlx::Result<PgConnection>> {
        Box::pin(self.connect_by(|options| async move { options.connect().await }))
    }

    /// `connect` may use the driver's options for one connection.
    pub async fn connect_by<T, F: Future<Output = sqlx::Result<T>>>(
        &self,
        connect: impl FnOnce(PgConnectOptions) -> F,
    ) -> sqlx::Result<T> {
        match &self.tunnel {
            Some(tunnel) => tunnel.open(&self.driver, connect).await,
            None => connect(self.driver.clone()).await,
        }
    }
}

#[derive(Clone)]
pub struct PostgresServer(pub PostgresUrl);

impl PostgresServer {
    /// The first host that answers and is of the wanted kind. Every connection chooses anew, so a fail-over needs no restart.
    pub async fn connect(&self) -> Result<(PgConnection, Box<HostOptions>)> {
        let kinds = match self.0.session {
            SessionKind::PreferStandby => vec![SessionKind::Standby, SessionKind::Any],
            kind => vec![kind],
        };
        let limit = self.0.connect_timeout;
        let mut failures = Vec::new();
        let mut full = None;
        for kind in kinds {
            for host in &self.0.hosts {
                let options = self.options(host)?;
                match timeout(limit, connect(&options, kind)).await.unwrap_or(Err(StoreError::Silent(limit))) {
                    Ok(connection) => return Ok((connection, options.into())),
                    Err(error) if self.0.hosts.len() == 1 && kind == self.0.session => return Err(error),
                    Err(error @ StoreError::NoConnection(_)) => full = Some(error),
                    Err(error) => {
                        failures.push(format!("{}:{}: {error}", options.driver.get_host(), options.driver.get_port()))
                    }
                }
            }
        }
        Err(full.unwrap_or_else(|| StoreError::Unreachable(failures.join("; "))))
    }

    async fn reach(&self) -> Result<Reached> {
        let (mut driver, options) = self.connect().await?;
        let limit = self.0.connect_timeout;
        let asked = timeout(limit, sqlx::raw_sql(IS_DIRECT).fetch_one(&mut driver)).await;
        let answer = asked.map_err(|_| StoreError::Silent(limit))?;
        let is_direct = answer.and_then(|row| row.try_get(0)).unwrap_or(false);
        Ok(Reached { driver, options, is_direct, planned_at: Instant::now() })
    }

    /// For a connection outside any pool, which keeps to the budget all the same.
    pub async fn connect_if_room(&self) -> Result<Reached> {
        let mut reached = self.reach().await?;
        let limit = self.0.connect_timeout;
        if timeout(limit, reached.share(1)).await.map_err(|_| StoreError::Silent(limit))? == 0 {
            reached.driver.close().await.ok();
            return Err(StoreError::NoConnection(budget::ONLY_RESERVE.into()));
        }
        Ok(reached)
    }

    fn options(&self, host: &url::Url) -> Result<HostOptions> {
        let unreachable = |error: anyhow::Error| StoreError::Unreachable(format!("{error:#}"));
        // PgBouncer refuses a connection that sets extra_float_digits.
        let mut driver = PgConnectOptions::from_url(host)?.extra_float_digits(None).disable_statement_logging();
        if let Some(secret) = &self.0.password {
            driver = driver.password(&secret.read(Path::new("")).map_err(unreachable)?);
        }
        if driver.get_application_name().is_none() {
            driver = driver.application_name("batchq");
        }
        let setting = |names: &[&str], variable: &str| {
            let given = host.query_pairs().filter(|(name, _)| names.contains(&&**name)).last();
            given.map(|(_, value)| value.into_owned()).or_else(|| std::env::var(variable).ok())
        };
        let usual = || dirs::home_dir().map(|home| home.join(".postgresql/root.crt")).filter(|file| file.exists());
        let named = self.0.root_cert.clone().or_else(|| std::env::var("PGSSLROOTCERT").ok());
        let root_cert = named.filter(|name| !name.is_empty()).map(PathBuf::from).or_else(usual);
        let is_local = driver.get_socket().is_some() || driver.get_host().starts_with('/');
        let (mode, tunnel) = match (root_cert, driver.get_ssl_mode()) {
            _ if is_local => (PgSslMode::Disable, None),
            (Some(file), _) if file.as_os_str() == "system" => (PgSslMode::VerifyFull, None),
            (Some(file), mode @ (PgSslMode::Require | PgSslMode::VerifyCa | PgSslMode::VerifyFull)) => {
                let checks_name = matches!(mode, PgSslMode::VerifyFull);
                (mode, Some(Tunnel::new(&file, checks_name, setting).map_err(unreachable)?))
            }
            // Anybody can have a certificate from one of the system's authorities.
            (None, PgSslMode::VerifyCa) => {
                let why = "sslmode=verify-ca needs a root certificate; name it in sslrootcert, or use verify-full";
                return Err(StoreError::Unreachable(why.into()));
            }
            // The driver would take it for no TLS at all.
            (_, PgSslMode::Allow) => (PgSslMode::Prefer, None),
            (_, mode) => (mode, None),
        };
        Ok(HostOptions { driver: driver.ssl_root_cert_from_pem(Vec::new()).ssl_mode(mode), tunnel })
    }

    /// Whether whoever wrote the URL chose the schema.
    pub fn names_a_schema(&self) -> bool {
        let sets_path = |host: HostOptions| host.driver.get_options().is_some_and(|set| set.contains("search_path"));
        self.0.hosts.iter().any(|host| self.options(host).is_ok_and(sets_path))
    }
}

async fn connect(options: &HostOptions, kind: SessionKind) -> Result<PgConnection> {
    let mut connection = options.connect().await.map_err(StoreError::of_connecting)?;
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

impl managed::Manager for PostgresServer {
    type Type = Reached;
    type Error = StoreError;

    async fn create(&self) -> Result<Self::Type> {
        let mut reached = self.reach().await?;
        let limit = self.0.connect_timeout;
        // For the dates that a user's statement reads by itself, as from its key. A hardened catalog may refuse this.
        let adopt = sqlx::raw_sql(AssertSqlSafe(date_order::adopt(false))).execute(&mut reached.driver);
        timeout(limit, adopt).await.map_err(|_| StoreError::Silent(limit))?.ok();
        Ok(reached)
    }

    /// The `BEGIN` that follows is its test.
    async fn recycle(&self, _: &mut Self::Type, _: &Metrics) -> RecycleResult<StoreError> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use crate::store::{sql, testing};

    #[tokio::test]
    async fn a_session_of_our_own_keeps_our_statements_apart_by_their_types() {
        let db = testing::postgres().await;
        let mut tx = db.read().await.unwrap();
        let select = "SELECT CAST($1 AS TEXT) FROM bq_schema";
        for (statement, expected) in [(sql!(select, 7_i64), "7"), (sql!(select, "12345678"), "12345678")] {
            assert_eq!(tx.one::<String>(statement).await.unwrap(), expected);
        }
        tx.execute(sql!(select, "a user's").verbatim()).await.unwrap();
        let kept = sql!("SELECT count(*) FROM pg_prepared_statements WHERE starts_with(statement, $1)", select);
        assert_eq!(tx.one::<i64>(kept).await.unwrap(), 2);
    }
}
