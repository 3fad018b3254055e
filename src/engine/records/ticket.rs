//! Where a record stands.

use std::sync::Arc;

use crate::{
    model::{
        CASE_ENDED, CaseId, Cause, Priority, QueueName, RecordId, RecordKind, RequeueId, Seen, State, Status, Time,
    },
    store::{self, DbRow, Dialect, FromRow, Sql, Tx, rows, sql},
};

#[derive(Clone, Debug)]
pub struct Ticket {
    pub id: RecordId,
    pub kind: RecordKind,
    pub queue: QueueName,
    pub lane: i64,
    pub key: Option<String>,
    /// Its order within its key, where that is not its id.
    pub rank: Option<i64>,
    /// Its own, or that of a more urgent record which waits behind it.
    pub priority: Priority,
    /// Set `Blocked` to let it wait its turn: saving makes it `Ready` or `Delayed` if its turn has come.
    pub state: State,
    pub run_at: Option<Time>,
    pub attempts: i64,
    /// The attempts since the last requeue.
    pub tries: u32,
    pub crashes: u32,
    /// How often an operator has edited its payload.
    pub edits: i64,
    /// About how much memory it takes while it is worked on.
    pub weight: usize,
    pub claim: Option<i64>,
    /// Once it has failed for good, it keeps its place in its key's line.
    pub(in crate::engine) holds_key: bool,
    /// The note of a cancel that was asked for while it ran.
    pub cancel: Option<String>,
    pub cause: Option<Cause>,
    pub error: Option<String>,
    pub note: Option<String>,
    pub after_case: Option<CaseId>,
    pub requeue: Option<RequeueId>,
    pub deadline: Option<Time>,
    pub updated_at: Time,
    /// What its handler has just given, on its way to the database. It is never read back into a ticket.
    pub result: Option<Arc<Given>>,
    /// As the database has it; `None` until it is inserted.
    pub(in crate::engine) stored: Option<StoredTicket>,
}

crate::model::proved_once!(Ticket: Send + Sync {
    id, kind, queue, lane, key, rank, priority, state, run_at, attempts, tries, crashes, edits, weight, claim, holds_key, cancel,
    cause, error, note, after_case, requeue, deadline, updated_at, result, stored,
});

/// A handler's result.
#[derive(Debug)]
pub struct Given {
    /// As JSON, unless it is too long for any payload.
    pub whole: Option<String>,
    /// The JSON that is kept with the record.
    pub kept: String,
}

#[derive(Clone, Debug)]
pub(in crate::engine) struct StoredTicket {
    pub state: State,
    pub cause: Option<Cause>,
    pub claim: Option<i64>,
}

impl Ticket {
    /// How the note of such a record starts.
    pub const CALLED_OFF: &str = "cancelled by operator ";

    /// The columns that a ticket is read from, where `bq_tickets` is named `t`.
    pub const COLUMNS: &str = "t.id, t.kind, t.queue, t.lane, t.key, t.rank, t.state, t.run_at, t.attempts, t.tries, \
        t.crashes, t.claim, t.cause, t.error, t.note, t.after_case, t.requeue_id, t.deadline, t.updated_at, t.edits, \
        t.place, t.cancel, t.weight, t.nice";

    /// The statement for the tickets `t` that meet this condition, which may end in an order and a limit.
    pub(in crate::engine) fn matching(condition: &str) -> String {
        format!("SELECT {} FROM bq_tickets t WHERE {condition}", Self::COLUMNS)
    }

    /// The statement for the tickets that a search finds for each of `@rows`. That starts `FROM bq_tickets l`.
    pub(in crate::engine) fn for_each_row(search: &str, dialect: Dialect) -> String {
        let tickets = match dialect {
            Dialect::Sqlite => format!("bq_tickets t WHERE t.id IN (SELECT l.id {search})"),
            Dialect::Postgres => format!("LATERAL (SELECT l.* {search}) AS t"),
        };
        format!("SELECT {} FROM @rows CROSS JOIN {tickets}", Self::COLUMNS)
    }

    pub fn by_ids(ids: impl IntoIterator<Item = RecordId>) -> Sql {
        let select = format!("SELECT {} FROM @rows CROSS JOIN bq_tickets t WHERE t.id = v.id", Self::COLUMNS);
        sql!(select).with(rows!(ids, |id| { id: id }))
    }

    /// The oldest `limit` tickets of a lane in one state.
    pub async fn oldest(
        tx: &mut Tx,
        queue: &QueueName,
        lane: i64,
        state: State,
        limit: usize,
    ) -> store::Result<Vec<Ticket>> {
        // SQLite compiles a statement anew at each use if a bare parameter is its state or its limit.
        let condition = "t.queue = $1 AND t.state = (SELECT $2) AND t.lane = $3 ORDER BY t.id + 0 LIMIT $4 + 0";
        tx.all(sql!(Self::matching(condition), queue, state, lane, limit)).await
    }

    pub fn seen(&self) -> Seen {
        Seen(self.id, self.state, self.attempts, self.edits)
    }

    pub fn is_as(&self, shown: Seen) -> bool {
        self.seen().is_as(shown)
    }

    /// It waits, and not for its workload to unpark it, which nothing may let it past.
    pub fn waits_freely(&self) -> bool {
        let is_kept_back = self.state == State::Parked && self.after_case.is_none() && self.requeue.is_none();
        self.state.is_waiting() && !is_kept_back
    }

    /// An operator has cancelled it, and not its case.
    pub fn is_called_off(&self) -> bool {
        self.note.as_ref().is_some_and(|note| note.starts_with(Self::CALLED_OFF))
    }

    /// Ends it as cancelled if that was asked for, unless its attempt has done its work.
    pub(super) fn heed_cancel(&mut self) {
        let may_run_again = self.state.is_waiting() || self.state == State::Failed;
        if let Some(note) = self.cancel.take_if(|_| may_run_again) {
            self.end_as_cancelled(note);
        }
    }

    /// It keeps its time, for a retry.
    pub fn end_as_cancelled(&mut self, note: String) {
        self.state = State::Cancelled;
        self.note = Some(note);
    }

    pub(super) fn forget_failures(&mut self) {
        self.tries = 0;
        self.crashes = 0;
        self.cause = None;
        self.error = None;
    }

    /// Puts it back in its line, with all of its attempts before it.
    pub fn start_again(&mut self, now: Time) {
        self.forget_failures();
        self.state = State::Blocked;
        self.run_at = Some(now);
        self.note = None;
    }

    /// It has failed for good, and its key's later records wait for it.
    pub fn holds_its_key(&self) -> bool {
        self.holds_key && matches!(self.state, State::Failed | State::Shelved) && self.line().is_some()
    }

    /// Its handler has had it, whether or not that was charged as an attempt.
    pub fn has_been_tried(&self) -> bool {
        self.attempts > 0 || self.crashes > 0 || self.cause.is_some()
    }

    /// For one that did not complete: its last attempt was cut off, or only its answer was refused.
    pub fn may_have_worked(&self) -> bool {
        let is_timeout = |cause: &Cause| ["timeout", "command-timeout", "http-timeout"].contains(&cause.as_str());
        self.crashes > 0 || self.cause.as_ref().is_some_and(|cause| is_timeout(cause) || cause.is_of_the_answer())
    }

    pub fn has_cause(&self, cause: &str) -> bool {
        self.cause.as_ref().is_some_and(|own| own.as_str() == cause)
    }

    /// Why a retry could do harm. It completes "a record".
    pub fn doubt(&self) -> Option<&'static str> {
        let cause = self.cause.as_ref()?;
        match cause.as_str() {
            _ if cause.is_of_the_answer() => Some("whose work may be done"),
            CASE_ENDED => Some("whose case has ended, and which would go to the next case of its key"),
            _ => None,
        }
    }

    pub fn status(&self) -> Status {
        self.state.status(self.kind, self.cause.is_some())
    }

    pub fn order(&self) -> i64 {
        self.rank.unwrap_or(self.id.0)
    }

    /// Where it stands among the ready records of its lane.
    pub(in crate::engine) fn turn(&self) -> (i64, i64) {
        (-self.priority.0, self.id.0)
    }

    /// The key in whose line it stands. A lane's keys are distinct, so only lane 0 has lines.
    pub(in crate::engine) fn line(&self) -> Option<&str> {
        self.key.as_deref().filter(|_| self.lane == 0)
    }

    pub(in crate::engine) fn place(&self) -> Option<i64> {
        self.line()
            .filter(|_| self.state.is_unfinished() || self.holds_its_key())
            .map(|_| if self.state.is_active() { -1 } else { self.order() })
    }
}

impl FromRow for Ticket {
    fn from_row(row: &mut DbRow) -> store::Result<Self> {
        let (id, kind, queue, lane, key, rank) = FromRow::from_row(row)?;
        let (state, run_at, attempts, tries, crashes, claim) = FromRow::from_row(row)?;
        let cause: Option<Cause> = row.take()?;
        let (error, note, after_case, requeue, deadline, updated_at) = FromRow::from_row(row)?;
        let (edits, place, cancel, weight, nice): (_, Option<i64>, _, i64, i64) = FromRow::from_row(row)?;
        let stored = Some(StoredTicket { state, cause: cause.clone(), claim });
        Ok(Self {
            id,
            kind,
            queue,
            lane,
            key,
            rank,
            priority: Priority(-nice),
            state,
            run_at,
            attempts,
            tries,
            crashes,
            edits,
            weight: weight as usize,
            claim,
            holds_key: place.is_some() && matches!(state, State::Failed | State::Shelved),
            cancel,
            cause,
            error,
            note,
            after_case,
            requeue,
            deadline,
            updated_at,
            result: None,
            stored,
        })
    }
}
