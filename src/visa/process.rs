//! Processing Visa records a batch at a time: read the disputes, decide, and write each table once.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use anyhow::Result;
use async_trait::async_trait;

use super::{VisaEndpoint, VisaTables, disputes, moves::Moves, resume::ReadyItem};
use crate::{
    config::Config,
    engine::{BATCH, Claimed, EngineTx, Handler, Outcome, Ticket, Work},
    model::{Dispute, DisputeKey, Forecast, QueueName, State},
    store::{Dialect, Lock, Tx},
};

pub(super) struct Processor {
    pub connection: VisaEndpoint,
    pub tables: Arc<VisaTables>,
    pub dialect: Dialect,
}

#[async_trait]
impl Handler for Processor {
    fn batch_size(&self) -> usize {
        // SQLite writes each page that a batch touches, so it gains from a large one. PostgreSQL does not.
        if self.dialect == Dialect::Sqlite { BATCH * 2 } else { BATCH / 2 }
    }

    fn keeps_own_time(&self) -> bool {
        true
    }

    fn followers(&self, _: &Claimed, _: usize) -> usize {
        5
    }

    fn commits_with_outcomes(&self) -> bool {
        true
    }

    async fn handle(&self, work: &mut Work, records: &[Claimed]) -> Result<Vec<Outcome>> {
        let VisaEndpoint { settings, config, .. } = &self.connection;
        let rules = self.tables.rules()?;
        let mut outcomes = vec![Outcome::COMPLETED; records.len()];
        let mut arrivals = Vec::new();
        for (record, outcome) in records.iter().zip(&mut outcomes) {
            let arrival = ReadyItem::read(record.ticket.id, &record.payload);
            match arrival.and_then(|arrival| arrival.copying(&settings.fields, &record.payload, config)) {
                Ok(arrival) => arrivals.push((arrival, outcome)),
                Err(failure) => *outcome = Outcome::Failed(failure),
            }
        }
        // Their history is written fastest in the order of its index.
        arrivals.sort_by_key(|(arrival, _)| arrival.key);
        let tx = work.tx().await?;
        disputes::lock(tx, Lock::Shared).await?;
        let known = disputes::load(tx, arrivals.iter().map(|(arrival, _)| arrival.key)).await?;
        let now = tx.now();
        let mut moves = Moves::new(known, settings.outcomes.as_ref());
        let mut halted = HashSet::new();
        for (arrival, outcome) in arrivals {
            let key = arrival.key;
            if halted.contains(&key) {
                *outcome = Outcome::Later(now);
                continue;
            }
            match arrival.apply(&rules, moves.dispute(key), moves.newest_sid(key), now) {
                Ok((dispute, line)) => moves.add(dispute, line),
                Err(failure) => {
                    *outcome = Outcome::Failed(failure);
                    halted.insert(key);
                }
            }
        }
        // A failed record's row is written here, so the lane's lock must come first, as it does for an operator.
        if let Some(Claimed { ticket, .. }) = records.first() {
            tx.lock_lane(&ticket.queue, ticket.lane, Lock::Shared).await?;
        }
        moves.write(tx, config).await?;
        Ok(outcomes)
    }

    async fn settled(&self, tx: &mut EngineTx, records: &[Claimed]) -> Result<()> {
        let failed = records.iter().filter(|record| record.ticket.state == State::Failed);
        let keys = failed.filter_map(|record| Some(ReadyItem::read(record.ticket.id, &record.payload).ok()?.key));
        let known = disputes::load(tx, keys).await?;
        Ok(disputes::pass_on_deadlines(tx, &self.connection.config, known.values()).await?)
    }
}

/// What processing these records would do, in order, with the tables as they stand. `moved` carries each dispute's
/// imagined state from one call to the next.
pub async fn forecast(
    tx: &mut Tx,
    tables: &VisaTables,
    config: &Config,
    records: &[(Ticket, String)],
    moved: &mut HashMap<DisputeKey, Dispute>,
) -> Result<Vec<Forecast>> {
    if let Some(problem) = tables.problem() {
        anyhow::bail!(problem);
    }
    let rules = tables.rules()?;
    let now = tx.now();
    let read = |(ticket, payload): &(Ticket, String)| {
        let mut own = config.visa.iter().filter(|(name, _)| QueueName::visa(name) == ticket.queue);
        own.try_fold(ReadyItem::read(ticket.id, payload)?, |arrival, (_, visa)| {
            arrival.copying(&visa.fields, payload, config)
        })
    };
    let arrivals: Vec<_> = records.iter().map(read).collect();
    let known = disputes::load(tx, arrivals.iter().flatten().map(|arrival| arrival.key)).await?;
    let forecasts = arrivals.into_iter().zip(records).map(|(arrival, (Ticket { id, key, .. }, _))| {
        let applied = arrival.and_then(|arrival| {
            let dispute = moved.get(&arrival.key).or(known.get(&arrival.key).map(|stored| &stored.dispute));
            let (dispute, line) = arrival.apply(&rules, dispute, None, now)?;
            moved.insert(dispute.key, dispute);
            let from = line.from.map_or("a new dispute".into(), |from| from.to_string());
            Ok(format!("{}: {from} to {}", line.action, line.to))
        });
        let succeeds = Some(applied.is_ok());
        let outcome = applied.unwrap_or_else(|failure| format!("{}: {}", failure.cause, failure.error));
        Forecast { id: Some(*id), key: key.clone(), succeeds, outcome }
    });
    Ok(forecasts.collect())
}
