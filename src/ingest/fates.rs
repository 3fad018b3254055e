//! What has become of the records that a file's rows were queued as, and of the rows that were not.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use anyhow::Result;

use super::{listener::FileListener, progress::Ingestion};
use crate::{
    config::{Config, ListenerKind, TargetKind},
    engine::{CaseType, cases::AnyCase, records},
    flows::{FlowCase, Flows, rejects},
    model::*,
    store::{Tx, audit},
};

/// A console asks every second, so both are counted only this far.
const MAX_COUNTED: i64 = 100_000;
const MAX_FAILURES: i64 = 2000;

/// `None` if it has none.
/// What has become of its rows, and of the records that it has made of them.
pub async fn of(tx: &mut Tx, case: &Ingestion, run: Option<&FlowCase>) -> Result<(Option<RowAccount>, Option<Fates>)> {
    let (mut rows, queued) = match run {
        Some(run) => {
            let counts = &run.progress.counts;
            let left_out: i64 = counts.steps.iter().map(|step| step.came - step.out - step.rejected).sum();
            let is_through = run.status == CaseStatus::Completed;
            let taken = if is_through { counts.read - counts.rejected - left_out } else { 0 };
            let queues = counts.destinations.iter().filter(|to| to.is_a_queue());
            let rows =
                RowAccount { read: counts.read, rejected: counts.rejected, left_out, taken, ..RowAccount::default() };
            (rows, queues.map(|to| to.delivered).sum())
        }
        None => {
            let checked = case.progress.stages.iter().rfind(|stage| stage.stage == IngestStage::Stage);
            let (read, rejected) = checked.map_or((0, 0), |stage| (stage.read, stage.rejected));
            let mended = if rejected > 0 { rejects::count_mended(tx, case.id).await? } else { 0 };
            let taken = case.progress.queued.rows;
            (RowAccount { read, rejected: rejected - mended, mended, taken, ..RowAccount::default() }, taken + mended)
        }
    };
    rows.undelivered = (rows.read - rows.taken - rows.left_out - rows.rejected - rows.mended).max(0);
    let is_known = rows.read > 0 && (run.is_some() || case.progress.process_type.is_none());
    Ok((is_known.then_some(rows), of_records(tx, run.map_or(case.id, |run| run.id), queued).await?))
}

async fn of_records(tx: &mut Tx, case: CaseId, queued: i64) -> Result<Option<Fates>> {
    let counts = records::states_in(tx, case, MAX_COUNTED).await?;
    let mut fates = Fates::default();
    let all: i64 = counts.iter().map(|(_, count)| count).sum();
    for (state, count) in counts {
        *match state {
            State::Completed => &mut fates.completed,
            State::Skipped => &mut fates.skipped,
            State::Failed => &mut fates.failed,
            State::Held | State::Shelved | State::Investigate => &mut fates.set_aside,
            State::Dismissed | State::Cancelled => &mut fates.dismissed,
            State::Parked | State::Blocked | State::Delayed | State::Ready | State::Running => &mut fates.waiting,
        } += count;
    }
    // The case's own step may be among those that were looked at.
    let of_the_first = (all >= MAX_COUNTED - 1).then_some(all);
    let pruned = if of_the_first.is_some() { 0 } else { (queued - all).max(0) };
    Ok((all + pruned > 0).then_some(Fates { of_the_first, pruned, ..fates }))
}

pub async fn attention(tx: &mut Tx, config: &Arc<Config>, flows: &Flows) -> Result<Vec<Attention>> {
    let mut failed = BTreeMap::<CaseId, i64>::new();
    let mut is_cut = false;
    let mut items = Vec::new();
    for queue in queues(config) {
        let counts = records::failed_by_case(tx, &queue, MAX_FAILURES).await?;
        is_cut |= counts.iter().map(|(_, count)| count).sum::<i64>() == MAX_FAILURES;
        counts.into_iter().for_each(|(case, count)| *failed.entry(case).or_default() += count);
    }
    let at_least = if is_cut { "at least " } else { "" };
    failed.retain(|case, _| matches!(case.kind, CaseKind::Ingest | CaseKind::Flow));
    for (queuer, count) in failed {
        let Some(case) = AnyCase::peek(tx, queuer).await? else { continue };
        let id = if queuer.kind == CaseKind::Flow { flows.owner(case)? } else { queuer };
        let Some(file) = AnyCase::peek(tx, id).await?.filter(|_| id.kind == CaseKind::Ingest) else { continue };
        let message = format!("{at_least}{} of {id} ({}) failed", counted(count, "record"), file.name);
        let remedy =
            format!("batchq record list --case {queuer} --status Failed, then: batchq record retry --case {queuer}");
        let filter = RecordFilter { case: Some(queuer), failed: true, ..RecordFilter::default() };
        let item = Rule::FileRecordsFailed.warning(id, message, remedy, Target::Case(id));
        items.push(item.in_console("mend the cause, then R retries").offering(Intent::requeue(filter)));
    }
    Ok(items)
}

/// A flow completes with rejects only within a `tolerance` that the user has set. A listener with a queue has none.
pub async fn rejected_rows(tx: &mut Tx, since: Time) -> Result<Vec<Attention>> {
    let mut items = Vec::new();
    for (id, count) in rejects::of_ingestions(tx, since).await? {
        let case = Ingestion::peek(tx, id).await?.filter(|case| case.progress.process_type.is_none());
        let Some(case) = case else { continue };
        if audit::notes(tx, Subject::Case(id)).await?.iter().any(|note| Some(note.at) >= case.resolved_at) {
            continue;
        }
        let count = count - rejects::count_mended(tx, id).await?;
        if count == 0 {
            continue;
        }
        let message = format!("{id} ({}) completed with {}", case.name, counted(count, "rejected row"));
        let remedy = format!(
            "batchq case rejects {id} writes them to a file; mend and send only those rows, then say so: batchq note {id} TEXT"
        );
        let item = Rule::FileRecordsFailed.warning(format!("rejects of {id}"), message, remedy, Target::Rejects(id));
        items.push(item.in_console("Enter lists them; E mends one, or M notes that they are dealt with"));
    }
    Ok(items)
}

/// Those that a file's rows can reach.
fn queues(config: &Arc<Config>) -> BTreeSet<QueueName> {
    let mut queues = BTreeSet::new();
    for listener in FileListener::all(config) {
        let is_its_own = |(name, _): &(&String, _)| {
            listener.common.kind == ListenerKind::Manifest || listener.settings.flow.as_ref() == Some(*name)
        };
        let flows = config.flows.iter().filter(is_its_own).flat_map(|(_, flow)| config.flows_of(flow));
        let flows = flows.flat_map(|flow| config.flows_from(flow, None));
        let targets = flows.flat_map(|(flow, _)| &flow.to);
        for to in targets {
            if let TargetKind::Queue { name, .. } = &to.kind {
                queues.insert(name.clone());
            }
        }
        queues.extend(listener.common.queue);
    }
    queues
}
