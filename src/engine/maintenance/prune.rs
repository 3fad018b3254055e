//! Deleting finished work that is older than the retention, a small batch at a time.
//!
//! It spares what still needs a person (failed, held and to be investigated), and whatever unfinished work refers to.
//! Those references are all listed here.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use anyhow::Result;
use async_trait::async_trait;
use tokio::sync::OnceCell;

use super::retention::{self, Cutoffs, TypeRetentions};
use crate::{
    engine::{
        BATCH, EngineTx, PeriodicTask, TaskMemory, TaskState, Ticket,
        cases::locking,
        cluster::clock::trusted_time,
        counters::{
            figures,
            tallies::{self, Tally},
            throughput::{SPAN, Throughput},
            times,
        },
    },
    model::{CLOCK_SLACK, CaseId, DAY, RecordId, State, Time, locked},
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

pub fn task(db: &Db, retention: Duration, types: TypeRetentions) -> Arc<dyn PeriodicTask> {
    Arc::new(Pruner { db: db.clone(), retention, types, has_stored: OnceCell::new(), next_walk: Mutex::default() })
}

/// It is made anew at each start and reload.
struct Pruner {
    db: Db,
    retention: Duration,
    types: TypeRetentions,
    has_stored: OnceCell<()>,
    next_walk: Mutex<Time>,
}

/// What a walk over old records and cases has done.
#[derive(Default)]
struct Walked {
    deleted: usize,
    spared: usize,
}

impl Walked {
    /// Years of kept cases are not walked every few minutes: a million rows earn a rest of about three hours.
    fn rest(&self) -> Duration {
        Duration::from_millis(10 * self.spared.saturating_sub(10_000) as u64).min(DAY)
    }
}

#[async_trait]
impl PeriodicTask for Pruner {
    fn name(&self) -> String {
        "pruning".into()
    }

    fn pause(&self) -> Duration {
        pause(self.types.iter().filter_map(|(_, own)| *own).fold(self.retention, Ord::min))
    }

    async fn run(&self, _: &mut TaskMemory) -> Result<TaskState> {
        let db = &self.db;
        self.has_stored.get_or_try_init(|| retention::store(db, &self.types)).await?;
        let mut tx = db.read().await?;
        let now = trusted_time(&mut tx).await?;
        let cutoffs = Cutoffs::read(&mut tx, now, self.retention).await?;
        let tallies = tallies::all(&mut tx).await?;
        drop(tx);
        let mut walked = Walked::default();
        if *locked(&self.next_walk) <= now {
            let mut lanes =
                Vec::from_iter(tallies.iter().filter(|tally| PRUNED.contains(&tally.state) && tally.present > 0));
            lanes.dedup_by_key(|tally| (&tally.queue, tally.lane, tally.state));
            for tally in lanes {
                prune_records(db, tally, cutoffs, &mut walked).await?;
            }
            prune_cases(db, cutoffs, &mut walked).await?;
            *locked(&self.next_walk) = if walked.rest().is_zero() { Time(0) } else { now + walked.rest() };
        }
        let (of_the_rest, more) = prune_the_rest(db, cutoffs.usual).await?;
        if walked.deleted + of_the_rest > 0 && !more {
            db.empty_wal().await?;
        }
        Ok(TaskState::busy_if(more))
    }
}

/// Ids rise with time, so the walk ends at the first record that was created between the cut-off and now.
async fn prune_records(db: &Db, tally: &Tally, cutoffs: Cutoffs, walked: &mut Walked) -> Result<()> {
    let cutoff = cutoffs.of_case("r.case_id");
    let select = format!(
        "SELECT t.id, r.created_at, CAST(t.updated_at < {cutoff} AND {} AND {} AS INTEGER)
         FROM bq_tickets t CROSS JOIN bq_records r
         WHERE r.id = t.id AND t.queue = $3 AND t.state = $4 AND t.lane = $5 AND t.id + 0 > $6
         ORDER BY t.id + 0 LIMIT $7",
        is_unneeded_record(&cutoff, "true"),
        cutoffs.is_no_evidence()
    );
    let Cutoffs { now, usual, latest, .. } = cutoffs;
    let mut after = RecordId(0);
    let mut limit = 1;
    loop {
        let next = sql!(select.clone(), now, usual, tally.queue, tally.state, tally.lane, after, limit);
        let next: Vec<(RecordId, Time, bool)> = db.read().await?.all(next).await?;
        let unneeded = Vec::from_iter(next.iter().filter(|(.., is_unneeded)| *is_unneeded).map(|(id, ..)| *id));
        walked.spared += next.len() - unneeded.len();
        if !unneeded.is_empty() {
            let mut tx = EngineTx::begin(db).await?;
            let mut old = tx.lock_tickets(Ticket::by_ids(unneeded)).await?;
            old.retain(|ticket| PRUNED.contains(&ticket.state) && ticket.updated_at < latest);
            tx.delete(&old).await?;
            walked.deleted += old.len();
            tx.lock(HORIZON, Lock::Exclusive).await?;
            let furthest = horizon(&mut tx).await?.max(usual);
            tx.set_counter(HORIZON, Some(furthest)).await?;
            tx.commit().await?;
        }
        match next.last() {
            Some((id, created_at, _)) if !(latest..db.now() + CLOCK_SLACK).contains(created_at) => after = *id,
            _ => return Ok(()),
        }
        limit = BATCH;
    }
}

async fn prune_cases(db: &Db, cutoffs: Cutoffs, walked: &mut Walked) -> Result<()> {
    let mut after = Time(i64::MIN);
    loop {
        // A stretch ends at a time, so that the cases which ended together are in one.
        let end =
            "SELECT max(resolved_at) FROM (SELECT resolved_at FROM bq_cases WHERE resolved_at > $1 AND resolved_at < $2
                   ORDER BY resolved_at LIMIT $3) AS stretch";
        let mut tx = db.read().await?;
        let Some(end) = tx.one::<Option<Time>>(sql!(end, after, cutoffs.latest, BATCH)).await? else { return Ok(()) };
        let stretch: Vec<(CaseId, bool)> = tx.all(old_cases(cutoffs, after, end)).await?;
        drop(tx);
        let due = Vec::from_iter(stretch.iter().filter(|(_, is_due)| *is_due).map(|(id, _)| *id));
        walked.spared += stretch.len() - due.len();
        for due in due.chunks(BATCH) {
            let delete = format!(
                "DELETE FROM bq_cases WHERE position IN (SELECT c.position FROM @rows CROSS JOIN bq_cases c WHERE c.id = v.id AND {})",
                is_due_case(cutoffs)
            );
            // An operator may be reopening one.
            let mut tx = locking::begin(db).await?;
            walked.deleted +=
                tx.execute(sql!(delete, cutoffs.now, cutoffs.usual).with(rows!(due, |id| { id: id }))).await?;
            tx.commit_and_give_way().await?;
        }
        after = end;
    }
}

fn is_due_case(cutoffs: Cutoffs) -> String {
    let cutoff = cutoffs.of_case("c.id");
    format!("c.resolved_at + 0 < {cutoff} AND coalesce(c.concern, '') = '' AND {}", is_unneeded_case("true"))
}

/// The cases that ended after one time and by another, and whether each may go.
pub(in crate::engine) fn old_cases(cutoffs: Cutoffs, after: Time, end: Time) -> Sql {
    let select = format!(
        "SELECT c.id, CAST({} AS INTEGER) FROM bq_cases c WHERE c.resolved_at > $3 AND c.resolved_at <= $4",
        is_due_case(cutoffs)
    );
    sql!(select, cutoffs.now, cutoffs.usual, after, end)
}

/// Gives how many runs and the like it deleted, and whether there are more.
async fn prune_the_rest(db: &Db, cutoff: Time) -> Result<(usize, bool)> {
    let mut tx = db.write().await?;
    let now = tx.now();
    let unseen = "UPDATE bq_cases SET concern = NULL WHERE concern = 'late' AND due < $1";
    tx.execute(sql!(unseen, now - LATE_SHOWN)).await?;
    let mut deleted = 0;
    let mut more = false;
    for delete in [old_runs(cutoff), early_records_that_are_gone()] {
        let count = tx.execute(delete).await?;
        deleted += count;
        more |= count == BATCH;
    }
    let stops = "DELETE FROM bq_stops WHERE target LIKE 'case %'
                     AND (SELECT 1 FROM bq_cases WHERE id = substr(bq_stops.target, 6)) IS NULL";
    tx.execute(sql!(stops)).await?;
    let orders = "DELETE FROM bq_bulk_operations WHERE at < $1 AND total = changed + passed_over
                      AND (action NOT IN ('retry', 'replay') OR changed = completed + failed_again + skipped)";
    tx.execute(sql!(orders, cutoff)).await?;
    figures::fold(&mut tx, now - SPAN * Throughput::SPANS).await?;
    tx.execute(times::old_minutes(now)).await?;
    tx.execute(sql!("DELETE FROM bq_log WHERE at < $1", cutoff)).await?;
    tx.execute(sql!("DELETE FROM bq_nodes WHERE expires_at < $1", now - DAY)).await?;
    tx.execute(sql!("DELETE FROM bq_additions WHERE complete <> 1 AND at < $1", now - DAY)).await?;
    tx.execute(sql!("DELETE FROM bq_reload_answers WHERE at < $1", now - DAY)).await?;
    tallies::forget_old_lanes(&mut tx).await?;
    tx.commit().await?;
    Ok((deleted, more))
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
