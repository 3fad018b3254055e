//! Mending a record's payload before a retry. The first payload is kept.

use std::collections::BTreeSet;

use anyhow::{Context, Result, anyhow, ensure};
use serde_json::Value;

use super::action::{Action, Deed, Proposal};
use crate::{
    engine::{RecordEdit, Ticket, Txn, orders::Action as Ordered, records},
    model::{Done, JsonSize, RecordId, RecordKind, mask_json, parsed_or_text, storable, unmask},
    service::Service,
    store::Tx,
};

pub struct Edit {
    pub record: RecordId,
    /// JSON, as it was typed.
    pub payload: String,
}

impl Edit {
    async fn work_out(&self, service: &Service, tx: &mut Tx) -> Result<RecordEdit> {
        let id = self.record;
        let found = records::with_payloads(tx, [id]).await?.pop().filter(|(ticket, _)| ticket.kind != RecordKind::Step);
        let (ticket, old) = found.with_context(|| format!("there is no record {id}"))?;
        ensure!(ticket.kind != RecordKind::Visa, "record {id} is an item of Visa's, which cannot be edited");
        let status = ticket.status();
        ensure!(
            Ordered::Retry.applies(&ticket),
            "record {id} is {status}; only one that has failed or is held can be edited"
        );
        JsonSize::of(&self.payload).check().context("the payload is refused")?;
        let mut new =
            serde_json::from_str(&self.payload).map_err(|error| anyhow!("the payload is not JSON: {error}"))?;
        let old = parsed_or_text(&old);
        unmask(&mut new, &old)?;
        if service.config.queue(&ticket.queue).mask {
            mask_json(&mut new);
        }
        let case = records::by_ids(tx, &[id]).await?.pop().and_then(|record| record.case);
        Ok(RecordEdit { ticket, case, old, new })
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
        let mut tx = service.db.read().await?;
        let edit = self.work_out(service, &mut tx).await?;
        let mut warnings = Vec::new();
        for case_type in &service.case_types.0 {
            warnings.extend(case_type.describe_edit(&mut tx, &edit).await?);
        }
        let details = [
            format!("It changes {}.", changes(&edit.old, &edit.new)),
            "The original is kept, and the record still needs a retry.".into(),
        ];
        let title = format!("Edit the payload of record {}", self.record);
        Ok(Proposal { records: vec![edit.ticket.seen()], warnings, ..Proposal::new(title, details) })
    }

    async fn perform(&self, service: &Service, deed: &Deed<'_>) -> Result<Done> {
        let (id, mut tx) = (self.record, Txn::begin(&service.db).await?);
        let edit = self.work_out(service, &mut tx).await?;
        for case_type in &service.case_types.0 {
            case_type.apply_edit(&mut tx, &edit, deed.by).await?;
        }
        let locked = tx.lock_tickets(Ticket::by_ids([id])).await?.pop();
        let is_as_shown = |ticket: Ticket| deed.proposal.records.iter().all(|seen| ticket.is_as(*seen));
        ensure!(locked.is_some_and(is_as_shown), "record {id} has changed since this was shown");
        records::edit(&mut tx, id, &edit.new.to_string()).await?;
        let message = format!("Changed {} of record {id}; it still needs a retry", changes(&edit.old, &edit.new));
        deed.commit(tx, "record edit", &id.to_string(), &message).await?;
        Ok(Done { changed: Some(1), ..Done::saying(message) })
    }
}
