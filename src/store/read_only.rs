//! Whether PostgreSQL refuses writes. Such a database takes no heartbeat and no trouble, so a reader must see it.

use super::{Dialect, Result, Tx, sql};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReadOnly {
    /// By a setting of the server or of the database.
    ForAll,
    /// This is a standby, or a role that was made read-only. Nodes may still write elsewhere, or as another role.
    ForThisSession,
}

impl Tx {
    pub async fn read_only(&mut self) -> Result<Option<ReadOnly>> {
        if self.db().dialect() != Dialect::Postgres {
            return Ok(None);
        }
        // A session keeps the database's setting that it started with, so that one is read from the catalog.
        let select = "SELECT
            CAST(NOT pg_is_in_recovery() AND (setting = 'on' AND source IN ('configuration file', 'command line')
                OR EXISTS (SELECT 1 FROM pg_db_role_setting, unnest(setconfig) AS one WHERE setrole = 0
                    AND setdatabase = (SELECT oid FROM pg_database WHERE datname = current_database())
                    AND one ~* '^default_transaction_read_only=(on|t|y|1)')) AS INTEGER),
            CAST(pg_is_in_recovery() OR setting = 'on' AND has_table_privilege('bq_audit', 'INSERT') AS INTEGER)
            FROM pg_settings WHERE name = 'default_transaction_read_only'";
        Ok(match self.one(sql!(select)).await? {
            (true, _) => Some(ReadOnly::ForAll),
            (false, true) => Some(ReadOnly::ForThisSession),
            (false, false) => None,
        })
    }
}
