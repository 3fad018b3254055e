//! `verify --repair`.

use anyhow::Result;

use super::action::{Action, Deed, Proposal};
use crate::{
    engine::{
        Txn,
        verify::{self, Imbalance},
    },
    model::counted,
    service::Service,
};

pub struct Repair(pub Vec<Imbalance>);

impl Action for Repair {
    type Output = usize;

    async fn plan(&self, _: &Service) -> Result<Proposal> {
        Ok(Proposal::new("Repair the books".into(), self.0.iter().map(|found| found.problem.clone())))
    }

    async fn perform(&self, service: &Service, deed: &Deed<'_>) -> Result<usize> {
        let mut tx = Txn::begin(&service.db).await?;
        let count = verify::repair(&mut tx, &self.0).await?;
        deed.commit(tx, "verify repair", "the books", &format!("Repaired {}", counted(count as i64, "problem")))
            .await?;
        Ok(count)
    }
}
