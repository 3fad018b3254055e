//! Whatever can be a row of a list.

use serde::Serialize;

use crate::model::*;

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(untagged)]
#[expect(clippy::large_enum_variant, reason = "a screen holds few")]
pub enum Item {
    Attention(Attention),
    Node(Node),
    Queue(Queue),
    Listener(Listener),
    Schedule(Schedule),
    Failure(FailureGroup),
    Receipt(Receipt),
    Step(StepCount),
    Flow(Flow),
    Case(Case),
    Record(Record),
    Dispute(Dispute),
    Audit(AuditEntry),
    Error(ErrorGroup),
    Work(WorkItem),
    Approval(Approval),
    Hit(Hit),
    Touched(Touched),
}

/// What the cursor and the marks hold on to while rows come and go.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Id {
    Attention(AlertId),
    Node(NodeId),
    Queue(QueueName),
    Listener(String),
    Schedule(ScheduleName),
    Failure(Cause),
    Receipt(RequeueId),
    Step(String, String),
    Flow(String),
    Case(CaseId),
    Record(RecordId),
    Dispute(DisputeKey),
    Audit(AuditId),
    Error(String),
    Topic(Topic),
}

impl Item {
    /// The rows in a reply that is a list.
    pub fn all_in(reply: Reply) -> Vec<Item> {
        fn each<T>(values: Vec<T>, item: fn(T) -> Item) -> Vec<Item> {
            values.into_iter().map(item).collect()
        }
        match reply {
            Reply::Queues(queues) => each(queues, Self::Queue),
            Reply::Listeners(listeners) => each(listeners, Self::Listener),
            Reply::Schedules(schedules) => each(schedules, Self::Schedule),
            Reply::Failures(groups) => each(groups, Self::Failure),
            Reply::Receipts(receipts) => each(receipts, Self::Receipt),
            Reply::Steps(steps) => each(steps, Self::Step),
            Reply::Flows(flows) => each(flows, Self::Flow),
            Reply::Cases(cases) => each(cases, Self::Case),
            Reply::Records(records) => each(records, Self::Record),
            Reply::Disputes(disputes) => each(disputes, Self::Dispute),
            Reply::Audit(entries) => each(entries, Self::Audit),
            Reply::Errors(groups) => each(groups, Self::Error),
            Reply::Work(items) => each(items, Self::Work),
            Reply::Approvals(approvals) => each(approvals, Self::Approval),
            Reply::Hits(hits) => each(hits, Self::Hit),
            Reply::Touched(records) => each(records, Self::Touched),
            _ => Vec::new(),
        }
    }

    pub fn id(&self) -> Id {
        match self {
            Self::Attention(attention) => Id::Attention(attention.id.clone()),
            Self::Node(node) => Id::Node(node.id),
            Self::Queue(queue) => Id::Queue(queue.name.clone()),
            Self::Listener(listener) => Id::Listener(listener.name.clone()),
            Self::Schedule(schedule) => Id::Schedule(schedule.name.clone()),
            Self::Failure(group) => Id::Failure(group.cause.clone()),
            Self::Receipt(receipt) => Id::Receipt(receipt.id),
            Self::Step(step) => Id::Step(step.name.clone(), step.step.clone()),
            Self::Flow(flow) => Id::Flow(flow.name.clone()),
            Self::Case(case) => Id::Case(case.id),
            Self::Record(record) => Id::Record(record.id),
            Self::Dispute(dispute) => Id::Dispute(dispute.key),
            Self::Audit(entry) => Id::Audit(entry.id),
            Self::Error(group) => Id::Error(group.error.clone()),
            Self::Work(WorkItem { topic, .. }) | Self::Hit(Hit { topic, .. }) => Id::Topic(*topic),
            Self::Approval(approval) => Id::Topic(Topic::Approval(approval.id)),
            Self::Touched(record) => Id::Record(record.id),
        }
    }

    /// The text that an operator would paste into a command or a ticket.
    pub fn name(&self) -> String {
        match self {
            Self::Attention(attention) => attention.message.clone(),
            Self::Node(node) => node.name.clone(),
            Self::Queue(queue) => queue.name.to_string(),
            Self::Listener(listener) => listener.name.clone(),
            Self::Schedule(schedule) => schedule.name.to_string(),
            Self::Failure(group) => group.cause.to_string(),
            Self::Receipt(receipt) => receipt.id.to_string(),
            Self::Step(step) => format!("{} at {}", step.name, step.step),
            Self::Flow(flow) => flow.name.clone(),
            Self::Case(case) => case.id.to_string(),
            Self::Record(record) => record.id.to_string(),
            Self::Dispute(dispute) => dispute.key.visa_case_number.to_string(),
            Self::Audit(entry) => entry.target.clone(),
            Self::Error(group) => group.error.clone(),
            Self::Work(WorkItem { topic, .. }) | Self::Hit(Hit { topic, .. }) => topic.id(),
            Self::Approval(approval) => approval.id.to_string(),
            Self::Touched(record) => record.id.to_string(),
        }
    }

    pub fn topic(&self) -> Option<Topic> {
        Some(match self {
            Self::Work(WorkItem { topic, .. }) | Self::Hit(Hit { topic, .. }) => *topic,
            Self::Case(case) => Topic::Case(case.id),
            Self::Record(Record { id, .. }) | Self::Touched(Touched { id, status: Some(_), .. }) => Topic::Record(*id),
            Self::Dispute(dispute) => Topic::Dispute(dispute.key),
            Self::Approval(approval) => Topic::Approval(approval.id),
            _ => return None,
        })
    }

    /// The request for what a list's row leaves out.
    pub fn more(&self) -> Option<Request> {
        if let Self::Schedule(schedule) = self {
            return Some(Request::Schedule(schedule.name.clone()));
        }
        Some(match self.topic()? {
            Topic::Case(id) => Request::Case(id),
            Topic::Record(id) => Request::Record(id),
            Topic::Dispute(key) => Request::Dispute(key),
            Topic::Approval(id) => Request::Approval(id),
        })
    }
}
