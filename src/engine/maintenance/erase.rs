//! Deleting one customer's finished records and cases before their time. It spares what pruning would spare.

use std::collections::BTreeSet;

use anyhow::Result;

use super::prune;
use crate::{
    engine::{EngineTx, Ticket, cases::places},
    model::{Author, CaseId, CaseStatus, Left, RecordId, RecordKind, SearchValue, Seen, Subject, Time},
    store::{self, FromCell, ToCell, Tx, rows, sql},
};

/// For a check of the books: the records that were erased, each with its batch.
pub const ERASED_RECORDS: &str = "(SELECT id, page_id FROM bq_erased)";
/// Only a parent that can go on has a use for its subcases.
const IS_KEEPING: &str = "(p.resolved_at IS NULL OR p.status || '' = 'Resolved-Failed')";

/// What belongs to a customer.
#[derive(Clone, Default)]
pub struct Belongings {
    pub records: BTreeSet<RecordId>,
    pub cases: BTreeSet<CaseId>,
}

#[derive(Default)]
pub struct Erased {
    pub records: Vec<Seen>,
    pub cases: Vec<CaseId>,
    pub left: Vec<Left>,
}

/// Gives each record that may have the value, with its payload. It reads them all.
pub async fn each_payload(
    tx: &mut Tx,
    value: &SearchValue,
    take: impl FnMut((RecordId, String)) + Send,
) -> store::Result<()> {
    let mut select = sql!("SELECT id, payload FROM bq_records WHERE true");
    select.and_contains(&["payload"], value.fragment());
    tx.for_each(select, take).await
}

impl Belongings {
    /// Adds the cases with this key, and all of their subcases.
    pub async fn add_cases(&mut self, tx: &mut Tx, value: &SearchValue) -> store::Result<()> {
        let keyed = sql!("SELECT c.id FROM @rows CROSS JOIN bq_cases c WHERE c.key = v.key");
        self.cases.extend(tx.all::<CaseId>(keyed.with(rows!(value.keys(), |key| { key: key }))).await?);
        add_descendants(tx, &mut self.cases, "SELECT c.id FROM @rows CROSS JOIN bq_cases c WHERE c.parent = v.id").await
    }

    /// Adds the records with this key, those of its cases, and all that have followed from any.
    pub async fn add_records(&mut self, tx: &mut Tx, value: &SearchValue) -> store::Result<()> {
        let keyed = sql!("SELECT r.id FROM @rows CROSS JOIN bq_records r WHERE r.key = v.key");
        self.records.extend(tx.all::<RecordId>(keyed.with(rows!(value.keys(), |key| { key: key }))).await?);
        let of_cases = sql!("SELECT r.id FROM @rows CROSS JOIN bq_records r WHERE r.case_id = v.id");
        self.records.extend(tx.all::<RecordId>(of_cases.with(rows!(&self.cases, |id| { id: id }))).await?);
        let followers = "SELECT r.id FROM @rows CROSS JOIN bq_records r WHERE r.came_from = v.id";
        add_descendants(tx, &mut self.records, followers).await
    }

    /// Deletes those that were finished at this time and that nothing needs. What goes may free more.
    pub async fn erase(mut self, tx: &mut EngineTx, finished_by: Time) -> Result<Erased> {
        places::lock(tx).await?;
        let mut tickets = tx.lock_tickets(Ticket::by_ids(self.records)).await?;
        let mut erased = Erased::default();
        loop {
            let unneeded = unneeded_records(tx, &tickets, finished_by).await?;
            let records = Vec::from_iter(tickets.extract_if(.., |ticket| unneeded.contains(&ticket.id)));
            let note = "INSERT INTO bq_erased (id, page_id) SELECT r.id, r.page_id FROM @rows CROSS JOIN bq_records r WHERE r.id = v.id";
            tx.execute(sql!(note).with(rows!(&records, |ticket| { id: ticket.id }))).await?;
            tx.delete(&records).await?;
            let cases = delete_cases(tx, &self.cases, finished_by).await?;
            if records.is_empty() && cases.is_empty() {
                break;
            }
            self.cases = &self.cases - &BTreeSet::from_iter(cases.iter().copied());
            erased.records.extend(records.iter().map(Ticket::seen));
            erased.cases.extend(cases);
        }
        tx.execute(prune::early_records_that_are_gone()).await?;
        let select = sql!("SELECT c.id, c.status FROM @rows CROSS JOIN bq_cases c WHERE c.id = v.id");
        for (id, status) in tx.all::<(CaseId, CaseStatus)>(select.with(rows!(&self.cases, |id| { id: id }))).await? {
            let finished = status.is_resolved();
            erased.left.push(Left { subject: Subject::Case(id), status: status.to_string(), finished });
        }
        for ticket in tickets.iter().filter(|ticket| ticket.kind != RecordKind::Step) {
            let finished = prune::PRUNED.contains(&ticket.state);
            let status = ticket.status().to_string();
            erased.left.push(Left { subject: Subject::Record(ticket.id), status, finished });
        }
        erased.left.sort_by_key(|left| left.subject);
        Ok(erased)
    }
}

async fn add_descendants<Id>(tx: &mut Tx, all: &mut BTreeSet<Id>, children: &'static str) -> store::Result<()>
where
    Id: Copy + Ord + FromCell + ToCell + Sync,
{
    let mut parents = Vec::from_iter(all.iter().copied());
    while !parents.is_empty() {
        parents = tx.all(sql!(children).with(rows!(&parents, |id| { id: id }))).await?;
        parents.retain(|id| all.insert(*id));
    }
    Ok(())
}

async fn unneeded_records(tx: &mut Tx, tickets: &[Ticket], finished_by: Time) -> store::Result<BTreeSet<RecordId>> {
    let finished =
        tickets.iter().filter(|ticket| prune::PRUNED.contains(&ticket.state) && ticket.updated_at < finished_by);
    let select = format!(
        "SELECT t.id FROM @rows CROSS JOIN bq_tickets t CROSS JOIN bq_records r WHERE t.id = v.id AND r.id = v.id AND {}",
        prune::is_unneeded_record("$1", IS_KEEPING)
    );
    let select = sql!(select, finished_by).with(rows!(finished, |ticket| { id: ticket.id }));
    Ok(tx.all(select).await?.into_iter().collect())
}

async fn delete_cases(tx: &mut Tx, cases: &BTreeSet<CaseId>, finished_by: Time) -> store::Result<Vec<CaseId>> {
    let delete = format!(
        "DELETE FROM bq_cases WHERE resolved_at + 0 < $1 AND position IN (SELECT c.position FROM @rows CROSS JOIN bq_cases c
         WHERE c.id = v.id AND coalesce(c.concern, '') = '' AND {}) RETURNING id",
        prune::is_unneeded_case(IS_KEEPING)
    );
    tx.all(sql!(delete, finished_by).with(rows!(cases, |id| { id: id }))).await
}

/// Takes the value out of the words of bulk operations, stops and tunings, and gives how many had it.
pub async fn redact_reasons(tx: &mut Tx, value: &SearchValue) -> store::Result<usize> {
    let bulk = [("what", Author::Batchq), ("note", Author::Person)];
    let mut lines = tx.redact("bq_bulk_operations", "true", &bulk, value).await?;
    for table in ["bq_stops", "bq_tunings"] {
        let reasons: Vec<String> = tx.all(sql!(format!("SELECT reason FROM {table} WHERE reason IS NOT NULL"))).await?;
        for (old, new) in reasons.iter().filter_map(|reason| Some((reason, value.redact(reason, Author::Person)?))) {
            lines += tx.execute(sql!(format!("UPDATE {table} SET reason = $2 WHERE reason = $1"), old, new)).await?;
        }
    }
    Ok(lines)
}
