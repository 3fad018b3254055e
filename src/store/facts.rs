//! What a database says of itself, and its named counters.

use std::{
    ops::Range,
    time::{Duration, Instant},
};

use super::{Db, DbQuestion, Dialect, FromCell, Lock, Result, ToCell, Tx, sql};
use crate::model::{Time, span};

const OUTAGE_START: &str = "outage start";
const OUTAGE_END: &str = "outage end";
/// Long enough for a node to send its notice of an outage.
const MIN_RECOVERY: Duration = Duration::from_secs(10);

impl Db {
    /// False for a read-only PostgreSQL role or standby, and for a SQLite file that this user may only read.
    pub async fn is_writable(&self) -> Result<bool> {
        if let Some(sqlite) = self.sqlite() {
            return Ok(sqlite.is_writable());
        }
        let mut tx = self.read().await?;
        Ok(!tx.server_is_read_only().await?
            && tx.exists(sql!("SELECT 1 WHERE has_table_privilege('bq_audit', 'INSERT')")).await?)
    }

    pub async fn has_had_a_node(&self) -> Result<bool> {
        self.read().await?.exists(sql!("SELECT 1 FROM bq_counters WHERE name = 'node'")).await
    }

    /// No node has run on it, and nobody has changed anything in it.
    pub async fn is_unused(&self) -> Result<bool> {
        Ok(!self.has_had_a_node().await? && !self.read().await?.exists(sql!("SELECT 1 FROM bq_audit LIMIT 1")).await?)
    }

    /// Tells this installation's work from another's.
    pub async fn installation(&self) -> Result<String> {
        self.read().await?.one(sql!("SELECT id FROM bq_identity").raw()).await
    }

    /// The same for a message's id. Its digits could pass for a card number, and be masked, so each becomes a letter.
    pub async fn installation_in_letters(&self) -> Result<String> {
        let letter = |digit: char| digit.to_digit(10).map_or(digit, |digit| char::from(b'a' + digit as u8));
        Ok(self.installation().await?.chars().map(letter).collect())
    }

    /// What each node saw of it, and a relapse, are one outage.
    pub async fn note_outage(&self, seen: Range<Time>, node_timeout: Duration) -> Result<()> {
        let mut tx = self.write().await?;
        tx.lock(OUTAGE_START, Lock::Exclusive).await?;
        let known = tx.recent_outage(seen.start, node_timeout).await?;
        tx.set_counter(OUTAGE_END, Some(known.as_ref().map_or(seen.end, |known| known.end.max(seen.end)))).await?;
        if known.is_none() {
            tx.set_counter(OUTAGE_START, Some(seen.start)).await?;
            let result = format!("The database was away for {}", span(seen.end.since(seen.start)));
            tx.audit("batchq", "database outage", "the database", None, &result).await?;
        }
        tx.commit().await
    }

    /// Its encoding, if that is not UTF-8.
    pub async fn other_encoding(&self) -> Result<Option<String>> {
        let Some(select) = self.driver().question(DbQuestion::HasOtherEncoding) else { return Ok(None) };
        self.read().await?.optional(select).await
    }
}

impl Tx {
    /// The outage of this database from which the nodes may still be recovering at this time.
    pub async fn recent_outage(&mut self, at: Time, node_timeout: Duration) -> Result<Option<Range<Time>>> {
        let recovery = (node_timeout * 2).max(MIN_RECOVERY);
        let Some(end) = self.counter::<Time>(OUTAGE_END).await?.filter(|end| at < *end + recovery) else {
            return Ok(None);
        };
        Ok(self.counter(OUTAGE_START).await?.map(|start| start..end))
    }

    pub async fn environment(&mut self) -> Result<Option<String>> {
        self.one(sql!("SELECT environment FROM bq_identity").raw()).await
    }

    pub async fn set_environment(&mut self, name: Option<&str>) -> Result<()> {
        self.execute(sql!("UPDATE bq_identity SET environment = $1", name).raw()).await.map(drop)
    }

    pub async fn renew_installation(&mut self) -> Result<()> {
        self.set_installation(&rand::random::<u64>().to_string()).await
    }

    pub async fn set_installation(&mut self, id: &str) -> Result<()> {
        self.execute(sql!("UPDATE bq_identity SET id = $1", id).raw()).await.map(drop)
    }

    pub async fn server_is_read_only(&mut self) -> Result<bool> {
        Ok(!self.is_sqlite() && self.ask(DbQuestion::IsReadOnly).await?)
    }

    pub(super) fn is_sqlite(&self) -> bool {
        self.db().dialect() == Dialect::Sqlite
    }

    /// Raises a named counter, and gives its new value.
    pub async fn count_on(&mut self, name: &str, by: usize) -> Result<i64> {
        let raise = "INSERT INTO bq_counters (name, value) VALUES ($1, $2)
                     ON CONFLICT (name) DO UPDATE SET value = bq_counters.value + $2 RETURNING value";
        self.one(sql!(raise, name, by)).await
    }

    pub async fn counter<T: FromCell>(&mut self, name: &str) -> Result<Option<T>> {
        self.optional(sql!("SELECT value FROM bq_counters WHERE name = $1", name)).await
    }

    /// `None` removes it.
    pub async fn set_counter(&mut self, name: &str, value: Option<impl ToCell>) -> Result<()> {
        let set = "INSERT INTO bq_counters (name, value) VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET value = $2";
        let remove = sql!("DELETE FROM bq_counters WHERE name = $1", name);
        self.execute(value.map_or(remove, |value| sql!(set, name, value))).await.map(drop)
    }

    /// Sets this process's idea of the time by the database's clock.
    pub async fn read_clock(&mut self) -> Result<Time> {
        let asked = Instant::now();
        let time = self.one(sql!("SELECT @now")).await?;
        self.db().clock.set(time, asked);
        Ok(self.now())
    }
}
