//! Checking a new or changed case, outside any write transaction.

use std::{fmt::Display, sync::Arc};

use anyhow::Result;
use serde_json::{Map, Value};

use super::{
    case::{JobCase, KeySource, definition, handler, select, shape},
    keys::JobKeys,
};
use crate::{
    config::Config,
    model::{
        AutoComplete, CaseAction, CaseId, CaseStatus, Fingerprint, JobField, JobForm, JobParameters, Refusal, Time,
        Zone, counted, mask_cards, thousands, typed_parameter,
    },
    outside::AccessGroups,
};

const DEFAULT_RECORDS: u32 = 100;
const MAX_RECORDS: u32 = 1_000_000;
const MIN_RATE: f64 = 0.001;

/// A case that has passed every check.
pub struct Prepared {
    pub(super) job: String,
    pub(super) parameters: JobParameters,
    pub(super) origin: KeySource,
    pub(super) fingerprint: Fingerprint,
    /// The keys of a source file that is new to the case.
    pub(super) source: Option<JobKeys>,
    /// The status of the case for which a change was checked.
    pub(super) changing: Option<CaseStatus>,
    /// The details of its confirmation.
    pub lines: Vec<String>,
}

fn refusal<E: Display>(field: JobField) -> impl Fn(E) -> Refusal {
    move |error| Refusal { message: format!("{error:#}"), field: Some(field) }
}

fn require(sound: bool, field: JobField, message: impl Display) -> Result<(), Refusal> {
    if sound { Ok(()) } else { Err(refusal(field)(message)) }
}

pub(super) fn defaults(config: &Config, access_group: Option<String>) -> JobParameters {
    JobParameters { records: DEFAULT_RECORDS, access_group, keep_days: config.keep_days, ..JobParameters::default() }
}

/// A time in the form, such as 22:00, is the next one after `now`.
pub async fn prepare(groups: &Arc<AccessGroups>, job: &str, form: &JobForm, now: Time) -> Result<Prepared> {
    checked(groups, job, defaults(groups.config(), None), form, now).await
}

pub async fn prepare_change(
    groups: &Arc<AccessGroups>,
    case: CaseId,
    job: Option<&str>,
    form: &JobForm,
    now: Time,
) -> Result<Prepared> {
    let case = JobCase::read(&mut groups.own().read().await?, case).await?;
    if let Some(message) = CaseAction::Change.refusal(case.id, case.status) {
        return Err(Refusal { message, field: None }.into());
    }
    let job = job.unwrap_or(&case.name);
    let draft = case.status == CaseStatus::Draft;
    let mut before = case.progress.parameters.clone();
    let fixed = |what: &str| {
        let JobCase { id, status, .. } = &case;
        format!("{id} is {status}, and its {what} can change only in {}; create a new case", CaseStatus::Draft)
    };
    require(draft || job == case.name, JobField::Job, fixed("job"))?;
    require(draft || form.source.is_none(), JobField::Source, fixed("source file"))?;
    if job != case.name {
        before.access_group = definition(groups.config(), job).map_err(refusal(JobField::Job))?.access_group.clone();
    }
    let database = groups.other_url(before.access_group.as_deref()).ok();
    let mut prepared = checked(groups, job, before, form, now).await?;
    if !draft {
        prepared.origin = case.progress.origin;
        let is_kept = |(name, value)| prepared.parameters.set.get(name).is_none_or(|now| now == value);
        require(case.progress.parameters.set.iter().all(is_kept), JobField::Set, fixed("parameters"))?;
        let chosen = groups.other_url(prepared.parameters.access_group.as_deref())?;
        let same = prepared.origin == KeySource::Source || database.is_none_or(|database| database == chosen);
        require(same, JobField::AccessGroup, fixed("select's database"))?;
    }
    if case.progress.fingerprint.as_ref().is_some_and(|before| *before != prepared.fingerprint) {
        prepared.lines.push(format!("It takes on [jobs.{job}] as it now stands"));
    }
    Ok(Prepared { changing: Some(case.status), ..prepared })
}

async fn checked(
    groups: &Arc<AccessGroups>,
    name: &str,
    before: JobParameters,
    form: &JobForm,
    now: Time,
) -> Result<Prepared> {
    let zone = groups.config().timezone;
    let job = definition(groups.config(), name).map_err(refusal(JobField::Job))?;
    let mut parameters = filled_in(before, form, now, zone)?;
    parameters.access_group = parameters.access_group.or_else(|| job.access_group.clone());
    parameters.set = set(name, &job.parameters, parameters.set, &form.set)?;
    let group = parameters.access_group.as_deref();
    groups.database(group).await.map_err(refusal(JobField::AccessGroup))?;
    let origin = match (&job.select, &parameters.source) {
        (Some(_), None) => KeySource::Select,
        (Some(_), Some(_)) => KeySource::Both,
        (None, Some(_)) => KeySource::Source,
        (None, None) => {
            let why = format!("job {name} has no select; give a file of keys with --source");
            return Err(refusal(JobField::Source)(why).into());
        }
    };
    let unsound = |error: anyhow::Error| refusal(JobField::Job)(error.context(format!("job {name}")));
    let select = select(groups, name, job, &parameters).await.map_err(unsound)?;
    let handler =
        handler(groups, name, job).in_group(group).check(shape(job, select.as_ref())).await.map_err(unsound)?;
    let mut lines = describe_parameters(&parameters, now, zone);
    lines.push(format!("Handler: {handler} (definition {})", job.fingerprint));

    let path = form.source.clone().filter(|_| parameters.source.is_some());
    let format = form.format.clone();
    let read = tokio::task::spawn_blocking(move || path.map(|path| JobKeys::of_file(&path, &format)).transpose());
    let source = read.await?.map_err(refusal(JobField::Source))?;
    lines.extend(source.as_ref().map(|keys| {
        format!("The source file has {}, starting with {}", counted(keys.spool.count, "key"), keys.first.join(", "))
    }));
    let fingerprint = job.fingerprint.clone();
    Ok(Prepared { job: name.into(), parameters, origin, fingerprint, source, changing: None, lines })
}

/// A value that is written as a number is one.
fn set(
    job: &str,
    wanted: &[String],
    mut values: Map<String, Value>,
    typed: &[String],
) -> Result<Map<String, Value>, Refusal> {
    let known = if wanted.is_empty() { "none".into() } else { wanted.join(", ") };
    values.retain(|name, _| wanted.contains(name));
    for text in typed {
        let (name, value) = typed_parameter(text).map_err(refusal(JobField::Set))?;
        let is_known = wanted.iter().any(|wanted| wanted == name);
        require(is_known, JobField::Set, format!("job {job} has no parameter {name}; it has: {known}"))?;
        values.insert(name.into(), value);
    }
    let missing = wanted.iter().find(|name| !values.contains_key(*name));
    missing.map_or(Ok(values), |name| {
        Err(refusal(JobField::Set)(format!("job {job} needs its parameter {name}; give it with --set {name}=…")))
    })
}

/// What the form leaves out stays as it is, and what it leaves blank is cleared.
fn filled_in(mut parameters: JobParameters, form: &JobForm, now: Time, zone: Zone) -> Result<JobParameters, Refusal> {
    let given = |text: &str| !["", "none", "never"].iter().any(|word| text.trim().eq_ignore_ascii_case(word));
    parameters.records = form.records.unwrap_or(parameters.records);
    let range = format!("the number of records must be from 1 to {}", thousands(MAX_RECORDS.into()));
    require((1..=MAX_RECORDS).contains(&parameters.records), JobField::Records, range)?;
    parameters.immediate = form.immediate.unwrap_or(parameters.immediate);
    parameters.keep_days = form.keep_days.unwrap_or(parameters.keep_days);
    if let Some(path) = &form.source {
        parameters.source = std::path::absolute(path).ok().map(|path| path.display().to_string());
    }
    if let Some(group) = &form.access_group {
        parameters.access_group = Some(group.clone()).filter(|group| !group.is_empty());
    }
    if let Some(text) = &form.off_hours {
        parameters.off_hours = given(text).then(|| text.parse()).transpose().map_err(refusal(JobField::OffHours))?;
    }
    if let Some(text) = &form.auto_complete {
        let when = || match text.trim() {
            "when-done" => Ok(AutoComplete::WhenDone),
            time => {
                Time::typed(time, now, zone).map(AutoComplete::At).map_err(|error| format!("{error}, nor when-done"))
            }
        };
        parameters.auto_complete = given(text).then(when).transpose().map_err(refusal(JobField::AutoComplete))?;
    }
    if let Some(rate) = form.rate {
        let range = format!("the rate must be at least {MIN_RATE} records a second, or 0 for no limit");
        require(rate == 0.0 || (rate.is_finite() && rate >= MIN_RATE), JobField::Rate, range)?;
        parameters.rate = (rate > 0.0).then_some(rate);
    }
    if let Some(max) = form.max_failures {
        parameters.max_failures = (max > 0).then_some(max);
    }
    Ok(parameters)
}

pub(super) fn describe_parameters(parameters: &JobParameters, now: Time, zone: Zone) -> Vec<String> {
    let route = if parameters.immediate { "immediately" } else { "through the jobs queue" };
    let kept = format!("Completed rows are then kept for {}", counted(parameters.keep_days.into(), "day"));
    let ending = match parameters.auto_complete {
        None => "No auto-complete: it stays active until it is stopped".into(),
        Some(AutoComplete::WhenDone) => format!("Auto-complete when done; {kept}"),
        Some(AutoComplete::At(at)) if at <= now => {
            format!("Auto-complete at once, since {} has passed", at.brief(now, zone))
        }
        Some(AutoComplete::At(at)) => format!("Auto-complete at {}; {kept}", at.brief(now, zone)),
    };
    let lines = [
        Some(format!("{} at a time, {route}", counted(parameters.records.into(), "record"))),
        (!parameters.set.is_empty()).then(|| format!("Parameters: {}", mask_cards(&parameters.written()))),
        parameters.source.as_ref().map(|source| format!("Source file: {source}")),
        parameters.access_group.as_ref().map(|group| format!("Access group: {group}")),
        parameters.off_hours.map(|hours| format!("Off hours: {hours} ({zone})")),
        parameters.rate.map(|rate| format!("At most {rate} records a second")),
        parameters.max_failures.map(|max| format!("Stops at {}", counted(max.into(), "failed record"))),
        Some(ending),
    ];
    lines.into_iter().flatten().collect()
}
