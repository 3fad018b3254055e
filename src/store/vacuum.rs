//! What PostgreSQL says of its dead rows, and of the transactions that bear on them.

use super::{Dialect, Result, Tx, from_row, sql};
use crate::model::Time;

/// What keeps PostgreSQL from removing dead rows.
pub struct SnapshotHolder {
    /// In words.
    pub who: String,
    /// The statement that ends it.
    pub end: String,
    /// The server tells that of another role's connection only to a member of `pg_read_all_stats`.
    pub since: Option<Time>,
    /// How many transactions have written since.
    pub age: i64,
}

from_row!(SnapshotHolder { who, end, since, age });

pub struct DeadRows {
    pub table: String,
    pub count: i64,
    pub vacuumed_at: Option<Time>,
    pub is_being_vacuumed: bool,
    pub has_autovacuum: bool,
}

from_row!(DeadRows { table, count, vacuumed_at, is_being_vacuumed, has_autovacuum });

/// Another database's snapshot keeps no rows of ours, but a replica's feedback does. A vacuum holds nothing back.
const HOLDERS: &str = "
    SELECT who, ending, CAST(extract(epoch FROM since) * 1000 AS BIGINT), CAST(age AS BIGINT) FROM (
        SELECT 'connection ' || pid || ' (' || concat_ws(', ', 'user ' || usename, nullif(application_name, ''),
                   'from ' || host(client_addr), CASE WHEN datname IS NULL THEN 'a replica' ELSE state END) || ')' AS who,
               'SELECT pg_terminate_backend(' || pid || ')' AS ending, xact_start AS since,
               greatest(age(backend_xmin), age(backend_xid)) AS age
        FROM pg_stat_activity
        WHERE coalesce(datname, current_database()) = current_database() AND pid <> pg_backend_pid()
            AND usename IS NOT NULL AND pid NOT IN (SELECT pid FROM pg_stat_progress_vacuum)
        UNION ALL
        SELECT 'the replication slot ' || slot_name, format('SELECT pg_drop_replication_slot(%L)', slot_name), NULL, age(xmin)
        FROM pg_replication_slots
        UNION ALL
        SELECT 'the prepared transaction ' || gid, format('ROLLBACK PREPARED %L', gid), prepared, age(transaction)
        FROM pg_prepared_xacts WHERE database = current_database()
    ) AS holders WHERE age IS NOT NULL ORDER BY age DESC, since LIMIT 1";

const DEAD_ROWS: &str = "
    SELECT CAST(relname AS TEXT), pg_stat_get_dead_tuples(oid),
        CAST(extract(epoch FROM greatest(pg_stat_get_last_vacuum_time(oid), pg_stat_get_last_autovacuum_time(oid))) * 1000 AS BIGINT),
        CAST(oid IN (SELECT relid FROM pg_stat_progress_vacuum) AS INTEGER),
        CAST(current_setting('autovacuum') = 'on' AND coalesce(CAST(reloptions AS TEXT), '') !~ 'autovacuum_enabled=(f|of|n|0)' AS INTEGER)
    FROM pg_class WHERE relname LIKE 'bq\\_%' AND relkind = 'r' AND pg_table_is_visible(oid)
    ORDER BY 2 DESC LIMIT 1";

impl Tx {
    /// The oldest.
    pub async fn snapshot_holder(&mut self) -> Result<Option<SnapshotHolder>> {
        if self.db().dialect() == Dialect::Postgres { self.optional(sql!(HOLDERS)).await } else { Ok(None) }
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
