//! The order in which cases load a table: that of their arrival.

use super::progress::{Ingestion, Wait, wake};
use crate::engine::Txn;
use crate::listeners::arrivals;
use crate::model::{CaseId, CaseKind};
use crate::store::{Result, Tx, rows, sql};

fn case(number: i64) -> CaseId {
    CaseId::new(CaseKind::Ingest, number)
}

/// Every write to an ingestion case takes this first. They are few and brief, and so no case can miss the moment at
/// which its turn comes. Only a step that failed outright holds its lane before this; PostgreSQL then has one side retry.
pub async fn lock(tx: &mut Tx) -> Result<()> {
    arrivals::lock(tx).await
}

/// Puts a case in the lines for these tables, and in no others.
pub async fn join(tx: &mut Tx, id: CaseId, targets: &[String]) -> Result<()> {
    tx.execute(sql!("DELETE FROM bq_load_lines WHERE number = $1", id.number)).await?;
    let mut insert = rows!(targets, |target| { target: target, number: id.number }).insert_into("bq_load_lines");
    insert.push(" ON CONFLICT DO NOTHING");
    tx.execute(insert).await.map(drop)
}

/// The first of the cases that must load before this one.
pub async fn ahead_of(tx: &mut Tx, id: CaseId) -> Result<Option<CaseId>> {
    let first = "SELECT min((SELECT min(number) FROM bq_load_lines WHERE target = mine.target))
                 FROM bq_load_lines mine WHERE mine.number = $1";
    Ok(tx.one::<Option<i64>>(sql!(first, id.number)).await?.filter(|&number| number != id.number).map(case))
}

/// Takes a case out of its lines, and wakes the cases that are then first in them.
pub async fn leave(tx: &mut Txn, id: CaseId, loaded: bool) -> anyhow::Result<()> {
    for target in
        tx.all::<String>(sql!("DELETE FROM bq_load_lines WHERE number = $1 RETURNING target", id.number)).await?
    {
        if loaded {
            let note = "INSERT INTO bq_latest_loads (target, number) VALUES ($1, $2)
                        ON CONFLICT (target) DO UPDATE SET number = $2 WHERE bq_latest_loads.number < $2";
            tx.execute(sql!(note, target, id.number)).await?;
        }
        if let Some(next) = tx.one(sql!("SELECT min(number) FROM bq_load_lines WHERE target = $1", target)).await? {
            let mut next = Ingestion::lock(tx, case(next)).await?;
            if next.progress.wait == Some(Wait::Turn) {
                wake(tx, &mut next).await?;
            }
        }
    }
    Ok(())
}

/// The newest case that has loaded a table, if it arrived after this one.
pub async fn loaded_since(tx: &mut Tx, id: CaseId, target: &str) -> Result<Option<CaseId>> {
    let later = sql!("SELECT number FROM bq_latest_loads WHERE target = $1 AND number > $2", target, id.number);
    Ok(tx.optional(later).await?.map(case))
}
