//! Deleting the receipts of work that can never run again.

use std::{collections::HashMap, sync::atomic::Ordering::SeqCst};

use super::{
    Receipts,
    id::ReceiptOwner,
    tables::{RECEIPTS, RESULTS},
};
use crate::{
    engine::{BATCH, cases::AnyCase, records},
    model::{CaseStatus, RecordId, State},
    store::{Result, rows, sql},
};

const PAGE: usize = BATCH * 10;

impl Receipts {
    /// Only where this node has lately written, so an idle node leaves users' databases alone.
    pub async fn sweep(&self) -> anyhow::Result<()> {
        let Some(installation) = self.installation.get().filter(|_| self.to_sweep.swap(false, SeqCst)) else {
            return Ok(());
        };
        let swept = self.sweep_sources(installation).await;
        self.sweep_again_if(swept.is_err());
        match swept {
            Err(error) if !error.is_conflict() => anyhow::bail!("{}: {error}", self.place),
            _ => Ok(()),
        }
    }

    /// What a sweep has left may be worth another look soon, as when it is still being worked on.
    fn sweep_again_if(&self, is_due: bool) {
        self.to_sweep.fetch_or(is_due, SeqCst);
    }

    async fn sweep_sources(&self, installation: &str) -> Result<()> {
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
    async fn is_open_case(&self, owner: ReceiptOwner) -> Result<bool> {
        let ReceiptOwner::Case(id) = owner else { return Ok(false) };
        let status = AnyCase::peek(&mut self.own.read().await?, id).await?.map(|case| case.status);
        self.sweep_again_if(status == Some(CaseStatus::Active));
        Ok(!matches!(status, None | Some(CaseStatus::Completed | CaseStatus::Cancelled)))
    }

    async fn sweep_source(&self, source: &str, owner: ReceiptOwner) -> Result<()> {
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
    async fn spent(&self, page: &[RecordId], owner: ReceiptOwner) -> Result<Vec<RecordId>> {
        if matches!(owner, ReceiptOwner::Case(_)) {
            return Ok(page.to_vec());
        }
        let states: HashMap<_, _> = records::states(&mut self.own.read().await?, page).await?.into_iter().collect();
        self.sweep_again_if(states.values().any(|state| *state == State::Running));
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
