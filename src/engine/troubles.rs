//! What keeps failing on a node through no fault of a record's. It goes out with the heartbeat, to need attention.

use std::{
    collections::BTreeMap,
    sync::{Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use crate::model::{Time, Trouble, printable, storable};

/// The same error is logged again only after this long.
const LOGGED_EVERY: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(super) struct Troubles(Mutex<BTreeMap<String, Entry>>);

struct Entry {
    trouble: Trouble,
    forgotten_at: Time,
    logged_at: Time,
}

impl Troubles {
    fn entries(&self, now: Time) -> MutexGuard<'_, BTreeMap<String, Entry>> {
        let mut entries = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        entries.retain(|_, entry| entry.forgotten_at > now);
        entries
    }

    /// It is forgotten after `lasts`, unless it is noted again.
    pub fn note(&self, what: &str, error: &str, now: Time, lasts: Duration) {
        let (mut entries, error) = (self.entries(now), storable(error));
        let before = entries.get(what);
        let logged = before.filter(|before| before.trouble.error == error).map(|before| before.logged_at);
        let logged_at = logged.filter(|logged| now.distance(*logged) < LOGGED_EVERY).unwrap_or_else(|| {
            tracing::warn!("{what}: {}", printable(&error));
            now
        });
        let since = before.map_or(now, |before| before.trouble.since);
        let trouble = Trouble { what: what.into(), error, since, last_seen: now };
        entries.insert(what.into(), Entry { trouble, forgotten_at: now + lasts, logged_at });
    }

    pub fn clear(&self, what: &str, now: Time) {
        self.entries(now).remove(what);
    }

    pub fn list(&self, now: Time) -> Vec<Trouble> {
        self.entries(now).values().map(|entry| entry.trouble.clone()).collect()
    }
}
