//! The cases that have been woken or whose time has come, as many as one transaction takes.

use std::collections::HashSet;

use super::session::MAX_LOADED_BYTES;
use crate::{
    engine::{
        BATCH,
        cases::{places, signals},
        workers::memory,
    },
    model::{CaseId, CaseKind, CaseStatus, JsonSize},
    store::{Result, Tx},
};

pub struct DueCases {
    /// In the order of their ids.
    pub cases: Vec<CaseId>,
    pub has_more: bool,
    /// The most that the largest of them can weigh.
    pub heaviest: usize,
    signals: Vec<(i64, CaseId)>,
    /// Those that need a look, whether or not there is room for them.
    wanted: HashSet<CaseId>,
}

impl DueCases {
    /// Those that have been due longest.
    pub async fn read(tx: &mut Tx) -> Result<Self> {
        let woken = signals::first(tx, BATCH).await?;
        let now = tx.now();
        let mut due = places::timed(tx, now, BATCH).await?;
        let is_full = woken.len() == BATCH || due.len() == BATCH;
        due.extend(woken.iter().map(|(_, case)| *case).filter(|(id, _)| id.kind == CaseKind::User));
        due.sort_by_key(|(_, since)| *since);
        let mut seen = HashSet::new();
        let mut cases = Vec::from_iter(due.into_iter().map(|(id, _)| id).filter(|id| seen.insert(*id)));

        // A stopped case is looked at when it is reactivated. It may have been stopped because it cannot be loaded.
        let mut sizes = places::sizes(tx, &cases).await?;
        sizes.retain(|_, (_, status)| *status != CaseStatus::Stopped);
        cases.retain(|id| sizes.contains_key(id));
        let (count, _) = memory::fitting(cases.iter().map(|id| sizes[id].0), MAX_LOADED_BYTES);
        let has_more = is_full || count < cases.len();
        cases.truncate(count);
        cases.sort();
        let heaviest = JsonSize::weight_of_length(cases.iter().map(|id| sizes[id].0).max().unwrap_or(0));
        let signals = woken.into_iter().map(|(number, (id, _))| (number, id)).collect();
        Ok(Self { cases, has_more, heaviest, signals, wanted: sizes.into_keys().collect() })
    }

    /// Tells the cases that wait for one of another kind which has been woken.
    pub async fn wake_waiters(&self, tx: &mut Tx) -> Result<()> {
        let others = self.signals.iter().map(|(_, id)| *id).filter(|id| id.kind != CaseKind::User);
        signals::of_waiters(tx, others.collect()).await
    }

    /// Deletes the signals of these cases, and of those that need no look. It follows [`DueCases::wake_waiters`].
    pub async fn finish(self, tx: &mut Tx, looked_at: &[CaseId]) -> Result<()> {
        let is_done = |id: &CaseId| !self.wanted.contains(id) || looked_at.binary_search(id).is_ok();
        let done = self.signals.iter().filter(|(_, id)| is_done(id)).map(|(number, _)| *number);
        signals::delete(tx, done.collect()).await
    }
}
