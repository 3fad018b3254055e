//! Records that have failed for good.

use anyhow::Result;

use super::scene::Scene;
use crate::{
    engine::{
        Ticket,
        records::{bulk, failures, overtaking, search},
    },
    model::*,
    service::queries::records::waiting_counted,
    store::Tx,
};

/// How many of the oldest failed records show whether a retry would do anything.
const SAMPLE: usize = 20;

pub async fn look(scene: &mut Scene<'_>) -> Result<Vec<Attention>> {
    let groups = failures::from_tallies(&mut scene.tx, &scene.tallies).await?;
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
            "see what was missed, then dismiss them",
            Intent::Dismiss(RecordChoice::Filters(vec![filter])),
        )
    } else if let Some((arguments, choice)) = given_up(&mut scene.tx).await? {
        (
            format!(
                "their case has gone on without them, so see what was left undone, then: batchq record dismiss {arguments} --reason REASON"
            ),
            "their case has gone on without them; see what was left undone, then dismiss them",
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
async fn given_up(tx: &mut Tx) -> Result<Option<(String, RecordChoice)>> {
    let failed = RecordFilter { failed: true, ..RecordFilter::default() };
    let ids = search::ids(tx, &failed, Paging::first(SAMPLE, Direction::Ascending)).await?;
    let tickets: Vec<Ticket> = tx.all(Ticket::by_ids(ids.iter().copied())).await?;
    if tickets.is_empty() || bulk::barred(tx, &tickets, true).await?.len() < tickets.len() {
        return Ok(None);
    }
    Ok(Some(match tickets.iter().find(|ticket| ticket.kind == RecordKind::Tracker) {
        Some(row) => {
            let job = CaseId::of_tracker(row.lane);
            (format!("--case {job} --failed"), RecordChoice::Filters(vec![RecordFilter { case: Some(job), ..failed }]))
        }
        None => (Vec::from_iter(ids.iter().map(RecordId::to_string)).join(" "), RecordChoice::Ids(ids)),
    }))
}

/// Completes "3 failed records".
async fn behind(scene: &mut Scene<'_>) -> Result<Option<String>> {
    let mut count = 0;
    for queue in scene.queues.iter().filter(|queue| queue.failed > 0 && queue.waiting > 0) {
        count += overtaking::waiting_in(&mut scene.tx, &queue.name).await?;
    }
    Ok((count > 0).then(|| format!(", with {} of the same keys waiting behind", waiting_counted(count))))
}
