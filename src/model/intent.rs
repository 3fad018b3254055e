//! The changes that an operator can ask for.

use serde::{Deserialize, Serialize};

use super::{
    AlertId, ApprovalId, CaseAction, CaseChange, CaseChoice, CaseId, CaseKind, CaseStatus, DisputeKey, Guarded,
    JobForm, Period, QueueName, RecordFilter, RecordId, RequeueId, ScheduleName, Seen, Status, Subject, Tunable,
    TuneForm,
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
    OpenCase(CaseOpening),
    TakeAction(AssignmentAction),
    /// For users' own cases.
    ChangeCases(CaseChoice, CaseChange),
    /// Each of `set` is `NAME=VALUE`.
    RunFlow {
        name: String,
        set: Vec<String>,
    },
    #[serde(skip)]
    CreateJob {
        job: String,
        form: JobForm,
        start: CaseStatus,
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
    Replay(RecordChoice, ReplayForm, Release),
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
    /// The payload is JSON, as it was typed. From an editor, it has the record as that opened it.
    Edit(RecordId, String, Option<Seen>),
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
    /// For the handover. The reason is the note.
    ShiftNote,
    #[serde(skip)]
    Tune(Tunable, TuneForm),
    /// The file's path, as it was typed.
    ImportDisputes(String),
    /// Queues the rejected row at this line of an ingestion's file, as the JSON that was typed.
    MendRow(CaseId, i64, String),
    Approve(ApprovalId),
    Reject(ApprovalId),
    /// One after another, under one confirmation.
    Each(Vec<Intent>),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, clap::Args)]
pub struct CaseOpening {
    #[arg(value_name = "TYPE")]
    pub name: String,
    /// Its data
    #[arg(value_name = "JSON")]
    pub data: String,
    /// Although its key has had a case, which has ended
    #[arg(long)]
    #[serde(default)]
    pub anyway: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AssignmentAction {
    pub case: CaseId,
    pub action: String,
    /// JSON, as it was typed.
    pub data: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, clap::Args)]
pub struct ReplayForm {
    /// When the records completed.
    #[command(flatten)]
    pub period: Period,
    /// Send each with the id and the idempotency key that it had, and not with new ones
    #[arg(long)]
    pub same_key: bool,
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
    /// See `Plan::guarded`. The plan gives the number of `records`, and whether it `is_final`.
    pub(super) fn guarded(&self, records: usize, is_final: bool) -> Option<(Guarded, Option<usize>)> {
        use CaseAction::{Activate, Change, Reactivate, RunNow, Stop};
        let records = Some(records);
        match self {
            Self::Retry(..) | Self::RunNow(_) | Self::HurryRequeue(_) => Some((Guarded::Retry, records)),
            Self::Replay(..) => Some((Guarded::Replay, records)),
            Self::ChangeCases(_, change) => change.guarded().map(|guarded| (guarded, None)),
            Self::OpenCase(opening) => opening.anyway.then_some((Guarded::Retry, None)),
            Self::Edit(..) => Some((Guarded::Edit, records)),
            Self::Hold(_) => Some((Guarded::Hold, records)),
            Self::Dismiss(_) => Some((Guarded::Dismiss, records)),
            Self::CancelRecords(_) => Some((Guarded::Cancel, records)),
            Self::Case(case, CaseAction::Retry) => match case.kind {
                CaseKind::Job => Some((Guarded::Retry, records)),
                // Without failed records, it does a whole step, file or run again.
                CaseKind::User | CaseKind::Flow | CaseKind::Ingest => {
                    Some((Guarded::Retry, records.filter(|n| *n > 0)))
                }
                // Reading Visa again applies nothing twice.
                CaseKind::Visa => None,
            },
            Self::RetryAnyway(_) => Some((Guarded::Retry, None)),
            // It is an edit and a retry in one.
            Self::MendRow(..) => Some((Guarded::Retry, Some(1))),
            Self::Case(_, CaseAction::Cancel) => Some((Guarded::Cancel, None)),
            Self::Case(_, CaseAction::Finalise) | Self::FinaliseJob { .. } => Some((Guarded::Finalise, None)),
            Self::Undo(_) => Some((Guarded::Undo, None)),
            Self::Erase(_) => Some((Guarded::Erase, None)),
            // Only a move that closes the dispute can need approval.
            Self::Act { .. } => is_final.then_some((Guarded::Resolve, None)),
            // Its parts answer for themselves.
            Self::Each(_) => None,
            // No default arm, so that a new action cannot escape approval by being forgotten here.
            Self::Stop(_) | Self::Reactivate(_) | Self::StopAll(_) | Self::ReactivateAll(_) => None,
            Self::RunSchedule(..) | Self::RunFlow { .. } | Self::Reload | Self::RotateKey => None,
            Self::Case(_, Activate | Stop | Reactivate | Change | RunNow) => None,
            Self::CreateJob { .. } | Self::ChangeJob { .. } | Self::ExportRejects(..) => None,
            Self::TakeAction(_) | Self::Approve(_) | Self::Reject(_) => None,
            Self::CancelRequeue(_) | Self::Note(_) | Self::ShiftNote => None,
            Self::Tune(..) | Self::ImportDisputes(_) => None,
            Self::Acknowledge(_) | Self::Snooze(..) | Self::Take(_) | Self::GiveBack(_) => None,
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
            Self::Replay(choice, form, release) => {
                let period = [
                    ("Completed since", "yesterday, 06:00, 2026-12-01", OptionalText(&mut form.period.since)),
                    ("Until", "today; now if empty", OptionalText(&mut form.period.until)),
                ];
                let rest = [
                    ("Same key", "the id and key that each had", Tick(&mut form.same_key)),
                    ("Only the first", "a trial of N records", Whole(&mut release.limit)),
                    ("Per second", "release N a second", Decimal(&mut release.rate)),
                    ("Out of order", "also those whose key has moved on", Tick(&mut release.out_of_order)),
                    ("Anyway", "also those replayed before", Tick(&mut release.anyway)),
                ];
                period.into_iter().filter(|_| matches!(choice, RecordChoice::Filters(_))).chain(rest).collect()
            }
            Self::ChangeCases(choice, change) => {
                let own = match change {
                    CaseChange::Migrate(steps) => Some(("Renamed steps", "old=new; old=new", Pairs(steps))),
                    CaseChange::Act(_, data) => Some(("Add data", r#"{"rate": 4.5}"#, OptionalText(data))),
                    CaseChange::GoTo(_, anyway) if choice.id().is_none() => {
                        Some(("Anyway", "also those sent there before", Tick(anyway)))
                    }
                    _ => None,
                };
                let CaseChoice::Filter(filter) = choice else { return own.into_iter().collect() };
                let narrowing = [
                    ("Where", "amount > 100", OptionalText(&mut filter.condition)),
                    ("Only the first", "a trial of N cases", Whole(&mut filter.limit)),
                ];
                own.into_iter().chain(narrowing).collect()
            }
            Self::RunSchedule(name, _) if name.is_batchqs_own() => Vec::new(),
            Self::RunSchedule(_, day) => vec![("For the day", "2026-12-24; now if empty", OptionalText(day))],
            Self::TakeAction(act) => vec![("Add data", r#"{"rate": 4.5}"#, OptionalText(&mut act.data))],
            Self::RunFlow { set, .. } => vec![("Parameters", "day=2026-12-24; limit=5", Pairs(set))],
            Self::Snooze(_, time) => vec![("For", "4h, or until 09:00", Text(time))],
            Self::Tune(of, form) => {
                let threads = ("Threads", "on each node", Whole(&mut form.threads));
                let at_once = ("At once", "over all nodes; 0 for no limit", Whole(&mut form.max_running));
                let inputs = [
                    Some(threads).filter(|_| !matches!(of, Tunable::Group(_))),
                    Some(("Per second", "over all nodes; 0 for no limit", Decimal(&mut form.rate))),
                    Some(at_once).filter(|_| !matches!(of, Tunable::Job(_))),
                    Some(("For", "1h, or until 06:00", OptionalText(&mut form.period))),
                    Some(("Put it back", "to the configured values, now", Tick(&mut form.reset))),
                ];
                inputs.into_iter().flatten().collect()
            }
            Self::ImportDisputes(file) => vec![("File", "", Text(file))],
            _ => Vec::new(),
        }
    }

    /// For one that has no plan until its inputs are filled in: what to call it meanwhile.
    pub fn form_title(&self) -> Option<String> {
        match self {
            Self::Tune(of, _) => Some(format!("Tune {of}")),
            Self::Replay(RecordChoice::Filters(_), ..) => Some("Replay the records that completed in a period".into()),
            Self::ImportDisputes(_) => Some("Import disputes from a file on this host".into()),
            _ => None,
        }
    }

    /// Whether the console offers a dry run.
    pub fn has_dry_run(&self) -> bool {
        matches!(self, Self::Retry(..) | Self::RunFlow { .. } | Self::CreateJob { .. } | Self::ChangeJob { .. })
    }

    pub fn choice(&self) -> Option<&RecordChoice> {
        match self {
            Self::Replay(choice, ..) => Some(choice),
            Self::Retry(choice, _) | Self::Hold(choice) | Self::Dismiss(choice) | Self::RunNow(choice) => Some(choice),
            _ => None,
        }
    }

    /// Only a retry or a replay can have other than the default.
    pub fn release(&self) -> Release {
        if let Self::Retry(_, release) | Self::Replay(.., release) = self {
            release.clone()
        } else {
            Release::default()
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
#[derive(Clone, Debug, PartialEq, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Switch {
    Queue(QueueName),
    Schedule(ScheduleName),
    Listener(String),
}

impl Switch {
    pub fn noun(&self) -> &'static str {
        self.into()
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
