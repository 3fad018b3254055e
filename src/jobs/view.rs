//! A case as operators see it.

use std::time::Duration;

use anyhow::Result;

use super::case::{Job, JobCase, KeySource, TrackerCounts, definition};
use crate::{
    config::Config,
    engine::{cases::AnyCase, counters::tallies::Throughput},
    model::{Case, CaseDetail, CaseStatus, DAY, JobDetail, QueueName, Status, Time, Tracker, mask_json, thousands},
    store::Tx,
};

/// A forecast goes by the last minute.
const RATE_SPANS: usize = 12;

pub async fn view(tx: &mut Tx, config: &Config, case: AnyCase) -> Result<Case> {
    let mut case: JobCase = case.typed()?;
    let counts = TrackerCounts::read(tx, case.id).await?;
    let retried = counts.load().retried;
    let tracker = Tracker {
        queued: counts.total(Status::Queued) - retried,
        completed: counts.total(Status::Completed),
        skipped: counts.total(Status::Skipped),
        failed: counts.total(Status::Failed),
        investigate: counts.total(Status::Investigate),
        held: counts.total(Status::Held),
        dismissed: counts.total(Status::Dismissed),
        cancelled: counts.total(Status::Cancelled),
    };
    let job = &case.progress;
    let mut forecast = None;
    if case.status == CaseStatus::Active && !job.selecting {
        let lately = Throughput::read(tx).await?.rate(&QueueName::jobs(), Some(case.id.number), RATE_SPANS);
        forecast = finish(job, tracker.queued + retried, lately, tx.now(), config);
    }
    if !case.status.is_resolved()
        && let Err(missing) = definition(config, &case.name)
    {
        case.error = Some(missing.to_string());
    }
    let mut parameters = job.parameters.clone();
    let note = job.note.clone();
    parameters.set.values_mut().for_each(mask_json);
    let detail = JobDetail { parameters, tracker, remaining: job.backlog.remaining + retried, forecast, note };
    Ok(case.view(CaseDetail::Job(detail.into())))
}

/// By the pace of late; or else the pace while it last worked; or else its rate limit.
fn finish(job: &Job, queued: i64, lately: f64, now: Time, config: &Config) -> Option<Time> {
    let left = queued + if job.completed_at.is_none() { job.backlog.remaining } else { 0 };
    let limit = job.parameters.rate;
    let (records, millis) = job.worked;
    let paces = [lately, records as f64 * 1000.0 / millis.max(1) as f64, limit.unwrap_or(0.0)];
    let pace = paces.into_iter().find(|pace| *pace > 0.0)?.min(limit.unwrap_or(f64::MAX));
    let work = Duration::try_from_secs_f64(left as f64 / pace).ok().filter(|work| left > 0 && *work < DAY * 3650)?;
    let hours =
        job.parameters.off_hours.or(config.queue(&QueueName::jobs()).off_hours.filter(|_| !job.parameters.immediate));
    hours.map_or(Some(now + work), |hours| hours.finish(now, work, config.timezone))
}

/// `3 Failed, 1 Investigate`, without the counts that are zero.
pub fn listed(counts: impl IntoIterator<Item = (i64, impl ToString)>) -> Option<String> {
    let some = counts.into_iter().filter(|(count, _)| *count > 0);
    let parts: Vec<_> = some.map(|(count, what)| format!("{} {}", thousands(count), what.to_string())).collect();
    (!parts.is_empty()).then(|| parts.join(", "))
}

/// The work that an end now would leave, given how many of the tracker's rows will never have run.
pub fn undone(job: &Job, counts: &TrackerCounts, never_run: i64) -> Option<String> {
    let unresolved = [Status::Failed, Status::Investigate, Status::Held];
    let unresolved = unresolved.map(|status| (counts.present(status), status.to_string()));
    let undone = listed(unresolved.into_iter().chain([(never_run + job.backlog.remaining, "not processed".into())]));
    let unselected = job.origin != KeySource::Source && job.selection.is_none_or(|last| last.found.is_none());
    let unknown = unselected.then(|| "whatever the select had yet to give".to_owned());
    undone.into_iter().chain(unknown).reduce(|counted, unknown| format!("{counted}, and {unknown}"))
}
