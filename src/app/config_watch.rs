//! Telling when the configuration is worth reading again.

use std::{
    os::unix::fs::MetadataExt,
    time::{Duration, Instant},
};

use crate::config::Config;

/// Without a sign of a change, reading it takes at most one part in so many of the time. A file that newly matches a
/// pattern of `include` gives no such sign.
const SHARE: u32 = 1000;
const MAX_PAUSE: Duration = Duration::from_secs(60);

/// Of each file: its inode, its size, and when it was last changed.
type FileStamps = Vec<Option<(u64, u64, i64, i64)>>;

#[derive(Default)]
pub struct ConfigWatch {
    stamps: FileStamps,
    next_read: Option<Instant>,
}

impl ConfigWatch {
    /// The files may be on a slow share.
    pub async fn is_due(&mut self, config: &Config) -> bool {
        let files = Vec::from_iter(config.file.iter().chain(&config.included).cloned());
        let stamp = |file| std::fs::metadata(file).ok().map(|it| (it.ino(), it.len(), it.ctime(), it.ctime_nsec()));
        let stamps =
            tokio::task::spawn_blocking(move || files.into_iter().map(stamp).collect()).await.unwrap_or_default();
        std::mem::replace(&mut self.stamps, stamps) != self.stamps
            || self.next_read.is_none_or(|at| Instant::now() >= at)
    }

    /// After a reading that took so long.
    pub fn rest(&mut self, took: Duration) {
        self.next_read = Some(Instant::now() + (took * SHARE).min(MAX_PAUSE));
    }
}
