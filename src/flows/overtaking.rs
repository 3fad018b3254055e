//! A run that goes on with the rows it read earlier must not overwrite those of a later run.

use anyhow::Result;

use super::case::FlowCase;
use crate::{
    config::{Config, Operation, TargetKind},
    model::{CaseId, CaseStatus},
    store::Tx,
};

/// How many of the flow's newest runs are looked at.
const MAX_LATER: usize = 1000;

/// In words, the later run whose rows this one would overwrite. An ingestion has its own line for that.
pub async fn of(tx: &mut Tx, config: &Config, case: &FlowCase) -> Result<Option<String>> {
    let progress = &case.progress;
    let is_at_risk = progress.is_under_way() && progress.ingestion.is_none();
    let Some(flow) = config.flows.get(&case.name).filter(|_| is_at_risk) else { return Ok(None) };
    let destinations = progress.counts.destinations.iter().enumerate();
    let owed = Vec::from_iter(destinations.filter(|(at, _)| !progress.finished.contains(at)).map(|(_, to)| &to.to));
    let mut overwritten = Vec::new();
    for target in config.flows_from(flow, None).into_iter().flat_map(|(flow, _)| flow.targets()) {
        let TargetKind::Table(table) = &target.kind else { continue };
        if table.overwrites() && owed.iter().any(|title| title.ends_with(&target.to_string())) {
            overwritten.push((target.to_string(), table.operation == Operation::Replace));
        }
    }
    if overwritten.is_empty() {
        return Ok(None);
    }
    for later in case.later(tx, MAX_LATER).await? {
        // Other parameters select other rows.
        let has_same_rows = later.progress.parameters == progress.parameters && later.progress.row == progress.row;
        let is_ahead = matches!(later.status, CaseStatus::Active | CaseStatus::Completed);
        if let Some((table, _)) = overwritten.iter().find(|(_, replaces)| is_ahead && (has_same_rows || *replaces)) {
            return Ok(Some(format!(
                "{} has run since, and these older rows would overwrite its newer ones in {table}",
                later.id
            )));
        }
    }
    Ok(None)
}

pub fn refusal(id: CaseId, overtaken: &str) -> String {
    format!("{overtaken}; to do that all the same, retry {id} with --anyway")
}
