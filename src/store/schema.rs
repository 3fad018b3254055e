//! Opening our own database. Its migrations are embedded, applied in one transaction, and never edited once released.

use std::{
    fs::{self, OpenOptions, Permissions},
    io,
    os::unix::fs::{OpenOptionsExt, PermissionsExt},
    path::Path,
    time::{Duration, Instant},
};

use super::{Db, Dialect, KeyFile, Lock, Result, StoreError, Tx, sql, sqlite::Sqlite};
use crate::config::DatabaseUrl;

const MIGRATIONS: &[&str] = &[
    include_str!("../../migrations/0001_engine.sql"),
    include_str!("../../migrations/0002_visa.sql"),
    include_str!("../../migrations/0003_jobs.sql"),
    include_str!("../../migrations/0004_ingestion.sql"),
    include_str!("../../migrations/0005_watchfulness.sql"),
    include_str!("../../migrations/0006_rules.sql"),
    include_str!("../../migrations/0007_safeguards.sql"),
    include_str!("../../migrations/0008_fields_and_names.sql"),
    include_str!("../../migrations/0009_running_work.sql"),
    include_str!("../../migrations/0010_lasting_cases.sql"),
    include_str!("../../migrations/0011_lasting_speed.sql"),
];
/// The first format in which a database has a birthmark.
const BIRTHMARKED: usize = 5;
const OLDEST_POSTGRES: i64 = 12;

/// What may be done to a database that is not up to date.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Upgrade {
    Allowed,
    /// A new one is still set up.
    Refused,
    /// Nothing is created or changed.
    Untouched,
}

impl Upgrade {
    fn may_create(self) -> bool {
        self != Self::Untouched
    }
}

impl Db {
    /// Opens batchq's own database, and sets it up if it is new.
    pub async fn open(url: &DatabaseUrl, key_file: KeyFile, node_timeout: Duration, upgrade: Upgrade) -> Result<Self> {
        let open = async {
            if let DatabaseUrl::Sqlite(path) = url
                && upgrade.may_create()
            {
                create_private(path).map_err(sqlx::Error::Io)?;
            }
            let mut db = Self::connect_own(url, node_timeout, upgrade == Upgrade::Allowed).await?;
            db.key_file = key_file.into();
            db.set_up(upgrade).await?;
            let mut tx = db.read().await?;
            tx.read_clock().await?;
            if upgrade != Upgrade::Allowed && tx.exists(sql!("SELECT 1 FROM bq_resealing WHERE is_upgrade = 1")).await?
            {
                let advice =
                    "its upgrade has card numbers left to seal; wait for its node, or run `batchq serve` to go on";
                return Err(StoreError::Refused(advice.into()));
            }
            Ok(db)
        };
        open.await
            .map_err(|error: StoreError| StoreError::Refused(format!("cannot open {url}: {error}{}", error.remedy())))
    }

    async fn set_up(&self, upgrade: Upgrade) -> Result<()> {
        let Some(Sqlite { readers, .. }) = self.sqlite() else {
            self.refuse_unsuitable_postgres().await?;
            return self.migrate(MIGRATIONS, upgrade).await;
        };
        let is_new = version(&mut self.read().await?).await? == 0;
        let journal: String = sqlx::query_scalar("PRAGMA journal_mode").fetch_one(readers).await?;
        if is_new && upgrade.may_create() {
            self.turn_wal_on().await?;
        }
        self.migrate(MIGRATIONS, upgrade).await?;
        if upgrade.may_create() && self.is_writable().await? {
            let is_backup = journal != "wal" && !is_new;
            self.notice_restored_file(is_backup).await?;
            if is_backup {
                self.turn_wal_on().await?;
            }
        }
        Ok(())
    }

    async fn refuse_unsuitable_postgres(&self) -> Result<()> {
        let refuse = |why: String| Err(StoreError::Refused(why));
        let mut tx = self.read().await?;
        let major: i64 = tx.one(sql!("SELECT CAST(current_setting('server_version_num') AS BIGINT) / 10000")).await?;
        if major < OLDEST_POSTGRES {
            return refuse(format!("it is PostgreSQL {major}, and batchq needs {OLDEST_POSTGRES} or later"));
        }
        let found = version(&mut tx).await?;
        let is_used = found > 0 && tx.exists(sql!("SELECT 1 FROM bq_counters WHERE name = 'node'")).await?;
        let elsewhere = "SELECT CAST(CAST(relnamespace AS regnamespace) AS TEXT) FROM pg_class
                         WHERE relname = 'bq_schema' AND NOT pg_table_is_visible(oid) ORDER BY oid";
        let chosen = self.postgres().is_some_and(|postgres| postgres.pool.server().names_a_schema());
        if !is_used
            && !chosen
            && let Some(schema) = tx.optional::<String>(sql!(elsewhere)).await?
        {
            return refuse(format!(
                "batchq's tables are in the schema {schema}, which this role does not see; grant it USAGE there, and \
                 add ?options=-csearch_path%3D{schema} to the URL"
            ));
        }
        drop(tx);
        match self.other_encoding().await? {
            Some(encoding) if found == 0 => {
                refuse(format!("its encoding is {encoding}, and batchq needs UTF-8; create it with ENCODING 'UTF8'"))
            }
            _ => Ok(()),
        }
    }

    async fn migrate(&self, migrations: &[&str], upgrade: Upgrade) -> Result<()> {
        // A database that is up to date is only read, so a read-only role can open it.
        let found = version(&mut self.read().await?).await?;
        if pending(migrations, found, upgrade)?.is_empty() {
            return Ok(());
        }
        let mut tx = self.write().await?;
        tx.lock("migrations", Lock::Exclusive).await?;
        tx.limit_statements(Duration::from_secs(3600)).await?;
        let found = version(&mut tx).await?;
        let pending = pending(migrations, found, upgrade)?;
        if found == 0 {
            tx.script("CREATE TABLE bq_schema (version BIGINT NOT NULL); INSERT INTO bq_schema VALUES (0)").await?;
            if self.dialect() == Dialect::Postgres {
                tx.script("CREATE SEQUENCE bq_record_ids").await?;
            }
        } else if !pending.is_empty()
            && tx
                .exists(sql!("SELECT 1 FROM bq_nodes WHERE expires_at > @now AND heartbeat_at < @now + 600000 LIMIT 1"))
                .await?
        {
            let advice = "it needs an upgrade, and nodes of an older version are alive; stop them first";
            return Err(StoreError::Refused(advice.into()));
        }
        if found > 0 && self.dialect() == Dialect::Postgres {
            // New tables belong beside the old ones, whatever comes first in this role's search path.
            let beside = "SELECT set_config('search_path', CAST(CAST(relnamespace AS regnamespace) AS TEXT), true)
                          FROM pg_class WHERE oid = CAST('bq_schema' AS regclass)";
            tx.script(beside).await?;
        }
        for migration in pending {
            tx.script(&spell(migration, self.dialect())).await?;
        }
        if found < BIRTHMARKED {
            tx.set_birthmark().await?;
        }
        tx.execute(sql!("UPDATE bq_schema SET version = $1", migrations.len())).await?;
        tx.commit().await
    }

    /// SQLite does not wait for the lock that this needs, and two first starts may meet here.
    async fn turn_wal_on(&self) -> Result<()> {
        let Some(Sqlite { writer, .. }) = self.sqlite() else { return Ok(()) };
        let started = Instant::now();
        loop {
            match sqlx::raw_sql("PRAGMA journal_mode = WAL").execute(writer).await.map_err(StoreError::from) {
                Err(error) if error.is_lock_timeout() && started.elapsed() < self.options.timeout => {
                    tokio::time::sleep(Duration::from_millis(fastrand::u64(1..20))).await;
                }
                other => return other.map(drop),
            }
        }
    }
}

/// Creates the file for its owner and group alone. SQLite gives its WAL the same permissions.
fn create_private(path: &Path) -> io::Result<()> {
    if path.exists() {
        return Ok(());
    }
    path.parent().map(fs::create_dir_all).transpose()?;
    match OpenOptions::new().write(true).create_new(true).mode(0o660).open(path) {
        Ok(file) => file.set_permissions(Permissions::from_mode(0o660)),
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(()),
        Err(error) => Err(error),
    }
}

/// Users may keep tables of their own beside ours.
pub(super) fn is_ours(table: &str) -> bool {
    table.starts_with("bq_")
}

async fn version(tx: &mut Tx) -> Result<usize> {
    let table = match tx.db().dialect() {
        Dialect::Sqlite => "SELECT 1 FROM sqlite_schema WHERE name = 'bq_schema'",
        Dialect::Postgres => "SELECT 1 FROM pg_class WHERE relname = 'bq_schema' AND pg_table_is_visible(oid)",
    };
    if tx.exists(sql!(table)).await? { tx.one(sql!("SELECT version FROM bq_schema")).await } else { Ok(0) }
}

fn pending<'a>(migrations: &'a [&'a str], found: usize, upgrade: Upgrade) -> Result<&'a [&'a str]> {
    let known = migrations.len();
    match migrations.get(found..) {
        None => Err(StoreError::Refused(format!(
            "it is newer than this batchq (its format is version {found}, and this one knows {known}); upgrade batchq"
        ))),
        _ if found == 0 && !upgrade.may_create() => Err(StoreError::Refused("it is not a batchq database".into())),
        Some([_, ..]) if found > 0 && upgrade != Upgrade::Allowed => Err(StoreError::Refused(format!(
            "its format is version {found}, and this batchq needs {known}; back it up, then run `batchq serve` to upgrade it"
        ))),
        Some(pending) => Ok(pending),
    }
}

fn spell(migration: &str, dialect: Dialect) -> String {
    let (serial, id, clustered) = match dialect {
        Dialect::Sqlite => ("INTEGER PRIMARY KEY AUTOINCREMENT", "INTEGER PRIMARY KEY", "WITHOUT ROWID"),
        Dialect::Postgres => ("BIGINT GENERATED BY DEFAULT AS IDENTITY PRIMARY KEY", "BIGINT PRIMARY KEY", ""),
    };
    // Bytewise order is the same on both databases, and the fastest.
    let text = if dialect == Dialect::Postgres { " TEXT COLLATE \"C\"" } else { " TEXT" };
    let unlogged = if dialect == Dialect::Postgres { "UNLOGGED" } else { "" };
    let position = if dialect == Dialect::Postgres { "strpos" } else { "instr" };
    // A migration may end in a part for each database.
    let (common, own) = migration.split_once("\n@sqlite\n").unwrap_or((migration, ""));
    let (sqlite, postgres) = own.split_once("\n@postgres\n").unwrap_or_default();
    [common, if dialect == Dialect::Postgres { postgres } else { sqlite }]
        .join("\n")
        .replace("@position", position)
        .replace("@unlogged", unlogged)
        .replace("@serial", serial)
        .replace("@id", id)
        .replace("@clustered", clustered)
        .replace(" TEXT", text)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::testing::on_both_databases;

    async fn an_upgrade_waits_for_a_writer_and_for_older_nodes(db: Db) {
        let newer = [MIGRATIONS, &["CREATE TABLE bq_later (id BIGINT)"]].concat();
        let refusal = db.migrate(&newer, Upgrade::Refused).await.unwrap_err().to_string();
        assert!(refusal.contains("run `batchq serve` to upgrade"), "{refusal}");

        db.run(
            "INSERT INTO bq_nodes (id, host, name, types, queues, version, started_at, heartbeat_at, expires_at)
             VALUES (1, 'h', 'h:1', '[]', '[]', '0', 0, 0, @now + 60000)",
        )
        .await;
        let refusal = db.migrate(&newer, Upgrade::Allowed).await.unwrap_err().to_string();
        assert!(refusal.contains("older version are alive"), "{refusal}");

        db.run("UPDATE bq_nodes SET expires_at = 0").await;
        db.migrate(&newer, Upgrade::Allowed).await.unwrap();
        db.run("INSERT INTO bq_later VALUES (1)").await;
        let refusal = db.set_up(Upgrade::Allowed).await.unwrap_err().to_string();
        assert!(refusal.contains("newer than this batchq"), "{refusal}");
    }

    async fn a_commit_after_a_failed_statement_is_refused(db: Db) {
        let mut tx = db.write().await.unwrap();
        tx.count_on("lost", 1).await.unwrap();
        tx.script("SELECT * FROM missing").await.unwrap_err();
        assert!(matches!(tx.commit().await, Err(StoreError::Aborted)));
        assert_eq!(db.write().await.unwrap().count_on("lost", 1).await.unwrap(), 1);
    }

    async fn a_statement_is_ended_at_its_limit(db: Db) {
        let mut tx = db.write().await.unwrap();
        tx.limit_statements(Duration::from_millis(50)).await.unwrap();
        let endless = "WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i FROM n) SELECT count(*) FROM n";
        assert!(tx.one::<i64>(sql!(endless)).await.unwrap_err().is_timeout());
        drop(tx);
        assert_eq!(db.write().await.unwrap().count_on("next", 1).await.unwrap(), 1);
    }

    async fn rows_are_looked_up_by_index_in_a_table_that_has_just_been_filled(db: Db) {
        db.run(
            "WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 5000)
             INSERT INTO bq_seen SELECT i, 'issuer', i, 0 FROM n",
        )
        .await;
        let select =
            sql!("SELECT s.at FROM @rows CROSS JOIN bq_seen s WHERE s.identity = v.sid AND s.connection = v.name");
        let by_identity = if db.dialect() == Dialect::Sqlite { "(identity=?" } else { "Index Cond: ((identity =" };
        db.assert_uses(by_identity, select.with(crate::store::rows!(0..500_i64, |sid| { sid: sid, name: "issuer" })))
            .await;
    }

    on_both_databases!(
        rows_are_looked_up_by_index_in_a_table_that_has_just_been_filled,
        an_upgrade_waits_for_a_writer_and_for_older_nodes,
        a_commit_after_a_failed_statement_is_refused,
        a_statement_is_ended_at_its_limit
    );
}
