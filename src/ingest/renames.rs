//! Handing a case over to its listener's new name, whose queue of steps is another.

use anyhow::Result;

use super::{
    listener::steps,
    progress::{Ingestion, Outline, wake},
};
use crate::{
    config::Config,
    engine::{
        EngineTx, Ticket,
        cases::{CaseRow, places},
        cluster::nodes,
        counters::tallies,
    },
    model::State,
    store::Tx,
};

/// More steps than this never wait in one listener's queue without a node.
const MAX_STEPS: usize = 100_000;

/// The resolved cases that have a step under a name which no listener has now. A cancelled case needs it, to put its
/// files away, and a crash can leave one after a case's end.
pub async fn left_behind(tx: &mut Tx, config: &Config) -> Result<Vec<CaseRow<Outline>>> {
    let mut cases = Vec::new();
    let prefix = steps("");
    let tallies = tallies::starting_with(tx, prefix.as_str()).await?;
    for tally in tallies.iter().filter(|tally| tally.state.is_unfinished() && tally.present > 0) {
        let listener = tally.queue.as_str().strip_prefix(prefix.as_str());
        if listener.is_none_or(|name| config.listeners.contains_key(name)) {
            continue;
        }
        for step in Ticket::oldest(tx, &tally.queue, tally.lane, tally.state, MAX_STEPS).await? {
            if let Some(id) = step.key.and_then(|key| key.parse().ok()) {
                cases.push(CaseRow::read(tx, id).await?);
            }
        }
    }
    cases.retain(|case| case.status.is_resolved());
    Ok(cases)
}

/// For a case that is locked. It does nothing while a node may still run the case under the old name.
pub async fn follow(tx: &mut EngineTx, case: &mut Ingestion, listener: &str) -> Result<()> {
    let old_queue = steps(&case.progress.listener);
    if case.progress.listener == listener || nodes::list(tx).await?.iter().any(|node| node.serves(&old_queue)) {
        return Ok(());
    }
    let open = places::open_records(tx, &[case.id]).await?.into_iter().map(|(id, _)| id);
    let open: Vec<Ticket> = tx.all(Ticket::by_ids(Vec::from_iter(open))).await?;
    let ids = Vec::from_iter(open.iter().filter(|ticket| ticket.queue == old_queue).map(|step| step.id));
    let mut old_steps = tx.lock_tickets(Ticket::by_ids(ids)).await?;
    if old_steps.iter().any(|step| step.state == State::Running) {
        return Ok(());
    }
    old_steps.retain(|step| step.state.is_unfinished());
    old_steps.iter_mut().for_each(|step| step.state = State::Cancelled);
    let had_step = !old_steps.is_empty();
    tx.save(old_steps).await?;
    case.progress.listener = listener.into();
    if had_step { wake(tx, case).await } else { Ok(case.save(tx).await?) }
}
