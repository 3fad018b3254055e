//! Deleting finished work that is older than the retention, a small batch at a time.
//!
//! It spares what still needs a person (failed, held and to be investigated), and everything of an unresolved case.

use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;

use super::{
    BATCH, Duty, DutyState, Ticket, Txn,
    clock::trusted_time,
    figures,
    tallies::{self, SPAN, Tally, Throughput},
};
use crate::{
    model::{CLOCK_SLACK, DAY, RecordId, State, Time},
    store::{self, Db, Lock, Sql, Tx, sql},
};

const PRUNED: [State; 4] = [State::Completed, State::Skipped, State::Dismissed, State::Cancelled];
const HORIZON: &str = "pruned before";

pub struct Pruner {
    pub db: Db,
    pub retention: Duration,
}

/// Records created before this may have been pruned.
pub async fn horizon(tx: &mut Tx) -> store::Result<Time> {
    Ok(tx.counter(HORIZON).await?.unwrap_or_default())
}

#[async_trait]
impl Duty for Pruner {
    fn name(&self) -> String {
        "pruning".into()
    }

    fn pause(&self) -> Duration {
        (self.retention / 10).clamp(Duration::from_secs(1), Duration::from_secs(600))
    }

    async fn run(&self) -> Result<DutyState> {
        let cutoff = trusted_time(&mut self.db.read().await?).await? - self.retention;
        let tallies = tallies::all(&mut self.db.read().await?).await?;
        let mut lanes: Vec<_> =
            tallies.iter().filter(|tally| PRUNED.contains(&tally.state) && tally.present > 0).collect();
        lanes.dedup_by_key(|tally| (&tally.queue, tally.lane, tally.state));
        for tally in lanes {
            self.prune_records(tally, cutoff).await?;
        }
        self.prune_the_rest(cutoff).await
    }
}

impl Pruner {
    /// Ids rise with time, so the walk ends at the first record that was created between the cut-off and now.
    async fn prune_records(&self, tally: &Tally, cutoff: Time) -> Result<()> {
        let select = "SELECT t.id, r.created_at, CAST(t.updated_at < $5 AND NOT EXISTS (
                SELECT 1 FROM bq_cases c WHERE c.id = r.case_id AND (c.resolved_at IS NULL OR c.resolved_at >= $5)) AS INTEGER)
            FROM bq_tickets t CROSS JOIN bq_records r
            WHERE r.id = t.id AND t.queue = $1 AND t.state = $2 AND (t.lane, t.id) > ($3, $4) AND t.lane <= $3
            ORDER BY t.lane, t.id LIMIT $6";
        let (mut after, mut limit) = (RecordId(0), 1);
        loop {
            let next = sql!(select, tally.queue, tally.state, tally.lane, after, cutoff, limit);
            let next: Vec<(RecordId, Time, bool)> = self.db.read().await?.all(next).await?;
            if next.iter().any(|record| record.2) {
                let mut tx = Txn::begin(&self.db).await?;
                let mut old = tx
                    .lock_tickets(Ticket::by_ids(next.iter().filter(|record| record.2).map(|record| record.0)))
                    .await?;
                old.retain(|ticket| PRUNED.contains(&ticket.state) && ticket.updated_at < cutoff);
                tx.delete(&old).await?;
                tx.lock(HORIZON, Lock::Exclusive).await?;
                let furthest = horizon(&mut tx).await?.max(cutoff);
                tx.set_counter(HORIZON, Some(furthest)).await?;
                tx.commit().await?;
            }
            match next.last() {
                Some((id, created_at, _)) if !(cutoff..self.db.now() + CLOCK_SLACK).contains(created_at) => {
                    (after, limit) = (*id, BATCH)
                }
                _ => return Ok(()),
            }
        }
    }

    async fn prune_the_rest(&self, cutoff: Time) -> Result<DutyState> {
        let mut tx = self.db.write().await?;
        let now = tx.now();
        let runs = "DELETE FROM bq_runs WHERE id IN (SELECT id FROM bq_runs r WHERE fired_at < $1
                    AND id < (SELECT max(id) FROM bq_runs WHERE schedule = r.schedule) LIMIT $2)";
        let mut more = false;
        for delete in [old_cases(cutoff), sql!(runs, cutoff, BATCH)] {
            more |= tx.execute(delete).await? == BATCH;
        }
        let orders = "DELETE FROM bq_orders WHERE at < $1 AND total = changed + passed_over
                      AND (action <> 'retry' OR changed = completed + failed_again + skipped)";
        tx.execute(sql!(orders, cutoff)).await?;
        figures::fold(&mut tx, now - SPAN * Throughput::SPANS).await?;
        tx.execute(sql!("DELETE FROM bq_nodes WHERE expires_at < $1", now - DAY)).await?;
        tx.execute(sql!("DELETE FROM bq_additions WHERE complete <> 1 AND at < $1", now - DAY)).await?;
        tx.execute(sql!("DELETE FROM bq_reload_answers WHERE at < $1", now - DAY)).await?;
        let lanes = "DELETE FROM bq_tallies WHERE (queue, lane) IN (SELECT queue, lane FROM bq_tallies y WHERE lane > 0
                     AND NOT EXISTS (SELECT 1 FROM bq_cases WHERE y.kind = 'tracker' AND id = 'BJ-' || y.lane)
                     AND NOT EXISTS (SELECT 1 FROM bq_nodes WHERE y.kind <> 'tracker' AND id = y.lane)
                     GROUP BY queue, lane HAVING sum(present) = 0)";
        tx.execute(sql!(lanes)).await?;
        tx.commit().await?;
        Ok(DutyState::busy_if(more))
    }
}

pub(super) fn old_cases(cutoff: Time) -> Sql {
    let delete = "DELETE FROM bq_cases WHERE position IN (SELECT position FROM bq_cases c WHERE resolved_at < $1
                  AND (SELECT 1 FROM bq_records WHERE case_id = c.id LIMIT 1) IS NULL ORDER BY resolved_at LIMIT $2)";
    sql!(delete, cutoff, BATCH)
}
