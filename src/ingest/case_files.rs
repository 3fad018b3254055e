//! Where a case's files are, and where they are read from.
//!
//! An SFTP server may allow one download of a file, or remove it after that. So each is downloaded once, by its case,
//! to a folder on this host. That copy stands in for the file, and is kept for good if the server no longer has it.

use std::{fs, path::PathBuf, sync::Arc, time::Duration};

use anyhow::Result;

use super::{
    blocking,
    listener::FileListener,
    progress::{FoundFile, Ingestion},
};
use crate::{
    config::Disposal,
    engine::{PeriodicTask, TaskState, cases::AnyCase, task_fn},
    files::Input,
    model::{CaseId, CaseStatus, Time},
    outside::{
        folder::{FileName, Version},
        repository::Folder,
    },
    store::Db,
};

/// In the download folder: the copies of files that the server is thought to have, and of those that it has not.
const CACHE: &str = "cache";
const KEPT: &str = "kept";

/// Its calls block, so they are made inside [`CaseFiles::blocking`].
pub struct CaseFiles {
    pub listener: Arc<FileListener>,
    pub case: Ingestion,
    copies: Option<Copies>,
}

struct Copies {
    cache: PathBuf,
    kept: PathBuf,
}

/// The time tells the case from another installation's with the same id.
fn folder_name(case: CaseId, created_at: Time) -> String {
    format!("{case}.{}", created_at.0)
}

impl CaseFiles {
    pub fn of(listener: &Arc<FileListener>, case: &Ingestion) -> Self {
        let name = folder_name(case.id, case.created_at);
        let copies = |root: &PathBuf| Copies { cache: root.join(CACHE).join(&name), kept: root.join(KEPT).join(&name) };
        Self { listener: listener.clone(), case: case.clone(), copies: listener.downloads.as_ref().map(copies) }
    }

    pub async fn blocking<T: Send + 'static>(self, work: impl FnOnce(&Self) -> T + Send + 'static) -> Result<T> {
        blocking(move || work(&self)).await
    }

    /// The case's error folder for a file that is set aside, or else the listener's.
    pub fn folder(&self, set_aside: bool) -> Folder {
        if set_aside { self.listener.error_folder(self.case.id) } else { self.listener.folder.clone() }
    }

    /// The version of the copy of a file that the server is known to have removed.
    pub fn kept(&self, name: &FileName) -> Result<Option<Version>> {
        self.copies.as_ref().map_or(Ok(None), |copies| Folder::local(&copies.kept).inspect(name))
    }

    /// The version of any copy.
    pub fn copied(&self, name: &FileName) -> Result<Option<Version>> {
        let cached = self.copies.as_ref().map_or(Ok(None), |copies| Folder::local(&copies.cache).inspect(name))?;
        Ok(cached.or(self.kept(name)?))
    }

    /// The copy of this very version.
    pub fn copy_of(&self, file: &FoundFile) -> Option<Input> {
        let mut folders = self.copies.iter().flat_map(|copies| [&copies.kept, &copies.cache]).map(Folder::local);
        let folder = folders.find(|folder| folder.inspect(&file.name).is_ok_and(|own| own == Some(file.version)))?;
        folder.fetch(&file.name, file.version).ok()
    }

    pub fn fetch(&self, file: &FoundFile) -> Result<Input> {
        let FoundFile { name, version, .. } = file;
        let folder = self.folder(file.set_aside);
        let Some(copies) = &self.copies else { return folder.fetch(name, *version) };
        if let Some(copy) = self.copy_of(file) {
            return Ok(copy);
        }
        folder.download(name, *version, &copies.cache)?;
        let is_gone = matches!(folder.inspect(name), Ok(None));
        if is_gone {
            copies.keep(name)?;
        }
        Folder::local(if is_gone { &copies.kept } else { &copies.cache }).fetch(name, *version)
    }

    /// Whether a file is still the one that was found.
    pub fn is_unchanged(&self, file: &FoundFile) -> Result<bool> {
        if self.kept(&file.name)? == Some(file.version) {
            return Ok(true);
        }
        let now = self.folder(file.set_aside).inspect(&file.name)?;
        Ok(now.or(self.copied(&file.name)?) == Some(file.version))
    }

    /// For a case that is ending, once its files have been put away. Gives the folder of those that only we have.
    pub fn settle_copies(&self, succeeded: bool) -> Result<Option<PathBuf>> {
        let Some(copies) = &self.copies else { return Ok(None) };
        let is_deleted = self.listener.disposal(succeeded) == Disposal::Delete;
        for file in &self.case.progress.files {
            let places = self.listener.destination(self.case.id, succeeded).into_iter();
            let mut places = places.chain([self.folder(file.set_aside)]);
            let has_it = |folder: Folder| folder.inspect(&file.name).is_ok_and(|now| now == Some(file.version));
            if is_deleted {
                Folder::local(&copies.kept).dispose(&file.name, file.version, None)?;
                Folder::local(&copies.cache).dispose(&file.name, file.version, None)?;
            } else if Folder::local(&copies.cache).inspect(&file.name)? == Some(file.version) && !places.any(has_it) {
                copies.keep(&file.name)?;
            }
        }
        // A failed case keeps the rest too, since the server may refuse a second download.
        if succeeded {
            fs::remove_dir_all(&copies.cache).ok();
        }
        [&copies.cache, &copies.kept].map(Folder::local).iter().for_each(Folder::remove_if_empty);
        Ok(copies.kept.exists().then(|| copies.kept.clone()))
    }
}

impl Copies {
    fn keep(&self, name: &FileName) -> Result<()> {
        let cache = Folder::local(&self.cache);
        let Some(version) = cache.inspect(name)? else { return Ok(()) };
        cache.dispose(name, version, Some(&Folder::local(&self.kept)))
    }
}

/// Removes the downloads of cases that another host has completed.
pub fn sweeper(db: &Db, downloads: PathBuf) -> Arc<dyn PeriodicTask> {
    let name = format!("sweeping {}", downloads.display());
    task_fn(&name, Duration::from_secs(60), db, move |db| sweep(db, downloads.join(CACHE)))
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
