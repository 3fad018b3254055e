//! An operator's retry, replay, hold, dismissal or hurrying of a fixed set of records.
//!
//! The order is stored whole before any record changes, and is then carried out part by part, by its operator or by
//! any node. So it survives a dropped connection, and no transaction is long.

use std::collections::{BTreeSet, HashMap, HashSet};

use anyhow::Result;

use super::{before_requeue::BeforeRequeue, overtaking, replays};
use crate::{
    engine::{
        BATCH, EngineTx, TaskState, Ticket,
        cases::{AnyCase, places},
        limits::Pace,
        workers::dispatch::awaited_and_resolved,
    },
    model::{AuditId, CaseId, RecordId, RecordKind, RequeueId, Seen, State, Time},
    store::{self, Db, Json, Lock, Sql, Tx, audit, from_row, rows, sql, stored_as_text},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::EnumString)]
#[strum(serialize_all = "lowercase")]
pub enum BulkAction {
    Retry,
    Replay,
    Hold,
    Dismiss,
    #[strum(to_string = "run-now")]
    RunNow,
}

stored_as_text!(BulkAction);

impl BulkAction {
    pub fn applies(self, ticket: &Ticket) -> bool {
        use State::*;
        let waits = ticket.waits_freely();
        ticket.kind != RecordKind::Step
            && match self {
                Self::Retry if ticket.state == Cancelled => ticket.is_called_off(),
                Self::Retry => matches!(ticket.state, Failed | Investigate | Held | Shelved | Dismissed),
                Self::Replay => {
                    let is_users = matches!(ticket.kind, RecordKind::Message | RecordKind::Task);
                    ticket.state == Completed && is_users && !ticket.queue.is_schedule()
                }
                Self::RunNow => {
                    ticket.state == Delayed || (ticket.state == Blocked && ticket.run_at > Some(ticket.updated_at))
                }
                Self::Hold => matches!(ticket.state, Failed | Investigate) || (waits && ticket.after_case.is_none()),
                Self::Dismiss => matches!(ticket.state, Failed | Investigate | Held | Shelved) || waits,
            }
    }
}

pub struct BulkOperation {
    pub action: BulkAction,
    pub note: Option<String>,
    pub not_before: Option<Time>,
    pub rate: Option<f64>,
    /// A retry may apply a record after a later one of its key.
    pub out_of_order: bool,
    /// A replay is known to its receiver as its original was.
    pub same_key: bool,
    /// A record may be replayed once more.
    pub anyway: bool,
}

from_row!(BulkOperation { action, note, not_before, rate, out_of_order, same_key, anyway });

impl BulkOperation {
    /// `records` must list each key's records oldest first, and be those of the audit `entry`, in its order.
    pub async fn place(
        &self,
        tx: &mut Tx,
        what: &str,
        by: &str,
        entry: AuditId,
        records: &[Seen],
    ) -> store::Result<RequeueId> {
        let insert =
            "INSERT INTO bq_bulk_operations (action, what, ordered_by, at, note, not_before, rate, total, audit_entry,
                      out_of_order, same_key, anyway) VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12) RETURNING id";
        let Self { action, note, not_before, rate, out_of_order, same_key, anyway } = self;
        let total = records.len();
        let id = tx
            .one(sql!(
                insert,
                action,
                what,
                by,
                tx.now(),
                note,
                not_before,
                rate,
                total,
                entry,
                out_of_order,
                same_key,
                anyway
            ))
            .await?;
        let parts: Vec<_> = records.chunks(BATCH).enumerate().collect();
        for parts in parts.chunks(100) {
            let parts = rows!(parts, |(number, part)| { operation_id: id, part: number, records: Json(part) });
            tx.execute(parts.insert_into("bq_bulk_parts")).await?;
        }
        Ok(id)
    }

    fn apply(&self, id: RequeueId, ticket: &mut Ticket, now: Time) {
        ticket.note = self.note.clone();
        ticket.after_case = None;
        ticket.state = match self.action {
            BulkAction::Hold if ticket.state.is_unfinished() => State::Held,
            BulkAction::Hold => State::Shelved,
            BulkAction::Dismiss => State::Dismissed,
            BulkAction::RunNow => {
                ticket.run_at = Some(now);
                State::Blocked
            }
            BulkAction::Retry | BulkAction::Replay => {
                ticket.run_at = ticket.run_at.max(self.not_before).max(Some(now));
                ticket.forget_failures();
                ticket.requeue = Some(id);
                if self.rate.is_some() || ticket.kind == RecordKind::IN_CASE_LANE {
                    State::Parked
                } else {
                    State::Blocked
                }
            }
        };
    }
}

/// Why a record must not be retried, although its state allows that.
#[derive(Clone, Copy, Debug, thiserror::Error)]
pub enum Bar {
    #[error("in {0}, which is resolved")]
    CaseEnded(CaseId),
    #[error("of a case that has gone on without it, so dismiss that")]
    GivenUp,
    #[error("overtaken by a later record of the same key, so dismiss that or add --out-of-order")]
    Overtaken,
}

pub async fn barred(tx: &mut Tx, tickets: &[Ticket], out_of_order: bool) -> Result<HashMap<RecordId, Bar>> {
    let mut barred = HashMap::new();
    let owner = |ticket: &Ticket| ticket.kind.lane_owner(ticket.lane);
    for case in BTreeSet::from_iter(tickets.iter().filter_map(owner)) {
        let bar = match AnyCase::read(tx, case).await?.status.is_resolved() {
            true => Some(Bar::CaseEnded(case)),
            false => places::given_up_by(tx, case).await?.map(|_| Bar::GivenUp),
        };
        let rows = tickets.iter().filter(|ticket| owner(ticket) == Some(case));
        barred.extend(rows.filter_map(|ticket| Some((ticket.id, bar?))));
    }
    let tasks = Vec::from_iter(tickets.iter().filter(|ticket| ticket.kind == RecordKind::Task).map(|ticket| ticket.id));
    barred.extend(given_up(tx, &tasks).await?.into_iter().map(|id| (id, Bar::GivenUp)));
    if !out_of_order {
        barred.extend(overtaking::overtaken(tx, tickets).await?.into_iter().map(|id| (id, Bar::Overtaken)));
    }
    Ok(barred)
}

/// Those of these tasks that their cases no longer wait for.
async fn given_up(tx: &mut Tx, tasks: &[RecordId]) -> store::Result<Vec<RecordId>> {
    let select = "SELECT r.id FROM @rows CROSS JOIN bq_records r WHERE r.id = v.id
        AND NOT EXISTS (SELECT 1 FROM bq_cases c WHERE c.id = r.case_id AND c.task = r.id AND c.resolved_at IS NULL)";
    tx.all(sql!(select).with(rows!(tasks, |id| { id: id }))).await
}

/// Carries out the next part of an order, and gives its size: 0 when there is none left.
pub async fn carry_on(db: &Db, id: RequeueId) -> Result<usize> {
    let mut tx = EngineTx::begin(db).await?;
    tx.lock(&format!("order {id}"), Lock::Exclusive).await?;
    let take = "DELETE FROM bq_bulk_parts WHERE operation_id = $1
                AND part = (SELECT min(part) FROM bq_bulk_parts WHERE operation_id = $1) RETURNING part, records";
    let Some((number, Json(mut part))) = tx.optional::<(i64, Json<Vec<Seen>>)>(sql!(take, id)).await? else {
        return Ok(0);
    };
    let select = "SELECT audit_entry, ordered_by, action, note, not_before, rate, out_of_order, same_key, anyway
                  FROM bq_bulk_operations WHERE id = $1";
    let (entry, by, operation): (Option<AuditId>, String, BulkOperation) = tx.one(sql!(select, id)).await?;
    part.sort_by_key(|seen| seen.0);
    let mut tickets = tx.lock_tickets(Ticket::by_ids(part.iter().map(|seen| seen.0))).await?;
    // Cases may have ended, and keys moved on, since the order was confirmed.
    if operation.action == BulkAction::Retry {
        let barred = barred(&mut tx, &tickets, operation.out_of_order).await?;
        tickets.retain(|ticket| !barred.contains_key(&ticket.id));
    } else if operation.action == BulkAction::Replay && !operation.anyway {
        let ids = Vec::from_iter(tickets.iter().map(|ticket| ticket.id));
        let repeated = replays::repeated(&mut tx, &ids, operation.same_key).await?;
        tickets.retain(|ticket| !repeated.contains(&ticket.id));
    }
    tickets.retain(|ticket| {
        part.binary_search_by_key(&ticket.id, |seen| seen.0).is_ok_and(|at| ticket.is_as(part[at]))
            && operation.action.applies(ticket)
    });
    if let Some(entry) = entry.filter(|_| tickets.len() < part.len()) {
        let planned = HashSet::<_>::from_iter(part.iter().map(|seen| seen.0));
        let missed = &planned - &tickets.iter().map(|ticket| ticket.id).collect();
        let start = number as usize * BATCH;
        audit::remove_records(&mut tx, entry, start..start + part.len(), &missed).await?;
    }
    if operation.action == BulkAction::Retry {
        BeforeRequeue::keep(&mut tx, &mut tickets, operation.not_before).await?;
    } else if operation.action == BulkAction::Replay {
        tickets.sort_by_key(|ticket| ticket.id);
        tickets = replays::make(&mut tx, &tickets, operation.same_key, &format!("{by}, in replay {id}")).await?;
    }
    for ticket in &mut tickets {
        // Holding takes a record out of the requeue that it was in.
        if let Some(earlier) = ticket.requeue.take_if(|_| operation.action != BulkAction::RunNow) {
            tx.execute(sql!("UPDATE bq_bulk_operations SET skipped = skipped + 1 WHERE id = $1", earlier)).await?;
        }
        operation.apply(id, ticket, tx.now());
    }
    let changed = tickets.len();
    tx.save(tickets).await?;
    let count = "UPDATE bq_bulk_operations SET changed = changed + $2, passed_over = passed_over + $3 WHERE id = $1";
    tx.execute(sql!(count, id, changed, part.len() - changed)).await?;
    tx.commit().await?;
    Ok(part.len())
}

/// The retried records that wait for room in their case's lane, and not for a pace.
pub fn awaiting_room(lane: i64, limit: i64) -> Sql {
    let select = format!(
        "SELECT {} FROM bq_bulk_operations o CROSS JOIN bq_tickets t WHERE o.action = 'retry' AND o.rate IS NULL
         AND t.state = 'parked' AND t.requeue_id = o.id AND t.kind = '{}' AND t.lane + 0 = $1 LIMIT $2",
        Ticket::COLUMNS,
        RecordKind::IN_CASE_LANE
    );
    sql!(select, lane, limit)
}

/// Counts records that were confirmed with an order, and had changed before it was placed.
pub async fn pass_over(tx: &mut Tx, id: RequeueId, count: usize) -> store::Result<()> {
    let update = "UPDATE bq_bulk_operations SET total = total + $2, passed_over = passed_over + $2 WHERE id = $1";
    tx.execute(sql!(update, id, count)).await.map(drop)
}

/// How many records the order changed, and how many someone else had dealt with.
pub async fn result(tx: &mut Tx, id: RequeueId) -> store::Result<(i64, i64)> {
    tx.one(sql!("SELECT changed, passed_over FROM bq_bulk_operations WHERE id = $1", id)).await
}

/// An order that is not carried out, and the paced requeues that have begun, with the time of each one's next release.
async fn pending(tx: &mut Tx) -> store::Result<(Option<RequeueId>, Vec<(RequeueId, Time)>)> {
    let paced =
        "SELECT id, free_at_micros / 1000 FROM bq_bulk_operations o WHERE rate IS NOT NULL AND coalesce(not_before, 0) <= $1
                 AND EXISTS (SELECT 1 FROM bq_tickets WHERE state = 'parked' AND requeue_id = o.id)";
    Ok((tx.one(sql!("SELECT min(operation_id) FROM bq_bulk_parts")).await?, tx.all(sql!(paced, tx.now())).await?))
}

/// When [`tend`] next has something to do.
pub(in crate::engine) async fn next_turn(tx: &mut Tx) -> store::Result<Option<Time>> {
    let paced = "SELECT free_at_micros / 1000, coalesce(not_before, 0) FROM bq_bulk_operations o WHERE rate IS NOT NULL
                 AND EXISTS (SELECT 1 FROM bq_tickets WHERE state = 'parked' AND requeue_id = o.id)";
    let unfinished = pending(tx).await?.0.map(|_| tx.now());
    let paced: Vec<(Time, Time)> = tx.all(sql!(paced)).await?;
    Ok(paced.into_iter().map(|(free_at, not_before)| free_at.max(not_before)).chain(unfinished).min())
}

/// Whether records wait for a node to let them go.
pub async fn has_work(tx: &mut Tx) -> store::Result<bool> {
    let (unfinished, paced) = pending(tx).await?;
    Ok(unfinished.is_some() || !paced.is_empty() || !awaited_and_resolved(tx).await?.is_empty())
}

/// Finishes the orders whose operators were cut off, and releases paced requeues.
pub(in crate::engine) async fn tend(db: Db) -> Result<TaskState> {
    let (unfinished, paced) = pending(&mut db.read().await?).await?;
    if let Some(id) = unfinished {
        carry_on(&db, id).await?;
    }
    for (id, _) in paced.iter().filter(|(_, free_at)| *free_at <= db.now()) {
        release_some(&db, *id).await?;
    }
    Ok(TaskState::asleep_unless(unfinished.is_some() || !paced.is_empty()))
}

async fn release_some(db: &Db, id: RequeueId) -> Result<()> {
    let mut tx = EngineTx::begin(db).await?;
    tx.lock(&format!("order {id}"), Lock::Exclusive).await?;
    let (rate, mut pace): (f64, Pace) =
        tx.one(sql!("SELECT rate, free_at_micros FROM bq_bulk_operations WHERE id = $1", id)).await?;
    let now = tx.now();
    let Ok(allowed) = pace.allowance(rate, now) else { return Ok(()) };
    let select = Ticket::matching("state = 'parked' AND requeue_id = $1 ORDER BY rank, id LIMIT $2");
    pace.spend(tx.release(sql!(select, id, allowed.min(BATCH * 10))).await?, rate, now);
    tx.execute(sql!("UPDATE bq_bulk_operations SET free_at_micros = $2 WHERE id = $1", id, pace.free_at_micros))
        .await?;
    Ok(tx.commit().await?)
}
