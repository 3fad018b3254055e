//! The changes that an operator can ask for.

use serde::{Deserialize, Serialize};

use super::{
    AlertId, ApprovalId, CaseAction, CaseId, CaseKind, DisputeKey, Guarded, JobForm, JobStart, QueueName, RecordFilter,
    RecordId, RequeueId, ScheduleName, Seen, Status, Subject,
};

/// An action, as one value. One that waits for an approval is stored meanwhile, so these names must stay.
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
    Take(Vec<Subject>),
    #[serde(skip)]
    GiveBack(Vec<Subject>),
    /// The reason is the note.
    #[serde(skip)]
    Note(Vec<Subject>),
    Approve(ApprovalId),
    Reject(ApprovalId),
    /// One after another, under one confirmation.
    Each(Vec<Intent>),
}

/// What an action does. Whether it needs approval follows from this.
pub enum ActionEffect {
    /// It never needs approval.
    Routine,
    /// On the records of its plan, which are counted.
    OnRecords(Guarded),
    /// On something that cannot be counted in records, such as a case.
    OnWhole(Guarded),
    /// It retries the case's failed records or, if there are none, does a whole step, file or run again.
    RetriesCase,
    /// Only a move that closes the dispute can need approval.
    MovesDispute,
    /// Each of its parts has its own.
    OfParts,
}

/// A part of an intent that the console's confirmation has a field for.
pub enum IntentInput<'a> {
    Text(&'a mut String),
    OptionalText(&'a mut Option<String>),
    /// Each is `NAME=VALUE`.
    Pairs(&'a mut Vec<String>),
    Whole(&'a mut Option<usize>),
    Decimal(&'a mut Option<f64>),
    Tick(&'a mut bool),
}

impl Intent {
    pub fn effect(&self) -> ActionEffect {
        use ActionEffect::*;
        use CaseAction::{Activate, Change, Reactivate, RunNow, Stop};
        match self {
            Self::Retry(..) | Self::HurryRequeue(_) => OnRecords(Guarded::Retry),
            Self::Hold(_) => OnRecords(Guarded::Hold),
            Self::Dismiss(_) => OnRecords(Guarded::Dismiss),
            Self::CancelRecords(_) => OnRecords(Guarded::Cancel),
            Self::Case(case, CaseAction::Retry) => match case.kind {
                CaseKind::Job => OnRecords(Guarded::Retry),
                CaseKind::User | CaseKind::Flow | CaseKind::Ingest => RetriesCase,
                // Reading Visa again applies nothing twice.
                CaseKind::Visa => Routine,
            },
            Self::RetryAnyway(_) => OnWhole(Guarded::Retry),
            Self::Case(_, CaseAction::Cancel) => OnWhole(Guarded::Cancel),
            Self::Case(_, CaseAction::Finalise) | Self::FinaliseJob { .. } => OnWhole(Guarded::Finalise),
            Self::Undo(_) => OnWhole(Guarded::Undo),
            Self::Erase(_) => OnWhole(Guarded::Erase),
            Self::Act { .. } => MovesDispute,
            Self::Each(_) => OfParts,
            Self::Stop(_) | Self::Reactivate(_) | Self::StopAll(_) | Self::ReactivateAll(_) => Routine,
            Self::RunSchedule(..) | Self::RunFlow { .. } | Self::CreateJob { .. } | Self::ChangeJob { .. } => Routine,
            Self::Case(_, Activate | Stop | Reactivate | Change | RunNow) => Routine,
            Self::OpenCase { .. } | Self::TakeAction { .. } | Self::ExportRejects(..) => Routine,
            Self::Edit(..) | Self::RunNow(_) | Self::CancelRequeue(_) => Routine,
            Self::Acknowledge(_) | Self::Snooze(..) | Self::Take(_) | Self::GiveBack(_) | Self::Note(_) => Routine,
            Self::Approve(_) | Self::Reject(_) | Self::Reload | Self::RotateKey => Routine,
        }
    }

    /// What an operator can fill in beside its plan, each with a label and a hint.
    pub fn inputs(&mut self) -> Vec<(&'static str, &'static str, IntentInput<'_>)> {
        use IntentInput::*;
        match self {
            Self::Retry(_, release) => vec![
                ("Only the first", "a trial of N records", Whole(&mut release.limit)),
                ("Per second", "release N a second", Decimal(&mut release.rate)),
                ("Not before", "22:00, 2026-12-25 22:00, 10m", OptionalText(&mut release.at)),
                ("Out of order", "also those whose key has moved on", Tick(&mut release.out_of_order)),
                ("Anyway", "also those whose work may be done", Tick(&mut release.anyway)),
            ],
            Self::RunSchedule(name, _) if name.is_batchqs_own() => Vec::new(),
            Self::RunSchedule(_, day) => vec![("For the day", "2026-12-24; now if empty", OptionalText(day))],
            Self::TakeAction { data, .. } => vec![("Add data", r#"{"rate": 4.5}"#, OptionalText(data))],
            Self::RunFlow { set, .. } => vec![("Parameters", "day=2026-12-24; limit=5", Pairs(set))],
            Self::Snooze(_, time) => vec![("For", "4h, or until 09:00", Text(time))],
            Self::Edit(_, payload) => vec![("Payload", "", Text(payload))],
            _ => Vec::new(),
        }
    }

    /// Whether the console offers a dry run.
    pub fn has_dry_run(&self) -> bool {
        matches!(self, Self::Retry(..) | Self::RunFlow { .. } | Self::CreateJob { .. } | Self::ChangeJob { .. })
    }

    pub fn choice(&self) -> Option<&RecordChoice> {
        match self {
            Self::Retry(choice, _) | Self::Hold(choice) | Self::Dismiss(choice) | Self::RunNow(choice) => Some(choice),
            _ => None,
        }
    }

    /// It takes whatever records match, and not chosen ones.
    pub fn is_by_filter(&self) -> bool {
        matches!(self.choice(), Some(RecordChoice::Filters(_)))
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

impl AllOf {
    pub fn one(self, name: &str) -> Switch {
        match self {
            Self::Queues => Switch::Queue(name.into()),
            Self::Schedules => Switch::Schedule(name.into()),
        }
    }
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
