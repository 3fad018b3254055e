//! A file for each kind of row: the [`Query`] that fetches it, and the [`RowKind`] that gives its columns, its details
//! and its links. The console, the command line's tables, CSV and JSON all read these.
//!
//! A query runs only where there is a `Service`. The console has none, and sends its queries down a channel.

mod alert;
mod approval;
mod audit;
mod case;
mod cells;
mod definition;
mod dispute;
pub mod export;
mod failure;
mod flow;
mod graphs;
mod group;
mod handover;
mod hit;
mod kind;
mod listener;
mod log;
mod map;
mod node;
mod outlook;
mod queue;
mod record;
mod reject;
mod report;
mod requeue;
mod running;
mod schedule;
mod step;
mod story;
mod subject;
mod trace;
mod tree;
mod work;

use std::ops::Deref;

use anyhow::Result;
use futures_util::future::BoxFuture;
use serde::Serialize;

use self::cells::*;
pub use self::{
    alert::{ALERTS, remedy},
    approval::Approvals,
    audit::TouchedBy,
    case::{LatestReads, tracker_card},
    definition::DefinitionOf,
    dispute::disputes,
    failure::{ErrorsOf, FAILURES, failed_alike, failed_with},
    flow::FLOWS,
    graphs::GraphsOf,
    group::GROUPS,
    handover::HandoverSince,
    hit::SearchFor,
    kind::*,
    listener::LISTENERS,
    log::{NodeLog, OutputOf},
    map::{Map, link_to},
    node::NODES,
    outlook::Forecasts,
    queue::{BACKLOG, QUEUES},
    reject::{RejectsOf, rejected_rows},
    report::ReportOn,
    requeue::Requeues,
    running::RUNNING,
    schedule::{RunsOf, SCHEDULES},
    step::STEPS,
    story::StoryOf,
    trace::{TraceOf, trace_of},
    tree::Branch,
    work::WorkList,
};
// What nearly every kind needs. Each takes it from here, with `use super::*`.
use crate::{
    model::*,
    service::Service,
    widgets::{
        clock::ScreenClock,
        grid::{GridCell, column},
        sheet::DetailSheet,
        text::*,
        theme::Tone,
    },
};

/// A row of any kind.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(untagged)]
pub enum Item {
    Approval(Approval),
    Attention(Attention),
    Audit(AuditEntry),
    Case(Case),
    Definition(ShownSection),
    Dispute(Dispute),
    DisputeDetail(DisputeDetail),
    Error(ErrorGroup),
    Failure(FailureGroup),
    Flow(Flow),
    Graphs(Graphs),
    Handover(Handover),
    Hit(Hit),
    InFlight(InFlight),
    Listener(Listener),
    Group(GroupUse),
    Log(LogLine),
    Node(Node),
    Outlook(Outlook),
    Output(RecordOutput),
    Part(Branch<MapPart>),
    Queue(Queue),
    Receipt(RequeueReceipt),
    Record(Record),
    RecordDetail(RecordDetail),
    Reject(RejectedRow),
    Report(Report),
    Schedule(Schedule),
    Step(StepCount),
    Story(Story),
    Touched(Touched),
    Trace(Branch<TraceNode>),
    Work(WorkItem),
}

impl Deref for Item {
    type Target = dyn RowKind;

    fn deref(&self) -> &Self::Target {
        match self {
            Self::Approval(row) => row,
            Self::Attention(row) => row,
            Self::Audit(row) => row,
            Self::Case(row) => row,
            Self::Definition(row) => row,
            Self::Dispute(row) => row,
            Self::DisputeDetail(row) => row,
            Self::Error(row) => row,
            Self::Failure(row) => row,
            Self::Flow(row) => row,
            Self::Graphs(row) => row,
            Self::Handover(row) => row,
            Self::Hit(row) => row,
            Self::InFlight(row) => row,
            Self::Listener(row) => row,
            Self::Group(row) => row,
            Self::Log(row) => row,
            Self::Node(row) => row,
            Self::Outlook(row) => row,
            Self::Output(row) => row,
            Self::Part(row) => row,
            Self::Queue(row) => row,
            Self::Receipt(row) => row,
            Self::Record(row) => row,
            Self::RecordDetail(row) => row,
            Self::Reject(row) => row,
            Self::Report(row) => row,
            Self::Schedule(row) => row,
            Self::Step(row) => row,
            Self::Story(row) => row,
            Self::Touched(row) => row,
            Self::Trace(row) => row,
            Self::Work(row) => row,
        }
    }
}
