//! Finding the ids of the records that a filter matches, a page at a time, through whichever index fits it.

use std::collections::BTreeSet;

use strum::IntoEnumIterator;

use super::locate;
use crate::{
    engine::counters::{
        ranges::IdRanges,
        tallies::{self, Tally},
    },
    model::{Direction, Paging, QueueName, RecordFilter, RecordId, RecordKind, State, Status, error_shape},
    store::{self, Sql, Tx, rows, sql},
};

/// With more runs than this to merge, walking all records is no slower.
const MAX_RUNS: usize = 24;
pub(super) const STRIDE: usize = 5000;

/// A stretch of an index that lists records in the order of their ids.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum IndexRange {
    All,
    Key,
    Case,
    FailedWithCause,
    /// With its lane and, where they are known, the lowest and the highest id.
    State(QueueName, State, i64, Option<(i64, i64)>),
}

pub async fn ids(tx: &mut Tx, filter: &RecordFilter, paging: Paging<RecordId>) -> store::Result<Vec<RecordId>> {
    let Some(wanted) = &filter.error else { return by_index(tx, filter, paging).await };
    let mut ids = Vec::new();
    let mut walk = Paging { limit: STRIDE, ..paging };
    while ids.len() < paging.limit
        && let errors @ [_, ..] = &next_errors(tx, filter, &mut walk).await?[..]
    {
        ids.extend(
            errors.iter().filter(|(_, error)| error == wanted || error_shape(error) == *wanted).map(|(id, _)| *id),
        );
    }
    ids.truncate(paging.limit);
    Ok(ids)
}

/// The next records' errors, whatever the filter says of those.
pub(super) async fn next_errors(
    tx: &mut Tx,
    filter: &RecordFilter,
    walk: &mut Paging<RecordId>,
) -> store::Result<Vec<(RecordId, String)>> {
    let ids = by_index(tx, filter, *walk).await?;
    walk.after = ids.last().copied();
    let select = sql!("SELECT t.id, coalesce(t.error, '') FROM @rows CROSS JOIN bq_tickets t WHERE t.id = v.id");
    let mut errors: Vec<(RecordId, String)> = tx.all(select.with(rows!(&ids, |id| { id: id }))).await?;
    errors.sort_by_key(|(id, _)| if walk.order == Direction::Ascending { id.0 } else { -id.0 });
    Ok(errors)
}

/// From the tallies where they can tell, and else by walking.
pub async fn count(tx: &mut Tx, filter: &RecordFilter) -> store::Result<i64> {
    let is_tallied = filter.case.is_none_or(|case| case.kind.has_lane());
    let has_period = filter.since.is_some() || filter.until.is_some();
    if is_tallied && !has_period && [&filter.key, &filter.search, &filter.error].iter().all(|text| text.is_none()) {
        return Ok(tallies::all(tx).await?.iter().filter(|tally| fits(filter, tally)).map(|tally| tally.present).sum());
    }
    let mut count = 0;
    let mut paging = Paging::first(STRIDE, Direction::Ascending);
    loop {
        let ids = ids(tx, filter, paging).await?;
        count += ids.len() as i64;
        paging.after = ids.last().copied();
        if ids.len() < STRIDE {
            return Ok(count);
        }
    }
}

fn fits(filter: &RecordFilter, tally: &Tally) -> bool {
    tally.present > 0
        && tally.kind != RecordKind::Step
        && filter.queue.as_ref().is_none_or(|queue| *queue == tally.queue)
        && filter.case.is_none_or(|case| !case.kind.has_lane() || tally.kind.lane_owner(tally.lane) == Some(case))
        && filter.status.is_none_or(|status| status.finds(tally.status()))
        && (filter.cause.is_none() || filter.cause == tally.cause)
        && (!filter.failed || tally.state == State::Failed)
}

async fn by_index(tx: &mut Tx, filter: &RecordFilter, paging: Paging<RecordId>) -> store::Result<Vec<RecordId>> {
    let mut ids = Vec::new();
    for run in runs(tx, filter).await? {
        ids.extend(tx.all::<RecordId>(statement(&run, filter, paging)).await?);
    }
    ids.sort();
    if paging.order == Direction::Descending {
        ids.reverse();
    }
    ids.truncate(paging.limit);
    Ok(ids)
}

async fn runs(tx: &mut Tx, filter: &RecordFilter) -> store::Result<BTreeSet<IndexRange>> {
    let by_state = filter.failed || filter.status.is_some() || filter.cause.is_some();
    let only = match filter {
        RecordFilter { key: Some(_), .. } => IndexRange::Key,
        RecordFilter { failed: true, cause: Some(_), case: None, .. } => IndexRange::FailedWithCause,
        RecordFilter { case: Some(case), .. } if !by_state || !case.kind.has_lane() => IndexRange::Case,
        RecordFilter { queue: None, .. } if !by_state => IndexRange::All,
        _ => {
            let tallies = tallies::all(tx).await?;
            let groups = locate::groups(&tallies, |_| true);
            let run = |Tally { queue, lane, state, .. }: &Tally| {
                let ids = groups.get(&(queue, *lane, *state)).and_then(IdRanges::bounds);
                IndexRange::State(queue.clone(), *state, *lane, ids)
            };
            let runs: BTreeSet<_> = tallies.iter().filter(|tally| fits(filter, tally)).map(run).collect();
            if runs.len() <= MAX_RUNS {
                return Ok(runs);
            }
            IndexRange::All
        }
    };
    Ok([only].into())
}

/// Each run is bounded and ordered by the columns of its own index, which leaves the planner no other. The rest of
/// the filter is hidden from the planner behind `|| ''`.
fn statement(run: &IndexRange, filter: &RecordFilter, paging: Paging<RecordId>) -> Sql {
    let (beyond, direction) = paging.order.in_sql();
    let within = if paging.order == Direction::Ascending { "<=" } else { ">=" };
    let start = RecordId(if paging.order == Direction::Ascending { 0 } else { i64::MAX });
    let mut select = sql!("", paging.after.unwrap_or(start), paging.limit);
    let bounded = |column: &str, value: String, id: &str| {
        (
            format!("({column}, {id}) {beyond} ({value}, $1) AND {column} {within} {value}"),
            format!("{column} {direction}, {id}"),
        )
    };
    let by_tickets = "bq_tickets t CROSS JOIN bq_records r";
    let by_records = "bq_records r CROSS JOIN bq_tickets t";
    let (tables, (bounds, order)) = match run {
        IndexRange::All => (by_tickets, (format!("t.id {beyond} $1"), "t.id".into())),
        IndexRange::Key => {
            let key = select.parameter(&filter.key);
            (by_records, (format!("r.key = {key} AND r.id + 0 {beyond} $1"), "r.id + 0".into()))
        }
        IndexRange::Case => (by_records, bounded("r.case_id", select.parameter(filter.case), "r.id")),
        IndexRange::FailedWithCause => {
            let (bounds, order) = bounded("t.cause", select.parameter(&filter.cause), "t.id");
            (by_tickets, (format!("t.state = 'failed' AND {bounds}"), order))
        }
        IndexRange::State(queue, state, lane, ids) => {
            let (low, high) = ids.unwrap_or((0, i64::MAX));
            let (low, high) = match paging.after {
                Some(after) if paging.order == Direction::Ascending => (low.max(after.0.saturating_add(1)), high),
                Some(after) => (low, high.min(after.0.saturating_sub(1))),
                None => (low, high),
            };
            let [lane, low, high] = [*lane, low, high].map(|number| select.parameter(number));
            let queue = select.parameter(queue);
            let state = select.parameter(state);
            let bounds = format!(
                "t.queue = {queue} AND t.state = (SELECT {state}) AND t.lane = {lane} AND t.id + 0 BETWEEN {low} AND {high}"
            );
            (by_tickets, (bounds, "t.id + 0".into()))
        }
    };
    select.push(&format!("SELECT t.id FROM {tables} WHERE r.id = t.id AND {bounds} AND t.kind <> 'step'"));
    let case = filter.case.map(|case| case.to_string());
    let queue = filter.queue.as_ref().map(QueueName::as_str);
    let cause = filter.cause.as_ref().map(|cause| cause.as_str());
    for (column, value) in [
        ("t.queue", queue),
        ("r.case_id", case.as_deref()),
        ("t.cause", cause),
        ("t.state", filter.failed.then_some("failed")),
    ] {
        if let Some(value) = value {
            select.push_with(&format!(" AND {column} || '' = ?"), value);
        }
    }
    for (comparison, time) in [(">=", filter.since), ("<", filter.until)] {
        if let Some(time) = time {
            select.push_with(&format!(" AND r.created_at {comparison} ?"), time);
        }
    }
    if let Some(status) = filter.status {
        select.push(&format!(" AND {}", has_status(status)));
    }
    match filter.search.as_deref().map(|text| (text, text.parse::<Status>())) {
        Some((_, Ok(status))) => select.push(&format!(" AND {}", has_status(status))),
        Some((text, _)) => select.and_contains(
            &["CAST(t.id AS TEXT)", "t.key", "t.queue", "r.case_id", "t.cause", "t.error", "t.note"],
            text,
        ),
        None => {}
    }
    select.push(&format!(" ORDER BY {order} {direction} LIMIT $2"));
    select
}

/// [`State::status`], turned round.
fn has_status(status: Status) -> String {
    let mut tests = vec!["false".to_owned()];
    let in_lane = RecordKind::IN_CASE_LANE;
    for (kind, is) in [(in_lane, "="), (RecordKind::Message, "<>")] {
        for (has_failed, null) in [(true, "NOT NULL"), (false, "NULL")] {
            for state in State::iter().filter(|state| status.finds(state.status(kind, has_failed))) {
                tests.push(format!("t.kind {is} '{in_lane}' AND t.cause IS {null} AND t.state || '' = '{state}'"));
            }
        }
    }
    format!("({})", tests.join(" OR "))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        engine::cases,
        model::{CaseFilter, CaseKind, DisputeFilter},
        store::{Db, audit, testing::on_both_databases},
        visa::disputes,
    };

    async fn every_list_is_read_from_an_index_in_order(db: Db) {
        db.fill_with_records().await;
        let filter = RecordFilter {
            case: "BQ-1".parse().ok(),
            cause: Some("c".into()),
            failed: true,
            ..RecordFilter::default()
        };
        for order in [Direction::Ascending, Direction::Descending] {
            let paging = Paging { after: Some(RecordId(700)), order, limit: 50 };
            for (run, index) in [
                (IndexRange::Case, "bq_records_by_case"),
                (IndexRange::FailedWithCause, "bq_tickets_failed"),
                (IndexRange::State("q".into(), State::Failed, 0, None), "bq_tickets_by_state"),
            ] {
                db.assert_uses(index, statement(&run, &filter, paging)).await;
            }
            db.assert_uses("", statement(&IndexRange::All, &RecordFilter::default(), paging)).await;
            let visa = CaseFilter { kind: Some(CaseKind::Visa), ..CaseFilter::default() };
            let paging = Paging { after: "BQ-9".parse().ok(), order, limit: 50 };
            db.assert_uses("bq_cases_by_kind", cases::page(&visa, paging)).await;
            let paging = Paging { after: Some(crate::model::AuditId(9)), order, limit: 50 };
            db.assert_uses("", audit::page(&Default::default(), [None; 2], paging)).await;
            db.assert_uses("", disputes::page(&DisputeFilter::default(), Paging::first(50, order), db.dialect())).await;
            let due = DisputeFilter { due: true, ..DisputeFilter::default() };
            db.assert_uses("bq_disputes_due", disputes::page(&due, Paging::first(50, order), db.dialect())).await;
        }
    }

    on_both_databases!(every_list_is_read_from_an_index_in_order);
}
