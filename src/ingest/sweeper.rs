//! Removing the downloads of cases that another host has completed.

use std::{fs, path::PathBuf, time::Duration};

use anyhow::Result;
use async_trait::async_trait;

use super::{
    blocking,
    case_files::{CACHE, folder_name},
};
use crate::{
    engine::{Duty, DutyState, cases::AnyCase},
    model::{CaseId, CaseStatus},
    store::Db,
};

pub struct DownloadSweeper {
    pub db: Db,
    pub folder: PathBuf,
}

#[async_trait]
impl Duty for DownloadSweeper {
    fn name(&self) -> String {
        format!("sweeping {}", self.folder.display())
    }

    fn pause(&self) -> Duration {
        Duration::from_secs(60)
    }

    async fn run(&self) -> Result<DutyState> {
        let cache = self.folder.join(CACHE);
        for entry in blocking(move || Vec::from_iter(fs::read_dir(cache).into_iter().flatten().flatten())).await? {
            let name = entry.file_name().to_string_lossy().into_owned();
            let Some(id) = name.split('.').next().and_then(|id| id.parse::<CaseId>().ok()) else { continue };
            let case = AnyCase::peek(&mut self.db.read().await?, id).await?;
            if case.is_some_and(|case| case.status == CaseStatus::Completed && folder_name(id, case.created_at) == name)
            {
                blocking(move || fs::remove_dir_all(entry.path()).ok()).await?;
            }
        }
        Ok(DutyState::Idle)
    }
}
