//! A repository as a scenario has it: a folder of its sandbox, which is shown under the real one's name.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::Result;

use super::{
    kind::{Publish, Repository},
    local::Local,
};
use crate::{
    files::{Input, Spool},
    outside::folder::{FileName, Version},
    sandbox::Sandbox,
};

pub(super) struct Sandboxed {
    pub sandbox: Arc<Sandbox>,
    pub name: Option<String>,
    /// It is only asked for its name.
    pub real: Arc<dyn Repository>,
}

impl Sandboxed {
    fn place(&self, path: &Path) -> PathBuf {
        self.sandbox.place(self.name.as_deref(), path)
    }

    /// Every folder exists.
    fn folder(&self, path: &Path) -> Result<PathBuf> {
        let folder = self.place(path);
        fs::create_dir_all(&folder)?;
        Ok(folder)
    }
}

impl Repository for Sandboxed {
    fn show(&self, path: &Path) -> String {
        self.real.show(path)
    }

    fn copies(&self) -> bool {
        self.real.copies()
    }

    fn list(&self, folder: &Path) -> Result<Vec<(String, Version)>> {
        Local.list(&self.folder(folder)?)
    }

    fn inspect(&self, folder: &Path, name: &FileName) -> Result<Option<Version>> {
        Local.inspect(&self.folder(folder)?, name)
    }

    fn fetch(&self, path: &Path, version: Version) -> Result<Input> {
        Local.fetch(&self.place(path), version)
    }

    fn relocate(&self, from: &Path, to: &Path) -> Result<()> {
        Local.relocate(&self.place(from), &self.place(to))
    }

    fn delete(&self, path: &Path) -> Result<()> {
        Local.delete(&self.place(path))
    }

    fn stage(&self, path: &Path, hidden: &Path, bytes: Spool) -> Result<Publish> {
        Local.stage(&self.place(path), &self.place(hidden), bytes)
    }
}
