//! Finding the first unfinished records of each state, where the tallies say that they are.

use std::collections::BTreeMap;

use crate::{
    engine::{
        Ticket,
        counters::{ranges::IdRanges, tallies::Tally},
    },
    model::{QueueName, State},
    store::{self, Dialect, Sql, Tx, rows, sql},
};

/// For each queue, lane and state, the ids that its records may have.
pub(in crate::engine) type Groups<'a> = BTreeMap<(&'a QueueName, i64, State), IdRanges>;

pub(in crate::engine) fn groups(tallies: &[Tally], wanted: impl Fn(&Tally) -> bool) -> Groups<'_> {
    let mut groups = Groups::new();
    for tally in tallies.iter().filter(|tally| tally.present > 0 && tally.state.is_unfinished() && wanted(tally)) {
        groups.entry((&tally.queue, tally.lane, tally.state)).or_default().add(&tally.ids);
    }
    groups
}

/// The first `max` of each group, in the order of the groups and then of their ids.
pub(in crate::engine) async fn first(tx: &mut Tx, groups: &Groups<'_>, max: usize) -> store::Result<Vec<Ticket>> {
    let tickets = first_of_each_range(tx, groups, max).await?;
    let alike = tickets.chunk_by(|a, b| (&a.queue, a.lane, a.state) == (&b.queue, b.lane, b.state));
    Ok(alike.flat_map(|group| group.iter().take(max)).cloned().collect())
}

pub(in crate::engine) async fn first_of_each_range(
    tx: &mut Tx,
    groups: &Groups<'_>,
    max: usize,
) -> store::Result<Vec<Ticket>> {
    let mut tickets: Vec<Ticket> = tx.all(statement(groups, max, tx.db().dialect())).await?;
    tickets.sort_by(|a, b| (&a.queue, a.lane, a.state, a.id).cmp(&(&b.queue, b.lane, b.state, b.id)));
    Ok(tickets)
}

/// All that run in the groups of these tallies.
pub(in crate::engine) async fn running(tx: &mut Tx, tallies: &[Tally]) -> store::Result<Vec<Ticket>> {
    first_of_each_range(tx, &groups(tallies, |tally| tally.state == State::Running), i32::MAX as usize).await
}

/// A state that the planner could see would let it choose that state's own index, and sort all of that.
pub(in crate::engine) fn statement(groups: &Groups<'_>, max: usize, dialect: Dialect) -> Sql {
    let range = "FROM bq_tickets l WHERE l.queue = v.queue AND l.state = (SELECT v.state) AND l.lane = v.lane
                 AND l.id + 0 BETWEEN v.low AND v.high ORDER BY l.id + 0 LIMIT $1 + 0";
    let ranges = groups.iter().flat_map(|(group, ids)| ids.iter().map(move |range| (group, range)));
    let ranges = rows!(ranges, |((queue, lane, state), (low, high))| {
        queue: queue, lane: lane, state: state, low: low, high: high,
    });
    sql!(Ticket::for_each_row(range, dialect), max).with(ranges)
}
