//! Cases of every type.

use std::collections::BTreeMap;

use anyhow::{Context, Result};

use crate::{
    engine::cases::{self, AnyCase},
    jobs::JobCase,
    model::{Case, CaseFilter, CaseId, CaseStatus, JobParameters, Paging, Subject},
    service::Service,
    store::{Tx, audit},
};

impl Service {
    pub async fn cases(&self, filter: &CaseFilter, paging: Paging<CaseId>) -> Result<Vec<Case>> {
        let mut tx = self.db.read().await?;
        let mut cases: Vec<AnyCase> = tx.all(cases::page(filter, paging)).await?;
        let order = Vec::from_iter(cases.iter().map(|case| case.id));
        let mut views = BTreeMap::new();
        for case_type in &self.case_types.0 {
            let own = cases.extract_if(.., |case| case.id.kind == case_type.kind()).collect();
            views.extend(case_type.views(&mut tx, own, false).await?.into_iter().map(|view| (view.id, view)));
        }
        Ok(order.iter().filter_map(|id| views.remove(id)).collect())
    }

    pub async fn case(&self, id: CaseId) -> Result<Case> {
        let mut tx = self.db.read().await?;
        let case = AnyCase::read(&mut tx, id).await?;
        let case =
            self.case_types.of(id.kind)?.views(&mut tx, vec![case], true).await?.pop().context("the case is gone")?;
        Ok(Case { notes: audit::notes(&mut tx, Subject::Case(id)).await?, ..case })
    }

    /// The status and the parameters of those of these cases that have trackers.
    pub(in crate::service) async fn terms(
        &self,
        tx: &mut Tx,
        cases: Vec<CaseId>,
    ) -> Result<BTreeMap<CaseId, (CaseStatus, JobParameters)>> {
        let mut terms = BTreeMap::new();
        for id in cases {
            if id.tracker().is_some() && !terms.contains_key(&id) {
                let case = JobCase::read(tx, id).await?;
                terms.insert(id, (case.status, case.progress.parameters));
            }
        }
        Ok(terms)
    }
}
