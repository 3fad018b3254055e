//! Records that have failed for good.

use anyhow::Result;

use super::scene::Scene;
use crate::{
    engine::{failures, overtaking},
    model::*,
    service::records::waiting_counted,
};

pub async fn look(scene: &mut Scene<'_>) -> Result<Vec<Attention>> {
    let groups = failures::from_tallies(&mut scene.tx, &scene.tallies).await?;
    let size = groups.iter().map(|group| group.count).sum();
    let count = counted(size, "failed record");
    let (causes, only) = match groups.as_slice() {
        [] => return Ok(Vec::new()),
        [only] => (format!("with cause {}", only.cause), Some(only.cause.clone())),
        _ => (format!("in {} causes", groups.len()), None),
    };
    let behind = behind(scene).await?;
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
    let (remedy, keys, offer) = match only.as_ref().map(Cause::as_str) {
        Some(CASE_ENDED) => (
            "see what was missed with batchq failures, then: batchq record dismiss --cause case-ended --reason REASON",
            "see what was missed, then dismiss them",
            Intent::Dismiss(RecordChoice::Filters(vec![filter])),
        ),
        _ => (
            "batchq failures, then: batchq record retry --cause CAUSE",
            "mend the cause, then R retries",
            Intent::requeue(filter),
        ),
    };
    let item = Rule::FailedRecords.warning("", message, remedy, Target::Failures(only)).critical_if(true);
    Ok(vec![item.about(subject, parts).of_size(size).in_console(keys).offering(offer)])
}

/// Completes "3 failed records".
async fn behind(scene: &mut Scene<'_>) -> Result<String> {
    let mut count = 0;
    for queue in scene.queues.iter().filter(|queue| queue.failed > 0 && queue.waiting > 0) {
        count += overtaking::waiting_in(&mut scene.tx, &queue.name).await?;
    }
    Ok(if count > 0 {
        format!(", with {} of the same keys waiting behind", waiting_counted(count))
    } else {
        String::new()
    })
}
