//! What is read from files, and read again when they change. A bad edit changes nothing.

use std::{
    os::unix::fs::MetadataExt,
    path::PathBuf,
    sync::{Arc, Mutex},
};

use super::FileError;
use crate::model::locked;

pub struct Watched<T> {
    files: Vec<PathBuf>,
    read: Box<dyn Fn() -> Result<T, FileError> + Send + Sync>,
    seen: Mutex<Option<LastRead<T>>>,
}

/// Inode, size and time of change.
type Stamp = Option<(u64, u64, i64, i64)>;

struct LastRead<T> {
    stamps: Vec<Stamp>,
    /// The last that was sound, or else why there is none.
    sound: Result<Arc<T>, FileError>,
    problem: Option<FileError>,
}

impl<T> Watched<T> {
    /// Nothing is read yet.
    pub fn new(files: Vec<PathBuf>, read: impl Fn() -> Result<T, FileError> + Send + Sync + 'static) -> Self {
        Self { files, read: Box::new(read), seen: Mutex::default() }
    }

    pub fn get(&self) -> Result<Arc<T>, FileError> {
        self.look(|seen| seen.sound.clone())
    }

    /// What is wrong with the files as they stand.
    pub fn problem(&self) -> Option<FileError> {
        self.look(|seen| seen.problem.clone())
    }

    fn look<U>(&self, at: impl FnOnce(&LastRead<T>) -> U) -> U {
        let stamp = |file: &PathBuf| {
            file.metadata().ok().map(|facts| (facts.ino(), facts.size(), facts.ctime(), facts.ctime_nsec()))
        };
        let stamps: Vec<_> = self.files.iter().map(stamp).collect();
        let mut seen = locked(&self.seen);
        let current = match seen.take() {
            Some(current) if current.stamps == stamps => current,
            last => {
                let read = (self.read)().map(Arc::new);
                let problem = read.as_ref().err().cloned();
                problem.iter().for_each(|problem| tracing::warn!("a file is refused as it stands: {problem}"));
                let sound = read.or_else(|error| last.and_then(|last| last.sound.ok()).ok_or(error));
                LastRead { stamps, sound, problem }
            }
        };
        at(seen.insert(current))
    }
}
