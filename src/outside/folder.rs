//! Files inside a folder that someone else writes to.

use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{fmt, time::SystemTime};

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};

/// A relative path with no way up, written with single forward slashes.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct FileName(String);

impl TryFrom<String> for FileName {
    type Error = String;

    fn try_from(written: String) -> Result<Self, String> {
        let name = written.trim().replace('\\', "/");
        let parts: Vec<&str> = name.split('/').filter(|part| !matches!(*part, "" | ".")).collect();
        if name.starts_with('/') || name.get(1..3) == Some(":/") || parts.contains(&"..") {
            return Err(format!("the file name `{name}` leaves the folder; name files relative to it, without `..`"));
        }
        if parts.is_empty() || name.contains('\0') {
            return Err(format!("`{}` is not a file name", name.escape_debug()));
        }
        Ok(Self(parts.join("/")))
    }
}

impl FileName {
    /// A name from a folder's own listing.
    pub fn listed(name: String) -> Self {
        Self(name)
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// For `a.csv.gz`: `a.csv.gz.tok`, `a.csv.tok` and `a.tok`.
    pub fn tokens(&self) -> Vec<FileName> {
        let path = Path::new(&self.0);
        let packed =
            path.extension().is_some_and(|end| end.eq_ignore_ascii_case("gz") || end.eq_ignore_ascii_case("zip"));
        let bare = packed.then(|| path.with_extension("").with_extension("tok"));
        let paths = [path.with_added_extension("tok"), path.with_extension("tok")].into_iter().chain(bare);
        let mut tokens: Vec<_> = paths.map(|path| Self(path.to_string_lossy().into_owned())).collect();
        tokens.dedup();
        tokens
    }
}

impl fmt::Display for FileName {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// Tells a file from a later one of the same name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Version {
    pub modified: SystemTime,
    pub size: u64,
}

impl Version {
    pub fn of(metadata: &Metadata) -> io::Result<Self> {
        Ok(Self { modified: metadata.modified()?.max(SystemTime::UNIX_EPOCH), size: metadata.size() })
    }
}

/// `None` if there is no such file. A link is followed only as far as it stays inside the folder.
pub fn inspect(folder: &Path, name: &FileName) -> Result<Option<Version>> {
    let Some(real) =
        absent_as_none(folder.join(&name.0).canonicalize()).with_context(|| format!("cannot read {name}"))?
    else {
        return Ok(None);
    };
    if !real.starts_with(folder.canonicalize()?) {
        bail!("{name} is a link that leaves the folder; put the file itself there");
    }
    match absent_as_none(real.metadata())? {
        Some(metadata) if !metadata.is_file() => bail!("{name} is not a plain file"),
        metadata => Ok(metadata.as_ref().map(Version::of).transpose()?),
    }
}

/// Moves a file into `to`, or deletes it. It leaves alone any other version of it, so it can be repeated after a crash.
pub fn dispose(folder: &Path, name: &FileName, version: Version, to: Option<&Path>) -> Result<()> {
    let from = folder.join(&name.0);
    let to = to.map(|to| to.join(&name.0));
    if to.as_ref() == Some(&from) || inspect(folder, name)? != Some(version) {
        return Ok(());
    }
    match to {
        Some(to) => relocate(&from, &to).with_context(|| format!("cannot move {name} to {}", to.display())),
        None => fs::remove_file(from).with_context(|| format!("cannot delete {name}")),
    }
}

fn relocate(from: &Path, to: &Path) -> io::Result<()> {
    to.parent().map(fs::create_dir_all).transpose()?;
    let renamed = if from.is_symlink() { Err(ErrorKind::CrossesDevices.into()) } else { fs::rename(from, to) };
    match renamed {
        // A link would point at nothing from its new place, so it too is copied.
        Err(error) if error.kind() == ErrorKind::CrossesDevices => {
            absent_as_none(fs::remove_file(to))?;
            let (mut source, mut copy) = (File::open(from)?, File::create_new(to)?);
            let metadata = source.metadata()?;
            copy.set_permissions(metadata.permissions())?;
            io::copy(&mut source, &mut copy)?;
            copy.set_modified(metadata.modified()?)?;
            copy.sync_all()?;
            fs::remove_file(from)
        }
        other => other,
    }
}

/// Removes a folder, and the folders in it, as far as they hold no file.
pub fn remove_if_empty(folder: PathBuf) {
    let entries = fs::read_dir(&folder).into_iter().flatten().flatten();
    entries
        .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()))
        .for_each(|entry| remove_if_empty(entry.path()));
    fs::remove_dir(folder).ok();
}

pub fn absent_as_none<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(None),
        other => other.map(Some),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn name(text: &str) -> FileName {
        text.to_owned().try_into().unwrap()
    }

    #[test]
    fn a_name_cannot_leave_the_folder() {
        for text in ["../a", "a/../../b", "/a", "..\\a", "C:\\a", "", "."] {
            assert!(FileName::try_from(text.to_owned()).is_err(), "{text}");
        }
        let (folder, outside) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        fs::write(outside.path().join("a"), "x").unwrap();
        std::os::unix::fs::symlink(outside.path(), folder.path().join("eu")).unwrap();
        assert!(inspect(folder.path(), &name("eu/a")).unwrap_err().to_string().contains("leaves the folder"));
    }

    #[test]
    fn a_token_is_appended_or_replaces_the_extension() {
        assert_eq!(name("eu/a.1.csv").tokens(), ["eu/a.1.csv.tok", "eu/a.1.tok"].map(name));
        assert_eq!(name("a.csv.gz").tokens(), ["a.csv.gz.tok", "a.csv.tok", "a.tok"].map(name));
    }

    #[test]
    fn a_newer_file_of_the_same_name_is_left_alone() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("a");
        fs::write(&path, "old").unwrap();
        let old = inspect(folder.path(), &name("a")).unwrap().unwrap();
        fs::write(&path, "newer").unwrap();
        dispose(folder.path(), &name("a"), old, None).unwrap();
        assert!(path.exists());
    }
}
