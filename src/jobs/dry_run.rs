//! What a new case would do: how many keys it has, and for SQL the outcome on a sample.

use std::{collections::HashSet, time::Duration};

use anyhow::Result;

use super::{
    Prepared,
    case::{definition, payload},
    spool::Spool,
    view::listed,
};
use crate::{
    config::HandlerConfig,
    engine::Outcome,
    handlers::rehearse,
    model::{DryRun, Forecast, Status, counted, mask_cards, storable},
    outside::AccessGroups,
};

const SAMPLE: usize = 10;
/// Someone is waiting for the answer.
const STATEMENT_LIMIT: Duration = Duration::from_secs(10);

pub async fn dry_run(groups: &AccessGroups, prepared: Prepared) -> Result<DryRun> {
    let (job, group) = (definition(groups.config(), &prepared.job)?, prepared.parameters.access_group.as_deref());
    let (count, sample) = match &job.select {
        Some(select) => distinct(Some(Spool::of_select(groups, group, select).await?), prepared.source)?,
        None => distinct(prepared.source, None)?,
    };
    let mut summary = vec![format!("{} would be processed.", counted(count, "record"))];
    let forecast =
        |key: &String, succeeds, outcome| Forecast { id: None, key: Some(mask_cards(key).into()), succeeds, outcome };
    let HandlerConfig::Sql(statement) = &job.handler else {
        summary.push("The handler was not called, because only SQL can be rolled back.".into());
        let records = sample.iter().map(|key| forecast(key, None, "would be handled".into())).collect();
        return Ok(DryRun { count, summary, records });
    };
    let (database, payload) = (groups.database(group).await?, payload(&prepared.job, None));
    let outcomes = rehearse(&database.db, statement, &sample, &payload, STATEMENT_LIMIT).await?;
    let outcomes: Vec<_> = outcomes.into_iter().map(in_words).collect();
    let totals = [Status::Completed, Status::Skipped, Status::Failed]
        .map(|status| (outcomes.iter().filter(|(found, _)| *found == status).count() as i64, status));
    summary.extend(listed(totals).map(|totals| format!("A sample of {}, rolled back: {totals}.", outcomes.len())));
    let records =
        sample.iter().zip(outcomes).map(|(key, (status, words))| forecast(key, Some(status != Status::Failed), words));
    Ok(DryRun { count, summary, records: records.collect() })
}

fn in_words(outcome: Outcome) -> (Status, String) {
    match outcome {
        Outcome::Failed(failure) => (Status::Failed, format!("Failed: {}", storable(&failure.error))),
        Outcome::Skipped { .. } => (Status::Skipped, "Skipped: no row changed".into()),
        _ => (Status::Completed, "Completed".into()),
    }
}

/// How many different keys there are, among those `within` if given, and the first few.
fn distinct(keys: Option<Spool>, within: Option<Spool>) -> Result<(i64, Vec<String>)> {
    let chunks = |spool: Option<Spool>| anyhow::Ok(spool.map(Spool::chunks).transpose()?.into_iter().flatten());
    let (narrowed, mut set) = (within.is_some(), HashSet::new());
    for chunk in chunks(within)? {
        set.extend(chunk?);
    }
    let (mut count, mut sample) = (0, Vec::new());
    for chunk in chunks(keys)? {
        for key in chunk? {
            if if narrowed { set.remove(&key) } else { set.insert(key.clone()) } {
                count += 1;
                sample.extend((sample.len() < SAMPLE).then_some(key));
            }
        }
    }
    Ok((count, sample))
}
