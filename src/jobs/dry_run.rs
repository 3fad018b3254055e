//! What a new case would do: how many keys it has, and for SQL the outcome on a sample.

use std::{collections::HashSet, sync::Arc, time::Duration};

use anyhow::Result;

use super::{
    Prepared,
    case::{JobCase, KeySource, definition, handler, payload, select},
    keys::{JobKeys, Key},
    view::listed,
};
use crate::{
    config::HandlerKind,
    engine::Outcome,
    handlers::HandlerInput,
    model::{CaseId, DryRun, Forecast, JobParameters, QueueName, RecordId, Status, counted, mask_cards, storable},
    outside::AccessGroups,
};

const SAMPLE: usize = 10;
/// Someone is waiting for the answer.
const STATEMENT_LIMIT: Duration = Duration::from_secs(10);

async fn selected(
    groups: &Arc<AccessGroups>,
    job: &str,
    parameters: &JobParameters,
    source: Option<JobKeys>,
) -> Result<(i64, Vec<Key>)> {
    match select(groups, job, definition(groups.config(), job)?, parameters).await? {
        Some(select) => {
            let mask = groups.config().queue(&QueueName::jobs()).mask;
            distinct(Some(JobKeys::of_select(select, mask).await?), source)
        }
        None => distinct(source, None),
    }
}

pub async fn count(groups: &Arc<AccessGroups>, prepared: Prepared) -> Result<i64> {
    Ok(selected(groups, &prepared.job, &prepared.parameters, prepared.source).await?.0)
}

/// For a case that has not begun. Its source file's keys are stored, and are the most that it can take.
pub async fn count_of_case(groups: &Arc<AccessGroups>, id: CaseId) -> Result<i64> {
    let case = JobCase::read(&mut groups.own().read().await?, id).await?;
    let job = &case.progress;
    let selected = selected(groups, &case.name, &job.parameters, None).await?.0;
    Ok(match job.origin {
        KeySource::Source => job.backlog.remaining,
        _ if job.parameters.source.is_some() => selected.min(job.backlog.end),
        _ => selected,
    })
}

pub async fn dry_run(groups: &Arc<AccessGroups>, prepared: Prepared) -> Result<DryRun> {
    let job = definition(groups.config(), &prepared.job)?;
    let group = prepared.parameters.access_group.as_deref();
    let (count, sample) = selected(groups, &prepared.job, &prepared.parameters, prepared.source).await?;
    let mut summary = vec![format!("{} would be processed.", counted(count, "record"))];
    let forecast =
        |(key, _): &Key, succeeds, outcome| Forecast { id: None, key: Some(mask_cards(key).into()), succeeds, outcome };
    let HandlerKind::Sql(_) = &job.handler.kind else {
        summary.push("The handler was not called, because only SQL can be rolled back.".into());
        let records = sample.iter().map(|key| forecast(key, None, "would be handled".into())).collect();
        return Ok(DryRun { count, summary, records });
    };
    let payloads = Vec::from_iter(
        sample.iter().map(|(_, row)| payload(&prepared.job, None, &prepared.parameters, row.as_deref())),
    );
    let inputs = sample.iter().zip(&payloads).zip(1..).map(|(((key, _), payload), id)| HandlerInput {
        key: Some(key),
        has_row: true,
        ..HandlerInput::new(RecordId(id), payload)
    });
    let outcomes =
        handler(groups, &prepared.job, job).in_group(group).rehearse(&Vec::from_iter(inputs), STATEMENT_LIMIT).await?;
    let outcomes: Vec<_> = outcomes.into_iter().map(in_words).collect();
    let totals = [Status::Completed, Status::Skipped, Status::Investigate, Status::Failed]
        .map(|status| (outcomes.iter().filter(|(found, _)| *found == status).count() as i64, status));
    summary.extend(listed(totals).map(|totals| format!("A sample of {}, rolled back: {totals}.", outcomes.len())));
    let records =
        sample.iter().zip(outcomes).map(|(key, (status, words))| forecast(key, Some(status != Status::Failed), words));
    Ok(DryRun { count, summary, records: records.collect() })
}

fn in_words(outcome: Outcome) -> (Status, String) {
    match outcome {
        Outcome::Failed(failure) => (Status::Failed, format!("Failed: {}", storable(&failure.error))),
        Outcome::Skipped { note } => (Status::Skipped, format!("Skipped: {}", note.unwrap_or_default())),
        Outcome::Investigate { note } => (Status::Investigate, format!("Investigate: {}", note.unwrap_or_default())),
        _ => (Status::Completed, "Completed".into()),
    }
}

/// How many different keys there are, among those `within` if given, and the first few.
fn distinct(keys: Option<JobKeys>, within: Option<JobKeys>) -> Result<(i64, Vec<Key>)> {
    let chunks = |keys: Option<JobKeys>| anyhow::Ok(keys.map(JobKeys::chunks).transpose()?.into_iter().flatten());
    let narrowed = within.is_some();
    let mut set = HashSet::new();
    for chunk in chunks(within)? {
        set.extend(chunk?.into_iter().map(|(key, _)| key));
    }
    let mut count = 0;
    let mut sample = Vec::new();
    for chunk in chunks(keys)? {
        for (key, row) in chunk? {
            let is_new = if narrowed { set.remove(&key) } else { set.insert(key.clone()) };
            if is_new {
                count += 1;
                sample.extend((sample.len() < SAMPLE).then_some((key, row)));
            }
        }
    }
    Ok((count, sample))
}
