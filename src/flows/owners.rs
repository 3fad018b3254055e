//! Which flow a row in the journal goes through.

use std::collections::{HashMap, hash_map};

use anyhow::Result;

use crate::{
    config::Config,
    engine::{cases::AnyCase, records},
    model::{CaseId, QueueName, RecordKind, RowName, RowSource, State},
    store::Tx,
};

/// For those of these rows that can come again: the flow, or `None` for a record whose handler is of another kind.
/// A record for which the configuration has no handler is left out.
pub async fn flows_of(tx: &mut Tx, config: &Config, rows: &[&str]) -> Result<HashMap<String, Option<String>>> {
    let mut flows = HashMap::new();
    let mut ids = Vec::new();
    let mut names = HashMap::new();
    for row in rows {
        match RowName::of(row).source {
            RowSource::Record(id) => ids.push(id),
            RowSource::Run { case, .. } => drop(flows.insert(row.to_string(), name_of(tx, &mut names, case).await?)),
            RowSource::Single => {}
        }
    }
    for record in records::by_ids(tx, &ids).await? {
        let ticket = record.ticket;
        let handler = match record.case.filter(|_| ticket.kind == RecordKind::Tracker) {
            Some(case) => {
                name_of(tx, &mut names, case).await?.and_then(|job| config.jobs.get(&job)).map(|job| &job.handler)
            }
            None => {
                let schedule = config.schedules.iter().find(|(name, _)| QueueName::of_schedule(name) == ticket.queue);
                let queue = config.queues.get(&ticket.queue).and_then(|queue| queue.handler.as_ref());
                queue.or_else(|| schedule?.1.handler.as_ref())
            }
        };
        if let Some(handler) = handler.filter(|_| !matches!(ticket.state, State::Completed | State::Skipped)) {
            flows.insert(ticket.id.to_string(), handler.kind.flow().map(Into::into));
        }
    }
    Ok(flows)
}

async fn name_of(tx: &mut Tx, known: &mut HashMap<CaseId, Option<String>>, case: CaseId) -> Result<Option<String>> {
    Ok(match known.entry(case) {
        hash_map::Entry::Occupied(name) => name.get().clone(),
        hash_map::Entry::Vacant(place) => place.insert(AnyCase::peek(tx, case).await?.map(|case| case.name)).clone(),
    })
}
