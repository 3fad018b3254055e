//! A file that has no name until it is whole, so that neither a kill nor a cancel leaves a part of it behind.

use std::{
    fs::{self, File},
    io::{self, Write},
    os::{fd::AsRawFd, unix::fs::OpenOptionsExt},
    path::{Path, PathBuf},
};

use nix::{
    fcntl::{AT_FDCWD, AtFlags, OFlag},
    sys::resource::{Resource, getrlimit},
    unistd::linkat,
};
use tempfile::TempPath;

use crate::sandbox;

pub struct FileDraft {
    file: File,
    hidden: PathBuf,
    /// A file system that has no nameless files, as NFS has not, gets the hidden name from the start.
    named: Option<TempPath>,
}

/// A file that is whole and on the disk.
pub enum Finished {
    Nameless(File, PathBuf),
    Named(TempPath),
}

impl FileDraft {
    /// `hidden` is in the folder where it is to appear, and replaces any file of that name.
    pub fn begin(hidden: &Path, mode: u32) -> io::Result<Self> {
        if sandbox::current().is_some_and(|sandbox| !hidden.starts_with(&sandbox.folder)) {
            sandbox::forbid(|| format!("write {}", hidden.display())).map_err(io::Error::other)?;
        }
        let options = File::options().write(true).mode(mode).clone();
        fs::remove_file(hidden).ok();
        match options.clone().custom_flags(OFlag::O_TMPFILE.bits()).open(hidden.parent().unwrap_or(hidden)) {
            Ok(file) if has_room_for(&file) => Ok(Self { file, hidden: hidden.into(), named: None }),
            _ => {
                let file = options.clone().create_new(true).open(hidden)?;
                Ok(Self { file, hidden: hidden.into(), named: Some(TempPath::try_from_path(hidden)?) })
            }
        }
    }

    /// For its owner alone, under a hidden name that nobody else has.
    pub fn private(folder: &Path) -> io::Result<Self> {
        Self::begin(&folder.join(format!(".{:016x}.part", fastrand::u64(..))), 0o600)
    }

    pub fn file(&self) -> &File {
        &self.file
    }

    pub fn finish(self) -> io::Result<Finished> {
        self.file.sync_all()?;
        Ok(self.named.map_or(Finished::Nameless(self.file, self.hidden), Finished::Named))
    }
}

impl Write for FileDraft {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Finished {
    /// Gives it its hidden name, from which a rename makes it appear.
    pub fn named(self) -> io::Result<TempPath> {
        match self {
            Self::Named(path) => Ok(path),
            Self::Nameless(file, hidden) => {
                linkat(AT_FDCWD, &descriptor_path(&file), AT_FDCWD, &hidden, AtFlags::AT_SYMLINK_FOLLOW)?;
                TempPath::try_from_path(hidden)
            }
        }
    }
}

fn descriptor_path(file: &File) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_raw_fd()).into()
}

/// A nameless file stays open until it appears, and a batch may have hundreds waiting.
fn has_room_for(file: &File) -> bool {
    let limit = getrlimit(Resource::RLIMIT_NOFILE).map_or(0, |(soft, _)| soft);
    u64::from(file.as_raw_fd().unsigned_abs()) < limit / 2 && descriptor_path(file).exists()
}
