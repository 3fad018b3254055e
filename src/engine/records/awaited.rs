//! A notice that a case is done, which waits until the records that the case has queued are done too.

use anyhow::Result;

use crate::{
    engine::{BATCH, Destination, EngineTx, NewRecord, Start},
    model::{CaseId, RecordId, State},
    store::{self, Db, Signal, sql},
};

const STRIDE: usize = BATCH * 10;

impl EngineTx {
    pub async fn enqueue_after_records(&mut self, to: &Destination, record: NewRecord, case: CaseId) -> Result<()> {
        self.execute(sql!("INSERT INTO bq_awaited_records VALUES ($1, 0) ON CONFLICT DO NOTHING", case)).await?;
        self.signal(Signal::Changed);
        self.enqueue(to, vec![NewRecord { start: Start::After(case), ..record }]).await.map(drop)
    }
}

/// Forgets the cases whose records are done, which lets what waits for them go. True if others are left.
pub(in crate::engine) async fn look(db: &Db) -> store::Result<bool> {
    let awaited: Vec<(CaseId, RecordId)> =
        db.read().await?.all(sql!("SELECT case_id, first_open FROM bq_awaited_records WHERE case_id > ''")).await?;
    let mut is_waiting = false;
    for (case, known) in awaited {
        let first = first_open(db, case, known).await?;
        is_waiting |= first.is_some();
        let change = match first {
            Some(first) if first == known => continue,
            Some(first) => sql!("UPDATE bq_awaited_records SET first_open = $2 WHERE case_id = $1", case, first),
            None => sql!("DELETE FROM bq_awaited_records WHERE case_id = $1", case),
        };
        db.execute(change).await?;
    }
    Ok(is_waiting)
}

/// The first that is unfinished or needs a person, from this one on.
async fn first_open(db: &Db, case: CaseId, mut from: RecordId) -> store::Result<Option<RecordId>> {
    let select = "SELECT t.id, t.state FROM bq_records r CROSS JOIN bq_tickets t WHERE t.id = r.id
                  AND (r.case_id, r.id) >= ($1, $2) AND r.case_id <= $1 AND t.kind <> 'step' ORDER BY r.case_id, r.id LIMIT $3";
    let is_done = |state| matches!(state, State::Completed | State::Skipped | State::Dismissed | State::Cancelled);
    loop {
        let next: Vec<(RecordId, State)> = db.read().await?.all(sql!(select, case, from, STRIDE)).await?;
        let open = next.iter().find(|(_, state)| !is_done(*state));
        match next.last() {
            Some((last, _)) if open.is_none() && next.len() == STRIDE => from = *last,
            _ => return Ok(open.map(|(id, _)| *id)),
        }
    }
}
