//! The order in which cases load a table: that of their arrival.

use std::collections::BTreeSet;

use super::progress::{Ingestion, Wait, wake};
use crate::engine::EngineTx;
use crate::flows::overtaking;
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

/// The tables whose lines a case is in.
async fn joined(tx: &mut Tx, id: CaseId) -> Result<Vec<String>> {
    tx.all(sql!("SELECT target FROM bq_load_lines WHERE number = $1", id.number)).await
}

/// Puts a case in the lines for these tables, and in no others.
pub async fn join(tx: &mut EngineTx, id: CaseId, targets: &[String]) -> anyhow::Result<()> {
    let targets = BTreeSet::from_iter(targets);
    if BTreeSet::from_iter(&joined(tx, id).await?) != targets {
        leave(tx, id).await?;
        tx.execute(rows!(targets, |target| { target: target, number: id.number }).insert_into("bq_load_lines")).await?;
    }
    Ok(())
}

/// The first of the cases that must load before this one.
pub async fn ahead_of(tx: &mut Tx, id: CaseId) -> Result<Option<CaseId>> {
    let first = "SELECT min(head) FROM (SELECT (SELECT number FROM bq_load_lines WHERE target = mine.target
        ORDER BY started DESC, number LIMIT 1) AS head FROM bq_load_lines mine WHERE mine.number = $1) AS heads WHERE head <> $1";
    Ok(tx.one::<Option<i64>>(sql!(first, id.number)).await?.map(case))
}

/// Those of these that are the first of them in some line.
pub async fn first_in_each(tx: &mut Tx, among: &BTreeSet<CaseId>) -> Result<BTreeSet<CaseId>> {
    let select =
        "SELECT min(l.number) FROM @rows CROSS JOIN bq_load_lines l WHERE l.number = v.number GROUP BY l.target || ''";
    let firsts: Vec<i64> = tx.all(sql!(select).with(rows!(among, |id| { number: id.number }))).await?;
    Ok(firsts.into_iter().map(case).collect())
}

/// For a case whose turn has come. An older one that is retried meanwhile then waits until it has ended.
pub async fn start(tx: &mut Tx, id: CaseId) -> Result<()> {
    tx.execute(sql!("UPDATE bq_load_lines SET started = 1 WHERE number = $1", id.number)).await.map(drop)
}

/// Notes that a case has loaded the targets whose lines it is in, but for these.
pub async fn note_loads(tx: &mut Tx, id: CaseId, unwritten: &[String]) -> Result<()> {
    let written = joined(tx, id).await?.into_iter().filter(|target| !unwritten.contains(target));
    overtaking::note_loads(tx, id, None, written.collect()).await
}

/// Takes a case out of its lines, and wakes the cases that are then first in them.
pub async fn leave(tx: &mut EngineTx, id: CaseId) -> anyhow::Result<()> {
    let delete = sql!("DELETE FROM bq_load_lines WHERE number = $1 RETURNING target", id.number);
    for target in tx.all::<String>(delete).await? {
        if let Some(next) = tx.one(sql!("SELECT min(number) FROM bq_load_lines WHERE target = $1", target)).await? {
            let mut next = Ingestion::lock(tx, case(next)).await?;
            if next.progress.wait == Some(Wait::Turn) {
                wake(tx, &mut next).await?;
            }
        }
    }
    Ok(())
}
