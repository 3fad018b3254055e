//! `dispute import`: all of the file, or none of it.

use anyhow::Result;

use super::action::{Action, Deed, Proposal};
use crate::{
    engine::Txn,
    model::FileFormat,
    service::Service,
    visa::{self, Imported},
};

pub struct Import {
    pub file: std::path::PathBuf,
    pub format: FileFormat,
}

impl Action for Import {
    type Output = Imported;

    async fn plan(&self, _: &Service) -> Result<Proposal> {
        Ok(Proposal::new(format!("Import the disputes in {}", self.file.display()), []))
    }

    async fn perform(&self, service: &Service, deed: &Deed<'_>) -> Result<Imported> {
        let mut tx = Txn::begin(&service.db).await?;
        let imported =
            visa::import(&mut tx, &service.config, &service.tables, &self.file, &self.format, deed.progress).await?;
        deed.commit(tx, "dispute import", &self.file.display().to_string(), &imported.to_string()).await?;
        Ok(imported)
    }
}
