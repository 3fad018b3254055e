//! Order per key.
//!
//! A key's unfinished records form a line, along with a failed one that holds the key. The running one leads it, or
//! else the oldest. Only the leader is ever `Ready` or `Delayed`, so a claim never looks at keys, and a long line costs
//! no more than a short one.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use futures_util::future::BoxFuture;

use crate::{
    engine::{EngineTx, Ticket},
    model::{QueueName, RecordId, State, Time},
    store::{self, Dialect, Lock, Signal, Sql, Tx, rows, sql},
};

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
            self.ledger.count_unparked(queue, kind, state);
        }
        self.signal(Signal::Ready(queue.clone()));
        let mut rest: Vec<Ticket> = self.all(Ticket::by_ids(ids)).await?;
        rest.retain(|ticket| ticket.state == State::Parked && ticket.requeue.is_none());
        rest.iter_mut().for_each(|ticket| ticket.state = State::Blocked);
        self.save(rest).await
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
            let mut lines = BTreeMap::<QueueName, BTreeSet<String>>::new();
            for ticket in &tickets {
                if let Some(key) = ticket.line() {
                    lines.entry(ticket.queue.clone()).or_default().insert(key.to_owned());
                }
            }
            let (mut staying, mut leaving): (Vec<_>, Vec<_>) =
                tickets.into_iter().partition(|ticket| ticket.state.is_unfinished() || ticket.holds_its_key());
            leaving.sort_by_key(|ticket| ticket.id);
            self.write(leaving).await?;

            let own: HashSet<_> = staying.iter().map(|ticket| ticket.id).collect();
            for (queue, keys) in lines {
                let fronts: Vec<Ticket> = self.all(fronts(&queue, &keys, with_leaders)).await?;
                staying.extend(fronts.into_iter().filter(|front| !own.contains(&front.id)));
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
    keys: &BTreeSet<&str>,
    max: usize,
) -> store::Result<Vec<Ticket>> {
    let now = tx.now();
    let mut behind: Vec<Ticket> = tx.all(behind(queue, keys, max, tx.db().dialect())).await?;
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

pub(in crate::engine) fn behind(queue: &QueueName, keys: &BTreeSet<&str>, max: usize, dialect: Dialect) -> Sql {
    let line = "FROM bq_tickets l WHERE l.queue = $1 AND l.key = v.key AND l.place >= 0 ORDER BY l.place LIMIT $2";
    let tickets = match dialect {
        Dialect::Sqlite => format!("bq_tickets t WHERE t.id IN (SELECT l.id {line})"),
        Dialect::Postgres => format!("LATERAL (SELECT l.* {line}) AS t"),
    };
    let select = format!("SELECT {} FROM @rows CROSS JOIN {tickets}", Ticket::COLUMNS);
    sql!(select, queue, max).with(rows!(keys, |key| { key: key }))
}

/// For each key, the first record that waits in its line and, if asked, the active one: one index probe each.
pub(in crate::engine) fn fronts(queue: &QueueName, keys: &BTreeSet<String>, with_leaders: bool) -> Sql {
    let probe = |place: &str| {
        format!(
            "SELECT {} FROM @rows CROSS JOIN bq_tickets t WHERE t.id = (SELECT l.id FROM bq_tickets l
             WHERE l.queue = $1 AND l.key = v.key AND l.place {place} ORDER BY l.place LIMIT 1)",
            Ticket::COLUMNS
        )
    };
    let select = if with_leaders { format!("{} UNION ALL {}", probe(">= 0"), probe("< 0")) } else { probe(">= 0") };
    sql!(select, queue).with(rows!(keys, |key| { key: key }))
}

/// Among tickets that include the front of every line they stand in, activates the leaders and blocks the rest.
fn arrange(tickets: &mut [Ticket], now: Time) {
    let standing = |ticket: &Ticket| (ticket.state != State::Running, ticket.order());
    tickets.sort_by(|a, b| (&a.queue, a.line(), standing(a)).cmp(&(&b.queue, b.line(), standing(b))));
    for line in tickets.chunk_by_mut(|a, b| a.queue == b.queue && a.line().is_some() && a.line() == b.line()) {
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
