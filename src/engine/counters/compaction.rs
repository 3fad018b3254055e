//! Keeping the tallies short on PostgreSQL, where each transaction appends its changes to them.

use std::{collections::BTreeMap, time::Duration};

use anyhow::Result;
use async_trait::async_trait;

use super::{
    ranges::IdRanges,
    tallies::{self, FLOOR, Tally},
};
use crate::{
    engine::{PeriodicTask, TaskMemory, TaskState, Ticket, cases::signals, records::locate},
    store::{self, Db, Lock, Tx},
};

const PAUSE: Duration = Duration::from_millis(500);
const MIN_ENTRIES: usize = 32;
/// So many records at the start of a range are looked at, to find the gaps between them.
const SAMPLE: usize = 32;

pub(in crate::engine) struct Compaction(pub Db);

/// What a node remembers from its last look.
#[derive(Default)]
struct LastLook {
    height: usize,
    sums: usize,
}

#[async_trait]
impl PeriodicTask for Compaction {
    fn name(&self) -> String {
        "adding up the tallies".into()
    }

    fn pause(&self) -> Duration {
        PAUSE
    }

    async fn run(&self, kept: &mut TaskMemory) -> Result<TaskState> {
        let Self(db) = self;
        let last = kept.take().and_then(|kept| kept.downcast::<LastLook>().ok()).unwrap_or_default();
        let height = FLOOR.height(db).await?;
        // The sums are written anew each time, so it waits for as many changes.
        let sums = if height >= 2 * last.sums + MIN_ENTRIES { add_up(db).await? } else { None };
        if sums.is_some() {
            signals::raise_floor(db).await?;
        }
        *kept = Some(Box::new(LastLook { height: sums.unwrap_or(height), sums: sums.unwrap_or(last.sums) }));
        Ok(if height == last.height { TaskState::Asleep } else { TaskState::Idle })
    }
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
