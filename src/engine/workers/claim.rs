//! Taking ready records. The claim commits before the work begins, so a crash leaves a trace.

use std::collections::{BTreeSet, HashMap};

use anyhow::{Result, ensure};

use super::{
    memory::{self, Reservation},
    throttle::Throttle,
    transcript::Transcript,
};
use crate::{
    engine::{Claimed, EngineTx, Lane, Ticket},
    model::{CaseId, RecordId, Replay, State, Time},
    store::{Db, Json, Lock, Sql, Tx, rows, sql},
};

/// A record that was in flight in this many crashes runs with nothing else of its queue, so that it takes no more
/// bystanders with it.
pub const SUSPECT_CRASHES: u32 = 2;

#[derive(Clone)]
pub(in crate::engine) enum Claim {
    Records(Vec<Claimed>),
    Empty,
    NotBefore(Time),
    /// The next record has been in so many crashes: ask again with `alone`.
    Suspect(u32),
    /// The next record weighs this much, and there is no room for it: ask again with a reservation.
    Heavy(usize),
}

/// `reserved` comes to cover the records, whose payloads are not read before it does.
pub(in crate::engine) async fn claim(
    db: &Db,
    lane: &Lane,
    number: i64,
    mut limit: usize,
    alone: bool,
    reserved: &mut Reservation,
) -> Result<Claim> {
    if let Some(end) = lane.policy.off_until(db.now()) {
        return Ok(Claim::NotBefore(end));
    }
    loop {
        let mut tx = EngineTx::begin(db).await?;
        tx.lock_lane(&lane.queue, lane.number, Lock::Shared).await?;
        let throttle = if lane.policy.is_throttled() { Some(Throttle::lock(&mut tx, lane).await?) } else { None };
        match throttle.as_ref().map(|throttle| throttle.allowance(lane, tx.now())) {
            Some(Err(until)) => return Ok(Claim::NotBefore(until)),
            Some(Ok(allowed)) => limit = limit.min(allowed),
            None => {}
        }
        let tickets = front(&mut tx, lane, number, limit).await?;
        let Some(first) = tickets.first() else { return Ok(Claim::Empty) };
        let innocent = tickets.iter().take_while(|ticket| alone || ticket.crashes < SUSPECT_CRASHES);
        let (count, weight) = memory::fitting(innocent.map(|ticket| ticket.weight), memory::room());
        if count == tickets.len() && reserved.cover(weight) {
            if let Some(mut throttle) = throttle {
                throttle.claimed(count, lane, tx.now());
                throttle.save(&mut tx, lane).await?;
            }
            let records = with_payloads(&mut tx, tickets).await?;
            tx.commit().await?;
            return Ok(Claim::Records(records));
        }
        // Waiting for the rollback keeps the next try from skipping the rows that this one has locked.
        tx.roll_back().await?;
        match count {
            0 => return Ok(Claim::Suspect(first.crashes)),
            1 if tickets.len() == 1 => return Ok(Claim::Heavy(weight)),
            _ => limit = count.min(tickets.len() - 1),
        }
    }
}

/// In a transaction that settles, which spares a commit. It leaves throttled lanes to [`claim`], and fails at a suspect
/// or for want of room.
pub(super) async fn claim_next(
    tx: &mut EngineTx,
    lane: &Lane,
    number: i64,
    limit: usize,
    reserved: &mut Reservation,
) -> Result<Vec<Claimed>> {
    if limit == 0 || lane.policy.is_throttled() || lane.policy.off_until(tx.now()).is_some() {
        return Ok(Vec::new());
    }
    let tickets = front(tx, lane, number, limit).await?;
    ensure!(tickets.iter().all(|ticket| ticket.crashes < SUSPECT_CRASHES), "a suspect must be claimed alone");
    ensure!(reserved.cover(tickets.iter().map(|ticket| ticket.weight).sum()), "there is no room for them");
    with_payloads(tx, tickets).await
}

async fn front(tx: &mut EngineTx, lane: &Lane, number: i64, limit: usize) -> Result<Vec<Ticket>> {
    let claim = statement(lane, number, limit, tx.now());
    let mut tickets: Vec<Ticket> = tx.all(claim).await?;
    tickets.sort_by_key(|ticket| ticket.id);
    tickets.iter().for_each(|ticket| tx.ledger.count_claim(ticket));
    Ok(tickets)
}

/// Reads the front of one index, and never looks at keys. `MATERIALIZED` keeps PostgreSQL from running the limited
/// search twice. SQLite's `RETURNING` knows no alias.
pub(in crate::engine) fn statement(lane: &Lane, number: i64, limit: usize, now: Time) -> Sql {
    let mut claim = sql!("", lane.queue, State::Ready, lane.number, limit, number, now);
    let stops: Vec<String> = lane.stops.iter().map(|target| claim.parameter(&target.0)).collect();
    claim.push(&format!(
        "WITH next AS MATERIALIZED (
             SELECT t.id FROM bq_tickets t
             WHERE NOT EXISTS (SELECT 1 FROM bq_stops WHERE target IN ({}))
             AND NOT EXISTS (SELECT 1 FROM bq_throttles WHERE queue = $1 AND lane = $3 AND retry_at > $6) AND {} LIMIT $4 + 0 @skip_locked
         )
         UPDATE bq_tickets SET state = 'running', claim = $5, updated_at = $6 WHERE id IN (SELECT id FROM next) RETURNING {}",
        if stops.is_empty() { "''".into() } else { stops.join(", ") },
        Ticket::OLDEST_FIRST,
        Ticket::COLUMNS.replace("t.", ""),
    ));
    claim
}

pub(in crate::engine) async fn with_payloads(tx: &mut Tx, tickets: Vec<Ticket>) -> Result<Vec<Claimed>> {
    type Body = (String, Option<CaseId>, Option<String>, Time, Option<CaseId>, Option<Json<Replay>>);
    let select = "SELECT r.id, r.payload, r.case_id, r.access_group, r.created_at, r.kept_by, r.replay
                  FROM @rows CROSS JOIN bq_records r WHERE r.id = v.id";
    let ids = BTreeSet::from_iter(tickets.iter().map(|ticket| ticket.id));
    let bodies = tx.all::<(RecordId, Body)>(sql!(select).with(rows!(ids, |id| { id: id }))).await?;
    let mut bodies: HashMap<_, _> = bodies.into_iter().collect();
    let now = tx.now();
    let claimed = tickets.into_iter().map(|ticket| {
        let (payload, case, access_group, created_at, kept_by, replay) = bodies.remove(&ticket.id).unwrap_or_default();
        let waited = now.since(ticket.run_at.unwrap_or_default().max(created_at));
        let transcript = Transcript::new(ticket.id, ticket.claim.unwrap_or(0), ticket.attempts + 1, now).into();
        let replay = replay.map(|Json(replay)| replay);
        Claimed { ticket, payload: payload.into(), case, kept_by, replay, access_group, waited, transcript }
    });
    Ok(claimed.collect())
}
