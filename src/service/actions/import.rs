//! `dispute import`: all of the file, or none of it.

use std::path::Path;

use anyhow::Result;

use super::context::OnProgress;
use crate::{engine::EngineTx, model::FileFormat, service::Service, store::acting, visa};

impl Service {
    pub async fn import(
        &self,
        file: &Path,
        format: &FileFormat,
        reason: Option<&str>,
        progress: OnProgress<'_>,
    ) -> Result<visa::Imported> {
        let actor = self.actor(reason)?;
        acting(async {
            let mut tx = EngineTx::begin(&self.db).await?;
            let imported = visa::import(&mut tx, &self.config, &self.tables, file, format, progress).await?;
            actor.commit(tx, "dispute import", &file.display().to_string(), &imported.to_string()).await?;
            Ok(imported)
        })
        .await
    }
}
