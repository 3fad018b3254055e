//! A download that outlives a crash. Its file appears whole, with the original's time, and for its owner alone.

use std::{
    fs::{DirBuilder, File},
    io::{self, Write},
    os::unix::fs::DirBuilderExt,
    path::Path,
};

use anyhow::{Context, Result};

use super::kind::away;
use crate::outside::{draft::FileDraft, folder::Version};

pub(super) struct Download<'a> {
    draft: FileDraft,
    path: &'a Path,
}

impl<'a> Download<'a> {
    pub fn begin(path: &'a Path) -> Result<Self> {
        let folder = path.parent().context("a download needs a folder")?;
        let draft =
            DirBuilder::new().recursive(true).mode(0o700).create(folder).and_then(|()| FileDraft::private(folder));
        Ok(Self { draft: draft.map_err(|error| unwritable(path, &error))?, path })
    }

    pub fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.draft.write_all(bytes).map_err(|error| unwritable(self.path, &error))
    }

    pub fn finish(self, version: Version) -> Result<()> {
        let Self { draft, path } = self;
        let finish = || {
            draft.file().set_modified(version.modified)?;
            draft.finish()?.named()?.persist(path)?;
            path.ancestors().skip(1).take(2).try_for_each(|folder| File::open(folder)?.sync_all())
        };
        finish().map_err(|error| unwritable(path, &error))
    }
}

fn unwritable(path: &Path, error: &io::Error) -> anyhow::Error {
    let folder = path.parent().unwrap_or(path).display();
    away(format!("cannot write to {folder} ({error}); mend that, or set the repository's download_folder"))
}
