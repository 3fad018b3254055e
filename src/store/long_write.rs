//! A sign, beside a SQLite file, that one long transaction holds its write lock. No node can beat meanwhile.

use std::{
    fs,
    path::PathBuf,
    time::{Duration, SystemTime},
};

use tokio_util::task::AbortOnDropHandle;

use super::{Db, db::Pools};
use crate::model::Time;

const RENEWED_EVERY: Duration = Duration::from_millis(250);
/// Long enough for the beats to resume after the transaction.
const GOOD_FOR: Duration = Duration::from_secs(3);

impl Db {
    /// Keeps the sign up until the handle is dropped, or the process dies or freezes.
    pub fn announce_long_write(&self) -> Option<AbortOnDropHandle<()>> {
        let (sign, since) = (self.sign()?, self.now());
        let file = fs::write(&sign, since.to_string()).and_then(|()| fs::File::open(&sign)).ok()?;
        Some(AbortOnDropHandle::new(tokio::spawn(async move {
            while file.set_modified(SystemTime::now()).is_ok() {
                tokio::time::sleep(RENEWED_EVERY).await;
            }
        })))
    }

    /// When the long transaction began, if there is one.
    pub fn long_write_since(&self) -> Option<Time> {
        let sign = self.sign()?;
        sign.metadata().ok()?.modified().ok()?.elapsed().ok().filter(|age| *age < GOOD_FOR)?;
        fs::read_to_string(sign).ok()?.parse().ok()
    }

    fn sign(&self) -> Option<PathBuf> {
        let Pools::Sqlite { writer, .. } = &self.pools else { return None };
        Some(writer.connect_options().get_filename().with_added_extension("busy"))
    }
}
