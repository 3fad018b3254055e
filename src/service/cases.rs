//! Cases of all three kinds.

use anyhow::Result;

use super::Service;
use crate::{
    engine::cases::{AnyCase, COLUMNS},
    ingest, jobs,
    model::{Case, CaseFilter, CaseId, CaseKind, Paging},
    store::{Sql, Tx, sql},
    visa,
};

impl Service {
    pub(super) async fn cases(&self, filter: &CaseFilter, paging: Paging<CaseId>) -> Result<Vec<Case>> {
        let mut tx = self.db.read().await?;
        let mut cases = Vec::new();
        for case in tx.all(page(filter, paging)).await? {
            cases.push(self.view_case(&mut tx, case, false).await?);
        }
        Ok(cases)
    }

    pub async fn case(&self, id: CaseId) -> Result<Case> {
        let mut tx = self.db.read().await?;
        let case = AnyCase::read(&mut tx, id).await?;
        self.view_case(&mut tx, case, true).await
    }

    pub(super) async fn view_case(&self, tx: &mut Tx, case: AnyCase, full: bool) -> Result<Case> {
        match case.id.kind {
            CaseKind::Visa => visa::case::view(tx, case, full).await,
            CaseKind::Job => jobs::view(tx, &self.config, case).await,
            CaseKind::Ingest => ingest::view(tx, case, full).await,
        }
    }
}

pub(super) fn page(filter: &CaseFilter, paging: Paging<CaseId>) -> Sql {
    let mut select = sql!(format!("SELECT {COLUMNS} FROM bq_cases WHERE true"));
    if let Some(kind) = filter.kind {
        select.push_with(" AND kind = ?", kind);
    }
    if let Some(status) = filter.status {
        select.push_with(" AND status = ?", status);
    }
    if filter.open {
        select.push(" AND resolved_at IS NULL");
    }
    if let Some(text) = &filter.search {
        select.and_contains(&["id", "name", "status", "error"], text);
    }
    let (beyond, direction) = paging.order.in_sql();
    if let Some(after) = paging.after {
        select.push_with(
            &format!(" AND position {beyond} coalesce((SELECT position FROM bq_cases WHERE id = ?), 0)"),
            after,
        );
    }
    select.push_with(&format!(" ORDER BY position {direction} LIMIT ?"), paging.limit);
    select
}
