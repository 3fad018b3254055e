//! What PostgreSQL says of its dead rows, and of the transactions that bear on them.

use std::time::Duration;

use super::{DbRow, Dialect, FromRow, Result, Tx, sql};

/// What keeps PostgreSQL from removing dead rows.
pub struct SnapshotHolder {
    /// In words.
    pub who: String,
    /// The statement that ends it.
    pub end: String,
    /// The server tells that of another role's connection only to a member of `pg_read_all_stats`.
    pub held_for: Option<Duration>,
    /// How many transactions have written meanwhile.
    pub age: i64,
}

pub struct DeadRows {
    pub table: String,
    pub count: i64,
    pub since_vacuum: Option<Duration>,
    pub is_being_vacuumed: bool,
    pub has_autovacuum: bool,
}

fn seconds(row: &mut DbRow) -> Result<Option<Duration>> {
    Ok(row.take::<Option<i64>>()?.map(|seconds| Duration::from_secs(seconds.max(0).unsigned_abs())))
}

impl FromRow for SnapshotHolder {
    fn from_row(row: &mut DbRow) -> Result<Self> {
        Ok(Self { who: row.take()?, end: row.take()?, held_for: seconds(row)?, age: row.take()? })
    }
}

impl FromRow for DeadRows {
    fn from_row(row: &mut DbRow) -> Result<Self> {
        let (table, count, is_being_vacuumed, has_autovacuum) = FromRow::from_row(row)?;
        Ok(Self { table, count, is_being_vacuumed, has_autovacuum, since_vacuum: seconds(row)? })
    }
}

/// A transaction that has written holds back every snapshot on the server, so it comes before those of its age. One that
/// only reads bears on its own database, and a replica's feedback on all. A vacuum holds nothing back.
const HOLDERS: &str = "
    SELECT who, ending, CAST(floor(extract(epoch FROM now() - since)) AS BIGINT), CAST(age AS BIGINT) FROM (
        SELECT 'connection ' || pid || ' (' || concat_ws(', ', 'user ' || usename, nullif(application_name, ''),
                   'from ' || host(client_addr), 'in ' || nullif(datname, current_database()),
                   CASE WHEN datname IS NULL THEN 'a replica' ELSE state END) || ')' AS who,
               'SELECT pg_terminate_backend(' || pid || ')' AS ending, xact_start AS since, age(backend_xid) AS own_age,
               greatest(age(backend_xid),
                   CASE WHEN coalesce(datname, current_database()) = current_database() THEN age(backend_xmin) END) AS age
        FROM pg_stat_activity
        WHERE pid <> pg_backend_pid() AND usename IS NOT NULL AND pid NOT IN (SELECT pid FROM pg_stat_progress_vacuum)
        UNION ALL
        SELECT 'the replication slot ' || slot_name, format('SELECT pg_drop_replication_slot(%L)', slot_name), NULL, NULL,
            age(xmin) FROM pg_replication_slots
        UNION ALL
        SELECT 'the prepared transaction ' || gid || ' in ' || database, format('ROLLBACK PREPARED %L', gid), prepared,
            age(transaction), age(transaction) FROM pg_prepared_xacts
    ) AS holders WHERE age IS NOT NULL ORDER BY age DESC, own_age DESC NULLS LAST, since";

const DEAD_ROWS: &str = "
    SELECT CAST(relname AS TEXT), pg_stat_get_dead_tuples(oid),
        CAST(oid IN (SELECT relid FROM pg_stat_progress_vacuum) AS INTEGER),
        CAST(current_setting('autovacuum') = 'on'
            AND coalesce(CAST(reloptions AS TEXT), '') !~ 'autovacuum_enabled=(f|of|n|0)' AS INTEGER),
        CAST(extract(epoch FROM now() - greatest(pg_stat_get_last_vacuum_time(oid), pg_stat_get_last_autovacuum_time(oid))) AS BIGINT)
    FROM pg_class WHERE relname LIKE 'bq\\_%' AND relkind = 'r' AND pg_table_is_visible(oid) ORDER BY 2 DESC LIMIT 1";

impl Tx {
    /// The oldest first. Only for PostgreSQL.
    pub async fn snapshot_holders(&mut self) -> Result<Vec<SnapshotHolder>> {
        self.all(sql!(HOLDERS)).await
    }

    /// In that one of our tables which has most.
    pub async fn dead_rows(&mut self) -> Result<Option<DeadRows>> {
        if self.db().dialect() == Dialect::Postgres { self.optional(sql!(DEAD_ROWS)).await } else { Ok(None) }
    }

    /// The last `id` that any transaction has drawn for this table. Only for PostgreSQL.
    pub async fn last_serial(&mut self, table: &str) -> Result<i64> {
        let select = "SELECT coalesce(pg_sequence_last_value(CAST(pg_get_serial_sequence($1, 'id') AS regclass)), 0)";
        self.one(sql!(select, table)).await
    }

    /// The open transactions that have begun to write to this table. Only for PostgreSQL.
    pub async fn writers_of(&mut self, table: &str) -> Result<Vec<String>> {
        let select = "SELECT virtualtransaction FROM pg_locks WHERE relation = CAST($1 AS regclass) AND mode = 'RowExclusiveLock'
                      AND database = (SELECT oid FROM pg_database WHERE datname = current_database())";
        self.all(sql!(select, table)).await
    }
}
