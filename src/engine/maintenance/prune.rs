//! Deleting finished work that is older than the retention, a small batch at a time.
//!
//! It spares what still needs a person (failed, held and to be investigated), and whatever unfinished work refers to.
//! Those references are all listed here.

use std::{sync::Arc, time::Duration};

use anyhow::Result;

use crate::{
    engine::{
        BATCH, EngineTx, PeriodicTask, TaskState, Ticket,
        cluster::clock::trusted_time,
        counters::{
            figures,
            tallies::{self, SPAN, Tally, Throughput},
            times,
        },
        task_fn,
    },
    model::{CLOCK_SLACK, CaseId, CaseKind, DAY, RecordId, RecordKind, State, Time},
    store::{self, Db, Lock, Sql, Tx, rows, sql},
};

pub(super) const PRUNED: [State; 4] = [State::Completed, State::Skipped, State::Dismissed, State::Cancelled];
const PRUNED_IN_SQL: &str = "('completed', 'skipped', 'dismissed', 'cancelled')";
const HORIZON: &str = "pruned before";
/// A case whose effect landed after its end needs attention for this long, unless someone sees to it. It is kept meanwhile.
pub(in crate::engine) const LATE_SHOWN: Duration = DAY.saturating_mul(30);

/// The condition that none of these searches finds a row. As subqueries they stay one probe of an index each.
fn none_of(searches: &[&str]) -> String {
    Vec::from_iter(searches.iter().map(|search| format!("(SELECT 1 FROM {search} LIMIT 1) IS NULL"))).join(" AND ")
}

/// Nothing needs the record `r`, whose ticket is `t`. A parent case `p` keeps its subcases' records if it `is_keeping`.
pub(super) fn is_unneeded_record(cutoff: &str, is_keeping: &str) -> String {
    none_of(&[
        // Its case goes on, is recent, has yet to hear of it, or may be resumed by its parent.
        &format!(
            "bq_cases c WHERE c.id = r.case_id AND (c.resolved_at IS NULL OR c.resolved_at >= {cutoff} OR c.task = t.id
             OR (SELECT 1 FROM bq_cases p WHERE p.id = c.parent AND {is_keeping}) = 1)"
        ),
        // It shows that a record which can still be retried has had its `on_failed`.
        "bq_tickets u WHERE u.id = r.came_from AND u.state || '' NOT IN ('completed', 'skipped')",
        // What followed from it is not done.
        &format!(
            "bq_records f CROSS JOIN bq_tickets u WHERE f.came_from = t.id AND u.id = f.id AND u.state || '' NOT IN {PRUNED_IN_SQL}"
        ),
    ])
}

/// Nothing needs the case `c`.
pub(super) fn is_unneeded_case(is_keeping: &str) -> String {
    none_of(&[
        "bq_records WHERE case_id = c.id",
        // Its parent, or the case that opened it.
        &format!("bq_cases p WHERE p.id = coalesce(c.parent, c.created_by) AND {is_keeping}"),
        "bq_cases s WHERE s.parent = c.id AND s.resolved_at + 0 IS NULL",
        "bq_cases w WHERE w.awaits = c.id",
        "bq_case_references WHERE needed = c.id",
    ])
}

/// Sets the cases that each of these needs, in place of those that it needed before. They are not pruned meanwhile.
pub async fn refer(tx: &mut Tx, holders: &[(CaseId, Vec<CaseId>)]) -> store::Result<()> {
    let delete = sql!("DELETE FROM bq_case_references WHERE holder IN (SELECT id FROM @rows)");
    tx.execute(delete.with(rows!(holders, |(id, _)| { id: id }))).await?;
    let pairs =
        Vec::from_iter(holders.iter().flat_map(|(holder, all)| all.iter().map(move |needed| (*holder, *needed))));
    let rows = rows!(pairs, |(holder, needed)| { holder: holder, needed: needed });
    tx.execute(rows.insert_new_into("bq_case_references")).await.map(drop)
}

/// Between two looks for what is due to go.
pub fn pause(retention: Duration) -> Duration {
    (retention / 10).clamp(Duration::from_secs(1), Duration::from_secs(600))
}

/// Records created before this may have been pruned.
pub async fn horizon(tx: &mut Tx) -> store::Result<Time> {
    Ok(tx.counter(HORIZON).await?.unwrap_or_default())
}

pub fn task(db: &Db, retention: Duration) -> Arc<dyn PeriodicTask> {
    task_fn("pruning", pause(retention), db, move |db| prune(db, retention))
}

async fn prune(db: Db, retention: Duration) -> Result<TaskState> {
    let cutoff = trusted_time(&mut db.read().await?).await? - retention;
    let tallies = tallies::all(&mut db.read().await?).await?;
    let mut lanes: Vec<_> = tallies.iter().filter(|tally| PRUNED.contains(&tally.state) && tally.present > 0).collect();
    lanes.dedup_by_key(|tally| (&tally.queue, tally.lane, tally.state));
    let mut deleted = 0;
    for tally in lanes {
        deleted += prune_records(&db, tally, cutoff).await?;
    }
    let (of_the_rest, more) = prune_the_rest(&db, cutoff).await?;
    if deleted + of_the_rest > 0 && !more {
        db.empty_wal().await?;
    }
    Ok(TaskState::busy_if(more))
}

/// Ids rise with time, so the walk ends at the first record that was created between the cut-off and now.
async fn prune_records(db: &Db, tally: &Tally, cutoff: Time) -> Result<usize> {
    let select = format!(
        "SELECT t.id, r.created_at, CAST(t.updated_at < $5 AND {} AS INTEGER) FROM bq_tickets t CROSS JOIN bq_records r
         WHERE r.id = t.id AND t.queue = $1 AND t.state = $2 AND (t.lane, t.id) > ($3, $4) AND t.lane <= $3
         ORDER BY t.lane, t.id LIMIT $6",
        is_unneeded_record("$5", "true")
    );
    let mut after = RecordId(0);
    let mut limit = 1;
    let mut deleted = 0;
    loop {
        let next = sql!(select.clone(), tally.queue, tally.state, tally.lane, after, cutoff, limit);
        let next: Vec<(RecordId, Time, bool)> = db.read().await?.all(next).await?;
        let unneeded = Vec::from_iter(next.iter().filter(|(.., is_unneeded)| *is_unneeded).map(|(id, ..)| *id));
        if !unneeded.is_empty() {
            let mut tx = EngineTx::begin(db).await?;
            let mut old = tx.lock_tickets(Ticket::by_ids(unneeded)).await?;
            old.retain(|ticket| PRUNED.contains(&ticket.state) && ticket.updated_at < cutoff);
            tx.delete(&old).await?;
            deleted += old.len();
            tx.lock(HORIZON, Lock::Exclusive).await?;
            let furthest = horizon(&mut tx).await?.max(cutoff);
            tx.set_counter(HORIZON, Some(furthest)).await?;
            tx.commit().await?;
        }
        match next.last() {
            Some((id, created_at, _)) if !(cutoff..db.now() + CLOCK_SLACK).contains(created_at) => after = *id,
            _ => return Ok(deleted),
        }
        limit = BATCH;
    }
}

/// Gives how many cases and runs it deleted, and whether there are more.
async fn prune_the_rest(db: &Db, cutoff: Time) -> Result<(usize, bool)> {
    let mut tx = db.write().await?;
    let now = tx.now();
    let unseen = "UPDATE bq_cases SET concern = NULL WHERE concern = 'late' AND due < $1";
    tx.execute(sql!(unseen, now - LATE_SHOWN)).await?;
    let mut deleted = 0;
    let mut more = false;
    for delete in [old_cases(cutoff), old_runs(cutoff), early_records_that_are_gone()] {
        let count = tx.execute(delete).await?;
        deleted += count;
        more |= count == BATCH;
    }
    let stops = "DELETE FROM bq_stops WHERE target LIKE 'case %'
                     AND (SELECT 1 FROM bq_cases WHERE id = substr(bq_stops.target, 6)) IS NULL";
    tx.execute(sql!(stops)).await?;
    let orders = "DELETE FROM bq_bulk_operations WHERE at < $1 AND total = changed + passed_over
                      AND (action <> 'retry' OR changed = completed + failed_again + skipped)";
    tx.execute(sql!(orders, cutoff)).await?;
    figures::fold(&mut tx, now - SPAN * Throughput::SPANS).await?;
    tx.execute(times::old_minutes(now)).await?;
    tx.execute(sql!("DELETE FROM bq_log WHERE at < $1", cutoff)).await?;
    tx.execute(sql!("DELETE FROM bq_nodes WHERE expires_at < $1", now - DAY)).await?;
    tx.execute(sql!("DELETE FROM bq_additions WHERE complete <> 1 AND at < $1", now - DAY)).await?;
    tx.execute(sql!("DELETE FROM bq_reload_answers WHERE at < $1", now - DAY)).await?;
    let lanes = "DELETE FROM bq_tallies WHERE (queue, lane) IN (SELECT queue, lane FROM bq_tallies y WHERE lane > 0
                     AND NOT EXISTS (SELECT 1 FROM bq_cases WHERE y.kind = $1 AND id = $2 || y.lane)
                     AND NOT EXISTS (SELECT 1 FROM bq_nodes WHERE y.kind <> $1 AND id = y.lane)
                     GROUP BY queue, lane HAVING sum(present) = 0)";
    let prefix = format!("{}-", CaseKind::WITH_LANE.facts().prefix);
    tx.execute(sql!(lanes, RecordKind::IN_CASE_LANE, prefix)).await?;
    tx.commit().await?;
    Ok((deleted, more))
}

pub(in crate::engine) fn old_cases(cutoff: Time) -> Sql {
    let delete = format!(
        "DELETE FROM bq_cases WHERE position IN (SELECT position FROM bq_cases c WHERE resolved_at < $1
         AND coalesce(concern, '') = '' AND {} ORDER BY resolved_at LIMIT $2)",
        is_unneeded_case("true")
    );
    sql!(delete, cutoff, BATCH)
}

/// A schedule keeps its last run, and each whose work is not done.
fn old_runs(cutoff: Time) -> Sql {
    let is_done = none_of(&[
        "bq_cases c WHERE c.id = r.case_id AND c.resolved_at + 0 IS NULL",
        &format!("bq_tickets t WHERE t.id = r.record_id AND t.state || '' NOT IN {PRUNED_IN_SQL}"),
    ]);
    let delete = format!(
        "DELETE FROM bq_runs WHERE id IN (SELECT id FROM bq_runs r WHERE fired_at < $1
         AND id < (SELECT max(id) FROM bq_runs WHERE schedule = r.schedule) AND {is_done} LIMIT $2)"
    );
    sql!(delete, cutoff, BATCH)
}

pub(super) fn early_records_that_are_gone() -> Sql {
    let delete = format!(
        "DELETE FROM bq_early_records WHERE (name, key, record_id) IN (
         SELECT name, key, record_id FROM bq_early_records e WHERE {} LIMIT $1)",
        none_of(&["bq_tickets t WHERE t.id = e.record_id"])
    );
    sql!(delete, BATCH)
}
