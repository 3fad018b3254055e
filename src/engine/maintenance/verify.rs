//! Checking the books against each other in one consistent view, and mending what can be derived.

use std::collections::BTreeMap;

use anyhow::Result;
use serde::Serialize;
use strum::IntoEnumIterator;

use super::prune;
use crate::{
    engine::{
        BATCH, EngineTx, Ticket,
        counters::tallies::{self, Tally, TallyKey},
        records::locate,
    },
    model::{DAY, RecordId, State},
    store::{Db, Tx, sql},
};

/// Each check lists this many at most.
pub const MAX_LISTED: usize = 1000;

#[derive(Serialize)]
pub struct Imbalance {
    pub check: &'static str,
    pub problem: String,
    pub repairable: bool,
    #[serde(skip)]
    repair: Option<Remedy>,
}

impl Imbalance {
    fn new(check: &'static str, problem: String, repair: Option<Remedy>) -> Self {
        Self { check, problem, repairable: repair.is_some(), repair }
    }
}

enum Remedy {
    Tally(TallyKey, i64),
    /// Put the record back in its line, if it is still in this state.
    Realign(RecordId, State),
}

/// A name and a select. In either, `$1` is the present time and `$2` the time before which records may have been pruned.
pub enum Invariant {
    /// It gives the words for what is wrong.
    Report(&'static str, String),
    /// It gives the id and the state of records that are stuck, as these words say.
    Stuck(&'static str, String, &'static str),
}

fn own_checks() -> [Invariant; 8] {
    let orphans = |table, other, lacks| {
        let select = format!(
            "SELECT 'record ' || id || ' has no {lacks}' FROM {table} a WHERE NOT EXISTS (SELECT 1 FROM {other} WHERE id = a.id)"
        );
        Invariant::Report("records", select)
    };
    let doubled = "SELECT 'a key in ' || queue || ' has ' || count(*) || ' active records, among them ' || min(id) FROM bq_tickets
                   WHERE lane = 0 AND key IS NOT NULL AND state IN ('ready', 'delayed', 'running') GROUP BY queue, key HAVING count(*) > 1";
    let leaderless =
        "SELECT id, state FROM bq_tickets t WHERE state = 'blocked' AND NOT EXISTS (SELECT 1 FROM bq_tickets l
                      WHERE l.queue = t.queue AND l.key = t.key AND l.id <> t.id AND l.place < coalesce(t.rank, t.id)
                      AND l.state IN ('parked', 'held', 'blocked', 'delayed', 'ready', 'running', 'failed', 'shelved'))";
    let overtaking = "SELECT 'record ' || t.id || ' has its turn, though the failed record ' || h.id || ' holds its key'
                      FROM bq_tickets h CROSS JOIN bq_tickets t WHERE h.state IN ('failed', 'shelved') AND h.place IS NOT NULL
                      AND t.queue = h.queue AND t.key = h.key AND t.place < 0 AND coalesce(t.rank, t.id) > h.place
                      AND t.state <> 'running'";
    let abandoned = "SELECT id, state FROM bq_tickets t WHERE state = 'running'
                     AND NOT EXISTS (SELECT 1 FROM bq_nodes WHERE id = t.claim >> 32 AND expires_at > $1)";
    let forgotten = "SELECT id, state FROM bq_tickets t WHERE state = 'parked' AND requeue_id IS NOT NULL
                     AND NOT EXISTS (SELECT 1 FROM bq_bulk_operations WHERE id = t.requeue_id)";
    let stray = "SELECT 'output is kept for record ' || record_id || ', which is gone' FROM bq_outputs o
                 WHERE NOT EXISTS (SELECT 1 FROM bq_tickets WHERE id = o.record_id)";
    [
        Invariant::Report("records", stray.into()),
        orphans("bq_records", "bq_tickets", "ticket"),
        orphans("bq_tickets", "bq_records", "payload"),
        Invariant::Report("order", doubled.into()),
        Invariant::Report("order", overtaking.into()),
        Invariant::Stuck("order", leaderless.into(), "is blocked without a predecessor"),
        Invariant::Stuck("order", forgotten.into(), "waits for its turn in a requeue that is gone"),
        Invariant::Stuck("claims", abandoned.into(), "is claimed by a dead node"),
    ]
}

pub async fn imbalances(db: &Db, more: Vec<Invariant>) -> Result<Vec<Imbalance>> {
    let mut tx = db.read().await?;
    let now = db.held_since().map_or(tx.now(), |(_, since)| since);
    let horizon = prune::horizon(&mut tx).await?;
    tx.limit_statements(DAY).await?;
    let mut found = recount(&mut tx).await?;
    if found.is_empty() {
        found = unlocated(&mut tx).await?;
    }
    let limited = |select| sql!(format!("{select} LIMIT $3"), now, horizon, MAX_LISTED);
    for check in more.into_iter().chain(own_checks()) {
        match check {
            Invariant::Report(check, select) => {
                let imbalance = |problem| Imbalance::new(check, problem, None);
                found.extend(tx.all(limited(select)).await?.into_iter().map(imbalance));
            }
            Invariant::Stuck(check, select, words) => {
                let imbalance = |(id, state)| {
                    Imbalance::new(check, format!("record {id} {words}"), Some(Remedy::Realign(id, state)))
                };
                found.extend(tx.all(limited(select)).await?.into_iter().map(imbalance));
            }
        }
    }
    found.extend(tx.seal_problems().await?.into_iter().map(|problem| Imbalance::new("seals", problem, None)));
    Ok(found)
}

/// Gives how many of the problems it could mend.
pub async fn repair(tx: &mut EngineTx, problems: &[Imbalance]) -> Result<usize> {
    let mut stuck = BTreeMap::new();
    for repair in problems.iter().filter_map(|problem| problem.repair.as_ref()) {
        match repair {
            // A difference stays right while others go on working, as a total would not.
            Remedy::Tally(key, by) => tx.ledger.correct(key.clone(), *by),
            Remedy::Realign(id, state) => drop(stuck.insert(*id, *state)),
        }
    }
    for ids in stuck.keys().copied().collect::<Vec<_>>().chunks(BATCH) {
        let mut tickets = tx.lock_tickets(Ticket::by_ids(ids.iter().copied())).await?;
        tickets.retain(|ticket| stuck.get(&ticket.id) == Some(&ticket.state));
        tickets.iter_mut().for_each(|ticket| ticket.state = State::Blocked);
        tx.save(tickets).await?;
    }
    Ok(problems.iter().filter(|problem| problem.repairable).count())
}

async fn recount(tx: &mut Tx) -> Result<Vec<Imbalance>> {
    let select = "SELECT queue, lane, kind, state, cause, count(*), 0, '' FROM bq_tickets GROUP BY queue, lane, kind, state, cause";
    let mut groups = BTreeMap::<TallyKey, [i64; 2]>::new();
    for counted in tx.all::<Tally>(sql!(select)).await? {
        groups.entry(counted.key()).or_default()[0] = counted.present;
    }
    for tallied in tallies::all(tx).await? {
        groups.entry(tallied.key()).or_default()[1] = tallied.present;
    }
    let wrong = groups.into_iter().filter(|(_, [counted, tallied])| counted != tallied);
    let imbalance = |(key, [counted, tallied]): (TallyKey, [i64; 2])| {
        let (queue, _, _, state, _) = &key;
        let problem = format!("the tally of {state} records in {queue} is {tallied}, but a recount finds {counted}");
        Imbalance::new("tallies", problem, Some(Remedy::Tally(key, counted - tallied)))
    };
    Ok(wrong.map(imbalance).collect())
}

/// Unfinished records are looked for only where the tallies say that they are.
async fn unlocated(tx: &mut Tx) -> Result<Vec<Imbalance>> {
    let tallies = tallies::all(tx).await?;
    let groups = locate::groups(&tallies, |_| true);
    let unfinished =
        Vec::from_iter(State::iter().filter(|state| state.is_unfinished()).map(|state| format!("'{state}'")));
    let select = format!(
        "SELECT id, queue, lane, kind, state, cause FROM bq_tickets WHERE state IN ({})",
        unfinished.join(", ")
    );
    let mut lost = BTreeMap::new();
    let check = |(id, key): (RecordId, TallyKey)| {
        if !groups.get(&(&key.0, key.1, key.3)).is_some_and(|ids| ids.contains(id)) {
            lost.entry(key).or_insert(id);
        }
    };
    tx.for_each(sql!(select), check).await?;
    let imbalance = |(key, id): (TallyKey, RecordId)| {
        let problem = format!("record {id} is not where the tally of {} records in {} says", key.3, key.0);
        Imbalance::new("tallies", problem, Some(Remedy::Tally(key, 0)))
    };
    Ok(lost.into_iter().map(imbalance).collect())
}
