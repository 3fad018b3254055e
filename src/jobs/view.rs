//! A case as operators see it.

use anyhow::Result;

use super::{
    case::{Job, JobCase, KeySource, TrackerCounts, definition},
    pace::{hours, pacing, tunings_of},
};
use crate::{
    config::Config,
    engine::{
        cases::AnyCase,
        cluster::{nodes, stops::Stops, tunings::Tunings},
        counters::{throughput::Throughput, times::Times},
        records,
    },
    model::*,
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
    let left = tracker.queued + retried + if job.completed_at.is_none() { job.backlog.remaining } else { 0 };
    let mut forecast = None;
    let mut speed = Speed::default();
    let mut tuning = None;
    let mut working_since = None;
    let mut halt = None;
    if matches!(case.status, CaseStatus::Active | CaseStatus::Stopped) {
        let tunings = Tunings::read(tx).await?;
        tuning = tunings.of(&QueueName::jobs(), case.id.number).cloned();
        if left > 0 || job.selecting {
            // One that never completes by itself has new work each time that it selects.
            let selected = job.selection.filter(|_| job.parameters.auto_complete.is_none()).map(|last| last.started_at);
            working_since = records::first_queued(tx, case.id).await?.max(selected).or(Some(case.updated_at));
        }
        let nodes = nodes::list(tx).await?.iter().filter(|node| node.serves(&QueueName::jobs())).count();
        halt = self::halt(tx, &case, nodes).await?;
        if !job.selecting {
            speed = self::speed(tx, config, &case, &tunings, nodes).await?;
            let hours = hours(config, &job.parameters);
            let rate = speed.rate().filter(|_| halt.is_none());
            forecast = rate.and_then(|rate| speed.finish(left, rate, |work| hours.finish(tx.now(), work)));
        }
    }
    if !case.status.is_resolved()
        && let Err(missing) = definition(config, &case.name)
    {
        case.error = Some(missing.to_string());
    }
    let mut parameters = job.parameters.clone();
    let note = job.note.clone();
    parameters.set.values_mut().for_each(mask_json);
    let remaining = job.backlog.remaining + retried;
    let detail = JobDetail { parameters, tracker, remaining, forecast, note, tuning, working_since, left, speed, halt };
    Ok(case.view(CaseDetail::Job(detail.into())))
}

async fn halt(tx: &mut Tx, case: &JobCase, nodes: usize) -> Result<Option<Halt>> {
    let queue = QueueName::jobs();
    Ok(if case.status == CaseStatus::Stopped {
        Some(Halt::Stopped(Tunable::Job(case.id)))
    } else if !case.progress.parameters.immediate && Stops::read(tx).await?.of(&Switch::Queue(queue.clone())).is_some()
    {
        Some(Halt::Stopped(Tunable::Queue(queue)))
    } else {
        (nodes == 0).then_some(Halt::Unserved)
    })
}

/// By the pace of late; or else the pace while it last worked; or else its rate limit.
async fn speed(tx: &mut Tx, config: &Config, case: &JobCase, tunings: &Tunings, nodes: usize) -> Result<Speed> {
    let queue = QueueName::jobs();
    let (records, millis) = case.progress.worked;
    let tuned_at = tunings_of(case.id, &case.progress.parameters, tunings).map(|tuning| tuning.since).max();
    let lately = Throughput::read(tx).await?.pace(&queue, Some(case.id.number), RATE_SPANS, tuned_at);
    let lately =
        if lately > 0.0 || tuned_at.is_some() { lately } else { records as f64 * 1000.0 / millis.max(1) as f64 };
    let (Pacing { threads, limit }, then) = pacing(config, case.id, &case.progress.parameters, tunings, nodes.max(1));
    // Other jobs' records are among these times, so they serve only to judge a change.
    let times = if then.is_some() { Some(Times::lately(tx).await?) } else { None };
    let each = times.and_then(|times| times.of(&queue, Measure::Running)?.mean());
    Ok(Speed { lately, each, threads, limit, then })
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
