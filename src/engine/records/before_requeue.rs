//! The time and the note that a requeue overwrites. They are kept, since a record may leave its requeue untried.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use crate::{
    engine::Ticket,
    model::{RecordId, Time},
    store::{Json, Result, Tx, rows, sql},
};

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct BeforeRequeue {
    /// The time that the record itself waits for, as from `queue add --at`.
    pub own_time: Option<Time>,
    pub note: Option<String>,
    /// The start of the requeue, which is not the record's own time.
    start: Option<Time>,
}

impl BeforeRequeue {
    pub async fn read(tx: &mut Tx, tickets: &[Ticket]) -> Result<HashMap<RecordId, Self>> {
        let select = "SELECT t.id, t.before_requeue FROM @rows CROSS JOIN bq_tickets t
                      WHERE t.id = v.id AND t.before_requeue IS NOT NULL";
        let found = tx.all(sql!(select).with(rows!(tickets, |ticket| { id: ticket.id }))).await?;
        Ok(found.into_iter().map(|(id, Json(before))| (id, before)).collect())
    }

    /// For tickets that are about to be requeued. Leaves each with its own time, if that is still to come.
    pub async fn keep(tx: &mut Tx, tickets: &mut [Ticket], start: Option<Time>) -> Result<()> {
        let mut stored = Self::read(tx, tickets).await?;
        let mut changes = Vec::new();
        for ticket in tickets {
            let earlier = stored.remove(&ticket.id).unwrap_or_default();
            if earlier.start.is_some() && ticket.run_at == earlier.start {
                ticket.run_at = earlier.own_time;
            }
            // After a failure the time is a retry delay, which a requeue ends.
            ticket.run_at.take_if(|time| ticket.cause.is_some() || *time <= tx.now());
            let before = Self { own_time: ticket.run_at, note: ticket.note.clone(), start };
            if before != earlier {
                changes.push((ticket.id, (before != Self::default()).then_some(Json(before))));
            }
        }
        let changes = rows!(changes, |(id, before)| { id: id, before_requeue: before });
        tx.execute(changes.update("bq_tickets", 1)).await.map(drop)
    }
}
