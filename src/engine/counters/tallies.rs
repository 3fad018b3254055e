//! Counts that cost nothing to read, because they are kept in the transactions that change them.
//!
//! On SQLite each has one row. On PostgreSQL such a row would grow a chain of dead versions while anything holds a
//! snapshot, so there a count is the sum of entries, which transactions append and nodes add up.

use super::{figures, floors::Floor, ranges::IdRanges};
use crate::{
    model::{CaseKind, Cause, QueueName, RecordKind, State, Status},
    store::{self, Dialect, Lock, Tx, from_row, rows, sql},
};

pub(super) const FLOOR: Floor = Floor("bq_tallies");
/// Held by whoever deletes entries.
pub(super) const LOCK: &str = "tallies";

/// The records of one lane that share a state and a cause.
#[derive(Clone, Debug, PartialEq)]
pub struct Tally {
    pub queue: QueueName,
    pub lane: i64,
    pub kind: RecordKind,
    pub state: State,
    pub cause: Option<Cause>,
    pub present: i64,
    pub pruned: i64,
    /// If they are unfinished, their ids are among these.
    pub ids: IdRanges,
}

from_row!(Tally { queue, lane, kind, state, cause, present, pruned, ids });

pub(in crate::engine) type TallyKey = (QueueName, i64, RecordKind, State, Option<Cause>);

impl Tally {
    pub(in crate::engine) fn key(&self) -> TallyKey {
        (self.queue.clone(), self.lane, self.kind, self.state, self.cause.clone())
    }

    pub fn status(&self) -> Status {
        self.state.status(self.kind, self.cause.is_some())
    }
}

fn sums(entries: &str) -> String {
    format!(
        "SELECT queue, lane, kind, state, nullif(cause, '') AS last_cause, CAST(sum(present) AS BIGINT),
             CAST(sum(pruned) AS BIGINT), string_agg(coalesce(ids, '{}'), '')
         FROM {entries} GROUP BY queue, lane, kind, state, cause HAVING sum(present) <> 0 OR sum(pruned) <> 0
         ORDER BY queue, lane, kind, state, cause",
        IdRanges::all()
    )
}

fn matching(condition: &str) -> String {
    sums(&format!("bq_tallies WHERE id >= {} AND {condition}", FLOOR.in_sql()))
}

pub async fn all(tx: &mut Tx) -> store::Result<Vec<Tally>> {
    tx.all(sql!(matching("true"))).await
}

pub async fn in_state(tx: &mut Tx, state: State) -> store::Result<Vec<Tally>> {
    tx.all(sql!(matching("state = $1"), state)).await
}

/// Of the queues whose names start so.
pub async fn starting_with(tx: &mut Tx, start: &str) -> store::Result<Vec<Tally>> {
    tx.all(sql!(matching("queue >= $1 AND queue < $2"), start, format!("{start}{}", char::MAX))).await
}

/// It does not see this transaction's own changes, which are written as it commits.
pub async fn of_lane(tx: &mut Tx, queue: &QueueName, lane: i64) -> store::Result<Vec<Tally>> {
    tx.all(sql!(matching("queue = $1 AND lane = $2"), queue, lane)).await
}

pub(super) async fn add(tx: &mut Tx, changes: &[Tally]) -> store::Result<()> {
    let is_appended = tx.db().dialect() == Dialect::Postgres;
    let rows = rows!(changes, |t| {
        queue: t.queue, lane: t.lane, kind: t.kind, state: t.state, cause: t.cause.as_ref().map_or("", Cause::as_str),
        present: t.present, pruned: t.pruned, ids: is_appended.then_some(&t.ids),
    });
    let insert = match is_appended {
        true => rows.insert_into("bq_tallies"),
        false => figures::add_to("bq_tallies", "queue, lane, kind, state, cause", &["present", "pruned"], rows),
    };
    tx.execute(insert).await.map(drop)
}

/// Deletes the entries up to this one, and gives their sums.
pub(super) async fn take_up_to(tx: &mut Tx, last: i64) -> store::Result<Vec<Tally>> {
    let take = format!("DELETE FROM bq_tallies WHERE id BETWEEN {} AND $1 RETURNING *", FLOOR.in_sql());
    tx.all(sql!(format!("WITH taken AS ({take}) {}", sums("taken")), last)).await
}

/// Deletes those of the empty lanes whose case or node is gone.
pub(in crate::engine) async fn forget_old_lanes(tx: &mut Tx) -> store::Result<()> {
    tx.lock(LOCK, Lock::Exclusive).await?;
    let floor = FLOOR.in_sql();
    let delete = format!(
        "DELETE FROM bq_tallies WHERE id >= {floor} AND (queue, lane) IN (
             SELECT queue, lane FROM bq_tallies y WHERE y.id >= {floor} AND lane > 0
             AND NOT EXISTS (SELECT 1 FROM bq_cases WHERE y.kind = $1 AND id = $2 || y.lane)
             AND NOT EXISTS (SELECT 1 FROM bq_nodes WHERE y.kind <> $1 AND id = y.lane)
             GROUP BY queue, lane HAVING sum(present) = 0)"
    );
    let prefix = format!("{}-", CaseKind::WITH_LANE.facts().prefix);
    tx.execute(sql!(delete, RecordKind::IN_CASE_LANE, prefix)).await.map(drop)
}
