//! Mending a record's payload before a retry. The first payload is kept.

use std::collections::BTreeSet;

use anyhow::{Context, Result, anyhow, ensure};
use serde_json::Value;

use super::action::{Action, Deed, Proposal};
use crate::{
    engine::{MOST_PAYLOAD_BYTES, Ticket, Txn, orders::Action as Ordered, records},
    model::{Done, RecordId, RecordKind, Seen, mask_json, storable, unmask_unchanged},
    service::Service,
    store::Tx,
};

pub struct Edit {
    pub record: RecordId,
    /// JSON, as it was typed.
    pub payload: String,
}

impl Edit {
    /// The payload as it is, and as it is to be.
    async fn payloads(&self, service: &Service, tx: &mut Tx) -> Result<(Ticket, Value, String)> {
        let id = self.record;
        let found = records::with_payloads(tx, [id]).await?.pop().filter(|(ticket, _)| ticket.kind != RecordKind::Step);
        let (ticket, old) = found.with_context(|| format!("there is no record {id}"))?;
        ensure!(ticket.kind != RecordKind::Visa, "record {id} is an item of Visa's, which cannot be edited");
        let status = ticket.status();
        ensure!(
            Ordered::Retry.applies(&ticket),
            "record {id} is {status}; only one that has failed or is held can be edited"
        );
        ensure!(
            self.payload.len() <= MOST_PAYLOAD_BYTES,
            "the payload is over the limit of {} MiB",
            MOST_PAYLOAD_BYTES >> 20
        );
        let mut new =
            serde_json::from_str(&self.payload).map_err(|error| anyhow!("the payload is not JSON: {error}"))?;
        let old = serde_json::from_str(&old)?;
        unmask_unchanged(&mut new, &old);
        if service.config.queue(&ticket.queue).mask {
            mask_json(&mut new);
        }
        Ok((ticket, old, new.to_string()))
    }
}

/// Only names, since the audit log outlives the payloads.
fn changes(old: &Value, new: &Value) -> String {
    let (Some(before), Some(after)) = (old.as_object(), new.as_object()) else { return "the whole payload".into() };
    let names =
        BTreeSet::from_iter(before.keys().chain(after.keys()).filter(|name| before.get(*name) != after.get(*name)));
    if names.is_empty() { "nothing".into() } else { storable(&Vec::from_iter(names.into_iter().cloned()).join(", ")) }
}

impl Action for Edit {
    type Output = Done;

    async fn plan(&self, service: &Service) -> Result<Proposal> {
        let (ticket, old, new) = self.payloads(service, &mut service.db.read().await?).await?;
        let details = [
            format!("It changes {}.", changes(&old, &serde_json::from_str(&new)?)),
            "The original is kept, and the record still needs a retry.".into(),
        ];
        let records = vec![Seen(ticket.id, ticket.state, ticket.attempts)];
        Ok(Proposal { records, ..Proposal::new(format!("Edit the payload of record {}", self.record), details) })
    }

    async fn perform(&self, service: &Service, deed: &Deed<'_>) -> Result<Done> {
        let (id, mut tx) = (self.record, Txn::begin(&service.db).await?);
        tx.lock_tickets(Ticket::by_ids([id])).await?;
        let (ticket, old, new) = self.payloads(service, &mut tx).await?;
        ensure!(
            deed.proposal.records.iter().all(|seen| ticket.is_as(*seen)),
            "record {id} has changed since this was shown"
        );
        records::edit(&mut tx, id, &new).await?;
        let message =
            format!("Changed {} of record {id}; it still needs a retry", changes(&old, &serde_json::from_str(&new)?));
        deed.commit(tx, "record edit", &id.to_string(), &message).await?;
        Ok(Done { changed: Some(1), ..Done::saying(message) })
    }
}
