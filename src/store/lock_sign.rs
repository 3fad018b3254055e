//! A sign, beside a SQLite file, that its write lock has been held for long. No node can beat meanwhile.

use std::{fs, path::PathBuf, time::Duration};

use tokio_util::task::AbortOnDropHandle;

use super::{Db, db::Pools};
use crate::model::Time;

const RENEWED_EVERY: Duration = Duration::from_millis(250);
/// Long enough for the beats to resume after the transaction.
const GOOD_FOR: Duration = Duration::from_secs(3);

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Hold {
    /// Said by the holder: one of our own loads.
    Busy,
    /// Said by a node that waits, and cannot know for whom.
    Locked,
}

impl Db {
    /// Keeps the sign up until the handle is dropped, or the process dies or freezes.
    pub fn announce(&self, hold: Hold, since: Time) -> Option<AbortOnDropHandle<()>> {
        let sign = self.sign(hold)?;
        // Renaming lets nobody read half of it, and replaces a sign that belongs to another user.
        let draft = sign.with_added_extension(std::process::id().to_string());
        let renew = move || fs::write(&draft, since.to_string()).and_then(|()| fs::rename(&draft, &sign));
        renew().ok()?;
        Some(AbortOnDropHandle::new(tokio::spawn(async move {
            loop {
                tokio::time::sleep(RENEWED_EVERY).await;
                renew().ok();
            }
        })))
    }

    /// Since when the write lock has been held, if a sign says so.
    pub fn held_since(&self) -> Option<(Hold, Time)> {
        [Hold::Busy, Hold::Locked].into_iter().find_map(|hold| {
            let sign = self.sign(hold)?;
            sign.metadata().ok()?.modified().ok()?.elapsed().ok().filter(|age| *age < GOOD_FOR)?;
            Some((hold, fs::read_to_string(sign).ok()?.parse().ok()?))
        })
    }

    fn sign(&self, hold: Hold) -> Option<PathBuf> {
        let Pools::Sqlite { writer, .. } = &self.pools else { return None };
        Some(writer.connect_options().get_filename().with_added_extension(hold.to_string()))
    }
}
