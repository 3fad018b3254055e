//! Records that have failed for good.

use std::collections::BTreeSet;

use anyhow::Result;

use super::scene::Scene;
use crate::{
    engine::{
        Ticket,
        cases::AnyCase,
        counters::tallies::Tally,
        records::{bulk, failures, overtaking},
    },
    model::*,
    service::queries::records::waiting_counted,
    store::Tx,
};

/// How many of the oldest failed records show whether a retry would do anything.
const SAMPLE: usize = 20;

pub async fn look(scene: &mut Scene<'_>) -> Result<Vec<Attention>> {
    let mut tallies = scene.tallies.clone();
    let mut items = Vec::new();
    let failed = |tally: &Tally| {
        (tally.state == State::Failed && tally.present > 0).then(|| tally.kind.lane_owner(tally.lane)).flatten()
    };
    for job in BTreeSet::from_iter(scene.tallies.iter().filter_map(failed)) {
        let Some(case) = AnyCase::peek(&mut scene.tx, job).await?.filter(|case| case.status.is_resolved()) else {
            continue;
        };
        let count = tallies.extract_if(.., |tally| failed(tally) == Some(job)).map(|tally| tally.present).sum();
        items.push(left_by(&case, count));
    }
    items.extend(to_mend(scene, &tallies).await?);
    Ok(items)
}

/// An operator has ended the job knowing of them, and no retry takes them, so they are no emergency.
fn left_by(job: &AnyCase, count: i64) -> Attention {
    let id = job.id;
    let message =
        format!("{id} ({}) has ended with {}, which cannot be retried", job.name, counted(count, "failed record"));
    let remedy = format!(
        "do them in a new job if they are still wanted, then: batchq record dismiss --case {id} --failed --reason REASON"
    );
    let filter = RecordFilter { case: Some(id), failed: true, ..RecordFilter::default() };
    let item = Rule::JobLeftFailures.warning(id, message, remedy, Target::Case(id)).of_size(count);
    item.in_console("do them in a new job if they are still wanted, then D dismisses them")
        .offering(Intent::Dismiss(RecordChoice::Filters(vec![filter])))
}

async fn to_mend(scene: &mut Scene<'_>, tallies: &[Tally]) -> Result<Vec<Attention>> {
    let groups = failures::from_tallies(&mut scene.tx, tallies).await?;
    let size = groups.iter().map(|group| group.count).sum();
    let count = counted(size, "failed record");
    let (causes, only) = match groups.as_slice() {
        [] => return Ok(Vec::new()),
        [only] => (format!("with cause {}", only.cause), Some(only.cause.clone())),
        _ => (format!("in {} causes", groups.len()), None),
    };
    let behind = behind(scene).await?.unwrap_or_default();
    let deadline = groups.iter().filter_map(|group| group.nearest_deadline).min();
    let deadline =
        deadline.map(|deadline| format!("; the nearest dispute deadline {}", scene.until_deadline(deadline)));
    let parts = Vec::from_iter(groups.iter().map(|group| group.cause.to_string()));
    let subject = parts.join(",");
    let pressing =
        groups.iter().filter(|group| group.nearest_deadline.is_some_and(|deadline| deadline <= scene.now + DAY));
    let parts = parts.into_iter().chain(pressing.map(|group| format!("{} is pressing", group.cause)));
    let message = format!("{count} {causes}{behind}{}", deadline.unwrap_or_default());
    let filter = RecordFilter { cause: only.clone(), failed: true, ..RecordFilter::default() };
    let (remedy, keys, offer) = if only.as_ref().is_some_and(|cause| cause.as_str() == CASE_ENDED) {
        (
            "see what was missed with batchq failures, then: batchq record dismiss --cause case-ended --reason REASON"
                .into(),
            "see what was missed, then D dismisses them",
            Intent::Dismiss(RecordChoice::Filters(vec![filter])),
        )
    } else if let Some((arguments, choice)) = given_up(&mut scene.tx, tallies).await? {
        (
            format!(
                "their case has gone on without them, so see what was left undone, then: batchq record dismiss {arguments} --reason REASON"
            ),
            "their case has gone on without them; see what was left undone, then D dismisses them",
            Intent::Dismiss(choice),
        )
    } else {
        (
            "batchq failures, then: batchq record retry --cause CAUSE".into(),
            "mend the cause, then R retries",
            Intent::requeue(filter),
        )
    };
    let item = Rule::FailedRecords.warning("", message, remedy, Target::Failures(only)).critical_if(true);
    Ok(vec![item.about(subject, parts).of_size(size).in_console(keys).offering(offer)])
}

/// Where no retry would take the oldest failed records: those to dismiss, as a command's arguments and as a choice.
async fn given_up(tx: &mut Tx, tallies: &[Tally]) -> Result<Option<(String, RecordChoice)>> {
    let mut tickets = Vec::new();
    let failed = tallies.iter().filter(|tally| tally.state == State::Failed && tally.present > 0);
    for (queue, lane) in BTreeSet::from_iter(failed.map(|tally| (&tally.queue, tally.lane))) {
        let oldest = Ticket::oldest(tx, queue, lane, State::Failed, SAMPLE).await?;
        if bulk::barred(tx, &oldest, true).await?.len() < oldest.len() {
            return Ok(None);
        }
        tickets.extend(oldest);
    }
    if let Some(job) = tickets.iter().find_map(|ticket| ticket.kind.lane_owner(ticket.lane)) {
        let filter = RecordFilter { case: Some(job), failed: true, ..RecordFilter::default() };
        return Ok(Some((format!("--case {job} --failed"), RecordChoice::Filters(vec![filter]))));
    }
    let ids = Vec::from_iter(tickets.iter().take(SAMPLE).map(|ticket| ticket.id));
    let arguments = Vec::from_iter(ids.iter().map(RecordId::to_string)).join(" ");
    Ok((!ids.is_empty()).then_some((arguments, RecordChoice::Ids(ids))))
}

/// Completes "3 failed records".
async fn behind(scene: &mut Scene<'_>) -> Result<Option<String>> {
    let mut count = 0;
    for queue in scene.queues.iter().filter(|queue| queue.failed > 0 && queue.waiting > 0) {
        count += overtaking::waiting_in(&mut scene.tx, &queue.name).await?;
    }
    Ok((count > 0).then(|| format!(", with {} of the same keys waiting behind", waiting_counted(count))))
}
