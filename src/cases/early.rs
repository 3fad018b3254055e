//! Records that are to take an action on a case which has not got there yet. They sleep until it has.

use anyhow::Result;

use crate::{
    engine::{Ticket, Txn},
    model::{CaseId, RecordId, State, Time},
    store::{self, Tx, rows, sql},
};

/// Takes these records off the list. Gives since when each has waited, and the case that ended without it.
pub async fn take(
    tx: &mut Tx,
    name: &str,
    records: impl Iterator<Item = (&str, RecordId)>,
) -> store::Result<Vec<(RecordId, (Time, Option<CaseId>))>> {
    let delete = "DELETE FROM bq_early_records WHERE (name, key, record_id) IN (SELECT $1, key, id FROM @rows) RETURNING record_id, since, ended";
    tx.all(sql!(delete, name).with(rows!(records, |(key, id)| { key: key, id: id }))).await
}

pub async fn add(tx: &mut Tx, name: &str, records: &[(&str, RecordId, Time)]) -> store::Result<()> {
    tx.execute(
        rows!(records, |(key, id, since)| { key: key, name: name, record_id: id, since: since })
            .insert_into("bq_early_records"),
    )
    .await
    .map(drop)
}

/// For each type and key whose case has come to an assignment, or has ended as the case given.
pub async fn wake(tx: &mut Txn, cases: impl Iterator<Item = (&str, &str, Option<CaseId>)>) -> Result<()> {
    let update = "UPDATE bq_early_records SET ended = coalesce(ended, v.id) FROM @rows
                  WHERE name = v.of_type AND key = v.wanted RETURNING record_id";
    let ids: Vec<RecordId> =
        tx.all(sql!(update).with(rows!(cases, |(name, key, ended)| { wanted: key, of_type: name, id: ended }))).await?;
    let mut tickets = tx.lock_tickets(Ticket::by_ids(ids)).await?;
    tickets.retain(|ticket| matches!(ticket.state, State::Delayed | State::Blocked | State::Held));
    let now = tx.now();
    tickets.iter_mut().for_each(|ticket| ticket.run_at = Some(now));
    tx.save(tickets).await
}
