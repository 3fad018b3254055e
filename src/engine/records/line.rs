//! Order per key.
//!
//! A key's unfinished records form a line, along with a failed one that holds the key. The running one leads it, or
//! else the oldest. Only the leader is ever `Ready` or `Delayed`, so a claim never looks at keys, and a long line costs
//! no more than a short one.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use futures_util::future::BoxFuture;

use crate::{
    engine::{EngineTx, Ticket},
    model::{Priority, QueueName, RecordId, State, Time},
    store::{self, Dialect, Lock, Signal, Sql, Tx, rows, sql},
};

/// For each key, the place from which its line is searched.
pub(in crate::engine) type LineStarts = BTreeMap<String, i64>;

/// Whatever waits behind a record that had the turn has a later place, unless it has rejoined the line or has a rank.
/// Starting there passes over the line's dead past, which PostgreSQL keeps while anything holds a snapshot.
fn line_start(leader: &Ticket) -> i64 {
    if leader.rank.is_none() && !leader.kind.has_ranks() { leader.order() } else { 0 }
}

impl EngineTx {
    /// Saves changed or new tickets, and gives the turn to whoever leads their keys' lines afterwards.
    pub async fn save(&mut self, tickets: Vec<Ticket>) -> anyhow::Result<()> {
        self.line_up(tickets, true).await
    }

    /// Lets those of these records that are parked, and not by a requeue, take their turn.
    pub async fn unpark(&mut self, queue: &QueueName, mut ids: BTreeSet<RecordId>) -> anyhow::Result<()> {
        self.lock_lane(queue, 0, Lock::Exclusive).await?;
        let update = unpark_in_order(queue, &ids, self.now());
        for (id, kind, state) in self.all(update).await? {
            ids.remove(&id);
            self.ledger.count_unparked(queue, id, kind, state);
        }
        self.signal(Signal::Ready(queue.clone()));
        let mut rest: Vec<Ticket> = self.all(Ticket::by_ids(ids)).await?;
        rest.retain(|ticket| ticket.state == State::Parked && ticket.requeue.is_none());
        rest.iter_mut().for_each(|ticket| ticket.state = State::Blocked);
        self.save(rest).await
    }

    /// Gives the records that wait ahead of these new ones their priority, so that those do not hold them up.
    pub(super) async fn lift_lines(&mut self, queue: &QueueName, new: &mut [Ticket]) -> store::Result<()> {
        let mut highest = BTreeMap::<String, Priority>::new();
        for ticket in new.iter_mut().rev().filter(|ticket| ticket.state.is_unfinished()) {
            if let Some(key) = ticket.line() {
                let priority = highest.entry(key.into()).or_insert(ticket.priority);
                *priority = ticket.priority.max(*priority);
                ticket.priority = *priority;
            }
        }
        let lower: Vec<(RecordId, i64)> = self.all(below(queue, &highest)).await?;
        self.execute(rows!(lower, |(id, nice)| { id: id, nice: nice }).update("bq_tickets", 1)).await.map(drop)
    }

    /// Where the tickets include the ones whose turn it was, there are no other leaders to look for.
    /// It is the only way back into a line, so a cancel that was asked for is heeded here.
    pub(in crate::engine) fn line_up(
        &mut self,
        mut tickets: Vec<Ticket>,
        with_leaders: bool,
    ) -> BoxFuture<'_, anyhow::Result<()>> {
        Box::pin(async move {
            tickets.iter_mut().for_each(Ticket::heed_cancel);
            let mut lines = BTreeMap::<QueueName, LineStarts>::new();
            for ticket in &tickets {
                if let Some(key) = ticket.line() {
                    let own = if with_leaders { 0 } else { line_start(ticket) };
                    let start = lines.entry(ticket.queue.clone()).or_default().entry(key.to_owned()).or_insert(own);
                    *start = own.min(*start);
                }
            }
            let (mut staying, mut leaving): (Vec<_>, Vec<_>) =
                tickets.into_iter().partition(|ticket| ticket.state.is_unfinished() || ticket.holds_its_key());
            leaving.sort_by_key(|ticket| ticket.id);
            self.write(leaving).await?;

            let own: HashSet<_> = staying.iter().map(|ticket| ticket.id).collect();
            let mut loaded = own.clone();
            for (queue, keys) in lines {
                let fronts: Vec<Ticket> = self.all(fronts(&queue, &keys, with_leaders)).await?;
                staying.extend(fronts.into_iter().filter(|front| loaded.insert(front.id)));
            }
            arrange(&mut staying, self.now());
            staying.retain(|ticket| {
                own.contains(&ticket.id) || ticket.stored.as_ref().is_some_and(|stored| stored.state != ticket.state)
            });
            self.write(staying).await
        })
    }
}

/// Up to `max` records behind each of these running ones that could run at once in their turn, in order.
/// One that has been in a crash waits for a claim of its own.
pub(in crate::engine) async fn followers(
    tx: &mut Tx,
    queue: &QueueName,
    leaders: impl Iterator<Item = &Ticket>,
    max: usize,
) -> store::Result<Vec<Ticket>> {
    let now = tx.now();
    let keys = LineStarts::from_iter(leaders.filter_map(|leader| Some((leader.line()?.into(), line_start(leader)))));
    let mut behind: Vec<Ticket> = tx.all(behind(queue, &keys, max, tx.db().dialect())).await?;
    behind.sort_by(|a, b| (a.line(), a.order()).cmp(&(b.line(), b.order())));
    let free = |ticket: &&Ticket| {
        ticket.state == State::Blocked && ticket.crashes == 0 && ticket.cancel.is_none() && ticket.run_at <= Some(now)
    };
    Ok(behind.chunk_by(|a, b| a.key == b.key).flat_map(|line| line.iter().take_while(free)).cloned().collect())
}

/// The usual case, at half the cost of loading and saving: new records that take nobody's turn away.
/// The `LIMIT` keeps the planners from repeating the probe wherever its result is used.
pub(in crate::engine) fn unpark_in_order(queue: &QueueName, ids: &BTreeSet<RecordId>, now: Time) -> Sql {
    let update = "UPDATE bq_tickets SET state = CASE p.leader WHEN place THEN 'ready' ELSE 'blocked' END,
            place = CASE p.leader WHEN place THEN -1 ELSE place END, updated_at = $3
        FROM (SELECT t.id AS parked, (SELECT coalesce(l.rank, l.id) FROM bq_tickets l
                  WHERE l.queue = $1 AND l.key = t.key AND l.place IS NOT NULL ORDER BY l.place LIMIT 1) AS leader
              FROM @rows CROSS JOIN bq_tickets t WHERE t.id = v.id LIMIT $2) AS p
        WHERE id = p.parked AND p.leader <= place AND state || '' = 'parked'
            AND requeue_id IS NULL AND run_at IS NULL AND cause IS NULL RETURNING id, kind, state";
    sql!(update, queue, ids.len(), now).with(rows!(ids, |id| { id: id }))
}

/// The records in these keys' lines that have a lower priority. None in a line is above one that is ahead of it, so the
/// search from its end can stop early.
pub(in crate::engine) fn below(queue: &QueueName, keys: &BTreeMap<String, Priority>) -> Sql {
    let select = "SELECT t.id, v.nice FROM @rows CROSS JOIN bq_tickets t
        WHERE t.queue = $1 AND t.key = v.key AND t.nice + 0 > v.nice AND t.place > coalesce((SELECT l.place FROM bq_tickets l
            WHERE l.queue = $1 AND l.key = v.key AND l.place IS NOT NULL AND l.nice + 0 <= v.nice ORDER BY l.place DESC LIMIT 1), -2)";
    sql!(select, queue).with(rows!(keys, |(key, priority)| { key: key, nice: -priority.0 }))
}

pub(in crate::engine) fn behind(queue: &QueueName, keys: &LineStarts, max: usize, dialect: Dialect) -> Sql {
    let line =
        "FROM bq_tickets l WHERE l.queue = $1 AND l.key = v.key AND l.place >= v.start ORDER BY l.place LIMIT $2";
    sql!(Ticket::for_each_row(line, dialect), queue, max).with(rows!(keys, |(key, start)| { key: key, start: start }))
}

/// For each key, the first record that waits in its line, and the active one or else the first that has rejoined: one
/// index probe each.
pub(in crate::engine) fn fronts(queue: &QueueName, keys: &LineStarts, with_leaders: bool) -> Sql {
    let probe = |queue: &str, place: &str| {
        format!(
            "SELECT {} FROM @rows CROSS JOIN bq_tickets t WHERE t.id = (SELECT l.id FROM bq_tickets l
             WHERE {queue} = $1 AND l.key = v.key AND l.place {place} ORDER BY l.place LIMIT 1)",
            Ticket::COLUMNS
        )
    };
    let mut probes = vec![probe("l.queue", ">= v.start")];
    if with_leaders {
        probes.push(probe("l.queue", "< 0"));
    } else if keys.values().any(|start| *start > 0) {
        probes.push(probe("l.queue || ''", ">= 0 AND l.rejoined = 1"));
    }
    sql!(probes.join(" UNION ALL "), queue).with(rows!(keys, |(key, start)| { key: key, start: start }))
}

/// Among tickets that include the front of every line they stand in, activates the leaders and blocks the rest.
fn arrange(tickets: &mut [Ticket], now: Time) {
    let standing = |ticket: &Ticket| (ticket.state != State::Running, ticket.order());
    tickets.sort_by(|a, b| (&a.queue, a.line(), standing(a)).cmp(&(&b.queue, b.line(), standing(b))));
    for line in tickets.chunk_by_mut(|a, b| a.queue == b.queue && a.line().is_some() && a.line() == b.line()) {
        line[0].priority = line.iter().map(|ticket| ticket.priority).fold(line[0].priority, Ord::max);
        for (position, ticket) in line.iter_mut().enumerate() {
            if matches!(ticket.state, State::Blocked | State::Delayed | State::Ready) {
                ticket.state = match ticket.run_at {
                    _ if position > 0 => State::Blocked,
                    Some(run_at) if run_at > now => State::Delayed,
                    _ => State::Ready,
                };
            }
        }
    }
    // Rows are written fastest in the order in which they are stored.
    tickets.sort_by_key(|ticket| ticket.id);
}
