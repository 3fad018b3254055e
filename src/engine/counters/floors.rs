//! Where the live rows begin, in a table that is added to at one end and deleted from at the other.
//!
//! While anything holds a snapshot, PostgreSQL keeps the deleted rows, and a search from the start would walk over
//! them all. SQLite needs no floors, so there they stay 0.

use std::time::Duration;

use tokio::time::sleep;

use crate::store::{Db, Result, Tx, sql};

const LOOK_EVERY: Duration = Duration::from_millis(5);
const MAX_LOOKS: usize = 200;

/// It has the name of a table whose `id` is a serial.
pub(in crate::engine) struct Floor(pub &'static str);

impl Floor {
    /// It reads an index from its newest end, where no dead row is in the way.
    pub fn in_sql(&self) -> String {
        format!("(SELECT coalesce(max(f.id), 0) FROM bq_floors f WHERE f.name = '{}')", self.0)
    }

    /// How many ids have been drawn from the floor up.
    pub async fn height(&self, db: &Db) -> Result<usize> {
        let mut tx = db.read().await?;
        let floor: i64 = tx.one(sql!(format!("SELECT {}", self.in_sql()))).await?;
        Ok((tx.last_serial(self.0).await? - floor + 1).max(0) as usize)
    }

    /// The last id that has been drawn, once no transaction can still add a row that has it or a lower one. It gives up
    /// after a second.
    pub async fn last_finished(&self, tx: &mut Tx) -> Result<Option<i64>> {
        let last = tx.last_serial(self.0).await?;
        let mut writers = tx.writers_of(self.0).await?;
        for _ in 0..MAX_LOOKS {
            if writers.is_empty() {
                return Ok(Some(last));
            }
            sleep(LOOK_EVERY).await;
            let now = tx.writers_of(self.0).await?;
            writers.retain(|writer| now.contains(writer));
        }
        Ok(None)
    }

    /// To the first row that is left, and at most to just above `finished`, which [`Floor::last_finished`] has given.
    pub async fn raise(&self, tx: &mut Tx, finished: i64) -> Result<()> {
        let Self(table) = self;
        let floor = self.in_sql();
        let first = format!("SELECT {floor}, (SELECT min(id) FROM {table} WHERE id BETWEEN {floor} AND $1)");
        let (old, first): (i64, Option<i64>) = tx.one(sql!(first, finished)).await?;
        let new = first.unwrap_or(finished + 1);
        if new > old {
            tx.execute(sql!("INSERT INTO bq_floors VALUES ($1, $2) ON CONFLICT DO NOTHING", table, new)).await?;
            tx.execute(sql!("DELETE FROM bq_floors WHERE name = $1 AND id = $2", table, old)).await?;
        }
        Ok(())
    }
}
