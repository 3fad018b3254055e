//! Where a batch run keeps the rows that must outlive a crash, and sweeping up what flows no longer need.

use std::time::Duration;

use async_trait::async_trait;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{
    engine::{BATCH, Duty, DutyState, verify::Check},
    model::CaseId,
    store::{Db, Json, Result, Sql, Tx, sql},
};

/// A run that starts again takes a new one, so that nothing has to be deleted first.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Shelf(pub i64);

#[derive(Clone, Copy)]
pub enum Part {
    Source,
    Outlet(usize),
}

impl Part {
    fn number(self) -> usize {
        match self {
            Self::Source => 0,
            Self::Outlet(outlet) => outlet + 1,
        }
    }
}

impl Shelf {
    /// The windows and memos of records and single rows.
    pub const LIVE: Self = Self(0);

    pub async fn new(tx: &mut Tx, case: CaseId) -> Result<Self> {
        Self::release(tx, case).await?;
        tx.one(sql!("INSERT INTO bq_shelves (case_id, held) VALUES ($1, 0) RETURNING id", case)).await.map(Self)
    }

    pub async fn release(tx: &mut Tx, case: CaseId) -> Result<()> {
        tx.execute(sql!("UPDATE bq_shelves SET case_id = NULL WHERE case_id = $1", case)).await.map(drop)
    }

    /// `number` orders the chunks of a part, and `size` is how many rows this one has.
    pub async fn put(
        self,
        tx: &mut Tx,
        part: Part,
        number: i64,
        size: usize,
        chunk: &(impl Serialize + Sync),
    ) -> Result<()> {
        let insert = "INSERT INTO bq_shelved_rows (shelf, part, number, size, chunk) VALUES ($1, $2, $3, $4, $5)";
        tx.execute(sql!(insert, self.0, part.number(), number, size, Json(chunk))).await?;
        tx.execute(sql!("UPDATE bq_shelves SET held = held + $2 WHERE id = $1", self.0, size)).await.map(drop)
    }

    /// The first chunk after `number`, with its own number.
    pub async fn next<T: DeserializeOwned + Send>(
        self,
        db: &Db,
        part: Part,
        number: Option<i64>,
    ) -> Result<Option<(i64, T)>> {
        let select = "SELECT number, chunk FROM bq_shelved_rows WHERE shelf = $1 AND part = $2 AND number > $3
                      ORDER BY number LIMIT 1";
        let found = db.read().await?.optional(sql!(select, self.0, part.number(), number.unwrap_or(-1))).await?;
        Ok(found.map(|(number, Json(chunk))| (number, chunk)))
    }

    pub async fn remove(self, tx: &mut Tx, part: Part, number: i64) -> Result<()> {
        let delete = "DELETE FROM bq_shelved_rows WHERE shelf = $1 AND part = $2 AND number = $3 RETURNING size";
        let size: Option<i64> = tx.optional(sql!(delete, self.0, part.number(), number)).await?;
        tx.execute(sql!("UPDATE bq_shelves SET held = held - $2 WHERE id = $1", self.0, size.unwrap_or(0)))
            .await
            .map(drop)
    }
}

pub fn books() -> Vec<Check> {
    let lost = "SELECT case_id || ' has put ' || held || ' rows aside, and ' || found || ' are there'
        FROM (SELECT case_id, held, (SELECT coalesce(sum(size), 0) FROM bq_shelved_rows WHERE shelf = s.id) AS found
              FROM bq_shelves s WHERE case_id IS NOT NULL) AS counted WHERE held <> found";
    vec![Check::Report("flows", lost.into())]
}

pub struct Sweeper {
    pub db: Db,
    /// A failed record's memos are kept for this long.
    pub retention: Duration,
}

/// Each table, the columns of its key, and how many rows are deleted at a time.
const ROWS: (&str, &str, usize) = ("bq_shelved_rows", "shelf, part, number", 16);
const MEMOS: (&str, &str, usize) = ("bq_memos", "shelf, row_name, step", BATCH * 4);
const WINDOWS: (&str, &str, usize) = ("bq_windows", "shelf, key, at", BATCH * 4);

impl Sweeper {
    /// False if there was nothing to delete.
    async fn delete(&self, (table, key, most): (&str, &str, usize), wanted: &str, value: i64) -> Result<bool> {
        let select = |what: &str, most: usize| format!("SELECT {what} FROM {table} WHERE {wanted} LIMIT {most}");
        let found = self.db.read().await?.exists(sql!(select("shelf", 1), value)).await?;
        if found {
            self.write(sql!(format!("DELETE FROM {table} WHERE ({key}) IN ({})", select(key, most)), value)).await?;
        }
        Ok(found)
    }

    async fn write(&self, statement: Sql) -> Result<()> {
        let mut tx = self.db.write().await?;
        tx.execute(statement).await?;
        tx.commit_and_give_way().await
    }
}

#[async_trait]
impl Duty for Sweeper {
    fn name(&self) -> String {
        "sweeping up after flows".into()
    }

    async fn run(&self) -> anyhow::Result<DutyState> {
        let now = self.db.now();
        let mut more = self.delete(WINDOWS, "shelf = 0 AND expires_at < $1", now.0).await?;
        more |= self.delete(MEMOS, "shelf = 0 AND at < $1", (now - self.retention).0).await?;
        let spare = sql!("SELECT id FROM bq_shelves WHERE case_id IS NULL LIMIT 1");
        let spare: Option<i64> = self.db.read().await?.optional(spare).await?;
        let Some(shelf) = spare else { return Ok(DutyState::asleep_unless(more)) };
        for table in [ROWS, MEMOS, WINDOWS] {
            if self.delete(table, "shelf = $1", shelf).await? {
                return Ok(DutyState::Busy);
            }
        }
        self.write(sql!("DELETE FROM bq_shelves WHERE id = $1", shelf)).await?;
        Ok(DutyState::Busy)
    }
}
