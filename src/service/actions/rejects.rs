//! Exporting an ingestion's rejected rows. They are written whole, card numbers too, so it is audited.

use std::path::PathBuf;

use anyhow::Result;

use super::action::{Action, Deed, Proposal};
use crate::{
    engine::Txn,
    ingest,
    model::{CaseId, Done},
    service::Service,
};

pub struct ExportRejects {
    pub case: CaseId,
    pub folder: PathBuf,
}

impl Action for ExportRejects {
    type Output = Done;

    async fn plan(&self, _: &Service) -> Result<Proposal> {
        let folder = std::path::absolute(&self.folder)?;
        let details =
            format!("They are written to {} as they were sent: not masked, and not encrypted", folder.display());
        Ok(Proposal::new(format!("Export the rejected rows of {}", self.case), [details]))
    }

    async fn perform(&self, service: &Service, deed: &Deed<'_>) -> Result<Done> {
        let said =
            ingest::export_rejects(&service.db, &service.config, &service.flows, self.case, &self.folder).await?;
        deed.commit(Txn::begin(&service.db).await?, "case rejects", &self.case.to_string(), &said.join(" ")).await?;
        Ok(Done::saying(said.join("\n")))
    }
}
