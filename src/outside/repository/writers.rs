//! Which files a process of this host has open for writing. Linux tells it of our own user's processes, or to root.

use std::{
    collections::HashMap,
    ffi::OsString,
    fs::{self, Metadata},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
    time::{Duration, SystemTime},
};

use nix::fcntl::OFlag;

use crate::model::locked;

/// A scan takes tens of milliseconds, so the files of a burst share one for this long.
const SHARED_FOR: Duration = Duration::from_secs(1);
/// A file's times can lag the clock by this much.
const CLOCK_TICK: Duration = Duration::from_millis(50);

static LAST_SCAN: Mutex<Option<Arc<Scan>>> = Mutex::new(None);

struct Scan {
    started: SystemTime,
    /// Each descriptor's process and number, by its file's name. Following them all could lead to a share that hangs.
    descriptors: HashMap<OsString, Vec<(PathBuf, OsString)>>,
}

impl Scan {
    fn new() -> Self {
        let mut scan = Self { started: SystemTime::now(), descriptors: HashMap::new() };
        let is_process = |entry: &fs::DirEntry| entry.file_name().as_encoded_bytes().iter().all(u8::is_ascii_digit);
        for process in entries(Path::new("/proc")).filter(is_process).map(|entry| entry.path()) {
            for descriptor in entries(&process.join("fd")) {
                let Ok(target) = fs::read_link(descriptor.path()) else { continue };
                let Some(name) = target.file_name() else { continue };
                scan.descriptors.entry(name.into()).or_default().push((process.clone(), descriptor.file_name()));
            }
        }
        scan
    }

    /// Whether it has seen whoever last wrote or renamed this file.
    fn covers(&self, file: &Metadata) -> bool {
        let changed = Duration::new(file.ctime().unsigned_abs(), file.ctime_nsec() as u32);
        let started = self.started.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        started.saturating_sub(CLOCK_TICK) > changed && self.started.elapsed().is_ok_and(|age| age < SHARED_FOR)
    }

    fn has_writer(&self, real_path: &Path, file: &Metadata) -> bool {
        let is_same = |other: Metadata| (other.dev(), other.ino()) == (file.dev(), file.ino());
        let namesakes = real_path.file_name().and_then(|name| self.descriptors.get(name));
        namesakes.into_iter().flatten().any(|(process, number)| {
            writes(&process.join("fdinfo").join(number))
                && process.join("fd").join(number).metadata().is_ok_and(is_same)
        })
    }
}

/// For each of these files, whether it is open.
pub(super) fn open_for_writing(paths: &[PathBuf]) -> Vec<bool> {
    let files = Vec::from_iter(paths.iter().map(|path| path.canonicalize().ok().zip(path.metadata().ok())));
    let mut last = locked(&LAST_SCAN);
    last.take_if(|scan| !files.iter().flatten().all(|(_, file)| scan.covers(file)));
    let scan = last.get_or_insert_with(|| Arc::new(Scan::new())).clone();
    drop(last);
    files.iter().map(|file| file.as_ref().is_some_and(|(real, file)| scan.has_writer(real, file))).collect()
}

fn entries(folder: &Path) -> impl Iterator<Item = fs::DirEntry> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten()
}

fn writes(fdinfo: &Path) -> bool {
    let info = fs::read_to_string(fdinfo).unwrap_or_default();
    let flags = info.lines().find_map(|line| i32::from_str_radix(line.strip_prefix("flags:")?.trim(), 8).ok());
    flags.is_some_and(|flags| OFlag::from_bits_truncate(flags).intersects(OFlag::O_WRONLY | OFlag::O_RDWR))
}
