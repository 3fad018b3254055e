//! The deliveries that have become records, so that one which comes again makes none.

use std::{collections::HashMap, time::Duration};

use async_trait::async_trait;

use crate::{
    engine::{BATCH, Duty, DutyState, records, verify::Check},
    model::RecordId,
    store::{Db, Json, Result, Tx, rows, sql},
};

#[derive(Clone)]
pub(super) struct Remembered {
    /// A digest, where the sender chooses the identity and could use it twice.
    pub content: Option<String>,
    pub records: Vec<RecordId>,
}

pub(super) async fn find(tx: &mut Tx, listener: &str, identities: Vec<&String>) -> Result<HashMap<String, Remembered>> {
    let select = "SELECT d.identity, d.content, d.records FROM @rows CROSS JOIN bq_deliveries d
                  WHERE d.listener = $1 AND d.identity = v.identity";
    let found: Vec<(_, _, Json<Vec<i64>>)> =
        tx.all(sql!(select, listener).with(rows!(identities, |identity| { identity: identity }))).await?;
    let entry = |(identity, content, Json(ids)): (_, _, Json<Vec<_>>)| {
        (identity, Remembered { content, records: ids.into_iter().map(RecordId).collect() })
    };
    Ok(found.into_iter().map(entry).collect())
}

/// False if one of them has come before.
pub(super) async fn remember(tx: &mut Tx, listener: &str, mut new: Vec<(&String, &Remembered)>) -> Result<bool> {
    let (now, count) = (tx.now(), new.len());
    new.sort_unstable_by_key(|(identity, _)| *identity);
    let rows = rows!(new, |(identity, Remembered { content, records })| {
        identity: identity, listener: listener, content: content, first_record: records.first(),
        records: Json(Vec::from_iter(records.iter().map(|id| id.0))), at: now,
    });
    let mut insert = rows.insert_into("bq_deliveries");
    insert.push(" ON CONFLICT DO NOTHING");
    Ok(tx.execute(insert).await? == count)
}

pub(super) async fn forget(tx: &mut Tx, listener: &str, identities: &[String]) -> Result<()> {
    let delete =
        sql!("DELETE FROM bq_deliveries WHERE listener = $1 AND identity IN (SELECT identity FROM @rows)", listener);
    tx.execute(delete.with(rows!(identities, |identity| { identity: identity }))).await.map(drop)
}

pub fn books() -> Check {
    let lost = format!(
        "SELECT 'listener ' || listener || ' took a delivery as record ' || first_record || ', which is gone' FROM bq_deliveries
         WHERE at >= $2 AND at <= $1 AND NOT EXISTS (SELECT 1 FROM {} r WHERE r.id = first_record)",
        records::IDS
    );
    Check::Report("deliveries", lost)
}

/// A delivery is remembered for as long as finished records are kept.
pub struct Forgetter {
    pub db: Db,
    pub retention: Duration,
}

#[async_trait]
impl Duty for Forgetter {
    fn name(&self) -> String {
        "forgetting old deliveries".into()
    }

    async fn run(&self) -> anyhow::Result<DutyState> {
        let cutoff = self.db.now() - self.retention;
        if !self.db.read().await?.exists(sql!("SELECT at FROM bq_deliveries WHERE at < $1 LIMIT 1", cutoff)).await? {
            return Ok(DutyState::Asleep);
        }
        let delete = "DELETE FROM bq_deliveries WHERE (listener, identity) IN (SELECT listener, identity FROM bq_deliveries WHERE at < $1 LIMIT $2)";
        let mut tx = self.db.write().await?;
        let deleted = tx.execute(sql!(delete, cutoff, BATCH * 4)).await?;
        tx.commit_and_give_way().await?;
        Ok(DutyState::busy_if(deleted == BATCH * 4))
    }
}
