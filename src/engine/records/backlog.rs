//! Finding the work that has been due for longest, whatever holds it up. It reads only the fronts of indexes.

use std::collections::BTreeSet;

use crate::{
    engine::{Ticket, counters::tallies::Tally},
    model::{CaseId, State, Time},
    store::{self, Tx, from_row, sql},
};

/// Claims go by id, so a lane's trouble shows at its front. More than one is read, since a retry keeps its low id.
const FRONT: usize = 16;
const MAX_OVERDUE: usize = 200;

pub struct DueRecord {
    pub ticket: Ticket,
    pub case: Option<CaseId>,
    created_at: Time,
}

from_row!(DueRecord { ticket, case, created_at });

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
    let mut due = Vec::<DueRecord>::new();
    let select = |tickets: &str| {
        format!(
            "SELECT {}, r.case_id, r.created_at FROM (SELECT * FROM bq_tickets t WHERE {tickets}) AS t CROSS JOIN bq_records r
             WHERE r.id = t.id AND (t.kind <> 'step' OR (SELECT resolved_at FROM bq_cases WHERE id = r.case_id) IS NULL)",
            Ticket::COLUMNS
        )
    };
    let groups =
        tallies.iter().filter(|tally| tally.present > 0 && (tally.state.is_active() || tally.state == State::Parked));
    let groups: BTreeSet<_> = groups.map(|tally| (&tally.queue, tally.state, tally.lane)).collect();
    for (queue, state, lane) in &groups {
        let front = select(&format!("{} LIMIT $4 + 0", Ticket::OLDEST_FIRST));
        due.extend(tx.all(sql!(front, queue, state, lane, FRONT)).await?);
    }
    if groups.iter().any(|group| group.1 == State::Delayed) {
        let overdue = select("state = 'delayed' AND run_at <= $1 ORDER BY run_at LIMIT $2");
        due.extend(tx.all(sql!(overdue, now, MAX_OVERDUE)).await?);
    }
    due.retain(|due| match due.ticket.state {
        State::Delayed => due.since() <= now,
        State::Parked => due.ticket.after_case.is_none() && due.ticket.requeue.is_none(),
        _ => true,
    });
    Ok(due)
}
