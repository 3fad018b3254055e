//! Removing the downloads of cases that another host has completed.

use std::{fs, path::PathBuf, sync::Arc, time::Duration};

use anyhow::Result;

use super::{
    blocking,
    case_files::{CACHE, folder_name},
};
use crate::{
    engine::{PeriodicTask, TaskState, cases::AnyCase, task_fn},
    model::{CaseId, CaseStatus},
    store::Db,
};

pub fn task(db: &Db, folder: PathBuf) -> Arc<dyn PeriodicTask> {
    let name = format!("sweeping {}", folder.display());
    task_fn(&name, Duration::from_secs(60), db, move |db| sweep(db, folder.join(CACHE)))
}

async fn sweep(db: Db, cache: PathBuf) -> Result<TaskState> {
    for entry in blocking(move || Vec::from_iter(fs::read_dir(cache).into_iter().flatten().flatten())).await? {
        let name = entry.file_name().to_string_lossy().into_owned();
        let Some(id) = name.split('.').next().and_then(|id| id.parse::<CaseId>().ok()) else { continue };
        let case = AnyCase::peek(&mut db.read().await?, id).await?;
        if case.is_some_and(|case| case.status == CaseStatus::Completed && folder_name(id, case.created_at) == name) {
            blocking(move || fs::remove_dir_all(entry.path()).ok()).await?;
        }
    }
    Ok(TaskState::Idle)
}
