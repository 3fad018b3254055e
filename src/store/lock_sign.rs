//! Signs beside a SQLite file, for what cannot be written into it while its write lock is held for long.

use std::{fs, path::PathBuf, str::FromStr, time::Duration};

use tokio_util::task::AbortOnDropHandle;

use super::Db;
use crate::model::{RecordId, Time};

const RENEWED_EVERY: Duration = Duration::from_millis(250);
/// Long enough for the beats to resume after the transaction.
const GOOD_FOR: Duration = Duration::from_secs(3);

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum LockState {
    /// Said by the holder: one of our own loads.
    Busy,
    /// Said by a node that waits, and cannot know for whom.
    Locked,
}

impl Db {
    /// Keeps the sign up until the handle is dropped, or the process dies or freezes.
    pub fn announce(&self, hold: LockState, since: Time) -> Option<AbortOnDropHandle<()>> {
        self.put_up(&hold.to_string(), since.to_string())
    }

    /// Asks whoever runs these records, and may hold the lock for one, to let go.
    pub fn call_off(&self, records: Vec<RecordId>) -> Option<AbortOnDropHandle<()>> {
        self.put_up("cancel", serde_json::to_string(&records).ok()?)
    }

    pub fn called_off(&self) -> Vec<RecordId> {
        self.read_sign("cancel").and_then(|text: String| serde_json::from_str(&text).ok()).unwrap_or_default()
    }

    fn put_up(&self, name: &str, text: String) -> Option<AbortOnDropHandle<()>> {
        let sign = self.sign(name)?;
        // Renaming lets nobody read half of it, and replaces a sign that belongs to another user.
        let draft = sign.with_added_extension(std::process::id().to_string());
        let renew = move || fs::write(&draft, &text).and_then(|()| fs::rename(&draft, &sign));
        renew().ok()?;
        Some(AbortOnDropHandle::new(tokio::spawn(async move {
            loop {
                tokio::time::sleep(RENEWED_EVERY).await;
                renew().ok();
            }
        })))
    }

    /// Since when the write lock has been held, if a sign says so.
    pub fn held_since(&self) -> Option<(LockState, Time)> {
        [LockState::Busy, LockState::Locked]
            .into_iter()
            .find_map(|hold| Some((hold, self.read_sign(&hold.to_string())?)))
    }

    /// For a sign that has done its work before it has lapsed.
    pub fn end_call_off(&self) {
        self.sign("cancel").map(fs::remove_file);
    }

    fn read_sign<T: FromStr>(&self, name: &str) -> Option<T> {
        let sign = self.sign(name)?;
        sign.metadata().ok()?.modified().ok()?.elapsed().ok().filter(|age| *age < GOOD_FOR)?;
        fs::read_to_string(sign).ok()?.parse().ok()
    }

    fn sign(&self, name: &str) -> Option<PathBuf> {
        Some(self.sqlite()?.file().with_added_extension(name))
    }
}
