//! Taking ready records. The claim commits before the work begins, so a crash leaves a trace.
//!
//! Where a full batch's effects commit with its outcomes, only its first ticket is rewritten, to say how far the claim
//! reaches. Other claims leave that range alone, and a crash is charged to all of it.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
    time::Instant,
};

use anyhow::{Result, ensure};

use super::{
    breaker::BreakerState,
    front::{Front, Places, ReadyRange},
    memory::{self, Reservation},
    transcript::Transcript,
};
use crate::{
    engine::{
        Claimed, EngineTx, Lane, Ticket,
        limits::{Allowance, Permit, Permits},
    },
    model::{CaseId, RecordId, Replay, Time},
    store::{Db, Json, Lock, Sql, Tx, rows, sql},
};

/// A record that was in flight in this many crashes runs with nothing else of its queue, so that it takes no more
/// bystanders with it.
pub const SUSPECT_CRASHES: u32 = 2;
/// In a smaller batch, each record is shown as running.
const MIN_REACH: usize = 200;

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

pub(in crate::engine) struct Claimer<'a> {
    pub lane: &'a Lane,
    pub front: &'a Front,
    pub permits: &'a Arc<Permits>,
    pub number: i64,
}

/// The claimed tickets, and those that the first one's claim reaches over.
#[derive(Default)]
struct ClaimedTickets {
    claimed: Vec<Ticket>,
    reached: Vec<Ticket>,
}

impl Claimer<'_> {
    /// `reserved` comes to cover the records, whose payloads are not read before it does.
    pub async fn claim(&self, db: &Db, mut limit: usize, alone: bool, reserved: &mut Reservation) -> Result<Claim> {
        let lane = self.lane;
        if let Some(end) = lane.policy.off_until(db.now()) {
            return Ok(Claim::NotBefore(end));
        }
        let limits = lane.limits();
        loop {
            let mut tx = EngineTx::begin(db).await?;
            tx.lock_lane(&lane.queue, lane.number, Lock::Shared).await?;
            let breaker = BreakerState::lock(&mut tx, lane).await?;
            match breaker.allowance(tx.now()) {
                Ok(allowed) => limit = limit.min(allowed),
                Err(until) => return Ok(Claim::NotBefore(until)),
            }
            let request = self.permits.request(&mut tx, &limits).await?;
            match request.allowance {
                Allowance::Allowed(allowed) => limit = limit.min(allowed),
                Allowance::Refused(_, until) => {
                    request.take(&mut tx, 0).await?;
                    return Ok(tx.commit().await.map(|()| Claim::NotBefore(until))?);
                }
            }
            let found = self.find(&mut tx, limit, true).await?;
            let tickets = &found.claimed;
            let innocent = tickets.iter().take_while(|ticket| alone || ticket.crashes < SUSPECT_CRASHES);
            let (count, weight) = memory::fitting(innocent.map(|ticket| ticket.weight), memory::room());
            if count == tickets.len() && reserved.cover(weight) {
                breaker.claimed(&mut tx, lane, count).await?;
                let permits = request.take(&mut tx, count).await?;
                let records = found.into_records(&mut tx, permits).await?;
                tx.commit().await?;
                return Ok(if records.is_empty() { Claim::Empty } else { Claim::Records(records) });
            }
            // Waiting for the rollback keeps the next try from skipping the rows that this one has locked.
            tx.roll_back().await?;
            self.front.forget();
            match (count, &tickets[..]) {
                (0, [first, ..]) => return Ok(Claim::Suspect(first.crashes)),
                (_, [_]) => return Ok(Claim::Heavy(weight)),
                _ => limit = count.min(tickets.len() - 1),
            }
        }
    }

    /// In a transaction that settles, which spares a commit. It leaves throttled lanes to [`Claimer::claim`], and fails
    /// at a suspect or for want of room.
    pub async fn claim_next(
        &self,
        tx: &mut EngineTx,
        limit: usize,
        reserved: &mut Reservation,
    ) -> Result<Vec<Claimed>> {
        let lane = self.lane;
        self.front.add(&tx.readied);
        if limit == 0 || lane.policy.is_throttled() || lane.policy.off_until(tx.now()).is_some() {
            return Ok(Vec::new());
        }
        let found = self.find(tx, limit, false).await?;
        let tickets = &found.claimed;
        ensure!(tickets.iter().all(|ticket| ticket.crashes < SUSPECT_CRASHES), "a suspect must be claimed alone");
        ensure!(reserved.cover(tickets.iter().map(|ticket| ticket.weight).sum()), "there is no room for them");
        let permits = self.permits.count(&lane.limits(), tickets.len());
        found.into_records(tx, permits).await
    }

    /// With `makes_sure`, it gives fewer than `limit` only after the places have been read anew.
    async fn find(&self, tx: &mut EngineTx, limit: usize, makes_sure: bool) -> Result<ClaimedTickets> {
        let Self { lane, front, .. } = self;
        let may_reach = lane.handler.commits_with_outcomes();
        if may_reach {
            tx.lock(&format!("claims of {}", Lane::title(&lane.queue, lane.number)), Lock::Exclusive).await?;
        }
        let mut found = ClaimedTickets::default();
        let mut known = front.places();
        loop {
            let started = Instant::now();
            let is_new = known.is_none();
            let mut places = match known.take() {
                Some(places) => places,
                None => self.read_places(tx).await?,
            };
            if may_reach {
                places.avoid_claims(tx, lane).await?;
            }
            let before = found.claimed.len();
            let is_plain = !places.has_priorities() && !lane.policy.is_throttled() && !front.is_careful();
            if may_reach && is_plain && before == 0 && limit >= MIN_REACH {
                found = self.reach(tx, &mut places, limit).await?;
            }
            if found.reached.is_empty() {
                let oldest = before + front.share_of_the_oldest(limit - before);
                self.take(tx, &mut places, Places::oldest, oldest, &mut found.claimed).await?;
                self.take(tx, &mut places, Places::next, limit, &mut found.claimed).await?;
            }
            front.advance(places, is_new.then(|| started.elapsed()), found.claimed.len() - before, tx.now());
            if found.claimed.len() + found.reached.len() == limit || is_new || !makes_sure {
                found.claimed.sort_by_key(Ticket::turn);
                found.claimed.iter().for_each(|ticket| tx.ledger.count_claim(ticket));
                return Ok(found);
            }
        }
    }

    /// The tallies do not have this transaction's own changes yet.
    async fn read_places(&self, tx: &mut EngineTx) -> Result<Places> {
        let mut places = Places::read(tx, self.lane).await?;
        places.add(&tx.readied);
        Ok(places)
    }

    /// Claims from one range after another, until there are `limit` tickets.
    async fn take(
        &self,
        tx: &mut Tx,
        places: &mut Places,
        next: fn(&Places) -> Option<ReadyRange>,
        limit: usize,
        tickets: &mut Vec<Ticket>,
    ) -> Result<()> {
        while let Some(range) = next(places).filter(|_| tickets.len() < limit) {
            let wanted = limit - tickets.len();
            let more: Vec<Ticket> = tx.all(statement(self.lane, range, self.number, wanted, None, tx.now())).await?;
            places.pass(range, range.last_of(&more).filter(|_| more.len() == wanted));
            tickets.extend(more);
        }
        Ok(())
    }

    /// Claims `limit` records with one ticket; or none, if there are fewer or one of them has been in a crash.
    async fn reach(&self, tx: &mut Tx, places: &mut Places, limit: usize) -> Result<ClaimedTickets> {
        let mut rest = places.clone();
        let mut reached = Vec::<Ticket>::new();
        while let Some(range @ ReadyRange::Usual(..)) = rest.next().filter(|_| reached.len() < limit) {
            let wanted = limit - reached.len();
            let mut select = sql!("", self.lane.queue, self.lane.number, wanted);
            let search = range.in_sql(&mut select);
            select.push(&Ticket::matching(&format!("{search} LIMIT $3 + 0")));
            let more: Vec<Ticket> = tx.all(select).await?;
            rest.pass(range, more.last().filter(|_| more.len() == wanted));
            reached.extend(more);
        }
        let (Some(first), Some(last)) = (reached.first(), reached.get(limit - 1)) else {
            return Ok(ClaimedTickets::default());
        };
        if reached.iter().any(|ticket| ticket.crashes > 0) {
            return Ok(ClaimedTickets::default());
        }
        let first = ReadyRange::Usual(first.id.0, first.id.0);
        let claimed: Vec<Ticket> = tx.all(statement(self.lane, first, self.number, 1, Some(last.id), tx.now())).await?;
        if claimed.is_empty() {
            return Ok(ClaimedTickets::default());
        }
        *places = rest;
        Ok(ClaimedTickets { claimed, reached: reached.split_off(1) })
    }
}

impl ClaimedTickets {
    async fn into_records(self, tx: &mut Tx, permits: Vec<Permit>) -> Result<Vec<Claimed>> {
        let mut records = with_payloads(tx, self.claimed).await?;
        records.iter_mut().zip(permits).for_each(|(record, permit)| record.permit = Some(permit.into()));
        if let Some(first) = records.first_mut().filter(|_| !self.reached.is_empty()) {
            first.reached = Some(self.reached.into());
        }
        Ok(records)
    }
}

/// Reads one range of an index, and never looks at keys. `MATERIALIZED` keeps PostgreSQL from running the limited
/// search twice. SQLite's `RETURNING` knows no alias.
pub(in crate::engine) fn statement(
    lane: &Lane,
    range: ReadyRange,
    number: i64,
    limit: usize,
    reach: Option<RecordId>,
    now: Time,
) -> Sql {
    let mut claim = sql!("", lane.queue, lane.number, limit, number, now, reach);
    let stops: Vec<String> = lane.stops.iter().map(|target| claim.parameter(&target.0)).collect();
    let search = range.in_sql(&mut claim);
    claim.push(&format!(
        "WITH next AS MATERIALIZED (
             SELECT t.id FROM bq_tickets t
             WHERE NOT EXISTS (SELECT 1 FROM bq_stops WHERE target IN ({}))
             AND NOT EXISTS (SELECT 1 FROM bq_throttles WHERE queue = $1 AND lane = $2 AND retry_at > $5)
             AND {search} LIMIT $3 + 0 @skip_locked
         )
         UPDATE bq_tickets SET state = 'running', claim = $4, updated_at = $5, reach = $6 WHERE id IN (SELECT id FROM next) RETURNING {}",
        if stops.is_empty() { "''".into() } else { stops.join(", ") },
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
        let payload = payload.into();
        Claimed {
            ticket,
            payload,
            case,
            kept_by,
            replay,
            access_group,
            waited,
            transcript,
            permit: None,
            reached: None,
        }
    });
    Ok(claimed.collect())
}
