//! The changes that an operator can ask for.

use serde::{Deserialize, Serialize};

use super::{
    AlertId, ApprovalId, CaseAction, CaseId, DisputeKey, JobForm, JobStart, QueueName, RecordFilter, RecordId,
    RequeueId, ScheduleName, Seen, Status, Topic,
};

/// One that can wait for an approval is stored meanwhile.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Intent {
    #[serde(skip)]
    Stop(Switch),
    #[serde(skip)]
    Reactivate(Switch),
    #[serde(skip)]
    StopAll(AllOf),
    /// Only what `StopAll` stopped.
    #[serde(skip)]
    ReactivateAll(AllOf),
    /// For now, or for a day as it was typed.
    RunSchedule(ScheduleName, Option<String>),
    /// Activate, stop, reactivate, retry or cancel. The other two actions carry more, and have their own intents.
    Case(CaseId, CaseAction),
    /// Retries an ingestion although its file is a duplicate, or would overwrite newer rows.
    RetryAnyway(CaseId),
    /// The data is JSON, as it was typed.
    OpenCase {
        name: String,
        data: String,
    },
    TakeAction {
        case: CaseId,
        action: String,
        data: Option<String>,
    },
    /// Each of `set` is `NAME=VALUE`.
    RunFlow {
        name: String,
        set: Vec<String>,
    },
    #[serde(skip)]
    CreateJob {
        job: String,
        form: JobForm,
        start: JobStart,
    },
    /// Only a draft can be given another `job`.
    #[serde(skip)]
    ChangeJob {
        case: CaseId,
        job: Option<String>,
        form: JobForm,
    },
    FinaliseJob {
        case: CaseId,
        delete: Vec<Status>,
    },
    Retry(RecordChoice, Release),
    Hold(RecordChoice),
    /// Needs a reason.
    Dismiss(RecordChoice),
    Reload,
    RotateKey,
    /// A key, or the value of a case type's search field.
    Erase(String),
    /// An ingestion's rejected rows, as files in this folder.
    ExportRejects(CaseId, std::path::PathBuf),
    Act {
        dispute: DisputeKey,
        action: String,
    },
    Undo(DisputeKey),
    /// The payload is JSON, as it was typed.
    Edit(RecordId, String),
    CancelRecords(Vec<RecordId>),
    RunNow(RecordChoice),
    CancelRequeue(RequeueId),
    HurryRequeue(RequeueId),
    Acknowledge(Vec<AlertId>),
    /// For a length of time, or until one, as it was typed.
    Snooze(Vec<AlertId>, String),
    #[serde(skip)]
    Take(Vec<Topic>),
    #[serde(skip)]
    GiveBack(Vec<Topic>),
    /// The reason is the note.
    #[serde(skip)]
    Note(Vec<Topic>),
    Approve(ApprovalId),
    Reject(ApprovalId),
    /// One after another, under one confirmation.
    Each(Vec<Intent>),
}

impl Intent {
    /// It takes whatever records match, and not chosen ones.
    pub fn is_by_filter(&self) -> bool {
        matches!(
            self,
            Self::Retry(RecordChoice::Filters(_), _)
                | Self::Hold(RecordChoice::Filters(_))
                | Self::Dismiss(RecordChoice::Filters(_))
        )
    }

    /// Whether it would still take a record that stands so, and was `shown` so. A cancel is right also for one that
    /// has been tried meanwhile.
    pub fn would_take(&self, now: Seen, shown: Seen) -> bool {
        if matches!(self, Self::CancelRecords(_)) {
            now.1.is_unfinished() && now.3 == shown.3
        } else {
            now.is_as(shown)
        }
    }

    /// Of all that the filter matches, at once.
    pub fn requeue(filter: RecordFilter) -> Self {
        Self::Retry(RecordChoice::Filters(vec![filter]), Release::default())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
pub enum AllOf {
    #[strum(to_string = "queue")]
    Queues,
    #[strum(to_string = "schedule")]
    Schedules,
}

/// Something that can be stopped and reactivated, apart from a case.
#[derive(Clone, Debug, PartialEq)]
pub enum Switch {
    Queue(QueueName),
    Schedule(ScheduleName),
    Listener(String),
}

impl Switch {
    pub fn noun(&self) -> &'static str {
        match self {
            Self::Queue(_) => "queue",
            Self::Schedule(_) => "schedule",
            Self::Listener(_) => "listener",
        }
    }

    pub fn all(&self) -> Option<AllOf> {
        match self {
            Self::Queue(_) => Some(AllOf::Queues),
            Self::Schedule(_) => Some(AllOf::Schedules),
            Self::Listener(_) => None,
        }
    }

    pub fn name(&self) -> &str {
        match self {
            Self::Queue(name) => name.as_str(),
            Self::Schedule(name) => name.as_str(),
            Self::Listener(name) => name,
        }
    }
}

impl std::fmt::Display for Switch {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{} {}", self.noun(), self.name())
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum RecordChoice {
    Ids(Vec<RecordId>),
    /// As they stood on the screen. One that has changed since is left out.
    Seen(Vec<Seen>),
    /// Whatever any of the filters matches.
    Filters(Vec<RecordFilter>),
}

/// How a requeue lets its records go.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, clap::Args)]
pub struct Release {
    /// A trial: only the first N records
    #[arg(long, value_name = "N")]
    pub limit: Option<usize>,
    /// Release N records a second
    #[arg(long, value_name = "N")]
    pub rate: Option<f64>,
    /// Not before this time: 22:00, 2026-12-25 22:00, RFC 3339, or a delay such as 10m
    #[arg(long, value_name = "TIME")]
    pub at: Option<String>,
    /// Also those whose key has had a later record take effect
    #[arg(long)]
    #[serde(default)]
    pub out_of_order: bool,
    /// With a filter: also those whose work was done, or may have been, although they failed
    #[arg(long)]
    #[serde(default)]
    pub anyway: bool,
}
