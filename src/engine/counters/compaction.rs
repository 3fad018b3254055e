//! Keeping the tallies short on PostgreSQL, where each transaction appends its changes to them.

use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use anyhow::Result;

use super::{
    ranges::IdRanges,
    tallies::{self, FLOOR, Tally},
};
use crate::{
    engine::{PeriodicTask, TaskState, Ticket, cases::signals, records::locate, task_fn},
    store::{self, Db, Lock, Tx},
};

const PAUSE: Duration = Duration::from_millis(500);
const MIN_ENTRIES: usize = 32;
/// So many records at the start of a range are looked at, to find the gaps between them.
const SAMPLE: usize = 32;

pub(in crate::engine) fn task(db: &Db) -> Arc<dyn PeriodicTask> {
    let sums = Arc::new(AtomicUsize::new(0));
    task_fn("adding up the tallies", PAUSE, db, move |db| {
        let sums = sums.clone();
        async move {
            // The sums are written anew each time, so it waits for as many changes.
            if FLOOR.height(&db).await? >= 2 * sums.load(Relaxed) + MIN_ENTRIES
                && let Some(count) = add_up(&db).await?
            {
                sums.store(count, Relaxed);
                signals::raise_floor(&db).await?;
            }
            Ok(TaskState::Idle)
        }
    })
}

/// Replaces the entries by their sums, and gives the number of those.
pub(in crate::engine) async fn add_up(db: &Db) -> Result<Option<usize>> {
    let mut tx = db.write().await?;
    // Another node's sums must be among the entries, or a count could seem to be 0.
    tx.lock(tallies::LOCK, Lock::Exclusive).await?;
    let Some(last) = FLOOR.last_finished(&mut tx).await? else { return Ok(None) };
    let mut sums = tallies::take_up_to(&mut tx, last).await?;
    narrow(&mut tx, &mut sums).await?;
    tallies::add(&mut tx, &sums).await?;
    FLOOR.raise(&mut tx, last).await?;
    tx.commit().await?;
    Ok(Some(sums.len()))
}

/// Cuts from the ranges what their records have left. One that enters a state later has a later entry.
async fn narrow(tx: &mut Tx, sums: &mut [Tally]) -> store::Result<()> {
    let groups = locate::groups(sums, |_| true);
    let found = locate::first_of_each_range(tx, &groups, SAMPLE).await?;
    let mut narrowed = BTreeMap::new();
    for tickets in found.chunk_by(|a, b| (&a.queue, a.lane, a.state) == (&b.queue, b.lane, b.state)) {
        let Ticket { queue, lane, state, .. } = &tickets[0];
        let mut ranges = Vec::from_iter(tickets.iter().map(|ticket| (ticket.id.0, ticket.id.0)));
        for (first, last) in groups.get(&(queue, *lane, *state)).into_iter().flat_map(IdRanges::iter) {
            let mut within = tickets.iter().filter(|ticket| (first..=last).contains(&ticket.id.0));
            ranges.extend(within.nth(SAMPLE - 1).map(|ticket| (ticket.id.0, last)));
        }
        narrowed.insert((queue, *lane, *state), IdRanges::from_iter(ranges));
    }
    let ids = sums.iter().map(|sum| narrowed.get(&(&sum.queue, sum.lane, sum.state)).cloned().unwrap_or_default());
    let ids = Vec::from_iter(ids);
    sums.iter_mut().zip(ids).for_each(|(sum, ids)| sum.ids = ids);
    Ok(())
}
