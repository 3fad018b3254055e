//! Finding the work that has been due for longest, whatever holds it up. It reads only the fronts of indexes.

use std::collections::HashMap;

use super::locate;
use crate::{
    engine::{Ticket, counters::tallies::Tally},
    model::{CaseId, RecordId, State, Time},
    store::{self, Tx, rows, sql},
};

/// Claims go by id, so a lane's trouble shows at its front. More than one is read, since a retry keeps its low id.
const FRONT: usize = 16;
const MAX_OVERDUE: usize = 200;

pub struct DueRecord {
    pub ticket: Ticket,
    pub case: Option<CaseId>,
    created_at: Time,
}

impl DueRecord {
    /// Since when it could have run. Being handed back or put off, uncharged, does not make it younger.
    pub fn since(&self) -> Time {
        let is_put_off = self.ticket.cause.is_some() && self.ticket.tries == 0;
        self.created_at.max(self.ticket.run_at.filter(|_| !is_put_off).unwrap_or_default())
    }
}

/// Leaves out what waits for a time, a case or a person, and the steps of cases that are resolved.
pub async fn fronts(tx: &mut Tx, tallies: &[Tally]) -> store::Result<Vec<DueRecord>> {
    let now = tx.now();
    let groups = locate::groups(tallies, |tally| tally.state.is_active() || tally.state == State::Parked);
    let mut tickets = locate::first(tx, &groups, FRONT).await?;
    if groups.keys().any(|(.., state)| *state == State::Delayed) {
        let overdue = Ticket::matching("state = 'delayed' AND run_at <= $1 ORDER BY run_at LIMIT $2");
        tickets.extend(tx.all(sql!(overdue, now, MAX_OVERDUE)).await?);
    }
    let select = sql!(
        "SELECT r.id, r.case_id, r.created_at FROM @rows CROSS JOIN bq_records r
         WHERE r.id = v.id AND (v.kind <> 'step' OR (SELECT resolved_at FROM bq_cases WHERE id = r.case_id) IS NULL)"
    );
    let found = tx.all::<(RecordId, (_, _))>(select.with(rows!(&tickets, |t| { id: t.id, kind: t.kind }))).await?;
    let found = HashMap::<_, _>::from_iter(found);
    let record =
        |ticket: Ticket| found.get(&ticket.id).map(|&(case, created_at)| DueRecord { ticket, case, created_at });
    let mut due = Vec::from_iter(tickets.into_iter().filter_map(record));
    due.retain(|due| match due.ticket.state {
        State::Delayed => due.since() <= now,
        State::Parked => due.ticket.after_case.is_none() && due.ticket.requeue.is_none(),
        _ => true,
    });
    Ok(due)
}
