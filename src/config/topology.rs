//! Which part of the configuration feeds which.

use std::collections::BTreeMap;

use super::{
    CaseConfig, Config, Does, Escalation, FlowConfig, HandlerConfig, HandlerKind, ListenerConfig, ListenerKind,
    ServiceLevel, SourceConfig, TargetKind,
};
use crate::model::{CaseKind, MapEdge, PartKind, PartName, QueueName};

const IF_FAILED: Option<&str> = Some("if failed");
const IF_LATE: Option<&str> = Some("escalates");

fn edge(kind: PartKind, name: impl ToString) -> MapEdge {
    MapEdge { to: kind.named(name), label: None }
}

fn queue(name: Option<&QueueName>, label: Option<&'static str>) -> Option<MapEdge> {
    name.map(|name| MapEdge { to: PartKind::Queue.named(name), label })
}

impl Config {
    /// Every part, with those that it feeds.
    pub fn topology(&self) -> BTreeMap<PartName, Vec<MapEdge>> {
        let mut all = BTreeMap::<PartName, Vec<MapEdge>>::new();
        let mut add = |from: PartName, edges: Vec<MapEdge>| {
            edges.iter().for_each(|edge| _ = all.entry(edge.to.clone()).or_default());
            let known = all.entry(from).or_default();
            for edge in edges {
                known.extend((!known.contains(&edge)).then_some(edge));
            }
        };
        for (name, connection) in &self.visa {
            let own = QueueName::visa(name);
            add(PartKind::Visa.named(name), vec![edge(PartKind::Queue, &own)]);
            let outcomes = queue(connection.outcomes.as_ref(), Some("outcomes"));
            let late = self.service_levels.values().flat_map(escalations);
            add(PartKind::Queue.named(own), outcomes.into_iter().chain(late).collect());
        }
        for (name, listener) in &self.listeners {
            add(PartKind::Listener.named(name), self.fed_by_listener(listener));
        }
        for (name, schedule) in &self.schedules {
            let opened =
                [(PartKind::Job, &schedule.job), (PartKind::Flow, &schedule.flow), (PartKind::Case, &schedule.case)];
            let mut edges =
                Vec::from_iter(opened.into_iter().filter_map(|(kind, name)| Some(edge(kind, name.as_ref()?))));
            edges.extend(chain(schedule.handler.as_ref(), &schedule.on_completed, &schedule.on_failed));
            add(PartKind::Schedule.named(name), edges);
        }
        for (name, job) in &self.jobs {
            add(PartKind::Job.named(name), chain(Some(&job.handler), &job.on_completed, &job.on_failed));
        }
        for (name, own) in self.queues.iter().filter(|(_, queue)| queue.handler.is_some()) {
            add(PartKind::Queue.named(name), chain(own.handler.as_ref(), &own.on_completed, &own.on_failed));
        }
        for (name, flow) in &self.flows {
            add(PartKind::Flow.named(name), fed_by_flow(flow));
        }
        for (name, case) in &self.cases {
            add(PartKind::Case.named(name), fed_by_case(case));
        }
        all
    }

    fn fed_by_listener(&self, ListenerConfig { common, own }: &ListenerConfig) -> Vec<MapEdge> {
        let mut edges = Vec::from_iter(queue(common.queue.as_ref(), None));
        if let SourceConfig::Folder(folder) = own {
            edges.extend(folder.flow.iter().map(|flow| edge(PartKind::Flow, flow)));
            // A manifest may name any flow that takes files.
            let is_fed = |name: &String| self.flows.values().any(|other| other.feeds(name));
            let named = self
                .flows
                .iter()
                .filter(|(name, flow)| common.kind == ListenerKind::Manifest && flow.select.is_none() && !is_fed(name));
            edges.extend(named.map(|(name, _)| MapEdge { to: PartKind::Flow.named(name), label: Some("if named") }));
            edges.extend(queue(folder.notify.queue.as_ref(), IF_FAILED));
            edges.extend(when_done(&folder.on_completed, &folder.on_failed));
        }
        edges
    }
}

fn fed_by_handler(handler: &HandlerConfig) -> Option<MapEdge> {
    match &handler.kind {
        HandlerKind::Case(case) => {
            Some(MapEdge { to: PartKind::Case.named(&case.name), label: case.act.as_ref().map(|_| "acts on") })
        }
        HandlerKind::Flow(flow) => Some(edge(PartKind::Flow, flow)),
        _ => None,
    }
}

fn chain(handler: Option<&HandlerConfig>, completed: &Option<QueueName>, failed: &Option<QueueName>) -> Vec<MapEdge> {
    let next = [handler.and_then(fed_by_handler), queue(completed.as_ref(), None), queue(failed.as_ref(), IF_FAILED)];
    next.into_iter().flatten().collect()
}

fn when_done(completed: &Option<QueueName>, failed: &Option<QueueName>) -> impl Iterator<Item = MapEdge> {
    queue(completed.as_ref(), Some("when done")).into_iter().chain(queue(failed.as_ref(), IF_FAILED))
}

fn fed_by_flow(flow: &FlowConfig) -> Vec<MapEdge> {
    let parts = flow.flows.iter().map(|name| edge(PartKind::Flow, name));
    let called = flow.calls().filter_map(|call| fed_by_handler(&call.handler));
    let targets = flow.targets().into_iter().map(|to| match &to.kind {
        TargetKind::Table(table) => edge(PartKind::Table, &table.table),
        TargetKind::Queue { name, .. } => edge(PartKind::Queue, name),
        TargetKind::Case(name) => edge(PartKind::Case, name),
        TargetKind::Flow(name) => edge(PartKind::Flow, name),
        TargetKind::File(file) => edge(PartKind::File, &file.name),
    });
    parts.chain(called).chain(targets).chain(when_done(&flow.on_completed, &flow.on_failed)).collect()
}

fn fed_by_case(case: &CaseConfig) -> Vec<MapEdge> {
    let fed = |does: &Does| match does {
        Does::Run { queue: name, .. } => vec![edge(PartKind::Queue, name)],
        Does::Open { kind: CaseKind::Job, name, .. } => vec![edge(PartKind::Job, name)],
        Does::Open { kind: CaseKind::Flow, name, .. } => vec![edge(PartKind::Flow, name)],
        Does::Open { name, .. } => vec![edge(PartKind::Case, name)],
        Does::Assign(assign) => escalations(&assign.level),
        _ => Vec::new(),
    };
    case.steps.0.iter().flat_map(|step| fed(&step.does)).collect()
}

fn escalations(level: &ServiceLevel) -> Vec<MapEdge> {
    let all = [&level.on_ready, &level.on_goal, &level.on_deadline, &level.on_passed_deadline];
    let fed = |escalation: &Escalation| match escalation {
        Escalation::Open(name) => Some(MapEdge { to: PartKind::Case.named(name), label: IF_LATE }),
        other => queue(other.queue(), IF_LATE),
    };
    all.into_iter().flatten().filter_map(fed).collect()
}
