//! Deleting the receipts of work that can never run again.

use std::collections::HashMap;

use super::{
    id::ReceiptOwner,
    tables::{RECEIPTS, RESULTS},
};
use crate::{
    engine::{BATCH, cases::AnyCase, records},
    model::{CaseStatus, RecordId, State},
    store::{Db, Result, rows, sql},
};

const PAGE: usize = BATCH * 10;

pub(super) struct Sweep<'a> {
    pub own: &'a Db,
    pub other: &'a Db,
    /// Some of what it has left is being worked on, so it is worth another look soon.
    pub has_met_work: bool,
}

impl Sweep<'_> {
    pub async fn run(&mut self, installation: &str) -> Result<()> {
        let mut source = String::new();
        loop {
            let next = sql!("SELECT source FROM batchq_receipts WHERE source > $1 ORDER BY source LIMIT 1", source);
            let Some(next) = self.other.read().await?.optional(next).await? else { return Ok(()) };
            source = next;
            let Some(owner) = source.strip_prefix(installation).and_then(ReceiptOwner::of) else { continue };
            if !self.is_open_case(owner).await? {
                self.sweep_source(&source, owner).await?;
            }
        }
    }

    /// One that has failed can be retried until it is pruned.
    async fn is_open_case(&mut self, owner: ReceiptOwner) -> Result<bool> {
        let ReceiptOwner::Case(id) = owner else { return Ok(false) };
        let status = AnyCase::peek(&mut self.own.read().await?, id).await?.map(|case| case.status);
        self.has_met_work |= status == Some(CaseStatus::Active);
        Ok(!matches!(status, None | Some(CaseStatus::Completed | CaseStatus::Cancelled)))
    }

    async fn sweep_source(&mut self, source: &str, owner: ReceiptOwner) -> Result<()> {
        let mut after = RecordId(-1);
        loop {
            let page = "SELECT record FROM batchq_receipts WHERE source = $1 AND record > $2 ORDER BY record LIMIT $3";
            let page: Vec<RecordId> = self.other.read().await?.all(sql!(page, source, after, PAGE)).await?;
            let spent = self.spent(&page, owner).await?;
            if !spent.is_empty() {
                self.delete(source, &spent).await?;
            }
            match page.last() {
                Some(last) if page.len() == PAGE => after = *last,
                _ => return Ok(()),
            }
        }
    }

    /// A record that has failed, or is held, dismissed or cancelled, can be retried, so its receipt stays.
    async fn spent(&mut self, page: &[RecordId], owner: ReceiptOwner) -> Result<Vec<RecordId>> {
        if matches!(owner, ReceiptOwner::Case(_)) {
            return Ok(page.to_vec());
        }
        let states: HashMap<_, _> = records::states(&mut self.own.read().await?, page).await?.into_iter().collect();
        self.has_met_work |= states.values().any(|state| *state == State::Running);
        let is_spent = |id: &RecordId| match states.get(id) {
            None | Some(State::Completed | State::Skipped) => true,
            Some(State::Investigate) => owner == ReceiptOwner::Statement,
            Some(_) => false,
        };
        Ok(page.iter().copied().filter(is_spent).collect())
    }

    async fn delete(&self, source: &str, spent: &[RecordId]) -> Result<()> {
        let mut tx = self.other.write().await?;
        for table in [RECEIPTS, RESULTS] {
            if table.exists(&mut tx).await? {
                let delete =
                    format!("DELETE FROM {} WHERE source = $1 AND record IN (SELECT id FROM @rows)", table.name);
                tx.execute(sql!(delete, source).with(rows!(spent, |id| { id: id }))).await?;
            }
        }
        tx.commit().await
    }
}
