//! Cases of all three kinds.

use anyhow::{Context, Result};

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
        let cases = tx.all(page(filter, paging)).await?;
        self.view_cases(&mut tx, cases, false).await
    }

    pub async fn case(&self, id: CaseId) -> Result<Case> {
        self.case_in(&mut self.db.read().await?, id).await
    }

    pub(super) async fn case_in(&self, tx: &mut Tx, id: CaseId) -> Result<Case> {
        let case = AnyCase::read(tx, id).await?;
        self.view_cases(tx, vec![case], true).await?.pop().context("the case is gone")
    }

    async fn view_cases(&self, tx: &mut Tx, cases: Vec<AnyCase>, full: bool) -> Result<Vec<Case>> {
        let batchq = cases.iter().filter(|case| case.id.kind == CaseKind::Visa).cloned().collect();
        let (mut batchq, mut views) = (visa::case::views(tx, batchq, full).await?.into_iter(), Vec::new());
        for case in cases {
            views.extend(match case.id.kind {
                CaseKind::Visa => batchq.next(),
                CaseKind::Job => Some(jobs::view(tx, &self.config, case).await?),
                CaseKind::Ingest => Some(ingest::view(tx, &self.config, case, full).await?),
            });
        }
        Ok(views)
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
