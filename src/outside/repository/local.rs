//! This host's own folders.

use std::{
    fs::{self, File, Metadata},
    io::{self, ErrorKind},
    path::Path,
    time::SystemTime,
};

use anyhow::{Context, Result, bail};

use super::kind::{Publish, Repository};
use crate::{
    files::{Input, Spool},
    outside::{
        draft::FileDraft,
        folder::{FileName, Version},
    },
};

pub(super) struct Local;

impl Repository for Local {
    fn show(&self, path: &Path) -> String {
        path.display().to_string()
    }

    fn copies(&self) -> bool {
        false
    }

    fn list(&self, folder: &Path) -> Result<Vec<(String, Version)>> {
        let mut files = Vec::new();
        for entry in fs::read_dir(folder)? {
            let entry = entry?;
            if let Some(metadata) = absent_as_none(entry.metadata())?.filter(|metadata| !metadata.is_dir()) {
                files.push((entry.file_name().to_string_lossy().into(), version(&metadata)?));
            }
        }
        Ok(files)
    }

    fn listed(&self, folder: &Path, name: &FileName) -> Result<Option<Version>> {
        // A folder that is away has not lost its files.
        folder.metadata()?;
        let metadata = absent_as_none(folder.join(name.as_str()).symlink_metadata())?;
        Ok(metadata.filter(|metadata| !metadata.is_dir()).as_ref().map(version).transpose()?)
    }

    /// A link is followed only as far as it stays inside the folder.
    fn inspect(&self, folder: &Path, name: &FileName) -> Result<Option<Version>> {
        let real = absent_as_none(folder.join(name.as_str()).canonicalize());
        let Some(real) = real.with_context(|| format!("cannot read {name}"))? else { return Ok(None) };
        if !real.starts_with(folder.canonicalize()?) {
            bail!("{name} is a link that leaves the folder; put the file itself there");
        }
        match absent_as_none(real.metadata())? {
            Some(metadata) if !metadata.is_file() => bail!("{name} is not a plain file"),
            metadata => Ok(metadata.as_ref().map(version).transpose()?),
        }
    }

    fn fetch(&self, path: &Path, _: Version) -> Result<Input> {
        Ok(Input::at(path))
    }

    fn relocate(&self, from: &Path, to: &Path) -> Result<()> {
        to.parent().map(fs::create_dir_all).transpose()?;
        // A link would point at nothing from its new place, so it too is copied.
        if !from.is_symlink() {
            match fs::rename(from, to) {
                Err(error) if error.kind() == ErrorKind::CrossesDevices => {}
                renamed => return Ok(renamed?),
            }
        }
        let mut source = File::open(from)?;
        let copy = FileDraft::private(to.parent().unwrap_or(to))?;
        let metadata = source.metadata()?;
        copy.file().set_permissions(metadata.permissions())?;
        io::copy(&mut source, &mut copy.file())?;
        copy.file().set_modified(metadata.modified()?)?;
        copy.finish()?.named()?.persist(to).map_err(io::Error::from)?;
        Ok(fs::remove_file(from)?)
    }

    fn delete(&self, path: &Path) -> Result<()> {
        Ok(fs::remove_file(path)?)
    }

    fn remove_if_empty(&self, folder: &Path) {
        let entries = fs::read_dir(folder).into_iter().flatten().flatten();
        entries
            .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()))
            .for_each(|entry| self.remove_if_empty(&entry.path()));
        fs::remove_dir(folder).ok();
    }

    fn stage(&self, path: &Path, hidden: &Path, bytes: Spool) -> Result<Publish> {
        let folder = path.parent().unwrap_or(path).to_owned();
        let path = path.to_owned();
        fs::create_dir_all(&folder)?;
        let mut draft = FileDraft::begin(hidden, 0o666)?;
        io::copy(&mut io::BufReader::with_capacity(128 << 10, bytes), &mut draft)?;
        let finished = draft.finish()?;
        Ok(Box::new(move || {
            finished.named()?.persist(path)?;
            Ok(File::open(folder)?.sync_all()?)
        }))
    }
}

fn version(metadata: &Metadata) -> io::Result<Version> {
    Ok(Version { modified: metadata.modified()?.max(SystemTime::UNIX_EPOCH), size: metadata.len(), tag: None })
}

fn absent_as_none<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(None),
        other => other.map(Some),
    }
}
