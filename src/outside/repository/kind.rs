//! What a place that holds files is. Every call blocks.

use std::{
    io,
    path::{Component, Path},
    sync::LazyLock,
};

use anyhow::{Result, anyhow};
use tokio::runtime::{Builder, Runtime};

use crate::{
    engine::Failure,
    files::{Input, Spool},
    outside::folder::{FileName, Version},
};

/// Makes a file that has been written appear, which is quick.
pub type Publish = Box<dyn FnOnce() -> Result<()> + Send>;

pub trait Repository: Send + Sync {
    /// As operators are shown it.
    fn show(&self, path: &Path) -> String;

    /// Whether `fetch` makes a copy, which nobody can change.
    fn copies(&self) -> bool {
        true
    }

    /// Everything but folders.
    fn list(&self, folder: &Path) -> Result<Vec<(String, Version)>>;

    /// As `list` gives it, which for a link is the link's own.
    fn listed(&self, folder: &Path, name: &FileName) -> Result<Option<Version>> {
        Ok(self.list(folder)?.into_iter().find(|(own, _)| own == name.as_str()).map(|(_, version)| version))
    }

    /// `None` if there is no such file.
    fn inspect(&self, folder: &Path, name: &FileName) -> Result<Option<Version>>;

    /// All of this version, or an error.
    fn fetch(&self, path: &Path, version: Version) -> Result<Input>;

    /// The same into a file of this host. Only a server that may refuse a second download needs it.
    fn download(&self, path: &Path, _version: Version, _to: &Path) -> Result<()> {
        Err(anyhow!("{} is read without a copy on disk", self.show(path)))
    }

    /// It replaces what is there.
    fn relocate(&self, from: &Path, to: &Path) -> Result<()>;

    fn delete(&self, path: &Path) -> Result<()>;

    /// Removes a folder, and the folders in it, as far as they hold no file.
    fn remove_if_empty(&self, _folder: &Path) {}

    /// Until it is published, nobody sees it but under the `hidden` name.
    fn stage(&self, path: &Path, hidden: &Path, bytes: Spool) -> Result<Publish>;
}

/// Waiting may cure it, so it fails nothing for a while.
pub(super) fn away(why: impl ToString) -> anyhow::Error {
    Failure::on_the_way(Failure::REPOSITORY_AWAY, why).into()
}

pub(super) fn broken_transfer(path: &str, got: u64, version: Version) -> anyhow::Error {
    away(format!("the transfer of {path} ended after {got} of {} bytes, or the file changed during it", version.size))
}

/// Transfers have a runtime of their own, so that they never keep a node from its heartbeat.
pub(super) fn wait<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    static RUNTIME: LazyLock<io::Result<Runtime>> =
        LazyLock::new(|| Builder::new_multi_thread().worker_threads(1).enable_all().build());
    RUNTIME.as_ref().map_err(|error| anyhow!("{error}"))?.block_on(work)
}

/// With single forward slashes, and without `.`.
pub(super) fn plain(path: &Path) -> String {
    let parts = path.components().filter(|part| matches!(part, Component::Normal(_) | Component::ParentDir));
    let parts = Vec::from_iter(parts.map(|part| part.as_os_str().to_string_lossy())).join("/");
    if path.has_root() { format!("/{parts}") } else { parts }
}
