//! Processing Visa records a batch at a time: read the disputes, decide, and write each table once.

use std::{collections::HashMap, sync::Arc};

use anyhow::{Context, Result};
use async_trait::async_trait;
use serde::Serialize;

use super::{
    Tables,
    disputes::{self, Stored},
    item::days_after,
    resume::{Arrival, follow},
    rules::{ResumeRule, Rules},
};
use crate::{
    config::Config,
    engine::{BATCH, Claimed, Destination, Handler, NewRecord, Outcome, Txn, Work},
    model::{Dispute, DisputeKey, Forecast, Move, QueueName, RecordId},
    store::{Lock, Tx},
};

pub(super) struct Processor {
    pub tables: Arc<Tables>,
    pub outcomes: Option<QueueName>,
}

#[async_trait]
impl Handler for Processor {
    fn batch_size(&self) -> usize {
        BATCH
    }

    fn works_in_our_database(&self) -> bool {
        true
    }

    async fn handle(&self, work: &mut Work, records: &[Claimed]) -> Result<Vec<Outcome>> {
        let rules = self.tables.rules()?;
        let arrivals: Vec<_> = records.iter().map(|record| Arrival::read(record.ticket.id, &record.payload)).collect();
        let tx = work.tx().await?;
        disputes::lock(tx, Lock::Shared).await?;
        let mut known = disputes::load(tx, arrivals.iter().flatten().map(|arrival| arrival.key)).await?;
        let (now, mut moves) = (tx.now(), Moves::default());
        let outcomes = arrivals.into_iter().map(|arrival| {
            let applied = arrival.and_then(|arrival| {
                let before = known.remove(&arrival.key);
                let (dispute, line) = arrival.apply(&rules, before.as_ref().map(|stored| &stored.dispute), now)?;
                moves.add(before, dispute, line);
                Ok(())
            });
            applied.map_or_else(Outcome::Failed, |()| Outcome::COMPLETED)
        });
        let outcomes = outcomes.collect();
        moves.write(tx, self.outcomes.as_ref()).await?;
        Ok(outcomes)
    }
}

/// The moves of one transaction, at most one for each dispute. Each list's disputes and lines go together.
#[derive(Default)]
struct Moves {
    new: (Vec<Stored>, Vec<Move>),
    changed: (Vec<Stored>, Vec<Move>),
}

/// What the outcomes queue receives.
#[derive(Serialize)]
struct Announcement<'a> {
    #[serde(flatten)]
    key: DisputeKey,
    #[serde(flatten)]
    line: &'a Move,
    dispute: &'a Dispute,
}

impl Moves {
    fn add(&mut self, before: Option<Stored>, dispute: Dispute, line: Move) {
        let list = if before.is_some() { &mut self.changed } else { &mut self.new };
        let moves = before.as_ref().map_or(0, |before| before.moves) + 1;
        // Moving on cancels the service level of the assignment that is left.
        let escalated = before
            .filter(|before| before.dispute.assignment == dispute.assignment)
            .map_or(0, |before| before.escalated);
        list.0.push(Stored { dispute, moves, escalated });
        list.1.push(line);
    }

    async fn write(self, tx: &mut Txn, outcomes: Option<&QueueName>) -> Result<()> {
        let all: Vec<_> =
            self.new.0.iter().zip(&self.new.1).chain(self.changed.0.iter().zip(&self.changed.1)).collect();
        disputes::save(tx, &self.new.0, &self.changed.0).await?;
        disputes::add_history(tx, all.iter().copied()).await?;
        if let Some(queue) = outcomes {
            let announce = |&(Stored { dispute, .. }, line): &(&Stored, &Move)| {
                let payload = serde_json::to_string(&Announcement { key: dispute.key, line, dispute })?;
                Ok(NewRecord::new(Some(dispute.key.visa_case_number.to_string()), payload))
            };
            let records = all.iter().map(announce).collect::<Result<_>>()?;
            tx.enqueue(&Destination::messages(queue.clone(), "dispute move"), records).await?;
        }
        Ok(())
    }
}

/// The moves that are open to a person, leaving out those that would change nothing.
pub(super) fn acts<'a>(rules: &'a Rules, dispute: &'a Dispute) -> impl Iterator<Item = &'a ResumeRule> {
    let acts = rules.acts(dispute.key.role, dispute.condition.as_deref(), &dispute.assignment);
    acts.filter(|rule| rule.next.is_some() || rule.flag != Some(dispute.flagged))
}

/// Records what a person did in Visa's own system.
pub async fn act(
    tx: &mut Txn,
    config: &Config,
    tables: &Tables,
    key: DisputeKey,
    action: &str,
    by: &str,
) -> Result<Move> {
    disputes::lock(tx, Lock::Exclusive).await?;
    let (rules, before) = (tables.rules()?, disputes::one(tx, key).await?);
    let letters =
        |name: &str| name.to_lowercase().replace(|c: char| !c.is_alphanumeric(), "").replace("arbitration", "arb");
    let rule =
        acts(&rules, &before.dispute).find(|rule| letters(&rule.action) == letters(action)).with_context(|| {
            let open: Vec<_> = acts(&rules, &before.dispute).map(|rule| rule.action.as_str()).collect();
            let open = if open.is_empty() {
                "it has no move for a person".into()
            } else {
                format!("choose {}", open.join(" or "))
            };
            format!(
                "{action} is not possible while dispute {} is at {}; {open}",
                key.visa_case_number, before.dispute.assignment
            )
        })?;
    let (now, mut dispute) = (tx.now(), before.dispute.clone());
    let line =
        Move { by: Some(by.into()), ..follow(rule, &mut dispute, rule.days.map(|days| days_after(now, days)), now) };
    let mut moves = Moves::default();
    moves.add(Some(before), dispute, line.clone());
    let outcomes = config.visa.values().filter(|visa| visa.role == key.role).find_map(|visa| visa.outcomes.as_ref());
    moves.write(tx, outcomes).await?;
    Ok(line)
}

/// What processing these records would do, in order, with the tables as they stand. `moved` carries each dispute's
/// imagined state from one call to the next.
pub async fn forecast(
    tx: &mut Tx,
    tables: &Tables,
    records: &[(RecordId, Option<String>, String)],
    moved: &mut HashMap<DisputeKey, Dispute>,
) -> Result<Vec<Forecast>> {
    if let Some(problem) = tables.problem() {
        anyhow::bail!(problem);
    }
    let (rules, now) = (tables.rules()?, tx.now());
    let arrivals: Vec<_> = records.iter().map(|(id, _, payload)| Arrival::read(*id, payload)).collect();
    let known = disputes::load(tx, arrivals.iter().flatten().map(|arrival| arrival.key)).await?;
    let forecasts = arrivals.into_iter().zip(records).map(|(arrival, (id, key, _))| {
        let applied = arrival.and_then(|arrival| {
            let dispute = moved.get(&arrival.key).or(known.get(&arrival.key).map(|stored| &stored.dispute));
            let (dispute, line) = arrival.apply(&rules, dispute, now)?;
            moved.insert(dispute.key, dispute);
            Ok(format!(
                "{}: {} to {}",
                line.action,
                line.from.map_or("a new dispute".into(), |from| from.to_string()),
                line.to
            ))
        });
        let succeeds = Some(applied.is_ok());
        let outcome = applied.unwrap_or_else(|failure| format!("{}: {}", failure.cause, failure.error));
        Forecast { id: Some(*id), key: key.clone(), succeeds, outcome }
    });
    Ok(forecasts.collect())
}
