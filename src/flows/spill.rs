//! Where a batch run keeps the rows that must outlive a crash.

use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{
    engine::maintenance::verify::Invariant,
    model::CaseId,
    store::{Db, Json, Result, Tx, sql},
};

/// A run that starts again takes a new one, so that nothing has to be deleted first. The default is [`Spill::LIVE`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Spill(pub i64);

/// The chunks of a spill's source, or of one destination.
#[derive(Clone, Copy)]
pub struct SpillPart {
    spill: i64,
    part: usize,
}

impl Spill {
    /// The windows and the journal of records and single rows.
    pub const LIVE: Self = Self(0);

    pub async fn new(tx: &mut Tx, case: CaseId) -> Result<Self> {
        Self::release(tx, case).await?;
        tx.one(sql!("INSERT INTO bq_spills (case_id, held) VALUES ($1, 0) RETURNING id", case)).await.map(Self)
    }

    /// That of records, and those of the runs that are not over.
    pub async fn in_use(tx: &mut Tx) -> Result<Vec<Self>> {
        let runs: Vec<i64> = tx.all(sql!("SELECT id FROM bq_spills WHERE case_id IS NOT NULL")).await?;
        Ok([Self::LIVE].into_iter().chain(runs.into_iter().map(Self)).collect())
    }

    pub async fn release(tx: &mut Tx, case: CaseId) -> Result<()> {
        tx.execute(sql!("UPDATE bq_spills SET case_id = NULL WHERE case_id = $1", case)).await.map(drop)
    }

    pub fn source(self) -> SpillPart {
        SpillPart { spill: self.0, part: 0 }
    }

    pub fn outlet(self, outlet: usize) -> SpillPart {
        SpillPart { spill: self.0, part: outlet + 1 }
    }
}

impl SpillPart {
    /// `number` orders the chunks, and `size` is how many rows this one has.
    pub async fn put(self, tx: &mut Tx, number: i64, size: usize, chunk: &(impl Serialize + Sync)) -> Result<()> {
        let insert = "INSERT INTO bq_spilled_rows (spill, part, number, size, chunk) VALUES ($1, $2, $3, $4, $5)";
        tx.execute(sql!(insert, self.spill, self.part, number, size, Json(chunk))).await?;
        tx.execute(sql!("UPDATE bq_spills SET held = held + $2 WHERE id = $1", self.spill, size)).await.map(drop)
    }

    /// The first chunk after `number`, with its own number.
    pub async fn next<T: DeserializeOwned + Send>(self, db: &Db, number: Option<i64>) -> Result<Option<(i64, T)>> {
        let select = "SELECT number, chunk FROM bq_spilled_rows WHERE spill = $1 AND part = $2 AND number > $3
                      ORDER BY number LIMIT 1";
        let found = db.read().await?.optional(sql!(select, self.spill, self.part, number.unwrap_or(-1))).await?;
        Ok(found.map(|(number, Json(chunk))| (number, chunk)))
    }

    pub async fn remove(self, tx: &mut Tx, number: i64) -> Result<()> {
        let delete = "DELETE FROM bq_spilled_rows WHERE spill = $1 AND part = $2 AND number = $3 RETURNING size";
        let size: i64 = tx.optional(sql!(delete, self.spill, self.part, number)).await?.unwrap_or(0);
        tx.execute(sql!("UPDATE bq_spills SET held = held - $2 WHERE id = $1", self.spill, size)).await.map(drop)
    }
}

pub fn books() -> Vec<Invariant> {
    let lost = "SELECT case_id || ' has put ' || held || ' rows aside, and ' || found || ' are there'
        FROM (SELECT case_id, held, (SELECT coalesce(sum(size), 0) FROM bq_spilled_rows WHERE spill = s.id) AS found
              FROM bq_spills s WHERE case_id IS NOT NULL) AS counted WHERE held <> found";
    vec![Invariant::Report("flows", lost.into())]
}
