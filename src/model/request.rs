//! Everything that an operator can ask or do. The console and the CLI both speak these types to the service.
//!
//! A change takes two calls. An [`Intent`] is prepared into a [`Plan`], which fixes what will be touched and is
//! shown for confirmation. The plan is then performed.

use serde::Serialize;

use super::*;

/// How many rows the console is given of a list that it cannot page through.
pub const FIRST_ROWS: usize = 500;

#[derive(Clone, Debug, PartialEq)]
pub enum Request {
    Health,
    Queues,
    Listeners,
    Schedules,
    Schedule(ScheduleName),
    Failures,
    /// The latest requeues, newest first.
    Receipts,
    Steps,
    Flows,
    JobChoices,
    Cases(CaseFilter, Paging<CaseId>),
    Case(CaseId),
    Records(RecordFilter, Paging<RecordId>),
    Record(RecordId),
    Disputes(DisputeFilter, Paging<DisputeKey>),
    Dispute(DisputeKey),
    Audit(AuditFilter, Paging<AuditId>),
    /// The first of the records behind an entry.
    Touched(AuditId),
    Errors(Cause),
    /// The most urgent of what waits for a person.
    Work,
    Approvals,
    Approval(ApprovalId),
    /// Whatever has this text in something that a caller could read out.
    Search(String),
    /// How many rows a list has in all.
    Count(Listing),
    Report(Period),
    Graphs(Reach, Option<QueueName>),
    /// Whatever a case id, Visa case number, SID or record id names.
    Find(String),
    Prepare(Intent),
    /// Says what a retry or a new job would do, and changes nothing.
    DryRun(Intent),
    Perform {
        plan: Plan,
        reason: Option<String>,
    },
    /// Writes a whole list to a new file in the current folder.
    Export(Listing, ExportFormat),
    /// The same, for the rows that a filter has left of a short list.
    ExportRows(Listing, ExportFormat, Vec<serde_json::Value>),
}

impl Request {
    /// Its cost grows with the data, so it is asked again seldom.
    pub fn is_heavy(&self) -> bool {
        match self {
            Self::Disputes(filter, _) => filter.sort.is_some(),
            Self::Records(filter, _) => filter.error.is_some(),
            Self::Prepare(intent) => matches!(intent, Intent::Erase(_)),
            Self::Count(_) | Self::Report(_) | Self::Graphs(..) | Self::Errors(_) | Self::Search(_) | Self::Work => {
                true
            }
            _ => false,
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Reply {
    Health(Health),
    Queues(Vec<Queue>),
    Listeners(Vec<Listener>),
    Schedules(Vec<Schedule>),
    Schedule(Schedule),
    Failures(Vec<FailureGroup>),
    Receipts(Vec<Receipt>),
    Steps(Vec<StepCount>),
    Flows(Vec<Flow>),
    JobChoices(JobChoices),
    Cases(Vec<Case>),
    Case(Case),
    Records(Vec<Record>),
    Record(RecordDetail),
    Disputes(Vec<Dispute>),
    Dispute(DisputeDetail),
    Audit(Vec<AuditEntry>),
    Touched(Vec<Touched>),
    Errors(Vec<ErrorGroup>),
    Work(Vec<WorkItem>),
    Approvals(Vec<Approval>),
    /// With the details and warnings of its plan.
    Approval(Approval, Vec<String>),
    Hits(Vec<Hit>),
    Count(i64),
    Report(Report),
    Graphs(Graphs),
    Found(Story),
    Plan(Plan),
    DryRun(DryRun),
    /// The answer to `Perform` and to `Export`.
    Done(Done),
}

/// A refusal or failure in plain words, with its remedy.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{message}")]
pub struct Refusal {
    pub message: String,
    pub field: Option<JobField>,
}

/// One page of a list: the rows that follow `after` in the list's order.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Paging<K> {
    pub after: Option<K>,
    pub order: Direction,
    pub limit: usize,
}

impl<K> Paging<K> {
    pub fn first(limit: usize, order: Direction) -> Self {
        Self { after: None, order, limit }
    }
}

/// Records, cases and audit entries ascend with age of arrival; disputes by number, or by deadline when filtered on it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    Ascending,
    Descending,
}

impl Direction {
    pub fn opposite(self) -> Self {
        if self == Self::Ascending { Self::Descending } else { Self::Ascending }
    }
}

#[derive(Clone, Debug, PartialEq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Listing {
    Attention,
    Nodes,
    Queues,
    Listeners,
    Schedules,
    Failures,
    Receipts,
    Steps,
    Flows,
    Cases(CaseFilter),
    Records(RecordFilter),
    Disputes(DisputeFilter),
    Audit(AuditFilter),
    #[strum(to_string = "records")]
    Touched(AuditId),
    Errors(Cause),
    Work,
    Approvals,
    #[strum(to_string = "matches")]
    Search(String),
    Report(Period),
}

impl Listing {
    /// Cases and the audit log come newest first.
    pub fn order(&self) -> Direction {
        if matches!(self, Self::Cases(_) | Self::Audit(_)) { Direction::Descending } else { Direction::Ascending }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum ExportFormat {
    Csv,
    Json,
}

/// All that is known of one case, dispute or record.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Story {
    pub case: Option<Case>,
    pub disputes: Vec<DisputeDetail>,
    pub records: Vec<RecordDetail>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Done {
    pub message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub changed: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub skipped: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub requeue: Option<RequeueId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub case: Option<CaseId>,
    /// Nothing has been changed yet: it waits for a second operator.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approval: Option<ApprovalId>,
    /// For opening a case: its key had one already.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub already_open: Option<bool>,
    /// Each node's answer to a reload.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub nodes: Option<Vec<Reloaded>>,
    #[serde(flatten)]
    pub erasure: Option<Erasure>,
}

impl Done {
    pub fn saying(message: impl Into<String>) -> Self {
        Self { message: message.into(), ..Self::default() }
    }

    pub fn is_refused(&self) -> bool {
        self.nodes.iter().flatten().any(|node| node.refused.is_some())
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct DryRun {
    pub count: i64,
    /// The totals, a sentence each.
    pub summary: Vec<String>,
    pub records: Vec<Forecast>,
}

/// What would happen to one record.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Forecast {
    pub id: Option<RecordId>,
    pub key: Option<String>,
    /// `None` where only running the handler could tell.
    pub succeeds: Option<bool>,
    pub outcome: String,
}

/// What a console knows from its start.
#[derive(Clone, Debug)]
pub struct Session {
    pub user: String,
    pub environment: Option<String>,
    pub zone: Zone,
    /// Why this session may not act, if it may not.
    pub read_only: Option<String>,
}

impl Session {
    pub fn is_production(&self) -> bool {
        let name = self.environment.as_deref().unwrap_or_default().to_lowercase();
        ["prod", "prd", "live"].iter().any(|start| name.starts_with(start))
    }
}
