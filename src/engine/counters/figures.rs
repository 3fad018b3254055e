//! What became of records, minute by minute, for reports and graphs. It is counted as it happens, and never pruned.

use std::collections::BTreeMap;

use crate::{
    model::{Figures, Graphs, LevelFigures, MINUTE, Point, QueueName, Reach, Time},
    store::{self, Lock, Rows, Sql, Tx, from_row, rows, sql},
};

pub(in crate::engine) const COLUMNS: [&str; 6] = ["queued", "completed", "skipped", "failed", "requeued", "growth"];

from_row!(Figures { queued, processed, skipped, failed, requeued, growth });
from_row!(LevelFigures { assignment, met, missed });

fn sums() -> String {
    COLUMNS.map(|column| format!("CAST(sum({column}) AS BIGINT)")).join(", ")
}

/// Inserts the rows. Where the table has one with the same `key`, it adds to its `counts` instead.
pub(in crate::engine) fn add_to(table: &str, key: &str, counts: &[&str], rows: Rows) -> Sql {
    let sums = Vec::from_iter(counts.iter().map(|count| format!("{count} = {table}.{count} + excluded.{count}")));
    let mut insert = rows.insert_into(table);
    insert.push(&format!(" ON CONFLICT ({key}) DO UPDATE SET {}", sums.join(", ")));
    insert
}

/// The minutes that start from `$1` and before `$2`.
fn minutes() -> String {
    let columns = COLUMNS.join(", ");
    format!(
        "(SELECT at, queue, {columns} FROM bq_figures WHERE at >= $1 AND at < $2 UNION ALL
          SELECT at - at % 60000, queue, {columns} FROM bq_throughput WHERE at - at % 60000 BETWEEN $1 AND $2 - 1) AS minutes"
    )
}

/// Moves the spans before this time into their minutes.
pub(in crate::engine) async fn fold(tx: &mut Tx, before: Time) -> store::Result<()> {
    tx.lock("figures", Lock::Exclusive).await?;
    let take = format!("DELETE FROM bq_throughput WHERE at < $1 RETURNING at, queue, {}", COLUMNS.join(", "));
    let mut minutes = BTreeMap::<_, Figures>::new();
    for (at, queue, figures) in tx.all::<(Time, _, _)>(sql!(take, before)).await? {
        *minutes.entry((at.floor(MINUTE), queue)).or_default() += figures;
    }
    add_minutes(tx, &minutes).await
}

pub async fn add_minutes(tx: &mut Tx, minutes: &BTreeMap<(Time, QueueName), Figures>) -> store::Result<()> {
    let rows = rows!(minutes, |((at, queue), f)| {
        at: at, queue: queue, queued: f.queued, completed: f.processed, skipped: f.skipped, failed: f.failed,
        requeued: f.requeued, growth: f.growth,
    });
    tx.execute(add_to("bq_figures", "at, queue", &COLUMNS, rows)).await.map(drop)
}

/// An installation that was upgraded has no figures from before.
pub async fn kept_since(tx: &mut Tx) -> store::Result<Option<Time>> {
    tx.counter("figures since").await
}

/// A period's ends as the figures can keep them: whole minutes, so that neighbouring periods share nothing.
pub fn whole_minutes(since: Time, until: Time, now: Time) -> [Time; 2] {
    [since.floor(MINUTE), if until >= now { until.floor(MINUTE) + MINUTE } else { until.floor(MINUTE) }]
}

pub async fn by_queue(tx: &mut Tx, since: Time, until: Time) -> store::Result<Vec<(QueueName, Figures)>> {
    tx.all(sql!(format!("SELECT queue, {} FROM {} GROUP BY queue ORDER BY queue", sums(), minutes()), since, until))
        .await
}

/// The backlog is worked out backwards from the present one, so it is right for times when no node ran too.
pub async fn graphs(tx: &mut Tx, reach: Reach, queue: Option<QueueName>, mut backlog: i64) -> store::Result<Graphs> {
    let (length, count) = reach.points();
    let last = tx.now().floor(length);
    let mut select =
        sql!(format!("SELECT at, {} FROM {} WHERE true", sums(), minutes()), last - length * (count - 1), i64::MAX);
    queue.iter().for_each(|queue| select.push_with(" AND queue = ?", queue));
    select.push(" GROUP BY at");
    let mut spans = BTreeMap::<_, Figures>::new();
    for (at, figures) in tx.all::<(Time, _)>(select).await? {
        *spans.entry(at.floor(length).min(last)).or_default() += figures;
    }
    let point = |back| {
        let at = last - length * back;
        let Figures { processed, skipped, failed, growth, .. } = spans.remove(&at).unwrap_or_default();
        backlog -= growth;
        Point { at, processed: processed + skipped, backlog: backlog + growth, failed }
    };
    let mut points = Vec::from_iter((0..count).map(point));
    points.reverse();
    Ok(Graphs { reach, queue, points })
}

/// Counts the assignments that have just been left, in time and late.
pub(super) async fn count_levels(tx: &mut Tx, counts: &BTreeMap<String, [i64; 2]>) -> store::Result<()> {
    let at = tx.now().floor(MINUTE);
    let rows = rows!(counts, |(name, [met, missed])| { name: name, at: at, met: met, missed: missed });
    tx.execute(add_to("bq_level_figures", "at, name", &["met", "missed"], rows)).await.map(drop)
}

pub async fn levels(tx: &mut Tx, since: Time, until: Time) -> store::Result<Vec<LevelFigures>> {
    let select = "SELECT name, CAST(sum(met) AS BIGINT), CAST(sum(missed) AS BIGINT) FROM bq_level_figures
        WHERE at >= $1 AND at < $2 GROUP BY name ORDER BY name";
    tx.all(sql!(select, since, until)).await
}
