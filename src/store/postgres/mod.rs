//! The driver for PostgreSQL.

mod budget;
mod date_order;
mod error;
mod pipeline;
mod pool;
pub mod scratch;
mod server;
mod session;
mod settings;
mod tls;
mod turns;
mod values;
mod watch;

use std::time::Duration;

use async_trait::async_trait;

pub use self::{error::diagnose, server::PostgresServer};
use self::{
    pool::Pool,
    session::{PostgresSession, SessionConnection},
    values::{BIGINT, TEXT, UNSTATED, built_in},
};
use super::{Described, Json, Parameters, Result, Sql, StoreError, driver::*, quoted, sql};
use crate::{config::PostgresUrl, model::Zone};

const SPEC: DriverSpec = DriverSpec {
    name: "PostgreSQL",
    has_one_writer: false,
    rounds_decimals: false,
    time_functions: None,
    hex_function: None,
    select_columns: COLUMNS,
    select_write_mark: "SELECT coalesce(txid_current_if_assigned(), 0)",
    row_version: "CAST(selected.xmin AS TEXT)",
    in_list: "= ANY($1)",
    for_update: "FOR UPDATE",
    overriding: "OVERRIDING SYSTEM VALUE",
    staging_row: "batchq_row",
};

/// A domain counts as the type under it. A user's own type is never taken for a built-in one of a like name.
/// Text would be read as money by the server's locale, and a number is not.
const COLUMNS: &str = "
    WITH RECURSIVE typed (attrelid, attnum, name, type, modifier, not_null, has_default) AS (
        SELECT attrelid, attnum, attname::text, atttypid, atttypmod, attnotnull, atthasdef OR attidentity <> ''
        FROM pg_attribute
        WHERE attrelid = coalesce(to_regclass(quote_ident($1)), to_regclass($1))
          AND attnum > 0 AND NOT attisdropped AND attgenerated = ''
        UNION ALL
        SELECT attrelid, attnum, name, typbasetype, typtypmod, not_null OR typnotnull, has_default OR typdefault IS NOT NULL
        FROM typed JOIN pg_type ON oid = type WHERE typtype = 'd'
    )
    SELECT attrelid::regclass::text, name,
           CASE WHEN typname = 'citext' THEN 'citext'
                WHEN typnamespace = 'pg_catalog'::regnamespace THEN format_type(type, modifier) ELSE 'other' END,
           not_null::int, has_default::int,
           CASE WHEN type = 'pg_catalog.money'::regtype THEN 'numeric' ELSE format_type(type, -1) END
    FROM typed JOIN pg_type ON oid = type WHERE typtype <> 'd' ORDER BY attnum";

pub struct Postgres {
    pub pool: Pool,
}

impl Postgres {
    pub async fn connect(url: &PostgresUrl, purpose: Purpose) -> Result<Self> {
        let postgres = Self::new(&PostgresServer(url.clone()), purpose)?;
        drop(postgres.pool.get().await?);
        Ok(postgres)
    }

    /// It connects when it is first used.
    pub fn new(server: &PostgresServer, purpose: Purpose) -> Result<Self> {
        Ok(Self { pool: Pool::new(server, purpose)? })
    }

    async fn session(&self, mode: TxMode, options: TxOptions) -> Result<PostgresSession> {
        let begin = settings::begin(mode, options);
        if mode == TxMode::Load {
            let reached = self.pool.server().connect_if_room().await?;
            let mut session = PostgresSession::new(SessionConnection::Dedicated(reached.into()), options);
            return session.watch_after(&begin, Duration::MAX).await.map(|()| session);
        }
        let mut spare_tries = self.pool.size();
        loop {
            let mut pooled = self.pool.get().await?;
            let begin = format!("{begin}{}", if options.keeps_plans { pooled.renew_plans() } else { "" });
            let mut session = PostgresSession::new(SessionConnection::Pooled(pooled), options);
            // `BEGIN` is the test of a pooled connection. After a restart of the server, all of them are dead.
            match session.script(&begin).await {
                Err(error @ StoreError::Driver(..)) if error.spoils_connection() && spare_tries > 0 => spare_tries -= 1,
                other => return other.map(|_| session),
            }
        }
    }
}

#[async_trait]
impl Driver for Postgres {
    fn spec(&self) -> &'static DriverSpec {
        &SPEC
    }

    async fn begin(&self, mode: TxMode, options: TxOptions) -> Result<Box<dyn DbSession>> {
        Ok(Box::new(self.session(mode, options).await?))
    }

    /// A parameter whose type the server cannot tell is taken for text.
    async fn describe(&self, text: &str, parameters: Parameters, options: TxOptions) -> Result<Described> {
        let mut stated = match parameters {
            Parameters::Usual => vec![TEXT, TEXT, BIGINT],
            Parameters::Own(count) => vec![UNSTATED; count],
        };
        loop {
            let error = match self.session(TxMode::Read, options).await?.describe(text, &stated).await {
                Ok(described) => return Ok(described),
                Err(error) => error,
            };
            let untyped = error.untyped_parameter().and_then(|at| stated.get_mut(at));
            *untyped.filter(|id| **id == UNSTATED).ok_or(error)? = TEXT;
        }
    }

    fn assume(&self, parameters: Parameters) -> Option<Described> {
        let Parameters::Usual = parameters else { return None };
        let types = [built_in(TEXT, "text"), built_in(TEXT, "text"), built_in(BIGINT, "bigint")];
        Some(Described { columns: Vec::new(), types: types.map(Some).into() })
    }

    fn command(&self, command: DbCommand) -> Option<Sql> {
        use DbCommand::*;
        Some(sql!(match command {
            Lock(name, mode) => settings::lock(name, mode),
            LockTable(table) => {
                let lock = "SELECT pg_advisory_xact_lock(hashtext('batchq load'), $1::regclass::oid::int)::text";
                return Some(sql!(lock, table));
            }
            SetZone(zone) => settings::zone(zone),
            CheckDeferred => "SAVEPOINT checked; SET CONSTRAINTS ALL IMMEDIATE; ROLLBACK TO SAVEPOINT checked".into(),
            StopDeferring => "SET CONSTRAINTS ALL IMMEDIATE".into(),
            StartLoading(wait) => settings::lock_timeout(wait),
            CreateStaging { staging, table, columns } => format!(
                "CREATE TEMP TABLE {staging} ON COMMIT DROP AS
                 SELECT {}, 0::bigint AS batchq_row, 0::bigint AS batchq_line FROM {table} LIMIT 0",
                Vec::from_iter(columns.iter().copied().map(staged)).join(", ")
            ),
            AnalyzeStaging { staging, key } => format!("ANALYZE {staging} ({key}, batchq_row)"),
            IndexStagingByKey { .. } => return None,
            IndexStagingByRow(staging) => format!("CREATE INDEX ON {staging} (batchq_row)"),
            ClearStaging(staging) => format!("TRUNCATE {staging}"),
        }))
    }

    fn question(&self, question: DbQuestion) -> Option<Sql> {
        use DbQuestion::*;
        Some(match question {
            IsReadOnly => {
                sql!("SELECT 1 WHERE pg_is_in_recovery() OR current_setting('default_transaction_read_only') = 'on'")
            }
            IsStricter => sql!("SELECT 1 WHERE current_setting('default_transaction_isolation') NOT LIKE 'read %'"),
            HasOtherEncoding => sql!("SELECT name FROM current_setting('server_encoding') name WHERE name <> 'UTF8'"),
            HasTable(table) => sql!("SELECT 1 WHERE to_regclass($1) IS NOT NULL", table),
            IsForbidden(table) => {
                sql!(
                    "SELECT 1 WHERE NOT (has_table_privilege($1, 'SELECT') AND has_table_privilege($1, 'INSERT'))",
                    table
                )
            }
            ReusesIds(_) => return None,
            HasUniqueKey { table, key } => sql!(
                "SELECT 1 FROM pg_index
                 WHERE indrelid = $1::regclass AND indisunique AND indimmediate AND indisvalid AND indpred IS NULL
                 AND indkey::int2[] <@
                     ARRAY(SELECT attnum FROM pg_attribute WHERE attrelid = indrelid AND $2::jsonb ? attname::text)",
                table,
                Json(key)
            ),
        })
    }

    fn row_as_json(&self, _: &[String]) -> String {
        "CAST(to_json(selected.*) AS TEXT)".into()
    }

    fn rows_from_json(&self, columns: &[&TableColumn]) -> String {
        let values = columns.iter().enumerate().map(|(at, column)| {
            format!("CAST(value ->> {at} AS {}) AS {}", column.cast.as_deref().unwrap_or("text"), quoted(&column.name))
        });
        format!("SELECT {} FROM jsonb_array_elements(CAST($1 AS jsonb))", Vec::from_iter(values).join(", "))
    }

    fn standard_type<'a>(&self, declared: &'a str) -> &'a str {
        declared
    }

    fn remark(&self, zone: Zone) -> String {
        format!("statements run in {zone}")
    }

    async fn close(&self) {
        self.pool.close().await;
    }
}

/// A column with its length or precision. It is no domain, whose checks belong to the table.
fn staged(column: &TableColumn) -> String {
    let name = quoted(&column.name);
    let staged_as = match (column.declared.as_str(), &column.cast) {
        ("money" | "other" | "citext", Some(cast)) => cast.as_str(),
        (declared, _) => declared,
    };
    format!("CAST({name} AS {staged_as}) AS {name}")
}
