//! What a Batch Job case stores, and the rules for what it does next.

use std::{sync::Arc, time::Duration};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::{
    config::{Config, JobConfig},
    engine::{
        Ticket,
        cases::CaseRow,
        counters::tallies::{self, Tally},
        records::bulk,
    },
    handlers::{Select, UsersHandler},
    model::{
        AutoComplete, CaseId, CaseStatus, DAY, Fingerprint, JobParameters, QueueName, RecordKind, State, Status,
        StubName, Time, Zone,
    },
    outside::AccessGroups,
    rules::Shape,
    sandbox::Stub,
    store::{self, Tx},
};

/// The least pause before a case that has run dry, or whose select has failed, selects again.
const DRY_PAUSE: Duration = Duration::from_secs(10);
/// A backlog this old is selected anew, since its rows may no longer qualify.
const BACKLOG_LIFE: Duration = Duration::from_secs(3600);
/// Either is longer for a slow select, which thus takes a twentieth of the time at most.
const REST_FACTOR: u32 = 20;
/// This much of a failed select may have been spent on a database that was away, which needs no rest.
const GIVING_UP: Duration = Duration::from_secs(60);

pub type JobCase = CaseRow<Job>;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Job {
    pub parameters: JobParameters,
    pub origin: KeySource,
    /// Of the job as it was when the case was made or changed. A case from before format 5 has none.
    pub fingerprint: Option<Fingerprint>,
    pub backlog: Backlog,
    /// `None` when one is owed.
    pub selection: Option<Selection>,
    /// A selection is queued or running.
    pub selecting: bool,
    /// When it last became Pending-Completion. From then on it works only the rows that are retried.
    pub completed_at: Option<Time>,
    /// The failures that an operator had seen on reactivating it, which do not stop it again.
    pub failures_seen: i64,
    /// Records finished and the milliseconds that they took, for a forecast while nothing runs.
    pub worked: (i64, i64),
    pub note: Option<String>,
    /// How many rows had been Completed when it was resolved, until none of its rows runs any more.
    pub completed_by_end: Option<i64>,
    /// It has been resolved once, which forgets its keys, so it must never select again.
    pub is_reopened: bool,
}

/// Where a case's keys come from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum KeySource {
    #[default]
    Select,
    Source,
    /// The select, narrowed by the source file.
    Both,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Backlog {
    /// The position of the last key that went into the tracker.
    pub cursor: i64,
    /// The last position that was given out.
    pub end: i64,
    pub remaining: i64,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Selection {
    pub started_at: Time,
    pub ended_at: Time,
    /// How many keys it added; `None` if it failed.
    pub found: Option<i64>,
}

impl Selection {
    fn is_older_than(self, min: Duration, now: Time) -> bool {
        let waited = if self.found.is_none() { GIVING_UP } else { Duration::ZERO };
        now.distance(self.ended_at)
            >= min.max(self.ended_at.since(self.started_at).saturating_sub(waited) * REST_FACTOR)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JobMove {
    Select,
    TopUp(i64),
    /// Queue so many retried rows.
    Admit(i64),
    StopAtFailures,
    Complete,
    Reopen,
    Resolve,
}

impl Job {
    /// Whether a node with this definition of the job may run it.
    pub fn fits(&self, definition: Option<&Fingerprint>) -> bool {
        definition.is_some_and(|theirs| self.fingerprint.as_ref().is_none_or(|ours| ours == theirs))
    }

    /// Its time to auto-complete has come, and it has yet to.
    pub fn is_overdue(&self, now: Time) -> bool {
        self.completed_at.is_none() && matches!(self.parameters.auto_complete, Some(AutoComplete::At(at)) if at <= now)
    }

    /// When [`Job::next`] may change by itself. A dry case selects every few seconds, but that counts only once after
    /// its source may have `changed_at` some time.
    pub fn timers(&self, now: Time, zone: Zone, changed_at: Time) -> impl Iterator<Item = Time> {
        let select = self.selection.filter(|last| last.started_at <= changed_at).map(|last| last.ended_at + DRY_PAUSE);
        let JobParameters { auto_complete, keep_days, off_hours, .. } = self.parameters;
        let end = if let Some(AutoComplete::At(at)) = auto_complete { Some(at) } else { None };
        let opens = off_hours.and_then(|hours| hours.end(now, zone));
        [select, end, opens, self.completed_at.map(|at| at + DAY * keep_days)].into_iter().flatten()
    }

    /// What an active case does as its records finish.
    pub fn next_while_working(&self, load: Workload, now: Time) -> Option<JobMove> {
        if self.parameters.max_failures.is_some_and(|max| load.failed - self.failures_seen >= max.into()) {
            return Some(JobMove::StopAtFailures);
        }
        let free = i64::from(self.parameters.records) - load.queued;
        if load.awaits_room {
            return (free > 0).then_some(JobMove::Admit(free));
        }
        let fresh = |selection: Selection| selection.found.is_some() && !selection.is_older_than(BACKLOG_LIFE, now);
        let usable = self.origin == KeySource::Source || (!self.selecting && self.selection.is_some_and(fresh));
        let room = (free - load.retried).min(self.backlog.remaining);
        (usable && room > 0 && self.completed_at.is_none()).then_some(JobMove::TopUp(room))
    }

    /// What it is due to do, as a node sees it that has run since `node_start`.
    pub fn next(&self, status: CaseStatus, load: Workload, now: Time, zone: Zone, node_start: Time) -> Option<JobMove> {
        if status == CaseStatus::PendingCompletion {
            let kept = self.completed_at.is_some_and(|at| now.since(at) >= DAY * self.parameters.keep_days);
            if load.waiting > 0 {
                return Some(JobMove::Reopen);
            }
            return (kept && load.held == 0).then_some(JobMove::Resolve);
        }
        if status != CaseStatus::Active {
            return None;
        }
        let is_idle = load.queued + load.retried == 0;
        if self.is_overdue(now) || (self.completed_at.is_some() && is_idle) {
            return Some(JobMove::Complete);
        }
        let working = self.next_while_working(load, now);
        if working == Some(JobMove::StopAtFailures) || self.selecting || self.completed_at.is_some() {
            return working;
        }
        let dry = self.backlog.remaining == 0;
        let done = dry && is_idle && self.parameters.auto_complete == Some(AutoComplete::WhenDone);
        let select = self.origin != KeySource::Source
            && self.selection.is_none_or(|last| match last.found {
                Some(_) if !dry => last.is_older_than(BACKLOG_LIFE, now),
                // It is done only when a selection has found nothing new.
                Some(1..) if done => true,
                _ => last.started_at < node_start || last.is_older_than(DRY_PAUSE, now),
            });
        let open = self.parameters.off_hours.is_none_or(|hours| hours.end(now, zone).is_none());
        let failed = self.selection.is_some_and(|last| last.found.is_none());
        if done && !select && !failed {
            return Some(JobMove::Complete);
        }
        if select { Some(JobMove::Select) } else { working }.filter(|_| open)
    }
}

/// The counts that decide a case's next move.
#[derive(Clone, Copy, Debug)]
pub struct Workload {
    pub queued: i64,
    /// Retried, and not yet Queued; and whether any of those waits only for room.
    pub retried: i64,
    pub awaits_room: bool,
    /// Queued or retried, and not running.
    pub waiting: i64,
    pub failed: i64,
    pub held: i64,
}

/// A tracker's tallies, as they stood before the open transaction.
pub struct TrackerCounts {
    tallies: Vec<Tally>,
    awaits_room: bool,
}

/// For its case, a retried row is as good as Queued.
pub fn status_of(state: State) -> Status {
    if state == State::Parked { Status::Queued } else { state.status(RecordKind::Tracker, false) }
}

impl TrackerCounts {
    pub async fn read(tx: &mut Tx, case: CaseId) -> store::Result<Self> {
        let tallies = tallies::of_lane(tx, &QueueName::jobs(), case.number).await?;
        let is_retried = tallies.iter().any(|tally| tally.state == State::Parked && tally.present > 0);
        let awaits_room = is_retried && tx.optional::<Ticket>(bulk::awaiting_room(case.number, 1)).await?.is_some();
        Ok(Self { tallies, awaits_room })
    }

    fn sum(&self, count: impl Fn(&Tally) -> Option<i64>) -> i64 {
        self.tallies.iter().filter_map(count).sum()
    }

    pub fn present(&self, status: Status) -> i64 {
        self.sum(|tally| (status_of(tally.state) == status).then_some(tally.present))
    }

    /// Deleted rows are included.
    pub fn total(&self, status: Status) -> i64 {
        self.sum(|tally| (status_of(tally.state) == status).then_some(tally.present + tally.pruned))
    }

    pub fn load(&self) -> Workload {
        let queued = self.present(Status::Queued);
        let running = self.sum(|tally| (tally.state == State::Running).then_some(tally.present));
        let retried = self.sum(|tally| (tally.state == State::Parked).then_some(tally.present));
        Workload {
            queued: queued - retried,
            retried,
            awaits_room: self.awaits_room,
            waiting: queued - running,
            failed: self.present(Status::Failed),
            held: self.present(Status::Held),
        }
    }
}

pub fn definition<'a>(config: &'a Config, name: &str) -> Result<&'a JobConfig> {
    config.jobs.get(name).with_context(|| {
        let known: Vec<&str> = config.jobs.keys().map(String::as_str).collect();
        let known = if known.is_empty() { "none".into() } else { known.join(", ") };
        format!("there is no job '{name}'; add [jobs.{name}] to the configuration, which has: {known}")
    })
}

/// Whether the configuration has another version of the case's job.
pub fn differs(config: &Config, case: &JobCase) -> bool {
    config.jobs.get(&case.name).is_some_and(|job| !case.progress.fits(Some(&job.fingerprint)))
}

/// The case's access group, if the configuration no longer has it. Its rows could only fail, so it halts.
pub fn missing_group<'a>(config: &Config, case: &'a JobCase) -> Option<&'a String> {
    case.progress.parameters.access_group.as_ref().filter(|group| !config.access_groups.contains_key(*group))
}

/// What a tracker's record carries besides its key. Only a select gives a `row`.
pub fn payload(job: &str, case: Option<CaseId>, parameters: &JobParameters, row: Option<&str>) -> String {
    let row = row.map(|row| format!(r#","row":{row}"#)).unwrap_or_default();
    let set =
        if parameters.set.is_empty() { String::new() } else { format!(r#","parameters":{}"#, json!(parameters.set)) };
    format!(r#"{{"job":{},"case":{}{row}{set}}}"#, json!(job), json!(case))
}

pub async fn select(
    groups: &AccessGroups,
    name: &str,
    job: &JobConfig,
    parameters: &JobParameters,
) -> Result<Option<Select>> {
    let Some(text) = &job.select else { return Ok(None) };
    let group = parameters.access_group.as_deref();
    let database = groups.database(group).await?;
    let stub = Stub::new(&StubName::of_select("jobs", name)).map(|stub| stub.in_group(group));
    Select::new(&database.db, text, Some(&job.key), &job.parameters, &parameters.set, stub).await.map(Some)
}

pub fn handler(groups: &Arc<AccessGroups>, name: &str, job: &JobConfig) -> UsersHandler {
    UsersHandler::new(groups, &job.handler, StubName::of("jobs", name)).then(&job.on_completed, &job.on_failed)
}

/// What is known of that payload.
pub fn shape(job: &JobConfig, select: Option<&Select>) -> Shape {
    let row = match select.map(Select::columns) {
        Some([]) => Shape::UNKNOWN,
        columns => columns.map_or_else(Shape::nothing, Shape::of),
    };
    Shape::of(["job", "case"]).with("row", row.clone()).with("parameters", Shape::of(&job.parameters)).or(row)
}
