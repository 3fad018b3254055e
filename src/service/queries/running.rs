//! What is in flight, what its commands write, and what the nodes log.

use std::collections::BTreeMap;

use anyhow::{Context, Result};

use crate::{
    engine::{
        Ticket,
        cases::AnyCase,
        cluster::{log, nodes},
        counters::{tallies, times::Times},
        records::{self, outputs},
    },
    model::*,
    service::Service,
    store::Tx,
};

/// How much of a statement or a command is shown.
const MAX_DOING: usize = 1000;

impl Service {
    /// Longest first.
    pub async fn running(&self) -> Result<Vec<InFlight>> {
        let mut tx = self.db.read().await?;
        let tallies = tallies::all(&mut tx).await?;
        let tickets = records::running(&mut tx, &tallies).await?;
        let mut all = self.in_flight(&mut tx, tickets).await?;
        all.sort_by_key(|one| (one.started_at, one.id));
        Ok(all)
    }

    /// Those of these that are running.
    pub(super) async fn in_flight(
        &self,
        tx: &mut Tx,
        mut tickets: Vec<(Ticket, Option<CaseId>)>,
    ) -> Result<Vec<InFlight>> {
        tickets.retain(|(ticket, _)| ticket.state == State::Running);
        if tickets.is_empty() {
            return Ok(Vec::new());
        }
        let nodes = nodes::list(tx).await?;
        let times = Times::lately(tx).await?;
        let mut told = outputs::doing(tx, &Vec::from_iter(tickets.iter().map(|(ticket, _)| ticket.id))).await?;
        let mut defined = BTreeMap::new();
        let mut all = Vec::new();
        for (ticket, case) in tickets {
            let is_step = ticket.kind == RecordKind::Step;
            let owner = case.filter(|_| is_step || ticket.kind == RecordKind::Tracker);
            let lane = (ticket.queue.clone(), owner);
            if !defined.contains_key(&lane) {
                defined.insert(lane.clone(), self.what_it_runs(tx, &ticket, owner).await?);
            }
            let holder = nodes::holder_of(ticket.claim.unwrap_or(0));
            let node = nodes.iter().find(|node| node.id == holder);
            let mut policies = self
                .work
                .queues
                .iter()
                .filter(|spec| spec.name == ticket.queue)
                .filter_map(|spec| spec.policy.as_ref());
            let usual = times.of(&ticket.queue, Measure::Running).and_then(Histogram::summary);
            let doing = match (
                told.remove(&ticket.id).filter(|told| !told.is_empty()),
                defined.get(&lane).cloned().unwrap_or_default(),
            ) {
                _ if !node.is_some_and(|node| node.alive) => "its node has died; another will take it back".into(),
                (Some(told), defined) if is_step => format!("{defined}: {told}"),
                (Some(told), _) => told,
                (None, defined) => defined,
            };
            all.push(InFlight {
                id: ticket.id,
                node: node.map_or_else(|| format!("node {holder}"), |node| node.name.clone()),
                seconds: tx.now().since(ticket.updated_at).as_secs() as i64,
                timeout_seconds: policies.next().map(|policy| policy.timeout.as_secs_f64()),
                started_at: ticket.updated_at,
                attempt: ticket.attempts + 1,
                key: shown_key(&ticket).filter(|_| !is_step),
                usual_seconds: usual.map(|usual| usual.p95_seconds),
                queue: ticket.queue,
                case,
                doing,
            });
        }
        Ok(all)
    }

    /// By the configuration.
    async fn what_it_runs(&self, tx: &mut Tx, ticket: &Ticket, case: Option<CaseId>) -> Result<String> {
        let config = &self.config;
        let name = match case {
            Some(id) => AnyCase::peek(tx, id).await?.map(|case| case.name).unwrap_or_default(),
            None => String::new(),
        };
        let handler = match (ticket.kind, ticket.queue.schedule()) {
            (RecordKind::Step, _) => {
                return Ok(case.map_or("moving cases on".into(), |id| format!("{} case {name}", id.kind.facts().title)));
            }
            (RecordKind::Visa, _) => return Ok("applying Visa's item to its dispute".into()),
            (RecordKind::Tracker, _) => config.jobs.get(&name).map(|job| &job.handler),
            (_, Some(schedule)) => config.schedules.get(&schedule.into()).and_then(|own| own.handler.as_ref()),
            _ => config.queues.get(&ticket.queue).and_then(|queue| queue.handler.as_ref()),
        };
        let words = handler.map(|handler| handler.kind.in_words()).unwrap_or_default();
        Ok(words[..words.floor_char_boundary(MAX_DOING)].into())
    }

    pub async fn output(&self, id: RecordId) -> Result<RecordOutput> {
        let mut tx = self.db.read().await?;
        let ticket: Option<Ticket> = tx.optional(Ticket::by_ids([id])).await?;
        let ticket = ticket.with_context(|| format!("there is no record {id}; a finished one may have been pruned"))?;
        let status = ticket.status();
        let is_live = matches!(ticket.state, State::Running | State::Ready | State::Blocked);
        let case = (ticket.kind == RecordKind::Tracker).then(|| CaseId::of_tracker(ticket.lane));
        let running = self.in_flight(&mut tx, vec![(ticket, case)]).await?.pop();
        Ok(RecordOutput { id, status, is_live, running, attempts: outputs::of(&mut tx, id).await? })
    }

    /// The node that a node's name, its id or its host's name stands for. It may have ended.
    pub async fn node_named(&self, name: &str) -> Result<String> {
        let mut tx = self.db.read().await?;
        let nodes = nodes::list(&mut tx).await?;
        let is_meant = |node: &&Node| node.name == name || node.id.to_string() == name;
        let listed = nodes.iter().find(is_meant).map(|node| node.name.clone());
        let found = if listed.is_some() { listed } else { log::find_node(&mut tx, name).await? };
        found.with_context(|| format!("there is no node {name}; `batchq nodes` shows the nodes"))
    }

    /// The lines of this level or worse that follow the one with this id, oldest first and with repeats folded.
    pub async fn node_log(&self, node: &str, level: LogLevel, after: i64) -> Result<Vec<LogLine>> {
        let mut lines = log::of(&mut self.db.read().await?, node, after).await?;
        lines.retain(|line| line.level >= level);
        Ok(fold_repeats(lines))
    }
}

/// A Visa case number may pass for a card number; any other key may be one.
pub fn shown_key(ticket: &Ticket) -> Option<String> {
    ticket.key.as_deref().map(|key| if ticket.kind == RecordKind::Visa { key.into() } else { mask_cards(key).into() })
}
