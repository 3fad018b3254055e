//! One tree from where a record or a case came to all that has followed from it.
//!
//! A file, a job, a run or a read of Visa's has many records. Where one of those is traced, the others are left out.

use std::collections::BTreeSet;

use anyhow::{Result, bail};
use futures_util::future::BoxFuture;

use super::running::shown_key;
use crate::{
    config::HandlerKind,
    engine::{
        cases::{self, AnyCase, places},
        records::{self, StoredRecord, search},
    },
    model::*,
    service::Service,
    store::{Json, Tx},
    visa,
};

/// Of one thing's records, and of its cases.
const MAX_CHILDREN: usize = 20;
const MAX_NODES: usize = 300;
const MAX_DEPTH: usize = 40;

impl Service {
    pub async fn trace(&self, traced: Subject) -> Result<Vec<TraceNode>> {
        let tx = self.db.read().await?;
        let mut walk =
            TraceWalk { service: self, tx, traced, path: Vec::new(), seen: BTreeSet::new(), nodes: Vec::new() };
        let starts = match traced {
            Subject::Dispute(key) => {
                let items = RecordFilter { key: Some(key.visa_case_number.to_string()), ..RecordFilter::default() };
                let ids = search::ids(&mut walk.tx, &items, Paging::first(MAX_CHILDREN, Direction::Ascending)).await?;
                ids.into_iter().map(Subject::Record).collect()
            }
            Subject::Approval(_) => bail!("an approval has no trace"),
            _ => vec![traced],
        };
        for start in starts {
            walk.seen.clear();
            walk.climb(start).await?;
            if let Some(top) = walk.path.last().copied() {
                walk.visit(top, None).await?;
            }
        }
        if walk.nodes.is_empty() {
            bail!("nothing is kept of {} to trace; finished work is pruned", traced.in_words());
        }
        Ok(walk.nodes)
    }
}

struct TraceWalk<'a> {
    service: &'a Service,
    tx: Tx,
    traced: Subject,
    /// From the start up to its first ancestor.
    path: Vec<Subject>,
    seen: BTreeSet<Subject>,
    nodes: Vec<TraceNode>,
}

impl TraceWalk<'_> {
    async fn record(&mut self, id: RecordId) -> Result<Option<StoredRecord>> {
        Ok(records::by_ids(&mut self.tx, &[id]).await?.pop())
    }

    /// Sets the path. It ends where a thing's parent has been pruned.
    async fn climb(&mut self, start: Subject) -> Result<()> {
        self.path.clear();
        let mut next = Some(start);
        while let Some(at) = next.filter(|at| self.path.len() < MAX_DEPTH && !self.path.contains(at)) {
            next = match at {
                Subject::Record(id) if let Some(record) = self.record(id).await? => {
                    record.came_from.map(Subject::Record).or(record.case.map(Subject::Case))
                }
                Subject::Case(id) if let Some(case) = AnyCase::peek(&mut self.tx, id).await? => {
                    places::parent(&mut self.tx, id).await?.map(Subject::Case).or(Subject::opener(&case.created_by))
                }
                _ => break,
            };
            self.path.push(at);
        }
        Ok(())
    }

    /// Gives its place.
    fn push(&mut self, mut node: TraceNode, parent: Option<usize>) -> usize {
        if let Some(parent) = parent.and_then(|at| self.nodes.get(at)) {
            node.parent = Some(parent.id.clone());
            node.depth = parent.depth + 1;
        }
        node.is_traced = node.subject == Some(self.traced) && node.kind != TraceKind::More;
        self.nodes.push(node);
        self.nodes.len() - 1
    }

    fn visit(&mut self, subject: Subject, parent: Option<usize>) -> BoxFuture<'_, Result<()>> {
        Box::pin(async move {
            let depth = parent.and_then(|at| self.nodes.get(at)).map_or(0, |parent| parent.depth);
            if !self.seen.insert(subject) {
                return Ok(());
            } else if (self.nodes.len() >= MAX_NODES || depth > 2 * MAX_DEPTH) && !self.path.contains(&subject) {
                if self.nodes.last().is_some_and(|last| last.kind != TraceKind::More) {
                    self.more("and more", parent);
                }
                return Ok(());
            }
            match subject {
                Subject::Record(id) => self.visit_record(id, parent).await,
                Subject::Case(id) => self.visit_case(id, parent).await,
                Subject::Dispute(_) | Subject::Approval(_) => Ok(()),
            }
        })
    }

    fn more(&mut self, words: &str, parent: Option<usize>) {
        let of = parent.and_then(|at| self.nodes.get(at));
        let mut node =
            TraceNode::new(TraceKind::More, words, said("not shown"), of.map(|of| of.at).unwrap_or_default());
        node.subject = of.and_then(|of| of.subject);
        self.push(node, parent);
    }

    async fn visit_record(&mut self, id: RecordId, parent: Option<usize>) -> Result<()> {
        let Some(record) = self.record(id).await? else { return Ok(()) };
        let StoredRecord { ticket, created_at, queued_by, came_from, .. } = record;
        let provenance = record.provenance.map(|Json(provenance)| provenance);
        let by = queued_by.unwrap_or_default();
        let parent = match (parent, &provenance, came_from) {
            (Some(_), ..) => parent,
            (_, Some(origin), _) => {
                let node = TraceNode::new(origin.kind, &origin.name, said("taken"), created_at);
                Some(self.push(TraceNode { name: by, ..node }, None))
            }
            (.., Some(pruned)) => {
                Some(self.push(TraceNode::new(TraceKind::Record, pruned, said("pruned"), created_at), None))
            }
            _ => Some(self.push(sender(&by, created_at), None)),
        };
        let file = provenance.filter(|origin| origin.kind == TraceKind::File);
        let why = ticket.error.clone().filter(|_| !matches!(ticket.state, State::Completed | State::Skipped));
        let key = shown_key(&ticket).map(|key| format!("key {key}"));
        let facts = [file.as_ref().map(Provenance::to_string), key, why.or(ticket.note.clone())];
        let ended_at = (!ticket.state.is_unfinished()).then_some(ticket.updated_at);
        let node = TraceNode {
            ended_at,
            name: ticket.queue.to_string(),
            detail: Vec::from_iter(facts.into_iter().flatten()).join("; "),
            line: file.as_ref().and_then(|file| file.line),
            file: file.map(|file| file.name),
            subject: Some(Subject::Record(id)),
            ..TraceNode::new(TraceKind::Record, id, TraceStatus::Record(ticket.status()), created_at)
        };
        let mut own = Some(self.push(node, parent));
        if ticket.kind == RecordKind::Visa {
            return self.add_dispute(&ticket.queue, ticket.key.as_deref(), ticket.updated_at, own).await;
        }

        let config = &self.service.config;
        let handler = config.queues.get(&ticket.queue).and_then(|queue| Some(&queue.handler.as_ref()?.kind));
        let (result, followers) = records::chain(&mut self.tx, id).await?;
        let mut cases = cases::opened_by(&mut self.tx, Subject::Record(id), MAX_CHILDREN).await?;
        match handler {
            Some(HandlerKind::Flow(flow)) if let Some(at) = ended_at => {
                let node = TraceNode::new(TraceKind::Flow, flow, TraceStatus::Record(ticket.status()), at);
                own = Some(self.push(node, own));
            }
            // The case that it acted on, or found open.
            Some(HandlerKind::Case(_)) => {
                let result = parsed_or_text(result.as_deref().unwrap_or("null"));
                cases.extend(result["case"].as_str().and_then(|case| case.parse::<CaseId>().ok()));
            }
            _ => {}
        }
        for next in cases.into_iter().map(Subject::Case).chain(followers.into_iter().map(Subject::Record)) {
            self.visit(next, own).await?;
        }
        Ok(())
    }

    async fn add_dispute(
        &mut self,
        queue: &QueueName,
        key: Option<&str>,
        at: Time,
        parent: Option<usize>,
    ) -> Result<()> {
        let Some(number) = key.and_then(|key| key.parse().ok()) else { return Ok(()) };
        let connection = self.service.config.visa.iter().find(|(name, _)| QueueName::visa(name) == *queue);
        let mut keys = visa::disputes::with_number(&mut self.tx, number).await?;
        keys.retain(|key| connection.is_none_or(|(_, connection)| connection.role == key.role));
        for key in keys {
            let assignment = self.service.dispute(key).await?.dispute.assignment;
            let node = TraceNode::new(TraceKind::Dispute, number, said(assignment.as_str()), at);
            self.push(TraceNode { name: key.role.to_string(), subject: Some(Subject::Dispute(key)), ..node }, parent);
        }
        Ok(())
    }

    async fn visit_case(&mut self, id: CaseId, parent: Option<usize>) -> Result<()> {
        let Some(stored) = AnyCase::peek(&mut self.tx, id).await? else { return Ok(()) };
        let views = self.service.case_types.of(id.kind)?.views(&mut self.tx, vec![stored], false).await?;
        let Some(case) = views.into_iter().next() else { return Ok(()) };
        let parent = match (parent, &case.detail) {
            (Some(_), _) => parent,
            (_, CaseDetail::Ingest(ingestion)) => {
                let listener = &ingestion.listener;
                let file = case
                    .name
                    .strip_prefix(listener.as_str())
                    .map_or(&*case.name, |rest| rest.trim_start_matches([' ', '/', ':']));
                let node = TraceNode::new(TraceKind::File, file, said("taken"), case.created_at);
                Some(self.push(TraceNode { name: format!("listener {listener}"), ..node }, None))
            }
            _ => Some(self.push(sender(&case.created_by, case.created_at), None)),
        };
        let own = case.users().map(|own| {
            let step = own.step.as_ref().map(|step| format!("at {step}"));
            let line = own.origin.as_ref().map(Provenance::to_string);
            [
                line,
                own.key.as_ref().map(|key| format!("key {key}")),
                step.or(own.outcome.clone()),
                own.columns_in_words(),
            ]
        });
        let facts = own.into_iter().flatten().chain([case.error.clone()]).flatten();
        let file = case.users().and_then(|own| own.origin.as_ref());
        let kind = if id.kind == CaseKind::Flow { TraceKind::Flow } else { TraceKind::Case };
        let node = TraceNode {
            ended_at: case.resolved_at,
            name: case.name.clone(),
            detail: Vec::from_iter(facts).join("; "),
            line: file.and_then(|file| file.line),
            file: file.map(|file| file.name.clone()),
            subject: Some(Subject::Case(id)),
            ..TraceNode::new(kind, id, TraceStatus::Case(case.status), case.created_at)
        };
        let own = Some(self.push(node, parent));

        let below =
            self.path.iter().position(|at| *at == Subject::Case(id)).and_then(|at| self.path.get(at.checked_sub(1)?));
        let below = below.copied();
        let mut children = Vec::from_iter(below);
        let mut has_more = false;
        if below.is_none() || id.kind == CaseKind::User {
            let first = Paging::first(MAX_CHILDREN + 1, Direction::Ascending);
            let mut ids = BTreeSet::new();
            // Those that have failed come first, so that they are not the ones left out.
            for failed in [true, false] {
                let filter = RecordFilter { case: Some(id), failed, ..RecordFilter::default() };
                for found in search::ids(&mut self.tx, &filter, first).await? {
                    has_more |= ids.len() >= MAX_CHILDREN && !ids.contains(&found);
                    ids.extend((ids.len() < MAX_CHILDREN).then_some(found));
                }
            }
            let mut cases = cases::opened_by(&mut self.tx, Subject::Case(id), MAX_CHILDREN + 1).await?;
            cases.extend(
                places::subcases(&mut self.tx, id, MAX_CHILDREN + 1).await?.iter().rev().map(|subcase| subcase.id),
            );
            has_more |= cases.len() > MAX_CHILDREN;
            let cases = cases.into_iter().take(MAX_CHILDREN).map(Subject::Case);
            children = ids.into_iter().map(Subject::Record).chain(cases).chain(below).collect();
        }
        for child in children {
            self.visit(child, own).await?;
        }
        if has_more {
            self.more(&format!("and more of {id}"), own);
        }
        Ok(())
    }
}

fn said(words: &str) -> TraceStatus {
    TraceStatus::Words(words.into())
}

/// The origin of what a listener, a schedule or an operator began, or what is left of one that has been pruned.
fn sender(by: &str, at: Time) -> TraceNode {
    let (kind, id, did) = match (Subject::opener(by), by.split_once(' ')) {
        (Some(Subject::Record(id)), _) => (TraceKind::Record, id.to_string(), "pruned"),
        (Some(case), _) => (TraceKind::Case, case.id(), "pruned"),
        (_, Some(("listener", name))) => (TraceKind::Listener, name.into(), "taken"),
        (_, Some(("schedule", name))) => (TraceKind::Schedule, name.into(), "fired"),
        (_, Some(("flow", name))) => (TraceKind::Flow, name.into(), "sent"),
        _ if by == "schedule" => (TraceKind::Schedule, by.into(), "fired"),
        _ => (TraceKind::Sender, if by.is_empty() { "batchq".into() } else { by.into() }, "sent"),
    };
    TraceNode::new(kind, id, said(did), at)
}
