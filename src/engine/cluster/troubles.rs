//! What keeps failing on a node through no fault of a record's. It goes out with the heartbeat, to need attention.

use std::{collections::BTreeMap, sync::Mutex, time::Duration};

use crate::model::{RecordId, Time, Trouble, locked, printable, storable};

/// The same error is logged again only after this long.
const LOGGED_EVERY: Duration = Duration::from_secs(60);
/// So many of a lane's records are followed. The oldest come round first, so they speak for the rest.
const MAX_RECORDS: usize = 100;

#[derive(Default)]
pub(in crate::engine) struct Troubles(Mutex<BTreeMap<String, TroubleEntry>>);

#[derive(Default)]
struct TroubleEntry {
    /// For each record that it holds up; `None` where it holds up all.
    troubles: BTreeMap<Option<RecordId>, (Trouble, Time)>,
    logged: Option<(String, Time)>,
}

impl Troubles {
    /// It is forgotten after `lasts`, unless it is noted again.
    /// A trouble that is about one record lasts until that record is through, however well the others fare.
    pub fn note(&self, what: &str, record: Option<RecordId>, error: &str, now: Time, lasts: Duration) {
        let mut entries = locked(&self.0);
        let entry = entries.entry(what.into()).or_default();
        let error = storable(error);
        if !entry.logged.as_ref().is_some_and(|(logged, at)| *logged == error && now.distance(*at) < LOGGED_EVERY) {
            tracing::warn!("{what}: {}", printable(&error));
            entry.logged = Some((error.clone(), now));
        }
        let before = entry.troubles.get(&record).filter(|(_, forgotten_at)| *forgotten_at > now);
        let since = before.map_or(now, |(before, _)| before.since);
        entry.troubles.insert(record, (Trouble { what: what.into(), error, since, last_seen: now }, now + lasts));
        if entry.troubles.len() > MAX_RECORDS {
            entry.troubles.pop_last();
        }
    }

    /// It has worked, and these records are through.
    pub fn clear(&self, what: &str, records: impl IntoIterator<Item = RecordId>) {
        if let Some(entry) = locked(&self.0).get_mut(what) {
            for record in records.into_iter().map(Some).chain([None]) {
                entry.troubles.remove(&record);
            }
        }
    }

    /// For each thing, the trouble that has lasted longest.
    pub fn list(&self, now: Time) -> Vec<Trouble> {
        let mut entries = locked(&self.0);
        entries.retain(|_, entry| {
            entry.troubles.retain(|_, (_, forgotten_at)| *forgotten_at > now);
            !entry.troubles.is_empty()
        });
        let longest = |entry: &TroubleEntry| {
            let troubles = entry.troubles.values().map(|(trouble, _)| trouble);
            troubles.max_by_key(|trouble| trouble.last_seen.since(trouble.since)).cloned()
        };
        entries.values().filter_map(longest).collect()
    }
}
