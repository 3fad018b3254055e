//! A folder, be it on this host, on an SFTP server or in a bucket. Every call that reaches it blocks.

mod kind;
mod known_hosts;
mod local;
mod s3;
mod sandboxed;
mod sftp;
mod ssh;
mod writers;

use std::{
    collections::BTreeMap,
    fmt,
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
};

use anyhow::{Context, Result};
pub use kind::Publish;

use self::kind::Repository;
use super::folder::{FileName, Version};
use crate::{
    config::{Config, RepositoryKind},
    files::{Input, Spool},
    model::locked,
    sandbox,
};

/// By their settings, so that all who use one share its connection, through reloads too.
static OPEN: Mutex<BTreeMap<String, Arc<dyn Repository>>> = Mutex::new(BTreeMap::new());

#[derive(Clone)]
pub struct Folder {
    repository: Arc<dyn Repository>,
    path: PathBuf,
}

impl Folder {
    /// A repository's root or, without one, the configuration's folder. It reaches nothing yet.
    pub fn root(config: &Config, repository: Option<&String>) -> Self {
        let Some((name, own)) = repository.and_then(|name| config.repositories.get_key_value(name)) else {
            return Self::local(&config.folder);
        };
        let mut open = locked(&OPEN);
        let repository = open.entry(format!("{own:?} {:?}", config.folder)).or_insert_with(|| match &own.kind {
            RepositoryKind::Sftp(sftp) => Arc::new(sftp::Sftp::new(sftp, &config.folder, own.timeout)),
            RepositoryKind::S3(s3) => Arc::new(s3::S3::new(s3, &config.folder, own.timeout)),
        });
        Self::new(repository.clone(), Some(name), &own.root)
    }

    pub fn local(path: impl AsRef<Path>) -> Self {
        Self::new(Arc::new(local::Local), None, path.as_ref())
    }

    fn new(real: Arc<dyn Repository>, name: Option<&String>, path: &Path) -> Self {
        let repository = match sandbox::current() {
            Some(sandbox) => Arc::new(sandboxed::Sandboxed { sandbox, name: name.cloned(), real }),
            None => real,
        };
        Self { repository, path: path.into() }
    }

    pub fn join(&self, path: impl AsRef<Path>) -> Self {
        Self { path: self.path.join(path), ..self.clone() }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Whether what is fetched from it is a copy, which nobody can change.
    pub fn is_remote(&self) -> bool {
        self.repository.copies()
    }

    pub fn list(&self) -> Result<Vec<(String, Version)>> {
        self.repository.list(&self.path).with_context(|| format!("cannot read the folder {self}"))
    }

    /// The version that [`Folder::list`] gives one file.
    pub fn listed(&self, name: &FileName) -> Result<Option<Version>> {
        self.repository.listed(&self.path, name)
    }

    /// `None` if there is no such file.
    pub fn inspect(&self, name: &FileName) -> Result<Option<Version>> {
        self.repository.inspect(&self.path, name)
    }

    pub fn fetch(&self, name: &FileName, version: Version) -> Result<Input> {
        let path = self.path.join(name.as_str());
        let mut input = self.repository.fetch(&path, version).with_context(|| format!("cannot fetch {name}"))?;
        input.name = name.to_string();
        Ok(input)
    }

    /// Copies a file into a folder of this host, where it is safe before the server hears that the transfer is over.
    pub fn download(&self, name: &FileName, version: Version, folder: &Path) -> Result<()> {
        self.repository
            .download(&self.path.join(name.as_str()), version, &folder.join(name.as_str()))
            .with_context(|| format!("cannot fetch {name}"))
    }

    /// Those of these files that a process of this host has open for writing.
    pub fn open_for_writing<'a>(files: &[(Self, &'a FileName)]) -> Vec<&'a FileName> {
        let local = Vec::from_iter(files.iter().filter(|(folder, _)| !folder.is_remote()));
        if local.is_empty() || sandbox::is_on() {
            return Vec::new();
        }
        let paths = Vec::from_iter(local.iter().map(|(folder, name)| folder.path.join(name.as_str())));
        let open = local.into_iter().zip(writers::open_for_writing(&paths));
        open.filter(|(_, is_open)| *is_open).map(|((_, name), _)| *name).collect()
    }

    /// Moves a file into `to`, or deletes it. It leaves alone any other version of it, so it can be repeated after a crash.
    pub fn dispose(&self, name: &FileName, version: Version, to: Option<&Self>) -> Result<()> {
        let from = self.path.join(name.as_str());
        match to {
            _ if to.is_some_and(|to| to.path == self.path) || self.inspect(name)? != Some(version) => Ok(()),
            Some(to) => (self.repository.relocate(&from, &to.path.join(name.as_str())))
                .with_context(|| format!("cannot move {name} to {}", to.join(name.as_str()))),
            None => self.repository.delete(&from).with_context(|| format!("cannot delete {name}")),
        }
    }

    pub fn remove_if_empty(&self) {
        self.repository.remove_if_empty(&self.path);
    }

    /// Writes a file that nobody sees yet. `writer` tells its hidden name from another's.
    pub fn stage(&self, file: &Path, writer: &str, bytes: Spool) -> Result<Publish> {
        let path = self.path.join(file);
        let refused = format!("cannot write {}", self.join(file));
        let publish = self.repository.stage(&path, &hidden(&path, writer), bytes).context(refused.clone())?;
        Ok(Box::new(|| publish().context(refused)))
    }

    /// Removes a file that was staged and is never to appear. Nobody else may be writing it.
    pub fn unstage(&self, file: &Path, writer: &str) -> Result<()> {
        self.repository.delete(&hidden(&self.path.join(file), writer))
    }
}

fn hidden(path: &Path, writer: &str) -> PathBuf {
    path.with_file_name(format!(".{}.{writer}.part", path.file_name().unwrap_or_default().display()))
}

impl fmt::Display for Folder {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.repository.show(&self.path).fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn a_link_cannot_leave_the_folder() {
        let folder = tempfile::tempdir().unwrap();
        let outside = tempfile::tempdir().unwrap();
        fs::write(outside.path().join("a"), "x").unwrap();
        std::os::unix::fs::symlink(outside.path(), folder.path().join("eu")).unwrap();
        let error = Folder::local(folder.path()).inspect(&FileName::listed("eu/a".into())).unwrap_err();
        assert!(error.to_string().contains("leaves the folder"));
    }

    #[test]
    fn a_newer_file_of_the_same_name_is_left_alone() {
        let folder = tempfile::tempdir().unwrap();
        let name = FileName::listed("a".into());
        let path = folder.path().join("a");
        fs::write(&path, "old").unwrap();
        let old = Folder::local(folder.path()).inspect(&name).unwrap().unwrap();
        fs::write(&path, "newer").unwrap();
        Folder::local(folder.path()).dispose(&name, old, None).unwrap();
        assert!(path.exists());
    }
}
