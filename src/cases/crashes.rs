//! Finding a case that kills its node.
//!
//! A transaction that is cut off leaves no trace. So a node that has just started first notes which cases it is about to
//! move, and the notes that are left behind count their crashes.

use std::{collections::HashMap, sync::LazyLock, time::Duration};

use anyhow::Result;

use crate::{
    engine::{MAX_CRASHES, SUSPECT_CRASHES},
    model::{CaseId, Time},
    store::{self, Tx, rows, sql},
};

/// A node's name will not do: in a container it is the same at every start.
static PROCESS: LazyLock<i64> = LazyLock::new(|| fastrand::i64(0..));

pub enum NextMove {
    Move(Vec<CaseId>),
    SetAside(CaseId),
}

/// Chooses among these cases, and notes the attempt. Suspects go one at a time, the least suspect first.
pub async fn choose(tx: &mut Tx, mut due: Vec<CaseId>, node_timeout: Duration) -> Result<NextMove> {
    let select = "SELECT a.case_id, count(*), max(a.at) FROM @rows CROSS JOIN bq_case_attempts a
                  WHERE a.case_id = v.id AND a.process <> $1 GROUP BY a.case_id";
    let found: Vec<(CaseId, (u32, Time))> = tx.all(sql!(select, *PROCESS).with(rows!(&due, |id| { id: id }))).await?;
    let found = HashMap::<_, _>::from_iter(found);
    let now = tx.now();
    // A younger note may be that of a node which is alive, and about to move the case.
    let is_guilty = |&(crashes, last): &(u32, Time)| crashes >= MAX_CRASHES && now.distance(last) >= node_timeout;
    if let Some((id, _)) = found.iter().find(|(_, attempts)| is_guilty(attempts)) {
        return Ok(NextMove::SetAside(*id));
    }
    let crashes = |id: &CaseId| found.get(id).map_or(0, |(crashes, _)| *crashes);
    due.retain(|id| crashes(id) < MAX_CRASHES);
    let suspect = due.iter().copied().filter(|id| crashes(id) >= SUSPECT_CRASHES).min_by_key(crashes);
    let chosen = suspect.map_or(due, |id| vec![id]);
    let rows = rows!(&chosen, |id| { case_id: id, process: *PROCESS, at: now });
    tx.execute(rows.insert_new_into("bq_case_attempts")).await?;
    Ok(NextMove::Move(chosen))
}

pub async fn forget(tx: &mut Tx, cases: &[CaseId]) -> store::Result<()> {
    let delete = sql!("DELETE FROM bq_case_attempts WHERE case_id IN (SELECT id FROM @rows)");
    tx.execute(delete.with(rows!(cases, |id| { id: id }))).await.map(drop)
}
