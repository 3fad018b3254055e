//! The long lists that need more than one statement, and how long each is.

use std::time::Duration;

use anyhow::{Result, bail, ensure};

use super::{Service, approvals, records::shown_key};
use crate::{
    engine::{cases, failures, records, search},
    model::{AuditEntry, AuditFilter, AuditId, Dispute, DisputeFilter, DisputeKey, Listing, Paging, Seen, Touched},
    store::audit,
    visa::disputes,
};

impl Service {
    pub(super) async fn disputes(&self, filter: &DisputeFilter, paging: Paging<DisputeKey>) -> Result<Vec<Dispute>> {
        Ok(self.db.read().await?.all(disputes::page(filter, paging, self.db.dialect())).await?)
    }

    pub(super) async fn audit(&self, filter: &AuditFilter, paging: Paging<AuditId>) -> Result<Vec<AuditEntry>> {
        let bounds = filter.period.bounds(self.db.now(), self.config.timezone)?;
        Ok(self.db.read().await?.all(audit::page(filter, bounds, paging)).await?)
    }

    /// One part of the records behind an entry. It is empty after the last.
    pub(super) async fn touched(&self, entry: AuditId, part: usize) -> Result<Vec<Touched>> {
        let mut tx = self.db.read().await?;
        let seen = audit::records(&mut tx, entry, part).await?.unwrap_or_default();
        ensure!(part > 0 || !seen.is_empty(), "the log lists no records for an entry {entry}");
        let now = records::by_ids(&mut tx, &Vec::from_iter(seen.iter().map(|seen| seen.0))).await?;
        let touched = |Seen(id, was, ..)| {
            let ticket = now.binary_search_by_key(&id, |row| row.ticket.id).ok().map(|at| &now[at].ticket);
            let status = ticket.map(|ticket| ticket.status());
            Touched {
                id,
                was,
                status,
                queue: ticket.map(|ticket| ticket.queue.clone()),
                key: ticket.and_then(shown_key),
            }
        };
        Ok(seen.into_iter().map(touched).collect())
    }

    pub(super) async fn count(&self, listing: &Listing) -> Result<i64> {
        let select = match listing {
            Listing::Work => return self.work_count().await,
            Listing::Records(filter) => return Ok(search::count(&mut self.db.read().await?, filter).await?),
            Listing::Errors(cause) => {
                return Ok(failures::errors(&mut self.db.read().await?, cause).await?.len() as i64);
            }
            Listing::Approvals => approvals::count(),
            Listing::Touched(entry) => audit::count_records(*entry),
            Listing::Cases(filter) => cases::count(filter),
            Listing::Disputes(filter) => disputes::count(filter),
            Listing::Audit(filter) => audit::count(filter, filter.period.bounds(self.db.now(), self.config.timezone)?),
            _ => bail!("the {listing} are counted as they are listed"),
        };
        let mut tx = self.db.read().await?;
        tx.limit_statements(Duration::from_secs(30)).await?;
        Ok(tx.one(select).await?)
    }
}
