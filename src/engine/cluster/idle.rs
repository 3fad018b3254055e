//! Telling whether any record, on any node, is running or due.

use anyhow::Result;

use super::{nodes, stops::Stops};
use crate::{
    engine::{
        QueueSpec,
        counters::tallies::{self, Tally},
        workers::{breaker, dispatch},
    },
    model::{NodeId, State},
    store::Db,
};

/// The tallies, if nothing is running or due. Two equal answers show that nothing happened in between.
pub(super) async fn at_rest(db: &Db, node: NodeId, queues: &[QueueSpec]) -> Result<Option<Vec<Tally>>> {
    let mut tx = db.read().await?;
    let now = tx.now();
    let tallies = tallies::all(&mut tx).await?;
    let has = |state| tallies.iter().any(|tally| tally.state == state);
    if has(State::Running) || (has(State::Delayed) && dispatch::next_due(&mut tx).await?.is_some_and(|due| due <= now))
    {
        return Ok(None);
    }
    let nodes = nodes::list(&mut tx).await?;
    let stops = Stops::read(&mut tx).await?;
    let breakers = breaker::open_breakers(&mut tx).await?;
    let pauses = breaker::pauses(&mut tx).await?;
    drop(tx);
    for spec in queues {
        let ready: Vec<_> =
            tallies.iter().filter(|tally| tally.queue == spec.name && tally.state == State::Ready).collect();
        let served = spec.threads > 0 || nodes.iter().any(|node| node.serves(&spec.name));
        if ready.is_empty() || !served {
            continue;
        }
        for lane in spec.lanes.lanes(node, &Default::default()).await? {
            let is_broken = lane.policy.breaker.is_some()
                && breakers.iter().any(|(queue, until)| *queue == lane.queue && *until > now);
            let paused = is_broken || pauses.iter().any(|pause| pause.queue == lane.queue && pause.lane == lane.number);
            let stopped = lane.stops.iter().any(|target| stops.of(target.clone()).is_some());
            let is_open = !paused && !stopped && lane.policy.off_until(now).is_none();
            if is_open && ready.iter().any(|tally| tally.lane == lane.number) {
                return Ok(None);
            }
        }
    }
    Ok(Some(tallies))
}
