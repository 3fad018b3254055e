//! Cases: runs with stages and a status.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use strum::Display;

use super::{
    CaseId, CaseKind, CaseStatus, DestinationTally, FlowDetail, JobDetail, Mark, Note, PartKind, PartName, RecordId,
    Reject, Role, Sid, StepTally, Time, UserDetail,
};

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Case {
    pub id: CaseId,
    pub kind: CaseKind,
    /// The schedule, the job, or the listener and manifest.
    pub name: String,
    pub status: CaseStatus,
    pub error: Option<String>,
    pub created_by: String,
    pub created_at: Time,
    pub updated_at: Time,
    pub resolved_at: Option<Time>,
    #[serde(flatten)]
    pub detail: CaseDetail,
    /// Only when one case is asked for.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<Note>,
}

impl Case {
    /// Its tracker and its parameters, if it has those.
    pub fn job(&self) -> Option<&JobDetail> {
        if let CaseDetail::Job(job) = &self.detail { Some(job) } else { None }
    }

    /// The part of the configuration that it is a case of.
    pub fn part(&self) -> PartName {
        match &self.detail {
            CaseDetail::Visa(read) => PartKind::Visa.named(&read.connection),
            CaseDetail::Job(_) => PartKind::Job.named(&self.name),
            CaseDetail::Ingest(ingestion) => PartKind::Listener.named(&ingestion.listener),
            CaseDetail::Flow(_) => PartKind::Flow.named(&self.name),
            CaseDetail::User(_) => PartKind::Case.named(&self.name),
        }
    }

    /// The case that its records have as theirs: for an ingestion with a flow, the flow's run.
    pub fn queuer(&self) -> CaseId {
        if let CaseDetail::Ingest(ingestion) = &self.detail { ingestion.flow_run.unwrap_or(self.id) } else { self.id }
    }

    pub fn users(&self) -> Option<&UserDetail> {
        if let CaseDetail::User(detail) = &self.detail { Some(detail) } else { None }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(untagged)]
pub enum CaseDetail {
    Visa(VisaDetail),
    Job(Box<JobDetail>),
    Ingest(Box<IngestDetail>),
    Flow(Box<FlowDetail>),
    User(Box<UserDetail>),
}

#[derive(Clone, Debug, Default, PartialEq, clap::Args)]
pub struct CaseFilter {
    /// Only cases of this kind
    #[arg(long)]
    pub kind: Option<CaseKind>,
    /// Only cases with this status, such as Open-Active
    #[arg(long)]
    pub status: Option<CaseStatus>,
    /// Only cases of this type of your own
    #[arg(long = "type", value_name = "TYPE")]
    pub name: Option<String>,
    /// Only those of its cases that stand at this step
    #[arg(long, requires = "name")]
    pub step: Option<String>,
    /// Only cases with this key
    #[arg(long)]
    pub key: Option<String>,
    /// Only cases that are not resolved
    #[arg(long)]
    pub open: bool,
    /// Only cases with this text in their id, name, status or error
    #[arg(long)]
    pub search: Option<String>,
}

impl CaseFilter {
    /// A type's name implies the kind, but with a step or a key the kind would lead the planner to a wider index.
    pub fn kind_to_search(&self) -> Option<CaseKind> {
        let is_by_type = self.name.is_some() && self.step.is_none() && self.key.is_none();
        self.kind.or(is_by_type.then_some(CaseKind::User))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct VisaDetail {
    pub connection: String,
    pub role: Role,
    pub queue_type: String,
    pub stage: ReadStage,
    pub totals: PageCounts,
    /// Only when one case is asked for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pages: Option<Vec<Page>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Display)]
pub enum ReadStage {
    Count,
    Read,
    Mark,
    Queue,
    Done,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Page {
    pub page: i64,
    /// Above 1 when a retry read the queue again from its first page.
    pub pass: i64,
    #[serde(flatten)]
    pub counts: PageCounts,
    pub marked_as_read: Mark,
    pub ignored_reasons: BTreeMap<String, i64>,
    pub sids: Vec<Sid>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct PageCounts {
    pub items: i64,
    pub saved: i64,
    pub duplicates: i64,
    pub ignored: i64,
    pub marked: i64,
    pub mark_failed: i64,
    pub queued: i64,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct IngestDetail {
    pub listener: String,
    pub process_type: Option<String>,
    pub stage: IngestStage,
    /// The manifest's total, against which progress is shown.
    pub expected: Option<i64>,
    pub stages: Vec<StageRun>,
    /// The files and tokens that have not arrived.
    pub awaited: Vec<String>,
    /// Where a failed case's files were put, to be mended.
    pub files_in: Option<String>,
    /// The first rejected rows; only when one case is asked for.
    pub rejects: Vec<Reject>,
    pub warnings: Vec<String>,
    /// What has become of the records that it has queued; only when one case is asked for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub records: Option<Fates>,
    /// Where its flow has steps: the run that takes its rows through them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub flow_run: Option<CaseId>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub steps: Vec<StepTally>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub destinations: Vec<DestinationTally>,
    /// Only when one case is asked for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rows: Option<RowAccount>,
}

/// What became of the rows that were read. The other counts add up to `read`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct RowAccount {
    pub read: i64,
    /// Queued, or through the flow's steps.
    pub taken: i64,
    /// By a filter, or by another step that skips rows.
    pub left_out: i64,
    pub rejected: i64,
    /// Rejected, and then queued by an operator.
    pub mended: i64,
    /// The case has not got to them, or ended first.
    pub undelivered: i64,
}

/// A row that a case has rejected.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct RejectedRow {
    pub case: CaseId,
    #[serde(flatten)]
    pub reject: Reject,
    /// The record that an operator has made of it.
    pub mended_as: Option<RecordId>,
    /// From then on it may come again in a file, so it cannot be mended here.
    pub exported_at: Option<Time>,
    /// The whole row, where it can be mended.
    pub fields: Option<serde_json::Value>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, Display)]
pub enum IngestStage {
    #[default]
    Check,
    Stage,
    Load,
    CleanUp,
    Error,
    Done,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StageRun {
    pub stage: IngestStage,
    pub started_at: Time,
    pub ended_at: Option<Time>,
    pub read: i64,
    pub rejected: i64,
    pub inserted: i64,
    pub updated: i64,
    pub deleted: i64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Fates {
    pub waiting: i64,
    pub completed: i64,
    pub skipped: i64,
    pub failed: i64,
    /// Held, or to be investigated.
    pub set_aside: i64,
    pub dismissed: i64,
    /// Finished, and no longer kept.
    pub pruned: i64,
    /// Set where there are too many to count: these are the first so many.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub of_the_first: Option<i64>,
}
