//! Storing what attempts are doing and have written, so that any host can follow them.

use std::{collections::HashMap, time::Duration};

use crate::{
    engine::{Claimed, counters::times::MAX_WAIT, workers::transcript::Transcript},
    model::{AttemptOutput, RecordId, RecordKind},
    store::{self, Db, Tx, from_row, rows, sql},
};

/// The output of so many of a record's attempts is kept.
const ATTEMPTS_KEPT: usize = 10;
/// A quicker attempt is stored only as it ends.
const SHOWN_AFTER: Duration = Duration::from_millis(500);

from_row!(AttemptOutput { claim, attempt, started_at, doing, written, text });

async fn store(tx: &mut Tx, outputs: &[(RecordId, AttemptOutput)]) -> store::Result<()> {
    let rows = rows!(outputs, |(id, one)| {
        record_id: id, claim: one.claim, attempt: one.attempt, started_at: one.started_at, doing: one.doing,
        written: one.written, output: one.text,
    });
    let mut upsert = rows.insert_into("bq_outputs");
    upsert.push(
        " ON CONFLICT (record_id, claim) DO UPDATE SET doing = excluded.doing, written = excluded.written, output = excluded.output",
    );
    tx.execute(upsert).await.map(drop)
}

/// For records that are being settled, whose tickets have been written.
pub(in crate::engine) async fn keep(tx: &mut Tx, records: &[Claimed]) -> store::Result<()> {
    let kept =
        records.iter().filter(|record| record.ticket.kind != RecordKind::Step || record.ticket.state.is_unfinished());
    let ended = Vec::from_iter(kept.filter_map(|record| Some((record, record.transcript.ending()?))));
    let tried_before = Vec::from_iter(
        ended.iter().filter(|(record, _)| record.ticket.cause.is_some()).map(|(record, _)| record.ticket.id),
    );
    store(tx, &Vec::from_iter(ended.into_iter().map(|(record, output)| (record.ticket.id, output)))).await?;
    let delete = format!(
        "DELETE FROM bq_outputs WHERE record_id IN (SELECT id FROM @rows) AND started_at < (SELECT o.started_at
         FROM bq_outputs o WHERE o.record_id = bq_outputs.record_id ORDER BY o.started_at DESC LIMIT 1 OFFSET {})",
        ATTEMPTS_KEPT - 1
    );
    tx.execute(sql!(delete).with(rows!(tried_before, |id| { id: id }))).await.map(drop)
}

/// Stores the news of this node's running attempts. What cannot be stored now is stored the next time.
pub(in crate::engine) async fn publish(db: &Db) {
    let news = Transcript::news(db.now() - SHOWN_AFTER);
    let outputs = Vec::from_iter(news.iter().filter_map(|(of, output)| Some((of.record?, output.clone()))));
    if !outputs.is_empty() && store_running(db, outputs).await.is_err() {
        news.iter().for_each(|(transcript, _)| transcript.tell_again());
    }
}

/// The lock on each ticket keeps this from undoing what its settling stores.
async fn store_running(db: &Db, mut outputs: Vec<(RecordId, AttemptOutput)>) -> store::Result<()> {
    let mut tx = db.write_within(MAX_WAIT).await?;
    let lock = sql!("SELECT id, claim FROM bq_tickets WHERE id IN (SELECT id FROM @rows) @skip_locked");
    let claims: Vec<(RecordId, Option<i64>)> = tx.all(lock.with(rows!(&outputs, |(id, _)| { id: id }))).await?;
    outputs.retain(|(id, output)| claims.contains(&(*id, Some(output.claim))));
    store(&mut tx, &outputs).await?;
    tx.commit().await
}

/// Oldest first.
pub async fn of(tx: &mut Tx, id: RecordId) -> store::Result<Vec<AttemptOutput>> {
    let select = "SELECT claim, attempt, started_at, doing, written, output FROM bq_outputs WHERE record_id = $1
                  ORDER BY started_at, claim";
    tx.all(sql!(select, id)).await
}

/// What the handlers of these running records have said that they are doing.
pub async fn doing(tx: &mut Tx, ids: &[RecordId]) -> store::Result<HashMap<RecordId, String>> {
    let select = "SELECT o.record_id, o.doing FROM @rows CROSS JOIN bq_tickets t CROSS JOIN bq_outputs o
                  WHERE t.id = v.id AND o.record_id = v.id AND o.claim = t.claim";
    Ok(tx.all(sql!(select).with(rows!(ids, |id| { id: id }))).await?.into_iter().collect())
}
